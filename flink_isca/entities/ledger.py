"""One key's entities: events go to a journal, which is now and then added to the blocks.

So a delivery writes one page, however many entities there are. When the journal is added plays no
part in the result.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.decode.events import POSITION, TIME, VALUES, WEIGHT, Events, spans_of
from flink_isca.decode.words import Words, code_of
from flink_isca.entities import sums as adding
from flink_isca.entities.blocks import Blocks, Pages, Roll, Sums, sort_keys
from flink_isca.entities.timing import LATE_WINDOWS, Times
from flink_isca.fields import Field
from flink_isca.limits import MOST_VALUES
from flink_isca.model.vocabulary import OTHER, Vocabulary
from flink_isca.settings import Settings

ACTIVITY = "activity"

# A journal has the columns of events, but that the first is each one's number. It ends with these.
_PART, _ORDERED = -2, -1
_MOST_DOUBTED = 2048  # events, within which the clock has made up its mind
_JOURNAL_PAGES, _JOURNAL_BYTES = 2048, 352 << 20  # the most of either, the latter once expanded
_JOINED_BYTES = 4 << 20  # of stored pages
_SLOTS = {"category": 32, "text": 4}  # the values of a described field that an entity keeps


class Index(msgspec.Struct, omit_defaults=True):
    """What is needed to find the pages, and to read them."""

    events: int = 0
    starts: list[int] = msgspec.field(default_factory=lambda: [0])
    journal_pages: int = 0
    journal_bytes: int = 0
    vocabularies: dict[str, Vocabulary] = {}
    arrivals: dict[str, list[int]] = {}  # for each place, the event at which its value came
    strays: int = 0
    doubted: bytes = b""  # events that are ahead of the clock, with their own times as `_PART`


def table_of(field: Field, is_described: bool = False) -> str:
    return f"{'described ' if is_described else ''}{field.kind} {field.name}"


class Ledger:
    def __init__(self, settings: Settings, index: Index, pages: Pages) -> None:
        self.index, self._pages, self._entity = index, pages, settings.entity
        self.blocks = Blocks(pages, index.starts)
        self._fields = {table_of(field): field for field in settings.input.clustered}
        self._mixes = [name for name, field in self._fields.items() if field.kind == "category"]
        self._fields |= {table_of(field, True): field for field in settings.input.described}
        self._samples = [
            name
            for name, field in self._fields.items()
            if field.holds_words and name not in self._mixes
        ]
        self._layout = {"": VALUES.start} | {name: f.length for name, f in self._fields.items()}
        self._layout["timing"] = 2
        self._width = sum(self._layout.values())
        self._spans = spans_of(self._layout)
        self._widths = {ACTIVITY: adding.ACTIVITY_WIDTH}
        self._widths |= {name: adding.NUMBER_WIDTH * f.length for name, f in self._fields.items()}
        self._widths |= dict.fromkeys(self._mixes, 1 + MOST_VALUES)
        self._widths |= {name: 2 * _SLOTS[self._fields[name].kind] for name in self._samples}

    def add(self, events: Events, times: Times, before: float) -> None:
        """Note the next events, whose ids name their entities. The clock stood at `before`."""
        index, table = self.index, np.empty((len(events), self._width))
        table[:, :_PART], table[:, _PART] = events.table[:, : self._width + _PART], 1
        table[:, POSITION] = index.events + np.arange(len(table))
        table[:, TIME], table[:, _ORDERED] = times.counted, times.ordered
        for name in self._mixes:
            column = self._spans[name].start
            vocabulary = index.vocabularies.setdefault(name, Vocabulary())
            table[:, column], arrivals = vocabulary.place(table[:, column], events.words.texts)
            came = index.arrivals.setdefault(name, [0] * (1 + MOST_VALUES))
            for arrival in arrivals:
                came[arrival.place] = index.events + arrival.row
        words = Words(tuple(self._spans[name].start for name in self._samples), events.words.texts)
        page = replace(events, table=table, layout=self._layout, words=words)
        index.strays += int(np.count_nonzero(times.given != times.counted))
        if index.doubted or (times.given > times.counted).any():
            page = self._with_confirmed(page, times, before)
        self._pages.put(f"journal {index.journal_pages}", page.to_bytes())
        index.events += len(table)
        index.journal_pages += 1
        index.journal_bytes += table.nbytes + page.ids.nbytes  # type: ignore[union-attr]
        if index.journal_pages >= _JOURNAL_PAGES or index.journal_bytes >= _JOURNAL_BYTES:
            self.settle()

    def settle(self) -> None:
        """Add the journal to the blocks that it concerns."""
        index = self.index
        if not index.journal_pages:
            return
        names, starts = self._journal_names(), list(index.starts)
        shares: list[list[tuple[Array, Array]]] = [[] for _ in starts]
        texts: dict[float, str] = {}
        for events in self._journal(names):
            assert events.ids is not None
            found, keys = sort_keys(events.ids)
            owners = np.searchsorted(starts, found, "right") - 1
            texts.update(events.words.texts)
            order = np.argsort(owners.astype(np.min_scalar_type(len(starts))), kind="stable")
            bounds = np.bincount(owners, minlength=len(starts)).cumsum()[:-1]
            pieces = (np.split(own.take(order, axis=0), bounds) for own in (keys, events.table))
            for share, piece in zip(shares, zip(*pieces, strict=True), strict=True):
                share.append(piece)
        for start, share in zip(starts, shares, strict=True):
            keys, table = map(np.concatenate, zip(*share, strict=True))
            if len(keys):
                self._update(start, keys, table, texts)
        for name in names:
            self._pages.remove(name)
        index.journal_pages = index.journal_bytes = 0

    def rolls(self) -> Iterator[tuple[int, Roll]]:
        """Each block that has entities, with its start."""
        for start in list(self.index.starts):
            if len((roll := self.blocks.roll(start)).keys):
                yield start, roll

    def sums(self, start: int, roll: Roll) -> Sums:
        sums = self.blocks.sums(start, len(roll.keys), self._widths)
        for name, came in self.index.arrivals.items():
            vacated = np.flatnonzero(np.array(came[1:]) >= sums.events) + 1
            sums.tables[name][:, vacated] = 0
        return sums

    def sweep(self, start: int) -> None:
        """Free the room of a block's forgotten entities, as its next event would."""
        self._update(start, np.empty(0, "S5"), np.empty((0, self._width)), {})

    def copy_to(self, pages: Pages) -> None:
        for name in (*self.blocks.names(), *self._journal_names()):
            if data := self._pages.get(name):
                pages.put(name, data)

    def _journal(self, names: list[str]) -> Iterator[Events]:
        """A few pages at a time, so that the whole is in memory only once."""
        pages, size = [], 0
        for name in names:
            pages.append(self._pages.get(name) or b"")
            if (size := size + len(pages[-1])) >= _JOINED_BYTES or name == names[-1]:
                yield self._read(*pages)
                pages, size = [], 0

    def _read(self, *pages: bytes) -> Events:
        """A restart may have changed the fields to describe since they were written."""
        return Events.join(list(map(Events.from_bytes, pages))).arranged(self._layout, self._width)

    def _with_confirmed(self, page: Events, times: Times, before: float) -> Events:
        """An event that is ahead counts as of the clock, until the clock next moves.

        Then the part of it that has faded on the way to its own time is added again.
        """
        index, rows = self.index, np.flatnonzero(times.given > times.counted)
        ahead = page.take(rows)
        ahead.table[:, _PART] = times.given[rows]
        if index.doubted:
            ahead = Events.join([self._read(index.doubted), ahead])
        moves = np.flatnonzero(times.clocks != np.append(before, times.clocks[:-1]))
        rows = ahead.table[:, POSITION] - index.events
        judged_at = np.append(moves, len(page))[moves.searchsorted(rows, "right")]
        is_recent, is_judged = judged_at - rows <= _MOST_DOUBTED, judged_at < len(page)
        waiting = ahead.take(np.flatnonzero(is_recent & ~is_judged))
        index.doubted = waiting.to_bytes() if len(waiting) else b""

        rows = np.flatnonzero(is_recent & is_judged)
        again, judged_at = ahead.take(rows), judged_at[rows]
        given, counted = again.table[:, _PART], again.table[:, TIME]
        later = np.maximum(np.minimum(given, times.clocks[judged_at]), counted)
        index.strays -= int(np.count_nonzero(later == given))
        part = -np.expm1(self._entity.decay_rate * (counted - later))
        again.table[:, TIME], again.table[:, _PART] = later, part
        order = np.argsort(np.append(judged_at, np.arange(len(page))), kind="stable")
        return Events.join([again, page]).take(order)

    def _journal_names(self) -> list[str]:
        return [f"journal {page}" for page in range(self.index.journal_pages)]

    def _update(self, start: int, keys: Array, table: Array, texts: Mapping[float, str]) -> None:
        old = self.blocks.roll(start)
        before, kept = self.sums(start, old), ~old.marks["forgotten"]
        known = old.keys[kept]
        everyone, places = np.unique(np.concatenate([known, keys]), return_inverse=True)

        def widened(array: Array) -> Array:
            wide = np.zeros((len(everyone), *array.shape[1:]), array.dtype)
            wide[places[: len(known)]] = array if kept.all() else array[kept]
            return wide

        roll = Roll(everyone, {name: widened(own) for name, own in old.marks.items()})
        tables = {name: widened(own) for name, own in before.tables.items()}
        self._add_events(tables, places[len(known) :], table)
        sums, old_texts = Sums(tables, self.index.events, []), {code_of(t): t for t in before.texts}
        for first, rows in self.blocks.split(start, roll, sums):
            part = sums.take(rows)
            part.texts = [old_texts.get(code) or texts[code] for code in self._codes_in(part)]
            self.blocks.put_roll(first, roll.take(rows))
            self.blocks.put_sums(first, rows.stop - rows.start, part)

    def _add_events(self, tables: dict[str, Array], rows: Array, events: Array) -> None:
        def column(at: int | slice) -> Array:
            return np.ascontiguousarray(events[:, at])

        entity, numbers = self._entity, column(POSITION)
        rules = entity.decay_rate, float(entity.visit_gap), LATE_WINDOWS * entity.window
        timed = events.take([TIME, WEIGHT, _PART, _ORDERED], axis=1)
        changes = rows, *adding.add_activity(tables[ACTIVITY], rows, timed, *rules)
        for name in self._fields:
            span = self._spans[name]
            if name in self._mixes:
                places = events[:, span.start].astype(np.int64)
                came = np.array([*self.index.arrivals[name], 0])  # the last is for `ABSENT`
                places[numbers < came[places]] = OTHER  # Their value has lost its place since.
                adding.add_mix(tables[name], *changes, places)
            elif name in self._samples:
                adding.add_sample(tables[name], *changes, column(span.start), numbers)
            else:
                adding.add_numbers(tables[name], *changes, column(span))

    def _codes_in(self, sums: Sums) -> list[float]:
        halves = (np.hsplit(sums.tables[name], 2) for name in self._samples)
        used = [codes[weights > 0] for codes, weights in halves]
        return np.unique(np.concatenate(used)).tolist() if used else []
