import numpy as np
import pytest
from generated import CENTERS, segment_near
from scipy.cluster import hierarchy

from flink_isca import ISCA
from flink_isca.analysis import Hierarchy, choice, choose_k, kmeans, regroup
from flink_isca.errors import InputError
from flink_isca.model.summary import Cluster, Summary

METHODS = ["single", "complete", "average", "ward"]


def points(rows, weights=None):
    """A summary in which each row is a cluster."""
    rest = {"radius": 0, "size": 1, "share": 0, "ldr": 1, "last_update": None}
    clusters = [
        Cluster(id=row, center=list(center), weight=1 if weights is None else weights[row], **rest)
        for row, center in enumerate(rows)
    ]
    width = len(rows[0])
    return Summary(events=1, features=["x"] * width, scale=[1] * width, rmse=0, clusters=clusters)


@pytest.mark.parametrize("method", ["kmeans", *METHODS])
def test_every_method_finds_three_clear_groups_and_chooses_three(summary, method):
    before = summary.to_json()
    result = kmeans(summary, 3) if method == "kmeans" else Hierarchy(summary, method).cut(3)
    assert [segment_near(result, center).id for center in CENTERS[:3]] == [0, 1, 2]
    assert [s.share for s in result.segments] == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert choose_k(summary, 5, method=method).k == 3
    assert summary.to_json() == before


def test_kmeans_goes_by_weight():
    rows = [[0], [4], [10]]
    assert [s.members for s in kmeans(points(rows), 2).segments] == [[0, 1], [2]]
    assert [s.members for s in kmeans(points(rows, [200, 100, 1]), 2).segments] == [[0], [1, 2]]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", METHODS)
def test_a_weighted_tree_is_scipys_tree_of_repeated_points(method, seed):
    random = np.random.default_rng(seed)
    rows, weights = random.normal(size=(25, 4)), random.integers(1, 6, 25)
    linkage = Hierarchy(points(rows, weights), method).linkage
    expected = hierarchy.linkage(np.repeat(rows / 2, weights, axis=0), method)[-24:, 2]
    if method == "ward":
        expected /= np.sqrt(2 * weights.sum())
    assert hierarchy.is_valid_linkage(linkage)
    assert linkage[:, 2] == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_tree_can_be_cut_at_any_level_even_among_ties(method):
    tree = Hierarchy(points([[x, y] for x in range(4) for y in range(4)]), method)
    assert [len(tree.cut(k).segments) for k in range(1, 17)] == list(range(1, 17))
    assert [len(tree.cut(height=height).segments) for height in (0, 99)] == [16, 1]


def test_the_error_is_that_of_the_events(summary, events):
    steps = choose_k(summary, 3).steps
    scaled = (events / summary.scale).to_numpy()
    assert steps[0].error == pytest.approx(scaled.var(axis=0).mean(), rel=1e-3)
    assert sum(step.marginal_gain for step in steps) == pytest.approx(steps[-1].explained)


def test_the_best_net_value_weighs_gain_against_cost(summary):
    assert [choose_k(summary, 5, cost=cost, gain=1000).k for cost in (900, 50, 0)] == [1, 3, 5]
    listed = choose_k(summary, cost=10, gain=[50, 30, 12, 8, 1])
    assert (listed.k, [step.net_value for step in listed.steps]) == (3, [40, 60, 62, 60, 51])


def test_one_cluster_is_one_segment():
    lone = points([[1, 2]])
    assert choose_k(lone).k == len(Hierarchy(lone).cut(1).segments) == 1


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda summary: kmeans(summary, 61), "from 1 to 60 segments"),
        (lambda summary: Hierarchy(summary, "median"), "one of the methods"),
        (lambda summary: Hierarchy(summary).cut(), "either a number"),
        (lambda summary: choose_k(summary, cost=1), "both a cost and a gain"),
        (lambda _: kmeans(ISCA().summary(), 2), "no clusters"),
    ],
)
def test_what_cannot_be_done_is_explained(summary, call, complaint):
    with pytest.raises(InputError, match=complaint):
        call(summary)


def test_the_best_k_may_lie_beyond_the_first_that_are_tried():
    summary = ISCA().fit(np.arange(20.0)[:, None]).summary()
    assert choose_k(summary, cost=1, gain=1e6).k == 20
    assert choose_k(summary, 12, cost=1, gain=1e6).k == 12


def test_analysis_agrees_with_the_message():
    model = ISCA().fit(np.random.default_rng(0).lognormal(size=(3000, 3)))
    summary = model.summary()

    def members(result):
        return sorted(segment.members for segment in result.segments)

    assert choose_k(summary).k == len(summary.segments)
    assert members(regroup(summary)) == members(summary)
    assert members(regroup(summary, 7)) == members(model.summary(segments=7))


def test_trying_more_does_not_redo_fewer(monkeypatch):
    tried = []

    def noting(clusters, original=choice.kmeans_groupings):
        groups = original(clusters)
        return lambda k: tried.append(k) or groups(k)

    monkeypatch.setattr(choice, "kmeans_groupings", noting)
    choose_k(ISCA().fit(np.arange(30.0)[:, None]).summary(), cost=1, gain=1e9)
    assert tried == list(range(1, 31))
