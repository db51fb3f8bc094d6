"""Decode records for several sets of settings at once, from one parse.

Each way of reading the records gets its own span of columns in one wide table, the first side's
first. Where a side rejects a record, its weight is NaN.
"""

from collections.abc import Sequence

import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import VALUES, WEIGHT, Events
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.settings import Settings


class Variants:
    def __init__(self, sides: Sequence[Settings], also: Sequence[str] = ()) -> None:
        """The sides agree on key, time and id. `also` names further fields to find in the cells."""
        meanings = list(dict.fromkeys((side.input, side.rules) for side in sides))
        self._decoders = [Decoder(*meaning) for meaning in meanings]
        ends = np.cumsum([VALUES.start + len(roles.features) for roles, _ in meanings]).tolist()
        self._spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.spans = [self._spans[meanings.index((side.input, side.rules))] for side in sides]
        names = [name for decoder in self._decoders for name in decoder.fields]
        self.fields = tuple(dict.fromkeys([*names, *also]))

    def decode(self, cells: Columns, origin: Origin) -> Decoded:
        """The records that any side accepts, and those that the first side rejects."""
        first, *others = decoded = [decoder.decode(cells, origin) for decoder in self._decoders]
        if not others:
            return first
        rows = np.unique(np.concatenate([own.rows for own in decoded]))
        table = np.full((len(rows), self._spans[-1].stop), np.nan)
        codes = np.zeros(len(rows), np.int32)
        named = [own.events.ids for own in decoded if own.events.ids is not None]
        ids = np.zeros(len(rows), np.result_type(*named)) if named else None
        for (events, _, own_rows), span in zip(decoded, self._spans, strict=True):
            at = rows.searchsorted(own_rows)
            table[at, span], codes[at] = events.table, events.codes
            table[at, :WEIGHT] = events.table[:, :WEIGHT]  # the position and time, for ordering
            if ids is not None:
                ids[at] = events.ids
        return Decoded(Events(first.events.keys, codes, table, ids), first.rejected, rows)

    def events_of(self, side: int, events: Events) -> Events:
        """What one side accepts. The events may be older than this choice of sides."""
        span = self.spans[side]
        own = Events(events.keys, events.codes, events.padded(span.stop)[:, span], events.ids)
        rejected = np.isnan(own.weights)
        return own.take(np.flatnonzero(~rejected)) if rejected.any() else own
