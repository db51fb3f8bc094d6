"""The features that the model learns of an entity: how often, how lately, how much and of what."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from flink_isca.compiled.layout import Array
from flink_isca.entities import sums
from flink_isca.entities.ledger import ACTIVITY, table_of
from flink_isca.fields import ClusteredField, Field
from flink_isca.limits import LARGEST_VALUE
from flink_isca.model import compact
from flink_isca.model.event_model import value_name
from flink_isca.model.vocabulary import Vocabulary
from flink_isca.settings import Settings

_UNITS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}
_AMOUNTS = ("visits", "events", "total")

Tables = Mapping[str, Array]


class ProfilePart(NamedTuple):
    """Features that share a unit."""

    field: ClusteredField
    measure: str  # "visits", "events", "absence", "total", "mean" or "mix"
    table: str

    @property
    def columns(self) -> slice:
        return slice(self.field.column, self.field.column + len(self.field.columns))

    @property
    def is_mean_of_a_number(self) -> bool:
        return self.measure == "mean" and self.table.startswith("number")

    @property
    def is_amount(self) -> bool:
        return self.measure in _AMOUNTS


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
        self._item_bytes = compact.item_bytes(settings.input.clustered, settings.model.max_clusters)
        self.features: list[str] = []
        self.parts: list[ProfilePart] = []
        if settings.model.scale != "cosine":  # A direction has no room for amounts.
            counts = {"visits": "visits", "events": "events"} if timed else {"events": "events"}
            absence = {"absence": f"{unit or 'seconds'} since last event"} if timed else {}
            for measure, name in (counts | absence).items():
                self._append(Field(name, "number"), measure, ACTIVITY)
        for field in settings.input.clustered:
            table = table_of(field)
            if field.kind == "category":
                self._append(field, "mix", table, vocabularies.get(table, Vocabulary()).values)
            elif field.kind == "flag":
                self._append(Field(f"share of {field.name}", "number"), "mean", table)
            elif field.kind == "array":
                self._append(field, "mean", table)
            else:
                self._append(Field(f"mean {field.name}", "number"), "mean", table)
                if settings.model.scale != "cosine":
                    self._append(Field(f"total {field.name}", "number"), "total", table)

    @property
    def fields(self) -> list[ClusteredField]:
        return [part.field for part in self.parts]

    @property
    def span(self) -> float:
        """The time that a profile covers, in the unit of an absence."""
        return self._covered / self._unit

    def rows(self, tables: Tables) -> Array:
        """A mean or a mix is NaN for an entity whose events all lacked the field."""
        rows = np.empty((len(tables[ACTIVITY]), len(self.features)))
        ages = self._ages(tables)
        fades = self._factor * np.exp(-self._rate * ages)
        with np.errstate(invalid="ignore", divide="ignore"):
            for part in self.parts:
                rows[:, part.columns] = self._values(part, tables[part.table], ages, fades)
        return rows.clip(-LARGEST_VALUE, LARGEST_VALUE, out=rows)

    def luck(self, part: ProfilePart, tables: Tables) -> Array:
        """For each entity, 1 over the effective number of the events behind a mean or a mix."""
        events, squared = (
            tables[ACTIVITY][:, sums.EVENTS],
            tables[ACTIVITY][:, sums.SQUARED_WEIGHTS],
        )
        with np.errstate(all="ignore"):
            return np.fmin(squared / events / tables[part.table][:, sums.WEIGHT], 1)

    def scatter(self, part: ProfilePart, tables: Tables, values: Array) -> Array:
        """For each value, the variance of the events behind it, or else its own by chance."""
        activity, table = tables[ACTIVITY], tables[part.table]
        if part.measure == "mix":
            return values * (1 - values)
        if part.measure == "visits":  # They come as in a Poisson process, and so do events.
            return values
        if part.measure == "absence":
            return (self.span / (1 + self._factor * activity[:, [sums.VISITS]])) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            if part.measure == "mean":
                squares = _each(table, sums.SQUARES) / _each(table, sums.WEIGHT)
                # The subtraction loses a spread that is small beside the values themselves.
                return np.maximum(squares * (1 - 1e-12) - values**2, 0)
            sizes = (
                table[:, sums.SQUARES] / activity[:, sums.EVENTS] if part.table != ACTIVITY else 1
            )
        fades = self._factor * np.exp(-self._rate * self._ages(tables))
        return np.nan_to_num(activity[:, sums.SQUARED_WEIGHTS] * sizes * fades**2)[:, None]

    def _ages(self, tables: Tables) -> Array:
        return np.maximum(self._now - tables[ACTIVITY][:, sums.LAST], 0)

    def _append(
        self, field: Field, measure: str, table: str, values: list[str] | None = None
    ) -> None:
        column = len(self.features)
        places = {value: column + 1 + place for place, value in enumerate(values or ())}
        placed = ClusteredField(
            *astuple(field),
            column=column,
            values=places,
            item_bytes=self._item_bytes if field.kind == "array" else 0,
            family="amount" if measure in _AMOUNTS else f"{field.name} mix" * (measure == "mix"),
        )
        self.parts.append(ProfilePart(placed, measure, table))
        if values is None:
            self.features += field.names
        else:
            self.features += [value_name(field.name, value) for value in ("*", *values)]

    def _values(self, part: ProfilePart, table: Array, ages: Array, fades: Array) -> Array:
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


def _each(table: Array, column: int) -> Array:
    """One of the sums of a number, for each item."""
    return table[:, column :: sums.NUMBER_WIDTH]
