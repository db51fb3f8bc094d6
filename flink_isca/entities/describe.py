"""Say what each segment's entities had in the described fields. Each entity counts once."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.decode.words import code_of
from flink_isca.entities import sums
from flink_isca.entities.census import Census
from flink_isca.entities.ledger import table_of
from flink_isca.fields import Description, Field
from flink_isca.insight import descriptions
from flink_isca.model.summary import Segment

_MEMBERS = {"category": 4096, "text": 256}  # of a segment whose values are read: a fair sample
_COMPARED = 64  # of a segment's commonest values or words


def describe(census: Census, fields: Sequence[Field]) -> None:
    """Fill in each segment's `describe`."""
    segments = census.summary.segments
    order = {segment.id: place for place, segment in enumerate(segments)}
    owners = np.array([order.get(segment, -1) for segment in census.segments.tolist()])
    tallies = [(_Values if own.holds_words else _Means)(own, segments) for own in fields]
    for block in census.blocks() if fields else ():
        places = owners[census.places[block.start][1]]
        for field, tally in zip(fields, tallies, strict=True):
            tally.add(block.sums.tables[table_of(field, True)], places, block.sums.texts)
    for field, tally in zip(fields, tallies, strict=True):
        for place, description in tally.descriptions().items():
            segments[place].describe[field.name] = description


class _Means:
    def __init__(self, field: Field, segments: Sequence[Segment]) -> None:
        self._field = field
        self._sums, self._counts = np.zeros((2, len(segments)))

    def add(self, table: Array, places: Array, _: Sequence[str]) -> None:
        had = (table[:, sums.WEIGHT] > 0) & (places >= 0)
        # One by one, so that the borders of the blocks play no part in the rounding.
        np.add.at(self._sums, places[had], table[had, sums.SUM] / table[had, sums.WEIGHT])
        np.add.at(self._counts, places[had], 1)

    def descriptions(self) -> dict[int, Description]:
        name, is_flag = self._field.name, self._field.kind == "flag"
        average = self._sums.sum() / max(self._counts.sum(), 1)
        return {
            place: descriptions.of_number(name, self._sums[place] / count, average, is_flag)
            for place, count in enumerate(self._counts)
            if count
        }


class _Values:
    def __init__(self, field: Field, segments: Sequence[Segment]) -> None:
        self._field, self._texts = field, dict[float, str]()
        self._rows: list[list[Array]] = [[] for _ in segments]
        self._counts = np.zeros(len(segments), np.int64)  # of the members that had the field

    def add(self, table: Array, places: Array, texts: Sequence[str]) -> None:
        had, is_read = np.hsplit(table, 2)[1].any(axis=1), False
        for place, taken in enumerate(self._rows):
            members = np.flatnonzero(had & (places == place))
            if len(members) and (room := _MEMBERS[self._field.kind] - self._counts[place]) > 0:
                taken.append(table[members[:room]])
                is_read = True
            self._counts[place] += len(members)
        if is_read:
            self._texts.update((code_of(text), text) for text in texts)

    def descriptions(self) -> dict[int, Description]:
        mixes = {place: self._mix(rows) for place, rows in enumerate(self._rows) if rows}
        is_text, name = self._field.kind == "text", self._field.name
        shares = {place: _words(mix) for place, mix in mixes.items()} if is_text else mixes
        parts, found = self._counts / max(self._counts.sum(), 1), {}
        for place, own in shares.items():
            top = sorted(own, key=lambda value: (-own[value], value))[:_COMPARED]
            usual = {
                value: sum(float(parts[at]) * mix.get(value, 0) for at, mix in shares.items())
                for value in top
            }
            if not is_text:
                found[place] = descriptions.of_category(name, {v: own[v] for v in top}, usual)
                continue
            read = min(int(self._counts[place]), _MEMBERS["text"])
            everyone = read / parts[place]
            counts = {word: own[word] * read for word in top}
            usual = {word: share * everyone for word, share in usual.items()}
            words = descriptions.telling(counts, read, usual, everyone)
            found[place] = descriptions.of_text(name, words[: descriptions.WORDS], [*mixes[place]])
        return found

    def _mix(self, rows: list[Array]) -> dict[str, float]:
        """The mean of the entities' own shares."""
        codes, weights = np.hsplit(np.concatenate(rows), 2)
        shares = weights / weights.sum(axis=1, keepdims=True) / len(weights)
        values, places = np.unique(codes[weights > 0], return_inverse=True)
        totals = np.bincount(places, shares[weights > 0])
        return dict(
            zip(map(self._texts.__getitem__, values.tolist()), totals.tolist(), strict=True)
        )


def _words(texts: Mapping[str, float]) -> dict[str, float]:
    shares: dict[str, float] = collections.defaultdict(float)
    for text, share in texts.items():
        for word in descriptions.words_of(text):
            shares[word] += share
    return shares
