import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import sets, summarize, write_lines
from polars.testing import assert_frame_equal
from support import PLAIN, Record, send

from flink_isca.kafka.reader import open_topic

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def log():
    """Odd users browse slowly, and even ones buy quickly."""
    random = np.random.default_rng(0)
    return [
        {
            "user": f"u{user}",
            "time": f"2024-01-02 10:{minute:02}:00",
            "action": "view" if user % 2 else ["view", "cart", "buy", "view"][minute % 4],
            "seconds": round(random.normal(60 if user % 2 else 10, 2), 1),
        }
        for minute in range(20)
        for user in range(50)
    ]


@pytest.fixture
def users(log, tmp_path):
    paths = write_lines(tmp_path / "log.jsonl", log), tmp_path / "users.parquet"
    subprocess.run([sys.executable, EXAMPLES / "rollup_file.py", *paths], check=True)
    return paths[1]


def test_a_log_rolled_up_in_polars_gives_kinds_of_user(users):
    (summary,) = summarize(users, "--id", "user", *sets(max_clusters=2)).values()
    assert summary.features == ["actions", "mean_seconds", "cart_share", "buy_share"]
    buyers, browsers = sorted(cluster.center for cluster in summary.clusters)
    assert buyers == pytest.approx([20, 10, 0.25, 0.25], rel=0.05)
    assert browsers == pytest.approx([20, 60, 0, 0], rel=0.05)


@pytest.mark.flink
def test_flink_sql_rolls_a_topic_up_to_the_same_rows(log, users, topic):
    source, target = topic(), topic()
    send(source, map(Record, log))
    names = [source.servers, source.name, target.name, "--bounded"]
    subprocess.run([sys.executable, EXAMPLES / "rollup_topic.py", *names], check=True, timeout=240)
    with open_topic(target, PLAIN) as reader:
        rows = [json.loads(r.value) for r in reader.first(reader.starts(), reader.ends(), 1000)]
    rolled = pl.DataFrame(rows).sort("user")
    assert set(rolled["day"]) == {"2024-01-02 00:00:00"}
    assert_frame_equal(rolled.drop("day"), pl.read_parquet(users), check_dtypes=False)
