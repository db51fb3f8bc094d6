"""The features that the model learns of an entity, and how much each of them counts."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.entities import sums
from flink_isca.entities.ledger import ACTIVITY, table_of
from flink_isca.fields import ClusteredField, Field
from flink_isca.limits import LARGEST_VALUE, MOST_VALUES
from flink_isca.model.space import Space
from flink_isca.model.vocabulary import Vocabulary
from flink_isca.settings import Settings

_UNITS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}
_LEAST_TRUST = 0.1
_AMOUNTS_COUNT = 1.5  # as so many means, all together
_TELLING_ABSENCE = 0.5  # of a window. One that is much shorter may be chance.

Tables = Mapping[str, Array]


def value_name(field: str, value: str | None) -> str:
    return f"{field}={'*' if value is None else value}"


class _Part(NamedTuple):
    """Features that share a unit."""

    field: ClusteredField
    measure: str  # "visits", "events", "absence", "total", "mean" or "mix"
    table: str

    @property
    def is_amount(self) -> bool:
        return self.measure in ("visits", "events", "total")


class Profiler:
    """Turns sums into rows of features, as of one time."""

    def __init__(
        self, settings: Settings, vocabularies: Mapping[str, Vocabulary], now: float, age: float
    ) -> None:
        """The key has had events for `age` seconds. Without times, `now` is minus infinity."""
        self._now, self._rate = now if (timed := now > -math.inf) else 0, settings.entity.decay_rate
        self._covered = min(age, settings.entity.window)
        # This makes a decayed sum that of the last window, or of all the time there has been.
        decayed = -math.expm1(-self._rate * age)
        self._factor = self._covered * self._rate / decayed if decayed else 1.0
        unit = next((name for name, size in _UNITS.items() if settings.entity.window > size), "")
        self._unit = _UNITS.get(unit, 1.0)
        self.features: list[str] = []
        self._parts: list[_Part] = []
        if settings.model.scale != "cosine":  # A direction has no room for amounts.
            counts = {"visits": "visits", "events": "events"} if timed else {"events": "events"}
            absence = {"absence": f"{unit or 'seconds'} since last event"} if timed else {}
            for measure, name in (counts | absence).items():
                self._append(Field(name, "number"), measure, ACTIVITY)
        for field in settings.input.clustered:
            table = table_of(field)
            if field.kind == "category":
                self._append(field, "mix", table, vocabularies.get(table, Vocabulary()).values)
            elif field.kind != "number":
                self._append(field, "mean", table)
            else:
                self._append(Field(f"mean {field.name}", "number"), "mean", table)
                if settings.model.scale != "cosine":
                    self._append(Field(f"total {field.name}", "number"), "total", table)

    @property
    def fields(self) -> list[ClusteredField]:
        return [part.field for part in self._parts]

    def rows(self, tables: Tables) -> Array:
        """A mean or a mix is NaN for an entity whose events all lacked the field."""
        rows = np.empty((len(tables[ACTIVITY]), len(self.features)))
        ages = np.maximum(self._now - tables[ACTIVITY][:, sums.LAST], 0)
        fades = self._factor * np.exp(-self._rate * ages)
        with np.errstate(invalid="ignore", divide="ignore"):
            for part, span in self._spans():
                rows[:, span] = self._values(part, tables[part.table], ages, fades)
        return rows.clip(-LARGEST_VALUE, LARGEST_VALUE, out=rows)

    def space(self, tables: Tables, knees: Array) -> Space:
        """Units for these entities, in which each feature counts by how far it is more than chance.

        Otherwise the luck of a few events, in each of many features, would hide the one feature in
        which the entities really differ. `knees` compress the means that have heavy tails.
        """
        rows, knees, scale = self.rows(tables), knees.copy(), np.ones(len(self.features))
        amounts = sum(part.is_amount for part in self._parts)
        for part, span in self._spans():
            values = rows[:, span]
            if part.is_amount:  # They differ by factors, and a customer may be a thousand others.
                sizes = np.abs(values[values != 0])
                knees[span] = np.median(sizes) if len(sizes) else 0
            elif part.measure != "mean":
                knees[span] = 0
            if not (present := ~np.isnan(values).any(axis=1)).any():
                continue
            own = Space(scale[span], compression=knees[span])
            variance = own.compressed(values[present]).var(axis=0).sum()
            slopes = 1 / (1 + (values / np.where(knees[span], knees[span], np.inf)) ** 2)
            if part.measure == "absence":
                variance = max(variance, (_TELLING_ABSENCE * self._covered / self._unit) ** 2)
            trust = 1 - self._chance(part, tables, values, slopes) / (variance or 1)
            count = _AMOUNTS_COUNT / amounts if part.is_amount else 1
            # Rounding alone must not set entities apart.
            deviation = max(math.sqrt(variance), 1e-9 * np.abs(values[present]).max())
            scale[span] = (deviation or 1) / max(trust, _LEAST_TRUST) / math.sqrt(count)
        # A distance is a mean over the features, and a mix counts as one.
        scale *= math.sqrt(len(self._parts) / len(scale))
        return Space(scale.clip(1 / LARGEST_VALUE, LARGEST_VALUE), compression=knees)

    def _append(
        self, field: Field, measure: str, table: str, values: list[str] | None = None
    ) -> None:
        column = len(self.features)
        places = {value: column + 1 + place for place, value in enumerate(values or ())}
        placed = ClusteredField(field.name, field.kind, field.length, column=column, values=places)
        self._parts.append(_Part(placed, measure, table))
        if values is None:
            self.features += field.names
        else:
            self.features += [value_name(field.name, value) for value in (None, *values)]

    def _spans(self) -> Iterator[tuple[_Part, slice]]:
        for part in self._parts:
            field = part.field
            yield part, slice(field.column, field.column + field.length + len(field.values))

    def _values(self, part: _Part, table: Array, ages: Array, fades: Array) -> Array:
        match part.measure:
            case "absence":
                return ages[:, None] / self._unit
            case "mean":
                return _each(table, sums.SUM) / _each(table, sums.WEIGHT)
            case "mix":
                shares = table[:, : 1 + len(part.field.values)] / table[:, [sums.WEIGHT]]
                others = 1 - shares[:, 1:].sum(axis=1)
                shares[:, 0] = np.where(others < 1e-9, 0, others)
                shares[table[:, sums.WEIGHT] == 0] = np.nan
                return shares
        column = {"visits": sums.VISITS, "events": sums.EVENTS, "total": sums.SUM}[part.measure]
        return (table[:, column] * fades)[:, None]

    def _chance(self, part: _Part, tables: Tables, values: Array, slopes: Array) -> float:
        """The variance that these values would have if all entities were alike.

        `slopes` are the squared derivatives of their compression.
        """
        activity, table = tables[ACTIVITY], tables[part.table]
        events, squared = activity[:, sums.EVENTS], activity[:, sums.SQUARED_WEIGHTS]
        fades = np.exp(-self._rate * np.maximum(self._now - activity[:, sums.LAST], 0))
        with np.errstate(invalid="ignore", divide="ignore"):
            if part.measure == "absence":
                return 0.0
            if part.measure == "visits":
                return float(np.mean(values * slopes))
            if part.is_amount:  # Events come as in a Poisson process.
                sizes = table[:, sums.SQUARES] / events if part.measure == "total" else 1
                spread = squared * sizes * (self._factor * fades) ** 2 * slopes[:, 0]
                return float(np.nan_to_num(spread).mean())
            if part.measure == "mix":
                within = 1 - (values**2).sum(axis=1)
            else:
                squares = _each(table, sums.SQUARES) / _each(table, sums.WEIGHT)
                # The subtraction loses a spread that is small beside the values themselves.
                within = (np.maximum(squares * (1 - 1e-12) - values**2, 0) * slopes).sum(axis=1)
            luck = np.minimum(squared / events / table[:, sums.WEIGHT], 1)  # 1 / its events
        known = np.isfinite(within * luck)
        repeats = (1 - luck[known]).sum()
        return float(within[known].sum() / repeats * luck[known].mean()) if repeats > 1e-6 else 0.0


def most_features(settings: Settings) -> list[str]:
    """The features once every place of each category has been taken."""
    full = Vocabulary(["\0"] * MOST_VALUES)
    tables = {table_of(field): full for field in settings.input.clustered}
    return Profiler(settings, tables, 0, 0).features


def check_rules(settings: Settings) -> None:
    """A business rule names features of the profile. A category may not have had its value yet."""
    features = Profiler(settings, {}, 0, 0).features
    mixes = tuple(name.removesuffix("*") for name in features if name.endswith("=*"))
    named = (name for rule in settings.insight.rules for name in (*rule.above, *rule.below))
    settings.insight.check_rules([*features, *(name for name in named if name.startswith(mixes))])


def _each(table: Array, column: int) -> Array:
    """One of the sums of a number, for each item."""
    return table[:, column :: sums.NUMBER_WIDTH]
