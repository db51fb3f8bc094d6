"""Small new groups, and the presets."""

import numpy as np
import pytest
from model.streams import START, blobs, cluster_near, model_of, normal

from flink_isca import ISCA
from flink_isca.model import Model


@pytest.fixture(scope="module", params=[2, 8])
def crowded(request):
    model = model_of(request.param)
    model.learn(normal(1_000_000, request.param))
    return model.to_bytes()


@pytest.mark.parametrize(("place", "spread"), [(4, 0.1), (6, 1), (100, 1)])
def test_a_small_distant_group_is_published_within_50_of_its_events(crowded, place, spread):
    model = Model.from_bytes(crowded)
    features = len(model.features)
    rows = normal(50 * 100, features, seed=1)
    rows[::100] = place + spread * normal(50, features, seed=2)
    model.learn(rows)
    assert model.newcomers >= 1
    model.learn(normal(100_000, features, seed=3))
    near = [
        c.size
        for c in model.summary().clusters
        if np.abs(np.subtract(c.center, place)).max() < 2 * spread + 0.5
    ]
    assert 40 <= sum(near) <= 55


CALM = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "student": lambda rng, shape: rng.standard_t(2, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "counts": lambda rng, shape: rng.geometric(0.3, shape) * 1.0,
}


@pytest.mark.parametrize("kind", CALM)
@pytest.mark.parametrize("features", [1, 3, 8])
@pytest.mark.parametrize("settings", [{}, {"max_radius": 0.5}])
def test_a_calm_stream_has_no_newcomers(kind, features, settings):
    model = model_of(features, **settings)
    model.learn(CALM[kind](np.random.default_rng(0), (60_000, features)), START + np.arange(60_000))
    assert model.newcomers == 0


def test_ecommerce_publishes_only_groups_of_at_least_1000():
    kinds = np.array([[30, 0.1, 2, 0], [300, 0.2, 12, 20], [120, 0.8, 4, 250]])
    rng = np.random.default_rng(0)
    shoppers = kinds[rng.choice(3, 30_000, p=[0.7, 0.22, 0.08])] * rng.normal(1, 0.15, (30_000, 4))
    bots = [2000, 0, 90, 0] * rng.normal(1, 0.02, (300, 4))
    summary = ISCA(preset="ecommerce").fit(rng.permutation(np.vstack([shoppers, bots]))).summary()
    assert min(cluster.size for cluster in summary.clusters) >= 1000
    assert 300 <= summary.hidden_size < 1500
    for kind in kinds:
        assert cluster_near(summary, kind).center == pytest.approx(kind, rel=0.2, abs=0.1)


@pytest.mark.parametrize("features", [6, 8, 32])
@pytest.mark.parametrize("seed", range(3))
def test_iot_shows_five_devices_two_deviations_out_among_100000(features, seed):
    rows, rng = normal(100_000, features, seed), np.random.default_rng(seed)
    faulty = rng.choice(100_000, 5, replace=False)
    rows[faulty] = 2 + rng.normal(0, 0.1, (5, features))
    model = ISCA(preset="iot").fit(rows, timestamps=START + np.arange(100_000) / 100)
    cluster = cluster_near(model.summary(), [2] * features)
    assert np.sqrt(np.mean(np.subtract(cluster.center, 2) ** 2)) < 0.5
    assert cluster.size < 50
    assert set(model.predict(rows[faulty])) == {cluster.id}


def test_news_shows_a_topic_of_three_articles_and_hides_one_offs():
    topics, rng = normal(9, 384), np.random.default_rng(1)
    rows = np.vstack([blobs(topics[:8], 3000, 0.45), normal(400, 384, seed=2)])
    rows = rng.permutation(rows) * rng.uniform(0.1, 10, (len(rows), 1))
    rows[[3100, 3200, 3300]] = blobs(topics[8:], 3, 0.45, seed=3)
    model = ISCA(preset="news").fit(rows, ids=np.arange(len(rows)))
    summary = model.summary()
    story = next(c for c in summary.clusters if c.id == model.predict(topics[8:])[0])
    assert story.size == 3
    assert set(story.exemplars) <= {"3100", "3200", "3300"}
    assert len(summary.clusters) == 9


def test_a_given_setting_overrides_the_preset():
    settings = ISCA(preset="news", min_cluster_size=1).get_params()
    assert (settings["scale"], settings["min_cluster_size"]) == ("cosine", 1)
