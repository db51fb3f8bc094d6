"""Decode records for several variants of the settings at once, from one parse.

Each way of reading the records gets its own span of columns in one wide table, the first variant's
first. Where a variant rejects a record, its weight is NaN.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.events import WEIGHT, Events, spans_of
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.words import Words
from flink_isca.settings import Settings


class Variants:
    def __init__(self, variants: Sequence[Settings], also: Sequence[str] = ()) -> None:
        """They agree on key, time and id. `also` names further fields to find in the columns."""
        readings = [_name_of(variant) for variant in variants]
        self._decoders = {
            reading: Decoder(variant.input, variant.rules, entity=variant.entity.field)
            for reading, variant in zip(readings, variants, strict=True)
        }
        widths = {name: sum(own.layout.values()) for name, own in self._decoders.items()}
        self._spans = spans_of(widths)
        self.spans = [self._spans[reading] for reading in readings]
        del widths[readings[0]]
        self._layout = self._decoders[readings[0]].layout | widths
        self.width = sum(self._layout.values())
        names = [name for decoder in self._decoders.values() for name in decoder.fields]
        self.fields = tuple(dict.fromkeys([*names, *also]))

    def decode(self, columns: Columns, origin: Origin) -> Decoded:
        """The records that any variant accepts, and those that the first one rejects."""
        first, *others = decoded = [own.decode(columns, origin) for own in self._decoders.values()]
        if not others:
            return first._replace(events=replace(first.events, layout=self._layout))
        rows = np.unique(np.concatenate([own.rows for own in decoded]))
        table = np.full((len(rows), self.width), np.nan)
        codes = np.zeros(len(rows), np.int32)
        named = [own.events.ids for own in decoded if own.events.ids is not None]
        ids = np.zeros(len(rows), np.result_type(*named)) if named else None
        words = []
        for own, span in zip(decoded, self._spans.values(), strict=True):
            at, events = rows.searchsorted(own.rows), own.events
            table[at, span], codes[at] = events.table, events.codes
            table[at, :WEIGHT] = events.table[:, :WEIGHT]  # the position and time, for ordering
            places = tuple(span.start + place for place in events.words.columns)
            words.append(Words(places, events.words.texts))
            if ids is not None:
                ids[at] = events.ids
        events = Events(first.events.keys, codes, table, ids, self._layout, Words.join(words))
        return Decoded(events, first.rejected, rows)

    def events_of(self, variant: int, events: Events) -> Events:
        """What one variant accepts. The events may be older than this choice of variants."""
        if len(self._decoders) == 1 and [*events.layout.items()] == [*self._layout.items()]:
            return events
        span = self.spans[variant]
        table = events.arranged(self._layout, span.stop).table[:, span]
        own = Events(
            events.keys, events.codes, table, events.ids, words=Words((), events.words.texts)
        )
        rejected = np.isnan(own.weights)
        return own.take(np.flatnonzero(~rejected)) if rejected.any() else own


def _name_of(variant: Settings) -> str:
    """Of its way of reading records. A setting at its default plays no part."""
    given = [
        {
            field.name: value
            for field in msgspec.structs.fields(section)
            if (value := getattr(section, field.name)) != field.default
        }
        for section in (variant.input, *variant.rules)
    ]
    return hashlib.sha256(msgspec.json.encode(given, enc_hook=str, order="sorted")).hexdigest()[:8]
