import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine, make_circles, make_moons
from sklearn.metrics import adjusted_mutual_info_score

from flink_isca import ISCA
from flink_isca.analysis import assign


def drawn(shares, width, count, seed=0, gap=9):
    """Round groups of deviation 1, at least `gap` apart, and each row's group."""
    random, centers = np.random.default_rng(seed), []
    while len(centers) < len(shares):
        center = random.uniform(0, 1.6 * gap * len(shares) ** (1 / width), width)
        if all(np.linalg.norm(center - other) >= gap for other in centers):
            centers.append(center)
    groups = random.choice(len(shares), count, p=np.divide(shares, sum(shares)))
    return np.array(centers)[groups] + random.normal(size=(count, width)), groups


def found(rows, groups, **model):
    """How many segments there are, and how well they agree with the groups."""
    summary = ISCA(**model).fit(rows).summary()
    segments = assign(summary, rows)["segment"]
    return len(summary.segments), adjusted_mutual_info_score(groups, segments)


@pytest.mark.parametrize("count", [12, 25, 40])
@pytest.mark.parametrize("width", [2, 8, 64])
def test_many_clear_groups_are_found_exactly(count, width):
    number, agreement = found(*drawn([1] * count, width, 150 * count))
    assert (number, agreement) == (count, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("count", [2, 4, 7])
@pytest.mark.parametrize("width", [1, 5, 100])
@pytest.mark.parametrize("model", [{}, {"max_clusters": 12}, {"max_radius": 0.3}])
def test_the_number_of_clear_groups_is_found_in_any_dimension(count, width, model):
    random = np.random.default_rng(count)
    centers = 30 * random.permuted(np.tile(np.arange(count), (width, 1)), axis=1).T
    rows = random.choice(centers, 3000) + random.normal(size=(3000, width))
    if "max_radius" in model:
        model = model | {"scale": [10.0] * width}
    assert len(ISCA(**model).fit(rows).summary().segments) == count


@pytest.mark.parametrize("rows", [30, 60, 200, 600])
def test_a_few_rows_are_enough(rows):
    counts = [found(*drawn([1, 1, 1], 2, rows, seed, gap=14))[0] for seed in range(6)]
    assert counts == [3] * 6


def test_many_clusters_give_the_same_groups_as_few():
    assert found(*drawn([5, 3, 2, 1, 0.1], 4, 8000), max_clusters=1500) == (5, pytest.approx(1))


@pytest.mark.parametrize("shares", [[90, 7, 3], [50, 30, 19.5, 0.5]], ids=str)
@pytest.mark.parametrize("width", [2, 8, 64])
def test_a_small_distinct_group_has_its_own_segment(shares, width):
    number, agreement = found(*drawn(shares, width, 6000, gap=12))
    assert (number, agreement) == (len(shares), pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [2, 8])
def test_scattered_outliers_use_up_no_segment(width, seed):
    rows, groups = drawn([5, 3, 2], width, 5000, seed, gap=12)
    rows[::125] = rows.mean(axis=0) + np.random.default_rng(seed).uniform(-60, 60, (40, width))
    assert found(rows, groups)[0] == 3


@pytest.mark.parametrize(
    "shape",
    [
        make_moons(2000, noise=0.05, random_state=0),
        make_circles(2000, noise=0.03, factor=0.4, random_state=0),
    ],
    ids=["moons", "circles"],
)
def test_groups_need_not_be_round(shape):
    assert found(*shape) == (2, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize(("load", "least"), [(load_wine, 0.7), (load_digits, 0.7)])
def test_segments_of_real_data_agree_with_its_classes(load, least):
    assert found(*load(return_X_y=True))[1] >= least


def test_topics_that_are_wider_than_their_gaps_are_told_apart():
    random = np.random.default_rng(0)
    topics = random.integers(12, size=3000)
    rows = random.normal(size=(12, 300))[topics] + 2 * random.normal(size=(3000, 300))
    assert found(rows, topics, scale="cosine") == (12, pytest.approx(1, abs=0.03))


def test_values_that_are_missing_at_random_make_no_segment():
    random = np.random.default_rng(0)
    rows = np.tile([[20, 2], [120, 12], [300, 5]], (200, 1)) + random.normal(size=(600, 2)) * [
        4,
        0.5,
    ]
    rows[random.random(600) < 0.1, 1] = np.nan
    assert [segment.size for segment in ISCA().fit(rows).summary().segments] == [200] * 3


def test_a_set_number_makes_room_for_a_small_distinct_group():
    rows, _ = drawn([50, 30, 19.5, 0.5], 2, 6000, gap=12)
    shares = sorted(each.share for each in ISCA().fit(rows).summary(segments=4).segments)
    assert shares == pytest.approx([0.005, 0.195, 0.3, 0.5], abs=0.015)
