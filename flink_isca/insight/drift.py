"""Drift: how far each centre has moved lately."""

from collections.abc import Collection

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.spheres import Spheres, row_of

# The mean of fewer events wanders by a good part of their radius through chance alone.
LEAST_EVENTS = 100
MOST_DRIFT = 1000.0
# Moves are summed in slices of half a window. Three of those always cover one window.
_SLICES = 3


class CenterHistory(msgspec.Struct, omit_defaults=True):
    """The centres at the last message, and how they came there."""

    ids: bytes = b""
    centers: bytes = b""  # float64, a row for each id
    moves: bytes = b""  # float32, a row for each id and slice, the newest first

    def follow(self, spheres: Spheres, then: float, now: float, reshaped: Collection[int]) -> Array:
        """Each sphere's drift, or NaN while it is unknown. Times are counted in windows.

        The centre of a `reshaped` sphere jumped because it was merged or split, which is no drift.
        """
        width = len(spheres.inverse_scale)
        drifts, moves = _follow(
            np.frombuffer(self.ids, np.int64),
            np.frombuffer(self.centers).reshape(-1, width),
            np.frombuffer(self.moves, np.float32).reshape(-1, _SLICES, width),
            np.array(sorted(reshaped), np.int64),
            spheres.ids,
            spheres.centers,
            spheres.scatters,
            spheres.inverse_scale,
            2 * then,
            2 * now,
        )
        followed = spheres.sizes >= LEAST_EVENTS
        self.ids = spheres.ids[followed].tobytes()
        self.centers = spheres.centers[followed].tobytes()
        self.moves = moves[followed].tobytes()
        return drifts


@jit
def _follow(
    old_ids: Array,
    old_centers: Array,
    old_moves: Array,
    reshaped: Array,
    ids: Array,
    centers: Array,
    scatters: Array,
    inverse_scale: Array,
    then: float,
    now: float,
) -> tuple[Array, Array]:
    """Here times are counted in slices."""
    drifts, moves = (
        np.zeros(len(ids)),
        np.zeros((len(ids), _SLICES, len(inverse_scale)), np.float32),
    )
    passed = int(min(np.floor(now) - np.floor(then), _SLICES))
    # The move since the last message counts as even, so each slice gets its part of that time.
    parts = np.zeros(_SLICES)
    for age in range(_SLICES):
        start = np.floor(now) - age
        overlap = max(min(now, start + 1) - max(then, start), 0.0)
        parts[age] = overlap / (now - then) if now > then else age == 0
    for row in range(len(ids)):
        old = row_of(old_ids, ids[row])
        if old < 0:
            drifts[row] = np.nan
            continue
        counts, total = row_of(reshaped, ids[row]) < 0, 0.0
        for feature in range(len(inverse_scale)):
            step, moved = counts * (centers[row, feature] - old_centers[old, feature]), 0.0
            for age in range(_SLICES):
                move = parts[age] * step
                if age >= passed:
                    move += old_moves[old, age - passed, feature]
                moves[row, age, feature] = min(max(move, -1e38), 1e38)
                moved += move * (1 - now % 1 if age == _SLICES - 1 else 1)
            total += (moved * inverse_scale[feature]) ** 2
        if not counts and now - then >= 1:
            drifts[row] = np.nan  # The move that was set aside spans much of the window.
            continue
        # The floor keeps rounding errors from counting, in a sphere of identical events.
        drifts[row] = min(np.sqrt(total / (scatters[row] + 1e-18)), MOST_DRIFT)
    return drifts, moves
