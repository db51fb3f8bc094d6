import numpy as np
import pandas as pd
import pytest

from flink_isca import ISCA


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
