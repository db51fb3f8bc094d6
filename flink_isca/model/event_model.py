"""A model of events as they come, whose fields may be categories and arrays as well as numbers.

An event has one column for each number, each item of an array and each category, which holds a
code. The clusters begin with the same columns, where a category's stands for "any other value".
Each value that gains a place adds a column at the end.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, Self

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.declare import by_identity
from flink_isca.decode.words import code_of
from flink_isca.errors import SettingsError, StateError
from flink_isca.fields import ClusteredField, Field
from flink_isca.limits import MOST_VALUES
from flink_isca.model import compact
from flink_isca.model.causes import Cause, Explainer
from flink_isca.model.core import Model
from flink_isca.model.settings import ModelSettings
from flink_isca.model.spec import Spec, spec_for
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters
from flink_isca.model.vocabulary import ABSENT, Arrival, Vocabulary

_ITEM_BYTES = attrgetter("item_bytes")


class _Category(msgspec.Struct):
    columns: list[int]  # of each place in the vocabulary, the first being that of other values
    vocabulary: Vocabulary = msgspec.field(default_factory=Vocabulary)


class _Encoding(msgspec.Struct):
    """It is stored inside the model's bytes, unless all fields are plain numbers."""

    fields: tuple[Field, ...]
    categories: dict[str, _Category]


class EventModel(Model):
    __slots__ = ("_encoding",)

    def __init__(self, settings: ModelSettings, fields: Sequence[Field]) -> None:
        spec, self._encoding = _start(settings, tuple(fields))
        self._begin(spec)
        if categories := self._encoding.categories:
            own = {name: _Category(list(each.columns)) for name, each in categories.items()}
            self._encoding = _Encoding(self._encoding.fields, own)

    @property
    def input_fields(self) -> tuple[Field, ...]:
        return self._encoding.fields

    @property
    def input_width(self) -> int:
        """The columns of an event."""
        width = len(self._spec.features)
        for category in self._encoding.categories.values():
            width -= len(category.columns) - 1
        return width

    @property
    def fields(self) -> list[ClusteredField]:
        """Where each field is among `features` at present."""
        fields, categories = (
            list(_placed(self.input_fields, self.settings.max_clusters)),
            self._encoding.categories,
        )
        for number, field in enumerate(fields if categories else ()):
            if category := categories.get(field.name):
                values = dict(zip(category.vocabulary.values, category.columns[1:], strict=True))
                fields[number] = msgspec.structs.replace(field, values=values)
        return fields

    def learn(
        self,
        values: Array,
        times: Array | None = None,
        weights: Array | None = None,
        ids: Array | None = None,
        assigned: tuple[Array, Array | None] | None = None,
        texts: Mapping[float, str] = {},
        *,
        scores: Array | None = None,
    ) -> None:
        """`texts` has the value that each category's code stands for."""
        if not (categories := self._encoding.categories):
            return super().learn(values, times, weights, ids, assigned, scores=scores)
        places, arrivals = {}, []
        for name, category in categories.items():
            places[name], own = category.vocabulary.place(values[:, category.columns[0]], texts)
            arrivals += [(arrival.row, name, arrival) for arrival in own]
        start = 0
        for stop, name, arrival in [*sorted(arrivals, key=itemgetter(0)), (len(values), "", None)]:
            if stop > start:
                rows = slice(start, start := stop)
                chosen = [(own.columns, places[name][rows]) for name, own in categories.items()]
                *given, clusters, distances, scored = (
                    None if each is None else each[rows]
                    for each in (times, weights, ids, *(assigned or (None, None)), scores)
                )
                found = None if clusters is None else (clusters, distances)
                encoded = _one_hot(values[rows], chosen)
                super().learn(encoded, given[0], given[1], given[2], found, scores=scored)
            if arrival:
                self._admit(name, arrival)
        return None

    def _admit(self, name: str, arrival: Arrival) -> None:
        columns = self._encoding.categories[name].columns
        if arrival.place < len(columns):
            self.reuse_column(columns[arrival.place], columns[0], value_name(name, arrival.value))
        else:
            columns.append(len(self.features))
            group = [field.name for field in self.input_fields].index(name)
            self.add_column(value_name(name, arrival.value), group)

    def merge(self, other: Model) -> None:
        """Values for which this model has no place count as other values."""
        if isinstance(other, EventModel) and self._encoding.categories:
            other = EventModel.from_bytes(other.to_bytes(), fields=self.input_fields)
            for name, category in self._encoding.categories.items():
                self._align(name, category.vocabulary, other)
        super().merge(other)

    def _align(self, name: str, ours: Vocabulary, other: "EventModel") -> None:
        """Give both models the same columns for a category."""
        theirs = other._encoding.categories[name].vocabulary.values
        for value in [value for value in theirs if value not in ours.values]:
            if len(ours.values) < MOST_VALUES:
                ours.values.append(value)
                ours.counts.append(0.0)
                self._admit(name, Arrival(0, len(ours.values), value))
        places = [place for place, value in enumerate(theirs, 1) if value not in ours.values]
        lacking = [value for value in ours.values if value not in theirs]
        places += range(len(theirs) + 1, len(ours.values) + 1)
        for place, value in zip(places, lacking, strict=True):
            other._admit(name, Arrival(0, place, value))

    @property
    def published(self) -> Clusters:
        shown = self._read().published
        shown.fields = shown.fields or self.fields
        return shown

    def columns(self, values: Array) -> Array:
        """Events in the columns of the clusters."""
        return columns_of(values, self.fields) if self._encoding.categories else values

    def nearest(self, values: Array) -> tuple[Array, Array]:
        return super().nearest(self.columns(values))

    def anomaly_scores(self, values: Array) -> Array:
        return super().anomaly_scores(self.columns(values))

    def explain(self, events: Array, texts: Mapping[float, str] = {}) -> list[list[Cause]]:
        """The fields in which each event is furthest from the usual, the strongest first."""
        self._check_shapes(rows := self.columns(events))
        causes = Explainer(self._state, self.fields).causes
        return [causes(row, event, texts) for row, event in zip(rows, events, strict=True)]

    def summary(self) -> Summary:
        summary = super().summary()
        summary.fields = fields = list(self.published.fields)
        if self._encoding.categories or any(map(_ITEM_BYTES, fields)):
            holders: list[Any] = [
                *summary.clusters,
                *(each for each in summary.changes if each.center),
            ]
            centers = np.array([holder.center for holder in holders]).reshape(
                -1, len(self.features)
            )
            for holder, center in zip(
                holders, compact.rounded(centers, fields).tolist(), strict=True
            ):
                holder.center = center
        return summary

    def to_bytes(self) -> bytes:
        is_plain = all(field.kind == "number" for field in self.input_fields)
        self.vocabulary = b"" if is_plain else msgspec.msgpack.encode(self._encoding)
        return super().to_bytes()

    @classmethod
    def from_bytes(
        cls,
        data: bytes | memoryview,
        settings: ModelSettings | None = None,
        keep_scale: bool = True,
        fields: Sequence[Field] | None = None,
    ) -> Self:
        """`fields` are those that it will be given, which must be those that it has learned."""
        model = super().from_bytes(data, settings, keep_scale)
        if model.vocabulary:
            model._encoding = msgspec.msgpack.decode(model.vocabulary, type=_Encoding)
        else:
            model._encoding = _Encoding(_numbers(model.features), {})
        if fields is not None and tuple(fields) != model.input_fields:
            if (stored := _spelled(model.input_fields)) != (wanted := _spelled(fields)):
                raise StateError(
                    f"The stored state has the features {stored}, and means nothing with "
                    f"{wanted}. Change them back, or start with a new output."
                )
            model._encoding.fields = tuple(fields)
        return model


