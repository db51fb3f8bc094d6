"""One reading of the input for every side.

Sides that give the fields the same meaning share one decoding. The decodings stand side by side in
one wide `Events`, so that they are ordered and grouped together.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flink_isca.errors import SettingsError
from flink_isca.inputs import Tally
from flink_isca.settings import Settings
from flink_isca.stream.batch import Decoded, Origin
from flink_isca.stream.cells import Cells
from flink_isca.stream.decoder import Decoder
from flink_isca.stream.events import VALUES, WEIGHT, Events

_OUTCOME = -1  # the last column


class Feed:
    def __init__(self, sides: Sequence[Settings], outcome: str | None) -> None:
        """The live side comes first."""
        self.sides, self.outcome, self.tally = sides, outcome, Tally()
        meanings = list(dict.fromkeys((side.input, side.rules) for side in sides))
        self._decoders = [Decoder(*meaning) for meaning in meanings]
        ends = np.cumsum([VALUES.start + len(roles.features) for roles, _ in meanings]).tolist()
        self._spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._span_of = [self._spans[meanings.index((side.input, side.rules))] for side in sides]

        names = [name for decoder in self._decoders for name in decoder.fields]
        self.fields = tuple(dict.fromkeys([*names, outcome] if outcome else names))
        features = [side.input.features for side in sides]
        self.shared_features = [f for f in features[0] if all(f in own for own in features)]
        if not self.shared_features:
            raise SettingsError("The sides have no feature in common, so no error compares.")
        if any(outcome in own for own in features):
            raise SettingsError(
                f"The outcome {outcome!r} is also a feature, so clusters would separate it by "
                "design. Take it out of the features."
            )

    def decode(self, cells: Cells, origin: Origin) -> Events:
        """The records that any side accepts. Where a side rejects one, its weight is NaN."""
        decoded = [d.decode(_select(cells, d.fields), origin) for d in self._decoders]
        self.tally.add(decoded[0])
        if len(decoded) == 1 and not self.outcome:
            return decoded[0].events
        rows = np.unique(np.concatenate([own.rows for own in decoded]))
        events = self._side_by_side(decoded, rows)
        if self.outcome:
            events.table[:, _OUTCOME] = cells.numbers(cells.fields.index(self.outcome))[rows]
        return events

    def events_of(self, side: int, events: Events) -> Events:
        own = Events(events.keys, events.codes, events.table[:, self._span_of[side]], events.ids)
        return own if len(self._spans) == 1 else own.take(np.flatnonzero(~np.isnan(own.weights)))

    def accepted_by_all(self, events: Events) -> np.ndarray:
        """Rows of the wide table. Only these are scored, so that no side gains by rejecting."""
        if len(self._spans) == 1:
            return events.table
        weights = events.table[:, [span.start + WEIGHT for span in self._spans]]
        return events.table[~np.isnan(weights).any(axis=1)]

    def values_of(self, side: int, rows: np.ndarray) -> np.ndarray:
        return rows[:, self._span_of[side]][:, VALUES]

    def outcomes_of(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, _OUTCOME]

    def _side_by_side(self, decoded: Sequence[Decoded], rows: np.ndarray) -> Events:
        table = np.full((len(rows), self._spans[-1].stop + 1), np.nan)
        codes = np.zeros(len(rows), np.int32)
        named = [own.events.ids for own in decoded if own.events.ids is not None]
        ids = np.zeros(len(rows), np.result_type(*named)) if named else None
        for (events, _, own_rows), span in zip(decoded, self._spans, strict=True):
            at = rows.searchsorted(own_rows)
            table[at, span], codes[at] = events.table, events.codes
            table[at, :WEIGHT] = events.table[:, :WEIGHT]  # the position and time, for ordering
            if ids is not None:
                ids[at] = events.ids
        return Events(decoded[0].events.keys, codes, table, ids)


def _select(cells: Cells, fields: Sequence[str]) -> Cells:
    return cells if tuple(cells.fields[: len(fields)]) == fields else _Selection(cells, fields)


class _Selection(Cells):
    """Some fields in another order, since a decoder expects its features first."""

    def __init__(self, cells: Cells, fields: Sequence[str]) -> None:
        self._cells, self.fields, self.unreadable = cells, fields, cells.unreadable
        self._at = [cells.fields.index(name) for name in fields]
        self.kinds, self.plain_numbers = cells.kinds[:, self._at], cells.plain_numbers[:, self._at]

    def text(self, field: int) -> pl.Series:
        return self._cells.text(self._at[field])

    def record(self, row: int) -> bytes:
        return self._cells.record(row)

    def is_date(self, field: int) -> bool:
        return self._cells.is_date(self._at[field])
