import numpy as np
import pandas as pd
import pytest

from flink_isca import ISCA
from flink_isca.insight.labels import Labeller
from flink_isca.model.space import Space
from flink_isca.model.view import Clusters


def labels_of(**columns):
    rows = pd.DataFrame(columns)
    return [cluster.label for cluster in ISCA().fit(rows).summary().clusters]


def test_a_label_names_what_sets_a_cluster_apart_in_input_units():
    labels = labels_of(dwell=[10, 10, 10, 128.7], rate=[0.5, 0.9, 0.5, 0.5], flat=[7] * 4)
    assert labels[-1].startswith("high dwell (129)")
    assert labels[1].startswith("high rate (0.9)")
    assert not any("flat" in label for label in labels)


def test_a_feature_that_is_only_noise_is_left_out():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"noise": random.normal(size=999), "kind": np.arange(999) % 2 * 50})
    segments = ISCA().fit(rows).summary().segments
    assert [segment.label for segment in segments] == ["low kind (0)", "high kind (50)"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1_000_001, 1_000_009], ["low x (1000001)", "high x (1000009)"]),
        ([-0.000123456, 0.000456], ["low x (-0.000123)", "high x (0.000456)"]),
        ([1e-9, 1234], ["low x (0)", "high x (1230)"]),
        ([0, 5, 10], ["low x (0)", "typical x (5)", "high x (10)"]),
        ([3.14159], ["typical x (3.14)"]),
    ],
)
def test_a_value_has_the_digits_that_tell_it_from_the_others(values, expected):
    assert labels_of(x=values) == expected


def segments_of(rows, **model):
    return sorted(ISCA(**model).fit(rows).summary().segments, key=lambda each: each.center[0])


def three_kinds(count=900):
    noise = np.random.default_rng(0).normal(size=(count, 2)) * [4, 0.5]
    rows = np.tile([[20.0, 2], [120, 12], [300, 5]], (count // 3, 1)) + noise
    return pd.DataFrame(rows, columns=["dwell", "pages"])


@pytest.mark.parametrize("code", [65535, 2**63 - 1, -9999])
@pytest.mark.parametrize("scale", ["auto", [100, 4]], ids=str)
def test_one_wild_value_changes_no_label(code, scale):
    rows = three_kinds()
    clean = segments_of(rows, scale=scale)
    rows.loc[501, "pages"] = code
    wild = segments_of(rows, scale=scale)
    assert [each.name for each in wild] == [each.name for each in clean]
    np.testing.assert_allclose(
        [each.center for each in wild], [each.center for each in clean], 0.03
    )


@pytest.mark.parametrize("code", [65535, 2**63 - 1, -32768, 999_999])
def test_a_fault_code_that_recurs_makes_no_segment_and_changes_no_name(code):
    rows = three_kinds()
    clean = segments_of(rows)
    rows.loc[100::47, "pages"] = code
    assert [each.name for each in segments_of(rows)] == [each.name for each in clean]


def test_a_segment_says_that_it_lacks_a_feature_and_is_not_labelled_by_a_stray_value():
    rows = three_kinds().assign(spend=np.tile([np.nan, 80, 80.0], 300))
    rows["spend"] += np.random.default_rng(1).normal(size=900)
    rows.loc[300, "spend"] = 84
    idle, *others = segments_of(rows)
    assert "no spend (100%)" in idle.label
    assert "high spend" not in idle.label + idle.name
    assert [each.present[2] for each in (idle, *others)] == pytest.approx([0, 1, 1], abs=0.01)


def test_a_category_is_named_plainly_and_an_arrays_items_never():
    rows = three_kinds()
    plans = np.where(np.arange(900) % 3 == 1, "team", "free")
    table = pd.DataFrame({"plan": plans, "vector": rows.to_numpy().tolist()})
    labels = [each.label for each in ISCA().fit(table).summary().segments]
    assert sorted(labels) == ["plan is free (100%)"] * 2 + ["plan is team (100%)"]
    alone = [each.label for each in ISCA().fit(table[["vector"]]).summary().segments]
    assert alone == [f"vector group {number}" for number in range(3)]


def test_names_tell_degrees_apart():
    random = np.random.default_rng(0)
    amounts = random.choice([5, 50, 500, 1e5], 4000, p=[0.5, 0.3, 0.195, 0.005])
    segments = segments_of(pd.DataFrame({"amount": amounts * random.lognormal(0, 0.2, 4000)}))
    names = ["low amount", "typical amount", "high amount", "very high amount"]
    assert [(each.name, each.health.status) for each in segments] == [(n, "green") for n in names]


def test_a_faint_claim_holds_only_while_no_other_segment_has_it_far_more_strongly():
    def holds(others_value):
        centers = np.array([[0.0], [1.3], [others_value]])
        sizes, radii = np.array([700, 200, 100]), np.full(3, 1.5)
        clusters = Clusters(np.arange(3), centers, 1.0 * sizes, radii, sizes, Space(np.ones(1)))
        return Labeller(clusters, ["value"]).holds(clusters, [{}, {0: "high"}, {}])[1]

    assert holds(2.0)
    assert not holds(5.0)
