"""Give columns their meaning: each record becomes an event, or is rejected with a reason."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from flink_isca.decode.columns import Columns
from flink_isca.decode.events import POSITION, TIME, VALUES, WEIGHT, Events, Layout
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.rejected import Rejected
from flink_isca.decode.roles import WHOLE_STREAM, RoleReader
from flink_isca.decode.settings import (
    KAFKA_KEY,
    InputSettings,
    Rule,
)
from flink_isca.decode.words import Words, encode_words
from flink_isca.fields import Field

__all__ = ["WHOLE_STREAM", "Decoder"]


class Decoder:
    """An event's row has its position, time and weight, its features, then each described field.

    With an entity, that is the event's id.
    """

    def __init__(
        self,
        settings: InputSettings,
        rules: Sequence[Rule] = (),
        also: Sequence[str] = (),
        entity: str | None = None,
    ) -> None:
        """`also` names further fields that the caller wants to find in the columns."""
        self.settings, self.rules, self.entity = settings, rules, entity
        clustered, self._described = settings.clustered, settings.described
        # Neighbouring numbers are read together, which is the whole of the usual case.
        self._runs: list[list[Field]] = []
        for is_numeric, run in itertools.groupby(clustered, lambda f: f.kind in ("number", "flag")):
            fields = list(run)
            self._runs += [fields] if is_numeric else [[field] for field in fields]
        self.layout: Layout = {"": VALUES.start + sum(field.length for field in clustered)}
        self.layout |= {f"describe {field.name} {field.kind}": 1 for field in self._described}
        key = None if settings.key == KAFKA_KEY else settings.key
        roles = (key, settings.time, settings.id, settings.weight, *settings.describe, entity)
        names = (*settings.features, *roles, *(rule.field for rule in rules), *also)
        self.fields = tuple(dict.fromkeys(name for name in names if name is not None))

    def decode(self, columns: Columns, origin: Origin) -> Decoded:
        """`columns` hold this decoder's `fields`."""
        batch = RoleReader(columns, origin, self.settings)
        keys, codes = batch.keys()
        table = np.empty((len(columns), sum(self.layout.values())))
        table[:, WEIGHT] = batch.weights(self.rules)
        table[:, POSITION] = batch.positions().view(np.float64)
        table[:, TIME] = batch.times()
        words = self._fill_fields(batch, table)
        ids = batch.entities(self.entity) if self.entity else batch.ids()
        events = Events(keys, codes, table, ids, words=words)
        rows = np.flatnonzero(batch.accepted)
        faulty = sorted(batch.faults)
        rejected = [
            Rejected.of(record, origin.locate(row), *batch.faults[row])
            for row, record in zip(faulty, columns.records(faulty), strict=True)
        ]
        return Decoded(events.take(rows) if rejected else events, rejected, rows)

    def _fill_fields(self, batch: RoleReader, table: np.ndarray) -> Words:
        texts: dict[int, dict[float, str]] = {}
        start = VALUES.start

        def add(values: np.ndarray | pl.Series) -> None:
            nonlocal start
            if isinstance(values, pl.Series):
                codes, texts[start] = encode_words(values.to_arrow())
                values = codes[:, None]
            table[:, start : start + values.shape[1]] = values
            start += values.shape[1]

        for run in self._runs:
            if run[0].kind == "array":
                add(batch.array(run[0]))
            elif run[0].kind == "category":
                add(batch.category(run[0].name))
            else:
                add(batch.numbers([field.name for field in run]))
        if not self.entity:  # An event with no feature is still a visit of its entity.
            batch.require_a_feature(table[:, VALUES.start : start])
        for field in self._described:
            add(batch.described(field))
        return Words.join(Words((column,), own) for column, own in texts.items())
