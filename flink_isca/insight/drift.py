"""Drift: how far each centre has moved lately."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight.landmarks import rows_of
from flink_isca.insight.tables import packed, padded, unpacked
from flink_isca.model.view import Clusters

# The mean of fewer events wanders by a good part of their radius through chance alone.
_LEAST_EVENTS = 100
# Moves are summed in slices of half a window. Three of those always cover one window.
_SLICES = 3
_LEAST_RADIUS = 0.01  # of the deviation of all events


class Steps(NamedTuple):
    """How some centres have moved since the last review."""

    ids: Array
    steps: Array  # among the clusters' `points`
    # False where a centre jumped because its cluster traded events with others, which is no drift.
    is_own: Array


class CenterHistory(msgspec.Struct, omit_defaults=True):
    """How the centres came to where they were at the last review."""

    ids: bytes = b""
    moves: bytes = b""  # packed, in the unit of the scale: for each id its slices, newest first

    @classmethod
    def of(cls, view: Clusters, moves: Array | None) -> Self:
        """Without `moves`, none has moved."""
        if not len(kept := (view.sizes >= _LEAST_EVENTS).nonzero()[0]):
            return cls()
        width = view.centers.shape[1]
        own = np.zeros((len(kept), _SLICES, width)) if moves is None else moves.take(kept, axis=0)
        return cls(view.ids[kept].tobytes(), packed(own.reshape(-1, width), np.float16))

    def followed(
        self, view: Clusters, moved: Steps, least_radius: float, then: float, now: float
    ) -> tuple[Array, Array]:
        """The drift of each of `view`, or NaN while it is unknown, and their moves up to now.

        Times are counted in windows.
        """
        known, inverse_scale = np.frombuffer(self.ids, np.int64), view.space.inverse_scale
        width = len(inverse_scale)
        old = padded(unpacked(self.moves, np.float16), width) if len(known) else np.empty(0)
        drifts, moves = _follow(
            rows_of(known, view.ids),
            old.reshape(-1, _SLICES, width),
            rows_of(moved.ids, view.ids),
            moved.steps,
            moved.is_own,
            np.maximum(view.scatters, least_radius**2),
            inverse_scale,
            2 * then,
            2 * max(now, then),
        )
        return drifts, moves


class Drift(msgspec.Struct, omit_defaults=True):
    """Each pair here is of the clusters and of the segments. There are no steps at first."""

    time: float = -math.inf  # of the last review
    clusters: CenterHistory = msgspec.field(default_factory=CenterHistory)
    segments: CenterHistory = msgspec.field(default_factory=CenterHistory)

    @property
    def has_history(self) -> bool:
        """Without one, no step can be followed."""
        return bool(self.segments.ids)

    def read(
        self,
        views: tuple[Clusters, Clusters],
        steps: Sequence[Steps] | None,
        now: float,
        window: float,
    ) -> Array | None:
        """That of each cluster and then each segment, unless none is known."""
        followed = self._followed(views, steps, now, window)
        return np.concatenate([drifts for drifts, _ in followed]) if followed else None

    def advance(
        self,
        views: tuple[Clusters, Clusters],
        steps: Sequence[Steps] | None,
        now: float,
        window: float,
    ) -> None:
        if now > -math.inf:
            followed = self._followed(views, steps, now, window)
            own, pooled = [moves for _, moves in followed] or (None, None)
            self.clusters = CenterHistory.of(views[0], own)
            self.segments, self.time = CenterHistory.of(views[1], pooled), now

    def _followed(
        self,
        views: tuple[Clusters, Clusters],
        steps: Sequence[Steps] | None,
        now: float,
        window: float,
    ) -> list[tuple[Array, Array]]:
        if not steps or min(self.time, now) == -math.inf or not self.has_history:
            return []
        clusters = views[0]
        # A cluster of identical events has no radius, and any move would be endless against it.
        least = max(clusters.within, clusters.variance * _LEAST_RADIUS**2) ** 0.5
        return [
            history.followed(view, moved, least, self.time / window, now / window)
            for history, view, moved in zip(
                (self.clusters, self.segments), views, steps, strict=True
            )
        ]


@jit
def _follow(
    old_rows: Array,
    old_moves: Array,
    step_rows: Array,
    steps: Array,
    is_own: Array,
    scatters: Array,
    inverse_scale: Array,
    then: float,
    now: float,
) -> tuple[Array, Array]:
    """Here times are counted in slices."""
    count, width = len(scatters), len(inverse_scale)
    drifts, moves = np.full(count, np.nan), np.zeros((count, _SLICES, width))
    passed = int(min(np.floor(now) - np.floor(then), _SLICES))
    # The move since the last review counts as even, so each slice gets its part of that time.
    parts = np.zeros(_SLICES)
    for age in range(_SLICES):
        start = np.floor(now) - age
        overlap = max(min(now, start + 1) - max(then, start), 0.0)
        parts[age] = overlap / (now - then) if now > then else age == 0
    for row in range(count):
        old, stepped, total = old_rows[row], step_rows[row], 0.0
        if old < 0 or stepped < 0:
            continue
        for feature in range(width):
            step, moved = is_own[stepped] * steps[stepped, feature] / inverse_scale[feature], 0.0
            for age in range(_SLICES):
                move = parts[age] * step
                if age >= passed:
                    move += old_moves[old, age - passed, feature]
                moves[row, age, feature] = min(max(move, -1e200), 1e200)
                moved += move * (1 - now % 1 if age == _SLICES - 1 else 1)
            total += (moved * inverse_scale[feature]) ** 2
        if is_own[stepped] or now - then < 1:  # or else much of the window was set aside
            drifts[row] = min(np.sqrt(total / (scatters[row] + 1e-300)), 1e6)
    return drifts, moves
