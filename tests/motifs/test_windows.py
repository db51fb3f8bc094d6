from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import shifted_shapes
from sklearn.metrics import adjusted_rand_score

from flink_isca.errors import IscaError
from flink_isca.motifs import series_motifs
from flink_isca.motifs.windows import cut_windows


def counting(count, start="2024-01-01", every="h"):
    times = pd.date_range(start, periods=count, freq=every)
    return pd.DataFrame({"time": times, "value": np.arange(count, dtype=float)})


def cut(table, window, step=None):
    return cut_windows(table, None, "time", "value", window, step)


@pytest.mark.parametrize("library", [pd, pl])
def test_each_day_of_each_meter_gets_its_motif_in_any_order_of_rows(library):
    days, bumps = shifted_shapes(30, 48)
    order = np.random.default_rng(0).permutation(days.size)
    times = np.tile(counting(480, every="30min")["time"].to_numpy(), 3)
    columns = {"meter": np.repeat(list("abc"), 480), "at": times, "kwh": days.ravel()}
    table = library.DataFrame({name: values[order] for name, values in columns.items()})
    found = series_motifs(table, 3, window="1d", entity="meter", time="at", value="kwh")
    assert adjusted_rand_score(bumps, found.labels) == 1
    assert found.to_frame().row(11)[:2] == ("b", datetime(2024, 1, 2, tzinfo=UTC))


def test_weeks_begin_on_monday_and_partial_ones_are_left_out(caplog):
    windows = cut(counting(17, "2024-01-05", "D"), "1w")
    assert [f"{start:%a %d}" for start in windows.starts] == ["Mon 08", "Mon 15"]
    assert windows.values[0].tolist() == [3, 4, 5, 6, 7, 8, 9]
    assert "Left out 1 of 3 windows" in caplog.text


def test_a_step_averages_its_readings():
    assert cut(counting(24), "1d", "12h").values.tolist() == [[5.5, 17.5]]


@pytest.mark.parametrize("window", ["1d", 24])
def test_readings_that_come_a_little_early_or_late_keep_their_point(window):
    table = counting(48)
    table["time"] += pd.to_timedelta(np.random.default_rng(0).integers(-99, 99, 48), "s")
    assert cut(table, window).values.ravel().tolist() == list(range(48))


@pytest.mark.parametrize("window", ["8h", 8])
def test_a_missing_reading_is_a_gap_that_shifts_nothing(window):
    values = cut(counting(16).drop([2, 15]), window).values
    np.testing.assert_equal(values, [[0, 1, np.nan, 3, 4, 5, 6, 7], [*range(8, 15), 14]])


def test_a_count_of_readings_keeps_in_step_with_months():
    windows = cut(counting(120, "2010-01-01", "MS"), 12)
    assert [(start.year, start.month) for start in windows.starts] == [
        (year, 1) for year in range(2010, 2020)
    ]


def test_times_may_be_iso_text():
    table = counting(48)
    assert cut(table.astype({"time": str}), "1d").starts == cut(table, "1d").starts


def test_plain_numbers_as_times_stay_numbers():
    table = {"entity": [7] * 4 + [8] * 2, "time": [1, 2, 3, 4, 1, 2], "value": range(6)}
    windows = cut(table, 2)
    assert (windows.entities, windows.starts) == ([7, 7, 8], [1, 3, 1])


def test_readings_at_the_same_time_suggest_naming_the_entity(caplog):
    assert len(cut(pd.concat([counting(24)] * 2), "1d").values) == 1
    assert "Averaged 24 readings" in caplog.text


@pytest.mark.parametrize(
    ("table", "window", "step", "message"),
    [
        (counting(48), "1w", None, "75% of its 168 points: the fullest has 48"),
        (counting(48), "1h", None, "fewer than two steps of 1h"),
        (counting(48), "1d", "1s", "at most 2,000 points"),
        (counting(48), "daily", None, "window as a time such as"),
        (counting(48), 24, "1h", "needs a window of time"),
        (counting(1), "1d", None, "two times or more"),
        ({"time": ["soon"], "value": [1]}, 2, None, "dates in text, got 'soon'"),
        (counting(0), "1d", None, "two times or more"),
        (counting(48).add_prefix("x"), "1d", None, r"column 'value', got the columns \['xtime"),
    ],
)
def test_a_table_that_cannot_be_cut_says_why(table, window, step, message):
    with pytest.raises(IscaError, match=message):
        cut(table, window, step)
