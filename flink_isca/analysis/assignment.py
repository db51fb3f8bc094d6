"""Assign new events with nothing but a summary message."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from flink_isca.analysis.partition import spheres_of
from flink_isca.compiled.layout import Array
from flink_isca.errors import InputError
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model.inputs import as_rows, column_names
from flink_isca.model.summary import Summary

_BLOCK_CELLS = 1 << 18


def assign(summary: Summary, events: Any) -> pl.DataFrame:
    """Each event's nearest `cluster`, that cluster's `segment`, and the `distance` to it.

    `events` is an array, a data frame, a dict or a list of dicts. Other fields are ignored, missing
    values are left out of the distance, and an event with no values gets nulls.
    """
    spheres, rows = spheres_of(summary), _rows(events, summary.features)
    rows = np.where(np.abs(rows) <= LARGEST_VALUE, rows, np.nan)
    if spheres.cosine:
        lengths = np.sqrt(np.nansum(rows**2, axis=1, keepdims=True))
        rows /= np.where(lengths, lengths, np.nan)
    places, squares = nearest(spheres.locate(rows), spheres.points)
    owners = {member: segment.id for segment in summary.segments for member in segment.members}
    segments = pl.Series([owners.get(number) for number in spheres.ids.tolist()], dtype=pl.Int64)
    found = {
        "cluster": spheres.ids[places],
        "segment": segments.gather(places),
        "distance": squares if spheres.cosine else np.sqrt(squares),
    }
    return pl.DataFrame(found).select(pl.when(pl.col("distance").is_not_nan()).then(pl.all()))


def nearest(points: Array, centers: Array) -> tuple[Array, Array]:
    """The row of each point's nearest centre, and the squared distance, or NaN."""
    places, squares = np.empty(len(points), np.int64), np.empty(len(points))
    step = max(_BLOCK_CELLS // max(centers.shape), 64)
    for block in (slice(start, start + step) for start in range(0, len(points), step)):
        places[block], squares[block] = _nearest_in_block(points[block], centers)
    return places, squares


def _nearest_in_block(points: Array, centers: Array) -> tuple[Array, Array]:
    present = ~np.isnan(points)
    points = np.where(present, points, 0)
    lengths = (centers**2).sum(axis=1) if present.all() else present @ centers.T**2
    scores = points @ (-2 * centers.T)
    scores += lengths
    places = scores.argmin(axis=1)
    # The scores cancel too much to give a small distance exactly.
    squares = (((points - centers[places]) * present) ** 2).sum(axis=1)
    shares = present.mean(axis=1)
    return places, squares / np.where(shares, shares, np.nan)


def _rows(events: Any, features: list[str]) -> Array:
    if isinstance(events, Mapping):
        events = [events]
    if isinstance(events, list) and all(isinstance(event, Mapping) for event in events):
        values = [[_field(event, name) for name in features] for event in events]
        return as_rows(values or np.empty((0, len(features))), features, by_name=False)
    if names := column_names(events):
        if absent := [name for name in features if name not in names]:
            raise InputError(f"Expected the columns {features}, but {absent} are not there")
        events = events.select(features) if hasattr(events, "select") else events[features]
    return as_rows(events, features, by_name=False)


def _field(event: Any, name: str) -> Any:
    """A nested field has a dotted name."""
    if name in event:
        return event[name]
    for step in name.split("."):
        event = event.get(step) if isinstance(event, Mapping) else None
    return event
