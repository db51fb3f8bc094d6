"""Measure two variants' personas on the same events, and find out how much of that is luck.

Real events often have two groupings that are nearly as good, and the least change of the clusters
tips the choice. So both variants' clusters are shaken and grouped again, several times.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flink_isca.insight.grouping import group
from flink_isca.insight.wild import winsorised
from flink_isca.model.summary import Segment
from flink_isca.replay.matching import Final, Matching
from flink_isca.replay.personas import add_changes, add_moved
from flink_isca.replay.result import Personas
from flink_isca.replay.scores import Separation, centered

REDRAWS = 12
_SHIFT = 0.5  # radii
_WEIGHT_NOISE = 0.4  # on a log scale

Pair = tuple[Personas, Personas]  # of the live variant and a candidate


@dataclass(frozen=True)
class Evidence:
    """On one key. Each pair has the live variant and then the candidate."""

    name: str  # the candidate's
    finals: tuple[Final, Final]
    matchings: tuple[Matching, Matching] | None  # None if there is nothing to compare them on
    counts: tuple[int | None, int | None] = (None, None)  # of segments, where settings fix them
    # Of the events in `matchings`:
    points: np.ndarray | None = None  # without them, sharpness is in each variant's own scale
    outcomes: np.ndarray | None = None
    stands_for: int = 0  # events
    is_brief: bool = False  # whether to leave out what became of each persona

    @cached_property
    def personas(self) -> Pair:
        live, own = pair = (
            Personas(variant="live", count=len(self.finals[0].segments)),
            Personas(variant=self.name, count=len(self.finals[1].segments)),
        )
        is_same = self.finals[0] is self.finals[1]
        live.sharpness = self._sharpness(0)
        own.sharpness = live.sharpness if is_same else self._sharpness(1)
        if self.matchings and not is_same:
            add_moved(own, *self.finals, *self.matchings)
            if not self.is_brief:
                add_changes(own, *self.finals, *self.matchings)
        add_outcome(pair, self.separation)
        return pair

    @cached_property
    def separation(self) -> Separation:
        separation = Separation(2)
        if self.outcomes is not None and len(self.outcomes):
            separation.add_sample(self._owners, self.outcomes, self.stands_for)
        return separation

    @property
    def has_other_features(self) -> bool:
        live, own = self.finals
        return bool(live.given and own.given) and live.field_names != own.field_names

    def redraws(self) -> Iterator[Pair]:
        """What the same settings might as well have given. Nothing if their counts differ."""
        if self.counts[0] == self.counts[1] and all(final.segments for final in self.finals):
            for seed in range(REDRAWS):
                live, own = (
                    regrouped(final, self.counts[0], 2 * seed + at)
                    for at, final in enumerate(self.finals)
                )
                yield replace(self, finals=(live, own)).personas

    def _sharpness(self, variant: int) -> float | None:
        if self.points is None:
            return _own_sharpness(self.finals[variant])
        return _sharpness(self.points, self._owners[variant])

    @cached_property
    def _owners(self) -> np.ndarray:
        assert self.matchings
        return np.array(
            [f.owners[o.own.places] for f, o in zip(self.finals, self.matchings, strict=True)]
        )


def regrouped(final: Final, count: int | None, seed: int) -> Final:
    """With the segments that slightly different clusters would have had."""
    random, clusters = np.random.default_rng(seed), winsorised(final.clusters)
    space = clusters.space
    # Towards other clusters, so that each stays in the directions in which the events vary.
    steps = clusters.points[random.permutation(len(clusters))] - clusters.points
    lengths = _SHIFT * np.sqrt(clusters.scatters.clip(0)) * random.normal(size=len(clusters))
    steps *= (lengths / np.linalg.norm(steps, axis=1).clip(1e-300))[:, None]
    shaken = replace(
        clusters,
        centers=space.expanded(space.compressed(clusters.centers) + steps / space.inverse_scale),
        weights=clusters.weights * random.lognormal(0, _WEIGHT_NOISE, len(clusters)),
    )
    groups, other = group(shaken, count), copy.copy(final)
    other.owners = np.append(groups, -1)
    other.segments = [
        Segment(id=at, label="", share=share, size=0, center=[], radius=0, members=[], exemplars=())
        for at, share in enumerate(np.bincount(groups, final.shares).tolist())
    ]
    return other


def add_outcome(pair: Pair, separation: Separation) -> None:
    live, own = pair
    live.outcome, own.outcome = separation.share(0), separation.share(1)
    own.outcome_change = separation.share(1, less=0)


def _sharpness(points: np.ndarray, personas: np.ndarray) -> float:
    """The share of the points' variance that lies between personas. NaN is a missing value."""
    if (first := personas.min()) == (last := personas.max()):
        return 0.0
    points, present = centered(points)
    members = np.equal.outer(np.arange(first, last + 1), personas).astype(float)
    between = ((members @ points) ** 2 / (members @ present).clip(1)).sum()
    return float(between / ((points**2).sum() or 1))


def _own_sharpness(final: Final) -> float | None:
    if not final.segments:
        return None
    clusters = winsorised(final.clusters)
    ids, groups = np.unique(final.owners[:-1], return_inverse=True)
    parts, whole = clusters.pooled(groups, ids), clusters.pooled(0 * groups, ids[:1])
    within, total = parts.within, whole.scatters[0]
    return max(float(1 - within / total), 0.0) if total else 0.0
