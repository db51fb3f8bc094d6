"""The library's surface: scikit-learn's conventions, and what it says about bad input."""

import doctest
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model.streams import THREE, blobs, normal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flink_isca import ISCA, estimator
from flink_isca.errors import InputError, NotFittedError, SettingsError, StateError
from flink_isca.model.summary import Summary

ROWS = blobs(THREE, 300)
NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


def test_the_docstring_runs():
    assert doctest.testmod(estimator) == (0, 3)


def test_it_works_with_clone_pipelines_searches_and_pickle():
    model = ISCA(max_radius=0.5, half_life=timedelta(hours=1), scale=np.ones(2)).fit(ROWS)
    assert not hasattr(clone(model), "cluster_centers_")
    assert clone(model).fit(ROWS).to_bytes() == model.to_bytes()
    assert ISCA(**model.get_params()).fit(ROWS).to_bytes() == model.to_bytes()
    assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()
    assert len(set(make_pipeline(StandardScaler(), clone(model)).fit(ROWS).predict(ROWS))) == 3
    search = GridSearchCV(ISCA(), {"max_clusters": [1, 3]}, cv=2).fit(ROWS)
    assert search.best_params_ == {"max_clusters": 3}


def test_fit_starts_again_and_partial_fit_goes_on():
    model = ISCA().fit(ROWS)
    assert model.partial_fit(ROWS).summary().events == 600
    assert model.fit(normal(10, 5)).summary().events == 10
    assert model.n_features_in_ == 5


def test_fit_forgets_under_settings_that_the_old_clusters_could_not_take():
    model = ISCA().fit(ROWS).set_params(scale="cosine")
    with pytest.raises(StateError, match="only directions"):
        model.partial_fit(ROWS)
    assert model.fit(ROWS).summary().metric == "cosine"


def test_partial_fit_goes_on_under_new_settings():
    model = ISCA().fit(ROWS).set_params(max_clusters=3).partial_fit(ROWS)
    assert (model.max_clusters, len(model.cluster_centers_), model.summary().events) == (3, 3, 600)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_data_frame_gives_names_and_is_matched_by_them(frame):
    columns = {"dwell": ROWS[:, 0], "cart": ROWS[:, 1]}
    model = ISCA(max_radius=0.5).fit(frame(columns))
    assert list(model.feature_names_in_) == model.summary().features == ["dwell", "cart"]
    swapped = frame(dict(reversed(columns.items())))
    np.testing.assert_array_equal(model.predict(swapped), model.predict(ROWS))
    with pytest.raises(InputError, match=r"\['dwell', 'cart'\], got \['dwell', 'kart'\]"):
        model.predict(frame({"dwell": [1.0], "kart": [1.0]}))


@pytest.mark.parametrize(
    "rows",
    [
        [[1, None], [3, True]],
        np.array([[1, np.nan], [3, 1]], np.float32, order="F"),
        np.ma.masked_equal([[1.0, -200], [3, 1]], -200),
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, True], "boolean")}),
        pd.DataFrame([[1, None], [3, 1]], dtype="Int64"),
        pl.DataFrame({"a": [1, 3], "b": [None, True]}),
    ],
)
def test_numbers_of_any_type_are_read_and_nulls_are_missing(rows):
    assert ISCA(max_radius=9, scale="none").fit(rows).cluster_centers_.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    "timestamps",
    [
        NOON,
        NOON.timestamp(),
        [NOON.replace(tzinfo=None)] * 2,
        np.array(["2026-05-01T12"] * 2, "datetime64[h]"),
        pd.Series([NOON] * 2).dt.tz_convert("Asia/Tokyo"),
        pd.DatetimeIndex([NOON] * 2),
        pl.Series([NOON] * 2).dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_timestamps_are_seconds_or_datetimes(timestamps):
    summary = ISCA().fit([[0], [1]], timestamps=timestamps).summary()
    assert summary.time == summary.clusters[0].last_update == NOON
    assert '"time":"2026-05-01T12:00:00Z"' in summary.to_json()


@pytest.mark.parametrize(
    ("rows", "given", "message"),
    [
        ([[1, 2, 3]], {}, "3 features, but ISCA is expecting 2"),
        ([1, 2], {}, "reshape"),
        ([[1, 2], [3]], {}, "Expected numbers"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), {}, "column 'b'"),
        ([[1, 2]], {"sample_weight": [-1]}, "got -1"),
        (ROWS, {"sample_weight": np.full(300, np.nan)}, "got nan"),
        ([[1, 2]], {"sample_weight": [1, 2]}, "each of the 1 rows"),
        ([[1, 2]], {"timestamps": [1.7e12]}, "milliseconds"),
        ([[1, 2]], {"timestamps": [pd.NaT]}, "timestamps"),
        ([[1, 2]], {"ids": ["x" * 129]}, "128 bytes"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(rows, given, message):
    model = ISCA().fit(ROWS)
    before = model.to_bytes()
    with pytest.raises(InputError, match=message):
        model.partial_fit(rows, **given)
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_cluster": 3}, "max_cluster"),
        ({"max_clusters": 0}, "max_clusters"),
        ({"max_radius": float("nan")}, "max_radius"),
        ({"half_life": 0}, "half_life"),
        ({"scale": [1, 2, 3]}, "2 features, got 3"),
        ({"scale_half_life": {"x9": "1h"}}, "x9"),
        ({"scale_half_life": "soon"}, "scale_half_life"),
        ({"radius_widening": 2}, "max_radius"),
        ({"anchors": [{"name": "a", "center": {"x0": 1}}]}, "lacks.*x1"),
        ({"max_clusters": 1, "anchors": [{"name": "a", "center": [0, 0]}]}, "above the 1 anchors"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        ISCA(**settings).fit(ROWS)


def test_an_empty_model_says_so_and_can_be_stored_and_merged():
    empty = ISCA.from_bytes(ISCA(max_clusters=3, preset="iot").to_bytes())
    assert repr(empty) == "ISCA(preset='iot', max_clusters=3)"
    assert empty.summary().clusters == []
    with pytest.raises(NotFittedError, match="partial_fit"):
        empty.predict(ROWS)
    with pytest.raises(NotFittedError, match="min_cluster_size"):
        ISCA(min_cluster_size=1000).fit(ROWS).predict(ROWS)
    assert len(empty.merge(ISCA().fit(ROWS)).merge(ISCA()).cluster_centers_) == 3
    assert empty.partial_fit(ROWS[:0]).predict(ROWS[:0]).shape == (0,)
    with pytest.raises(StateError, match="features"):
        empty.merge(ISCA().fit(normal(5, 3)))


def test_a_message_that_is_no_summary_or_too_new_is_refused():
    message = ISCA().fit(ROWS).summary().to_json()
    with pytest.raises(InputError, match="Upgrade"):
        Summary.from_json(message.replace('"schema":2', '"schema":3'))
    with pytest.raises(InputError, match="Expected a summary"):
        Summary.from_json(message[:-1])


def test_threads_may_share_a_model():
    model, rows = ISCA(), np.random.default_rng(0).normal(size=(20_000, 4))

    def work(part):
        summary = model.partial_fit(part).summary()
        return summary.events - summary.hidden_size - sum(c.size for c in summary.clusters)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(work, np.split(rows, 40))) == {0}
    assert model.summary().events == len(rows)
