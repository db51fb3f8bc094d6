import numpy as np
import polars as pl
import pytest

# Dwell and cart rate of two near groups, a far one, and a rare one further still.
CENTERS = np.array([[20, 0.1], [60, 0.1], [300, 0.8], [1500, 0.3]])
SHARES = [0.4, 0.3, 0.28, 0.02]
BUY_RATES = np.array([0.05, 0.6, 0.2, 0.2])


@pytest.fixture(scope="session")
def visits(tmp_path_factory):
    random, count = np.random.default_rng(0), 8000
    groups = random.choice(4, count, p=SHARES)
    dwell, cart = (CENTERS[groups] + random.normal(size=(count, 2)) * [3, 0.01]).T
    frame = pl.DataFrame(
        {
            "region": random.choice(["eu", "us"], count),
            "at": 1.6e9 + np.arange(count),
            "dwell": dwell,
            "cart": cart,
            "bot": groups == 3,
            "bought": random.random(count) < BUY_RATES[groups],
            "coin": random.random(count) < 0.3,
        }
    )
    frame.write_ndjson(path := tmp_path_factory.mktemp("replay") / "visits.jsonl")
    return path


@pytest.fixture
def toml(tmp_path):
    def write(text, name="candidate"):
        (path := tmp_path / f"{name}.toml").write_text(text)
        return path

    return write


@pytest.fixture
def live(visits, toml):
    """The arguments for the visits under settings that find their four groups."""
    roles = 'input = {key = "region", time = "at", features = ["dwell", "cart"]}'
    return [
        visits,
        "--config",
        toml(f"{roles}\nmodel = {{max_clusters = 4, scale = 'std'}}", "live"),
    ]
