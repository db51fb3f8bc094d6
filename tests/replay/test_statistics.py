import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from flink_isca.replay.sample import Sample
from flink_isca.replay.scores import Scores, Separation


@pytest.mark.parametrize("seed", range(5))
def test_agreement_is_the_adjusted_rand_index(seed):
    random = np.random.default_rng(seed)
    live = random.integers(-1, 9, 500)
    other = np.where(random.random(500) < seed / 4, random.integers(-1, 4, 500), live // 2)
    scores = Scores.of(0, np.zeros(2), np.zeros(2), np.array([live, other]))
    assert scores.agreement(1) == pytest.approx(adjusted_rand_score(live, other))


@pytest.mark.parametrize("rates", [(0.2, 0.2), (0.1, 0.4)])
def test_needless_clusters_earn_nothing_and_the_intervals_hold_the_truth(rates):
    random, mean = np.random.default_rng(0), np.mean(rates)
    truth, held = np.var(rates) / (mean * (1 - mean)), []
    for _ in range(200):
        groups = random.integers(2, size=3000)
        separation = Separation(2)
        clusters = np.array([groups, groups + 2 * random.integers(50, size=3000)])
        separation.add(clusters, (random.random(3000) < np.take(rates, groups)).astype(float))
        separation.close_block()
        coarse, fine, gain = separation.share(0), separation.share(1), separation.share(1, less=0)
        held.append([e.low <= value <= e.high for e, value in ((fine, truth), (gain, 0))])
        assert coarse.value == pytest.approx(truth, abs=0.05)
    assert np.mean(held, axis=0).min() >= 0.92


def test_the_sample_is_bounded_and_even():
    sample = Sample()
    for rows in np.arange(200_000.0).reshape(-1, 500, 1):
        sample.add(rows)
    assert 10_000 < len(sample.rows) <= 16_384
    assert np.histogram(sample.rows, 4)[0] == pytest.approx(len(sample.rows) / 4, rel=0.06)