@by_identity
def _start(settings: ModelSettings, fields: tuple[Field, ...]) -> tuple[Spec, _Encoding]:
    """What every new model of these begins with."""
    names: list[str] = []
    groups, categories = [], {}
    for number, field in enumerate(fields):
        if field.kind == "category":
            categories[field.name] = _Category([len(names)])
        names += [value_name(field.name, "*")] if field.kind == "category" else field.names
        groups += [number if field.kind in ("category", "array") else -1] * field.length
    if categories and settings.scale == "cosine":
        raise SettingsError(
            f'scale = "cosine" compares directions, and the category {min(categories)!r} has '
            "none. Describe it instead, or choose another scale."
        )
    _check_anchors(settings, names, list(categories))
    return spec_for(settings, names, groups), _Encoding(fields, categories)


def _check_anchors(settings: ModelSettings, names: list[str], categories: list[str]) -> None:
    """An anchor may name a category's value that has not come yet, and nothing else unknown."""
    values = tuple(value_name(category, "") for category in categories)
    for anchor in settings.anchors:
        named = anchor.center if isinstance(anchor.center, dict) else ()
        if unknown := [name for name in named if name not in names and not name.startswith(values)]:
            raise SettingsError(
                f"`anchors.{anchor.name}.center` names {unknown}. Expected some of {names[:40]}"
            )


def value_name(category: str, value: str) -> str:
    return f"{category}={value}"


def columns_of(values: Array, fields: Sequence[ClusteredField]) -> Array:
    """Events with codes for their categories, in the columns of clusters that have these fields."""
    chosen = []
    for field in fields:
        if field.kind == "category":
            codes, known = values[:, field.column], np.array([np.nan, *map(code_of, field.values)])
            places = np.where(np.isnan(codes), ABSENT, (codes[:, None] == known).argmax(axis=1))
            chosen.append((field.columns, places))
    return _one_hot(values, chosen) if chosen else values


def _one_hot(values: Array, chosen: Sequence[tuple[list[int], Array]]) -> Array:
    """`chosen` has each category's columns, and each row's place among them."""
    rows = np.zeros((len(values), values.shape[1] + sum(len(own) - 1 for own, _ in chosen)))
    rows[:, : values.shape[1]] = values
    for columns, places in chosen:
        rows[:, columns[0]] = 0
        rows[np.arange(len(rows)), np.array(columns)[places]] = places != ABSENT
    rows[np.isnan(values).all(axis=1)] = np.nan
    return rows


@functools.lru_cache(maxsize=64)
def _placed(fields: tuple[Field, ...], max_clusters: int) -> tuple[ClusteredField, ...]:
    starts = itertools.accumulate((field.length for field in fields), initial=0)
    size = compact.item_bytes(fields, max_clusters)
    return tuple(
        ClusteredField(
            field.name,
            field.kind,
            field.length,
            column=start,
            item_bytes=size * (field.kind == "array"),
        )
        for field, start in zip(fields, starts, strict=False)
    )


@functools.lru_cache(maxsize=64)
def _numbers(features: tuple[str, ...]) -> tuple[Field, ...]:
    return tuple(Field(name, "number") for name in features)


def _spelled(fields: Sequence[Field]) -> list[str]:
    """A flag is learned as a number, so either may follow the other."""
    kinds = {"category": "{} (a category)", "array": "{} (an array of {})"}
    return [kinds.get(field.kind, "{}").format(field.name, field.length) for field in fields]
