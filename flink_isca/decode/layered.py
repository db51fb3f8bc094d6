"""Columns made of several: of records with different schemas, or with some fields read anew."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from flink_isca.decode.columns import ABSENT, NUMBER, TEXT, Columns


class Layer(NamedTuple):
    columns: Columns
    rows: np.ndarray  # where its rows go, in ascending order
    prefix: str = ""  # what comes before its fields' names


class Rows(NamedTuple):
    """What some records give: a row for each event, and one for each record that has none."""

    columns: Columns
    sources: np.ndarray  # the record that each row came in, in ascending order


class LayeredColumns(Columns):
    """Each value is that of the last layer which has one."""

    def __init__(
        self,
        count: int,
        record: Callable[[int], bytes],
        fields: Sequence[str],
        layers: Sequence[Layer],
        unreadable: Mapping[int, str],
    ) -> None:
        self._record, self.fields, self.unreadable = record, fields, {}
        self._sources: list[list[tuple[Layer, int]]] = [[] for _ in fields]
        places = {name: field for field, name in enumerate(fields)}
        for layer in layers:
            for own, name in enumerate(layer.columns.fields):
                if (field := places.get(layer.prefix + name)) is not None:
                    self._sources[field].append((layer, own))
            faults = layer.columns.unreadable
            self.unreadable.update(
                zip(layer.rows[list(faults)].tolist(), faults.values(), strict=True)
            )
        self.unreadable.update(unreadable)
        self.kinds = np.zeros((count, len(fields)), np.uint8, order="F")
        self.plain_numbers = np.full(self.kinds.shape, np.nan, order="F")
        for field in range(len(fields)):
            self._fill(field)
        unsound = list(self.unreadable)
        self.kinds[unsound], self.plain_numbers[unsound] = ABSENT, np.nan

    def text(self, field: int) -> pl.Series:
        return self._joined(field, lambda columns, own: columns.text(own), pl.String())

    def lists(self, field: int) -> pl.Series:
        return self._joined(field, lambda columns, own: columns.lists(own), pl.List(pl.Float64))

    def record(self, row: int) -> bytes:
        return self._record(row)

    def is_date(self, field: int) -> bool:
        parts = [(layer.columns, own) for layer, own in self._sources[field]]
        counts = (part.kinds[:, own] == NUMBER for part, own in parts if not part.is_date(own))
        return any(part.is_date(own) for part, own in parts) and not any(map(np.any, counts))

    def _fill(self, field: int) -> None:
        sources = self._sources[field]
        sources[:] = [(layer, own) for layer, own in sources if layer.columns.kinds[:, own].any()]
        for place, (layer, own) in enumerate(sources):
            kinds, numbers = layer.columns.kinds[:, own], layer.columns.plain_numbers[:, own]
            if layer.columns.is_date(own) and not self.is_date(field):
                # Among other layers' counts, dates would be taken for counts too.
                kinds, numbers = np.where(kinds == NUMBER, TEXT, kinds), numbers * np.nan
            rows = slice(None) if len(layer.rows) == len(self) else layer.rows
            if place:
                present = kinds != ABSENT
                rows, kinds, numbers = layer.rows[present], kinds[present], numbers[present]
            self.kinds[:, field][rows], self.plain_numbers[:, field][rows] = kinds, numbers

    def _joined(
        self, field: int, read: Callable[[Columns, int], pl.Series], kind: pl.DataType
    ) -> pl.Series:
        sources = self._sources[field]
        parts = [read(layer.columns, own) for layer, own in sources]
        if len(parts) == 1 and len(parts[0]) == len(self):
            return parts[0]
        chosen, first = np.zeros(len(self), np.uint32), 1
        for layer, own in sources:
            present = np.flatnonzero(layer.columns.kinds[:, own])
            chosen[layer.rows[present]] = first + present
            first += len(layer.rows)
        return pl.concat([pl.Series([None], dtype=kind), *parts], rechunk=True).gather(chosen)
