"""How much each feature of a profile counts: by how far entities differ in it beyond chance.

Otherwise the luck of a few events, in each of many features, would hide the one feature in which
the entities really differ. For the same reason a mean or a mix that rests on few events is drawn
towards the average (empirical Bayes).
"""

import math
from typing import NamedTuple

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.entities.profiles import ProfilePart, Profiler, Tables
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model import Model
from flink_isca.model.settings import ModelSettings
from flink_isca.model.space import Space

_LEAST_UNIT = 1 / LARGEST_VALUE
_LEAST_TRUST = 0.1
# A mean, a mix and an array count as 1 each. The amounts, all together, and the absence count as:
_AMOUNTS, _ABSENCE = 1.0, 0.5
_TELLING_ABSENCE = 0.5  # of a window. One that is much shorter may be chance.
_MOST_DIRECTIONS = 8  # in which the luck of a mix or an array is taken to lie
_RARE_SHARE = 0.02  # Rarer values of a mix count little more than one of this share.


class Chance(NamedTuple):
    """The mean squared distance that luck alone puts between a profile and its due."""

    total: float = 0.0
    largest: float = 0.0  # in one part of the profile
    along_a_line: float = 0.0


class Units:
    def __init__(self, profiler: Profiler, sample: Tables, settings: ModelSettings) -> None:
        """`sample` has the sums of some entities, if there are any."""
        self._profiler, width = profiler, len(profiler.features)
        self._scale, self._knees = np.ones(width), np.zeros(width)
        # For a mean or a mix: the average, and as how many events it counts.
        self._priors: list[tuple[ProfilePart, Array, float]] = []
        self.chance = Chance()
        if sample and settings.scale not in ("none", "cosine"):
            rows = profiler.rows(sample)
            self._choose_knees(rows, settings)
            chances = [self._weigh(part, rows[:, part.columns], sample) for part in profiler.parts]
            shares = np.array(chances) / len(chances)
            directions = [min(len(part.field.columns), _MOST_DIRECTIONS) for part in profiler.parts]
            # The luck of different parts is unrelated, but that a total shares that of its mean.
            self.chance = Chance(shares.sum(), shares.max(), 1.5 * (shares / directions).max())
            # A distance is a mean over the features, and a mix counts as one.
            self._scale *= math.sqrt(len(profiler.parts) / width)
        scale = self._scale.clip(_LEAST_UNIT, LARGEST_VALUE)
        self.space = Space(scale, settings.scale == "cosine", self._knees)

    def rows(self, tables: Tables) -> Array:
        """The profiles, in input units."""
        rows = self._profiler.rows(tables)
        for part, average, events in self._priors:
            space, kept = self._space_of(part), 1 / (1 + events * self._profiler.luck(part, tables))
            offsets = space.compressed(rows[:, part.columns]) - average
            rows[:, part.columns] = space.expanded(average + kept[:, None] * offsets)
        return rows

    def _space_of(self, part: ProfilePart) -> Space:
        return Space(self._scale[part.columns], compression=self._knees[part.columns])

    def _choose_knees(self, rows: Array, settings: ModelSettings) -> None:
        """Amounts differ by factors. Which means have heavy tails, a small model tells."""
        means = [own.columns.start for own in self._profiler.parts if own.is_mean_of_a_number]
        if means:
            pilot = Model(ModelSettings(scale=settings.scale), list(map(str, means)))
            pilot.learn(rows[:, means])
            if (knees := pilot.published.space.compression) is not None:
                self._knees[means] = knees
        for part in self._profiler.parts:
            if part.is_amount and (values := rows[:, part.columns]).any():
                self._knees[part.columns] = max(np.median(np.abs(values[values != 0])), _LEAST_UNIT)

    def _weigh(self, part: ProfilePart, values: Array, sample: Tables) -> float:
        """Set the part's scale. Returns its variance that is due to luck, in that scale."""
        profiler, knees = self._profiler, self._knees[part.columns]
        if not (present := ~np.isnan(values).any(axis=1)).any():
            return 0.0
        points = self._space_of(part).compressed(values[present])
        stretch, count = np.ones(len(knees)), 1.0
        if part.measure == "mix":
            # As in correspondence analysis, a difference counts more in a value that is rare.
            stretch = (points.mean(axis=0) + _RARE_SHARE) ** -0.5
            count = _directions_in(points * stretch)
        variance = float((points * stretch).var(axis=0).sum())
        slopes = (stretch / np.hypot(1, values / np.where(knees, knees, np.inf))) ** 2
        scatter = (profiler.scatter(part, sample, values) * slopes)[present].sum(axis=1)
        if part.is_amount:
            count = _AMOUNTS / sum(own.is_amount for own in profiler.parts)
            trust = 1 - scatter.mean() / variance if variance else 0.0
        elif part.measure == "absence":
            unit = (max(variance, (_TELLING_ABSENCE * profiler.span) ** 2) or 1) / _ABSENCE
            self._scale[part.columns] = math.sqrt(unit)
            return min(float(scatter.mean()), variance) / unit
        else:
            luck = profiler.luck(part, sample)[present]
            trust, variance = self._shrink(part, points, stretch, scatter, luck)
        # Rounding alone must not set entities apart.
        deviation = max(math.sqrt(variance), 1e-9 * np.abs(points).max()) or 1.0
        unit = max(deviation, _LEAST_UNIT) / max(trust, _LEAST_TRUST) / math.sqrt(count)
        self._scale[part.columns] = unit / stretch
        return (1 - max(trust, 0)) * variance / unit**2

    def _shrink(
        self, part: ProfilePart, points: Array, stretch: Array, scatter: Array, luck: Array
    ) -> tuple[float, float]:
        """Note the prior. Returns the trust, and the variance that is left under the prior."""
        repeats, average = (1 - luck).sum(), points.mean(axis=0)
        within = scatter.sum() / repeats if repeats > 1e-6 else 0.0
        gaps = (((points - average) * stretch) ** 2).sum(axis=1)
        if not within or not gaps.any():
            return float(gaps.any()), float(gaps.mean())
        # The variance between entities, to which those with many events are better witnesses.
        between, least = gaps.mean(), _LEAST_TRUST**2 * gaps.mean()
        for _ in range(8):
            precision = (between / (between + within * luck)) ** 2
            between = max(np.average(gaps - within * luck, weights=precision), least)
        kept = 1 / (1 + within / between * luck)
        self._priors.append((part, average, within / between))
        return float(kept.mean()), float(max(np.mean(kept**2 * gaps), _LEAST_TRUST * between))


def _directions_in(points: Array) -> float:
    """Their variance over that along their main direction, which is to count as one number does.

    Multiple factor analysis balances groups of columns so.
    """
    offsets = points - points.mean(axis=0)
    covariance = np.einsum("ri,rj->ij", offsets, offsets)
    if not (total := covariance.trace()):
        return 1.0
    power = covariance / total
    for _ in range(6):  # Squaring finds the main direction, and needs no library's rounding.
        power = np.einsum("ij,jk->ik", power, power)
        power /= power.trace()
    return float(total / (power * covariance).sum())
