import numpy as np
import polars as pl
import pytest
from generated import CENTERS, segment_near, visits
from msgspec.structs import replace

from flink_isca import ISCA
from flink_isca.analysis import assign
from flink_isca.errors import InputError
from flink_isca.model.summary import Summary


@pytest.mark.parametrize("scale", ["std", "none", "cosine", [1, 2, 3]])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_message_alone_assigns_as_the_model_does(scale, missing):
    model, rows = ISCA(scale=scale).fit(visits(3000)), visits(5000, seed=1)
    rows[:, 2:][np.random.default_rng(0).random((5000, 1)) < missing] = np.nan
    found = assign(Summary.from_json(model.summary().to_json()), rows)
    clusters, distances = model.nearest(rows)
    assert found["cluster"].to_list() == clusters.tolist()
    assert found["distance"].to_numpy() == pytest.approx(distances, abs=1e-9)


def test_frames_and_records_are_read_by_name(summary):
    event = {"note": "x", "basket": 140, "pages": 10, "dwell": 300}
    frame, expected = pl.DataFrame([event]), [segment_near(summary, CENTERS[1]).id]
    for events in (event, [event], frame, frame.to_pandas(), frame.to_arrow()):
        assert assign(summary, events)["segment"].to_list() == expected
    with pytest.raises(InputError, match=r"\['pages'\] are not there"):
        assign(summary, frame.drop("pages"))


def test_a_nested_field_has_a_dotted_name(summary):
    summary.fields[0] = replace(summary.fields[0], name="visit.dwell")
    nested, flat = assign(summary, [{"visit": {"dwell": 300}}, {"visit.dwell": 300}]).rows()
    assert nested == flat != (None, None, None)


def test_an_event_with_no_values_gets_nulls(summary):
    assert assign(summary, [{"dwell": None}]).rows() == [(None, None, None)]
    assert assign(summary, []).is_empty()
