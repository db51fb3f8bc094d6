"""Cut a long table of (entity, time, value) into windows."""

import logging
import math
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flink_isca.compiled.layout import Array
from flink_isca.declare import Duration
from flink_isca.decode.decoder import WHOLE_STREAM
from flink_isca.decode.times import parse_times
from flink_isca.errors import InputError, SettingsError
from flink_isca.model.inputs import as_numbers, as_times
from flink_isca.motifs.arguments import check_range, column, column_list
from flink_isca.motifs.rows import MOST_POINTS, check_length

log = logging.getLogger(__name__)

Span = int | str | timedelta

_A_MONDAY = 4 * 86400  # the first after the epoch
_LARGEST_COUNT = 1e8  # a time beyond this is shown as a date
_FILLED = 0.75  # the share of a window's points that must have a reading
_EARLY = 0.25  # of the usual gap: a reading so soon before a step begins belongs to it


class Windows(NamedTuple):
    values: Array  # (windows, points), with NaN for gaps
    entities: list[Any]
    starts: list[datetime | float]


def cut_windows(
    table: Any, entity: str | None, time: str, value: str, window: Span, step: Span | None
) -> Windows:
    """Readings that share a point are averaged. Windows are in order of entity, then time."""
    readings = _readings(table, entity, time, value)
    gaps = pl.col("time").diff().over("entity")
    gap = readings.select(gaps.filter(gaps > 0).quantile(0.5, "lower")).item()
    if gap is None:
        raise InputError(f"Expected an entity with values at two times or more in {time!r}")
    if repeated := readings.select((gaps == 0).sum()).item():
        log.warning(
            f"Averaged {repeated:,} readings with another of the same entity and time. If they "
            "are of different entities, name that column."
        )
    if isinstance(window, Integral):
        check_range("window", points := int(window), 2, MOST_POINTS)
        if step is not None:
            raise SettingsError(f"A step needs a window of time, such as '1d', got {window} points")
        # Counting gap by gap keeps in step with months, and with a clock that drifts.
        slot = (gaps.fill_null(0) / gap).round().cum_sum().over("entity")
        start = pl.col("time").min()
    else:
        span = _seconds("window", window)
        points = _points_in(span, gap if step is None else _seconds("step", step))
        early = _EARLY * min(gap, span / points)
        slot = ((pl.col("time") - _A_MONDAY + early) * points / span).floor()
        start = pl.col("slot").first() // points * span + _A_MONDAY

    readings = readings.with_columns(slot=slot.cast(pl.Int64))
    windows = readings.group_by("entity", window=pl.col("slot") // points, maintain_order=True).agg(
        "value", point=pl.col("slot") % points, start=start
    )
    kept = _filled(windows, points)
    starts = kept["start"].to_list()
    if max(map(abs, starts)) > _LARGEST_COUNT:
        starts = [datetime.fromtimestamp(second, UTC) for second in starts]
    return Windows(_averaged(kept, points), kept["entity"].to_list(), starts)


def _readings(table: Any, entity: str | None, time: str, value: str) -> pl.DataFrame:
    values = as_numbers(column(table, value), f"column {value!r}")
    times = as_times(_without_text(column(table, time)), len(values))
    entities = pl.repeat(WHOLE_STREAM, len(values), eager=True)
    if entity is not None or "entity" in column_list(table):
        given = column(table, entity or "entity")
        entities = pl.Series(given.tolist() if hasattr(given, "tolist") else given, strict=False)
    if len(entities) != len(values):
        raise InputError("Expected columns of one length")
    readings = pl.DataFrame({"entity": entities, "time": times, "value": values})
    return readings.drop_nans("value").sort("entity", "time", "value")


def _without_text(times: Any) -> Any:
    """A table that was read from CSV often has its times still as text."""
    if not isinstance(next(iter(times), None), str):
        return times
    text = pl.Series(list(times), dtype=pl.String, strict=False)
    if np.isnan(seconds := parse_times(text)).any():
        wrong = text.filter(np.isnan(seconds))[0]
        raise InputError(f"Expected times as datetimes, numbers or dates in text, got {wrong!r}")
    return seconds


def _seconds(name: str, given: Any) -> float:
    try:
        seconds = Duration.parse(given)
    except ValueError:
        seconds = Duration(0)
    if not 0 < seconds < math.inf:
        raise SettingsError(f"Expected the {name} as a time such as '1h' or '7d', got {given!r}")
    return seconds


def _points_in(span: float, step: float) -> int:
    if (points := round(span / step)) < 2:
        raise InputError(
            f"A window of {Duration(span)} holds fewer than two steps of {Duration(step)}. "
            "Use a longer window."
        )
    check_length(points)
    return points


def _filled(windows: pl.DataFrame, points: int) -> pl.DataFrame:
    counts = windows["point"].list.n_unique()
    kept = windows.filter(counts >= _FILLED * points)
    if kept.is_empty():
        raise InputError(
            f"No window has readings for {_FILLED:.0%} of its {points:,} points: the fullest has "
            f"{counts.to_numpy().max():,}. Use a shorter window or a longer step."
        )
    if sparse := len(windows) - len(kept):
        log.warning(
            f"Left out {sparse:,} of {len(windows):,} windows, which have readings for under "
            f"{_FILLED:.0%} of their {points:,} points."
        )
    return kept


def _averaged(windows: pl.DataFrame, points: int) -> Array:
    readings = windows.with_row_index("row").explode("point", "value")
    cells = readings["row"].to_numpy().astype(np.int64) * points + readings["point"].to_numpy()
    counts = np.bincount(cells, minlength=len(windows) * points)
    sums = np.bincount(cells, readings["value"].to_numpy(), len(counts))
    values = (sums / np.where(counts, counts, np.nan)).reshape(-1, points)
    # A window keeps its place in time, so a missing end is held level and not cut off.
    last = points - 1 - np.isnan(values[:, ::-1]).argmin(axis=1)
    values[:, -1] = values[np.arange(len(values)), last]
    return values
