import collections
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import payments, recovery

from flink_isca.errors import IscaError
from flink_isca.motifs import graph_motifs
from flink_isca.motifs.embedding import biased_walks
from flink_isca.motifs.network import read_edges

PAYMENTS = payments(accounts=600, planted=8)
ONE_OF_EACH = [
    *[("r1", "r2"), ("r2", "r3"), ("r3", "r4"), ("r4", "r1")],
    *[("i1", "in"), ("i2", "in"), ("i3", "in")],
    *[("c1", "c2"), ("c2", "c3"), ("c3", "c4")],
    *[("t1", "t2"), ("t2", "t3"), ("t1", "t3")],
    *[("s1", "star"), ("s2", "star"), ("star", "s3")],
    *[("out", "o1"), ("out", "o2"), ("out", "o3")],
]


@pytest.fixture(scope="module")
def found():
    return graph_motifs(PAYMENTS.edges)


def test_planted_rings_and_fan_ins_get_motifs_of_their_own(found):
    assert min(recovery(found, "ring", PAYMENTS.rings)) >= 0.85
    assert min(recovery(found, "fan-in", PAYMENTS.collectors)) >= 0.85


def test_every_example_is_a_real_subgraph_and_a_member_of_its_motif(found):
    assert len(found.motifs) == 12
    assert found.weights.sum() == pytest.approx(1)
    for motif in found.motifs:
        members = found.to_frame().filter(motif=motif.id)
        assert members["subgraph"].n_unique() == motif.size
        assert len(motif.examples) == min(3, motif.size)
        for example in motif.examples:
            assert set(example.edges) <= set(PAYMENTS.edges)
            assert (
                set(itertools.chain(*example.edges)) == set(example.nodes) <= set(members["node"])
            )


def test_a_motif_gives_the_mean_variance_and_greatest_distance_of_its_nodes_vectors(found):
    vectors = dict(zip(found.nodes, found.vectors, strict=True))
    motif = min(found.motifs, key=lambda motif: motif.size)
    members = [found.subgraphs[row] for row in np.flatnonzero(found.labels == motif.id)]
    clouds = [np.array([vectors[node] for node in nodes]) for nodes in members]
    diameters = [np.linalg.norm(cloud - cloud[:, None], axis=2).max() for cloud in clouds]
    assert motif.variance == pytest.approx(np.mean([cloud.var(axis=0).sum() for cloud in clouds]))
    assert motif.diameter == pytest.approx(np.mean(diameters))


def test_each_kind_is_recognised_and_counted_once(caplog):
    motifs = graph_motifs(ONE_OF_EACH).motifs
    assert [(motif.kind, motif.size, str(motif.examples[0])) for motif in motifs] == [
        ("ring", 1, "r1 → r2 → r3 → r4 → r1"),
        ("fan-in", 1, "in ← i1, i2, i3"),
        ("chain", 1, "c1 → c2 → c3 → c4"),
        ("triangle", 1, "t1 — t2 — t3 — t1"),
        ("star", 1, "star — s1, s2, s3"),
        ("fan-out", 1, "out → o1, o2, o3"),
    ]
    assert "only 6 of the 12" in caplog.text


def test_without_direction_there_are_no_rings_or_fans():
    motifs = graph_motifs(ONE_OF_EACH, 3, directed=False).motifs
    assert {motif.kind: motif.size for motif in motifs} == {"chain": 1, "triangle": 1, "star": 3}


def test_a_small_k_says_which_kinds_it_leaves_out(caplog):
    assert len(graph_motifs(ONE_OF_EACH, 4).motifs) == 4
    assert "star, fan-out. Use k=6" in caplog.text


def test_nodes_of_one_community_lie_together():
    cliques = [
        pair for start in (0, 10) for pair in itertools.combinations(range(start, start + 10), 2)
    ]
    found = graph_motifs([*cliques, (0, 10)], directed=False)
    side = np.array(found.nodes) < 10
    assert ((found.vectors @ found.vectors.T > 0) == (side == side[:, None])).all()


def test_walks_follow_the_odds_of_node2vec():
    network = read_edges([(0, 1, 1e9), (1, 2, 1e9), (1, 3, 3e9), (0, 2, 1)], None, None, None)
    walks = biased_walks(network.either, np.zeros(9000, int), 4, 2, np.random.default_rng(0))
    counts, odds = collections.Counter(walks[:, 2].tolist()), np.array([1 / 4, 1, 3 / 2])
    assert [counts[node] / 9000 for node in (0, 2, 3)] == pytest.approx(odds / odds.sum(), abs=0.02)


def test_only_the_seed_and_the_graph_decide_the_result(caplog):
    edges = payments(accounts=60, planted=0).edges[:70] * 2
    sources, targets = map(list, zip(*edges, strict=True))
    counted = [(*edge, count) for edge, count in collections.Counter(edges).items()]
    expected = graph_motifs(edges).to_json()
    for same in ([*edges[::-1], ("alone", "alone")], counted, pd.DataFrame(np.array(edges))):
        assert graph_motifs(same).to_json() == expected
    named = pl.DataFrame({"to": targets, "from": sources})
    assert graph_motifs(named, source="from").to_json() == expected
    assert graph_motifs(edges, seed=1).to_json() != expected
    assert "self-loops" in caplog.text


def test_node_ids_keep_their_types():
    (motif,) = graph_motifs([(np.int64(1), "1"), ("1", (2, 3)), ((2, 3), 1)], 1).motifs
    assert set(motif.examples[0].nodes) == {1, "1", (2, 3)}


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([], {}, "Expected edges as"),
        (["ab", "bc"], {}, "Expected edges as"),
        ([(1, 1)], {}, "two different nodes"),
        ([(1, 2), (2, 3)], {}, "too small or too sparse"),
        ([(1, 2), (2, None)], {}, "node id in row 1"),
        ([(1, 2, -5)], {}, "got -5.0 from 1 to 2"),
        (pl.DataFrame({"a": [1]}), {}, "another for its target"),
        (pl.DataFrame({"a": [1], "b": [2]}), {"weight": "c"}, "the column 'c'"),
        (ONE_OF_EACH, {"q": 0}, "q as a number from 0.25"),
        (np.arange(200_002).reshape(-1, 2), {}, "at most 200,000 nodes"),
    ],
)
def test_unusable_input_gets_a_message_that_names_the_cause(edges, options, message):
    with pytest.raises(IscaError, match=message):
        graph_motifs(edges, **options)
