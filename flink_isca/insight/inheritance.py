"""Pass each persona's past shares on to those that have its ground after a review."""

from typing import Any

import numpy as np

from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.rhythm import HIGH, HOURS, MEAN
from flink_isca.insight.usual_shares import COLUMN, REGROUPED

_FADED = 0.25  # of its usual share: a persona that ends with less has gone, and was not merged
_BLURRED = 0.2  # of its share: a persona that trades more starts a new past


@jit
def follow(
    old: Array,
    old_cells: Array,
    ids: Array,
    present: int,
    segments: Array,
    anchor_rows: Array,
    sources: Array,
    moved: Array,
) -> tuple[Array, Array, Array]:
    """The columns of `ids`, of which so many are present, their cells, and the places."""
    columns, places = np.zeros(len(ids), COLUMN), np.full((len(segments), 2), -1, np.int16)
    selves = np.full(len(old), -1)
    for index in range(len(ids)):
        for before in range(len(old)):
            if old[before].id == ids[index]:
                columns[index], selves[before] = old[before], index
        columns[index].id, columns[index].is_present = ids[index], index < present
        for row in range(len(segments)):
            places[row, 0] = index if segments[row] == ids[index] else places[row, 0]
    for number, row in enumerate(anchor_rows):
        places[row, 1] = index = present - len(anchor_rows) + number
        columns[index].persona = segments[row]
    parts = _parts(old, old_cells, selves, columns, places, sources, moved)
    cells = np.empty((len(old_cells), len(ids), 3), np.float32)
    for index in range(len(ids)):
        _inherit(old, old_cells, parts[index], columns[index], cells, index)
        if index < present and not parts[index].any():  # It had no events, but at which hours?
            columns[index].basis = old[0].basis
    return columns, cells, places


@jit
def _parts(
    old: Array,
    cells: Array,
    selves: Array,
    columns: Array,
    places: Array,
    sources: Array,
    moved: Array,
) -> Array:
    """For each column, the part that it takes of each old one's past."""
    parts, has_returned = np.zeros((len(columns), len(old))), np.zeros(len(columns), np.bool_)
    for before, own in enumerate(selves):
        if own >= 0 and old[before].basis and not old[before].is_present:
            has_returned[own] = True
    for before, own in enumerate(selves):
        column, total = old[before], 0.0
        stays = own >= 0 and columns[own].is_present
        keeps_all = column.is_raised if stays else _has_faded(column, cells, before)
        for source in range(0 if keeps_all else len(sources)):
            for row in range(len(places) if sources[source] == column.id else 0):
                weight = 0.0 if has_returned[places[row, 0]] else moved[source, row]
                parts[places[row, 0], before] += weight
                total += weight
        for index in range(len(columns) if total else 0):
            parts[index, before] /= total
        if own >= 0 and not total:
            parts[own, before] = 1.0
        elif own >= 0 and column.is_raised:
            columns[own].is_raised, columns[own].side, columns[own].ending = 0, 0, REGROUPED
    return parts


@jit
def _has_faded(column: Any, cells: Array, index: int) -> bool:
    total = hours = 0.0
    for row in range(min(len(cells), HOURS)):
        if cells[row, index, HIGH] > -np.inf:
            total, hours = total + cells[row, index, MEAN], hours + 1
    return column.lately <= _FADED * max(column.usual, total / max(hours, 1.0))


@jit
def _inherit(
    old: Array, old_cells: Array, parts: Array, column: Any, cells: Array, index: int
) -> None:
    """A merged persona's past is the sum of its parts'. How a split divides a past is not known."""
    usual = lately = count = blur = gained = basis = dispersion = wander = total = 0.0
    for before, part in enumerate(parts):
        source = old[before]
        weight = part * (source.usual + 1e-9)
        usual, lately = usual + part * source.usual, lately + part * source.lately
        count, blur = count + part * source.count, blur + min(part, 1.0 - part) * source.usual
        gained += source.usual * (1.0 - part if source.id == column.id else part)
        total, basis = total + weight, basis + weight * source.basis
        dispersion, wander = (
            dispersion + weight * source.dispersion,
            wander + weight * source.wander,
        )
    is_known = total > 0.0 and (blur <= _BLURRED * usual or column.is_raised)
    column.usual, column.lately, column.count = usual, lately, count
    column.basis = basis / total if is_known else 0.0
    if total:
        column.dispersion, column.wander = dispersion / total, wander / total
    if not column.is_raised and (not is_known or gained > _BLURRED / 2 * usual):
        column.side = 0
    for row in range(len(cells)):
        for entry in range(3):
            cells[row, index, entry] = 0.0 if is_known else -np.inf
    for before, part in enumerate(parts):
        matters = part * (old[before].usual + 1e-9) > _BLURRED / 2 * total
        for row in range(len(cells) if part and is_known else 0):
            for entry in range(3 if matters or old_cells[row, before, HIGH] > -np.inf else 0):
                cells[row, index, entry] += part * old_cells[row, before, entry]
