"""How good the clusters are."""

import numpy as np
import pytest
from model.streams import THREE, blobs, cluster_near, error, normal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from flink_isca import ISCA

STREAMS = {
    "digits": lambda: load_digits().data,
    "normal": lambda: normal(8000, 6),
    "heavy tails": lambda: np.exp(normal(8000, 4)),
    "random walk": lambda: normal(8000, 3).cumsum(axis=0),
    "many groups": lambda: blobs(normal(80, 10) * 3, 8000, spread=1),
}


@pytest.mark.parametrize("name", STREAMS)
def test_one_pass_comes_close_to_offline_k_means(name):
    rows = STREAMS[name]()
    offline = KMeans(50, n_init=1, random_state=0).fit(rows).cluster_centers_
    online = ISCA(max_clusters=50, scale="none").fit(rows).cluster_centers_
    assert len(online) == 50
    assert error(rows, online) < 1.08 * error(rows, offline)


@pytest.mark.parametrize("name", ["normal", "random walk", "many groups"])
def test_merged_models_of_disjoint_parts_come_within_3_percent_of_one_model(name):
    rows = STREAMS[name]()
    whole, first, *others = (
        ISCA(max_clusters=100, scale="none").fit(part) for part in (rows, *np.split(rows, 4))
    )
    for other in others:
        before = other.to_bytes()
        assert first.merge(other) is first
        assert other.to_bytes() == before
    assert error(rows, first.cluster_centers_) < 1.03 * error(rows, whole.cluster_centers_)


@pytest.mark.parametrize("scale", ["std", "none"])
@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_three_tight_blobs_give_three_clusters(scale, in_turn, seed):
    rows = blobs(THREE, 400, seed=seed)
    if in_turn:
        rows = rows[np.argsort(np.rint(rows / 10) @ [1, 2], kind="stable")]
    model = ISCA(max_radius=0.5, scale=scale).fit(rows)
    assert len(model.cluster_centers_) == 3
    assert error(THREE, model.cluster_centers_) < 0.03**2


def test_ids_last_on_a_steady_stream():
    model = ISCA(max_clusters=50).fit(normal(50_000, 4))
    before = dict(zip(model.cluster_ids_, model.cluster_centers_, strict=True))
    model.partial_fit(normal(5000, 4, seed=1))
    after = dict(zip(model.cluster_ids_, model.cluster_centers_, strict=True))
    assert sum(np.abs(after[n] - before[n]).max() < 0.2 for n in before if n in after) >= 47


@pytest.mark.parametrize("settings", [{}, {"max_radius": 0.3}])
@pytest.mark.parametrize("features", [2, 8, 64])
def test_ldr_is_near_one_in_groups_and_low_for_scattered_noise(settings, features):
    centers, rng = normal(4, features) * 5, np.random.default_rng(1)
    noise = rng.uniform(-15, 15, (100, features))
    rows = rng.permutation(np.vstack([blobs(centers, 20_000, spread=0.3), noise]))
    summary = ISCA(**settings).fit(rows).summary()
    strays = [c.ldr for c in summary.clusters if error(np.array([c.center]), centers) > 2**2]
    assert len(strays) > 10
    assert max(strays) < 0.3
    assert 0.5 < np.median([cluster_near(summary, row).ldr for row in rows[:200]]) < 2


def test_wide_rows_and_many_clusters_work():
    centers = normal(10, 1536)
    wide = ISCA(max_clusters=10).fit(blobs(centers, 1000))
    assert error(centers, wide.cluster_centers_) < 0.02**2
    rows = normal(25_000, 3)
    large = ISCA(max_clusters=10_000).fit(rows)
    assert len(large.cluster_centers_) == 10_000
    assert -large.score(rows[:1000]) < 0.05**2
