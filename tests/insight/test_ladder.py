"""The ladder and its searches take short cuts, so they are held against the plain way."""

import itertools

import numpy as np
import pytest

from flink_isca.insight.graph import Graph
from flink_isca.insight.ladder import Ladder
from flink_isca.insight.neighbours import Neighbours, pair_gaps

COUNTS = [2, 7, 8, 9, 61, 120]


def graph_of(count):
    random = np.random.default_rng(count)
    points = random.normal(size=(count, 3)) + 6 * random.integers(3, size=(count, 1))
    shares = random.dirichlet(np.ones(count))
    return Graph.of(Neighbours.of(points, pair_gaps(points)), shares)


def links_between(graph, groups):
    rows = np.repeat(np.arange(len(groups)), np.diff(graph.firsts))
    links = np.zeros((len(groups), len(groups)))
    np.add.at(links, (groups[rows], groups[graph.ends]), graph.strengths)
    np.fill_diagonal(links, 0)
    return links


def whole_ladder(graph, fences=None):
    count = len(graph.shares)
    return Ladder.of(graph, count, 1e-12, np.zeros(count, np.int64) if fences is None else fences)


@pytest.mark.parametrize("count", COUNTS)
def test_the_nearest_others_are_those_of_a_stable_sort(count):
    points = np.random.default_rng(count).integers(20, size=(count, 1)).astype(float)
    found, gaps = Neighbours.of(points, pair_gaps(points)), (points - points.T) ** 2
    assert (found.gaps == gaps).all()
    np.fill_diagonal(gaps, np.inf)
    assert (found.nearest == gaps.argsort(kind="stable")[:, : found.nearest.shape[1]]).all()


@pytest.mark.parametrize("count", COUNTS)
def test_each_join_is_the_best_and_each_row_has_its_own_figures(count):
    ladder = whole_ladder(graph := graph_of(count))
    for left in range(count, 1, -1):
        groups = ladder.groups[left]
        links, masses = links_between(graph, groups), np.bincount(groups, graph.shares, count)
        volumes = np.bincount(groups, graph.degrees, count).clip(1e-100)
        best = (links / np.outer(volumes, volumes)).max()
        assert len(set(groups)) == left
        assert ladder.resolutions[left - 1] == pytest.approx(best, rel=1e-6, abs=0)
        assert ladder.largest[left] == pytest.approx(masses.max())
        assert ladder.modularities[left] == pytest.approx(1 - masses @ masses - links.sum())


def test_no_fence_is_crossed_while_linked_groups_remain_inside_one():
    fences = np.arange(120) % 3
    ladder = whole_ladder(graph := graph_of(120), fences)
    groups = ladder.groups[ladder.fenced]
    assert (fences[groups] == fences).all()
    assert not links_between(graph, groups)[fences[:, None] == fences].any()


def test_links_that_are_no_numbers_still_give_a_ladder():
    """As from a message that was edited by hand. A kernel that hung could not be interrupted."""
    graph = graph_of(61)
    graph.strengths[::2] = np.nan
    groups = whole_ladder(graph).groups
    assert groups.shape == (62, 61)
    assert 0 <= groups.min() <= groups.max() < 61


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_light_cluster_between_two_others_joins_the_nearer(order):
    points, shares = np.array([[0.0], [1.0], [3.0]]), np.array([0.35, 0.3, 0.35])
    points, shares = points[list(order)], shares[list(order)]
    graph = Graph.of(Neighbours.of(points, pair_gaps(points)), shares)
    groups = Ladder.of(graph, 3, 0.5, np.zeros(3, np.int64)).groups[2]
    assert groups[order.index(0)] == groups[order.index(1)] != groups[order.index(2)]
