"""What a page keeps of one key's run of messages. Its size is bounded."""

import itertools
import math
import re
from collections.abc import Iterator
from datetime import datetime

import msgspec

from flink_isca.analysis.report.plot import COLOURS
from flink_isca.fields import ClusteredField
from flink_isca.model.summary import Alert, Head, Health, Segment, SegmentChange

OLDER_POINTS, RECENT_POINTS = 300, 100  # in a line over time
MOST_FORMER, MOST_CHANGES = 200, 200  # personas that are gone, and changes of personas
_MOST_NUMBERS, _MOST_NAMES, _CLEAREST_COLOURS = 32, 8, 6


class Share(msgspec.Struct, gc=False):
    """The part of a segment that is followed over time."""

    id: int
    label: str
    share: float
    center: list[float]
    recent_share: float | None = None
    name: str = ""
    anchor: str | None = None
    health: Health | None = None


def title_of(segment: Share | Segment) -> str:
    """Without a name, the label serves, less the figures that change with every message."""
    return segment.name or segment.anchor or re.sub(r" \([-+.,\de%]+\)", "", segment.label)


class _Sighting(msgspec.Struct, gc=False):
    last_update: datetime | None = None


class Sketch(Head, kw_only=True):
    """A message without the contents of its clusters, which are nearly all of it."""

    time: datetime | None
    reason: str = ""
    events: int
    entity: str | None = None
    entities: int | None = None
    degraded: bool = False
    features: list[str]
    fields: tuple[ClusteredField, ...] = ()
    scale: list[float]
    segments: list[Share]
    segment_changes: tuple[SegmentChange, ...] = ()
    alerts: list[Alert]
    clusters: list[_Sighting]

    def __post_init__(self) -> None:
        widths = {len(self.scale), *(len(each.center) for each in self.segments)}
        if widths != {len(self.features)}:
            raise ValueError("each centre and the scale must have a number for each feature")

    @property
    def field_names(self) -> list[str]:
        """Unlike `features`, these stay the same when a category gains a value."""
        return [field.name for field in self.fields] or self.features

    @property
    def numbers(self) -> list[int]:
        """The columns whose spread is followed. They keep their places."""
        columns = [field.column for field in self.fields if field.kind == "number"]
        return (columns if self.fields else list(range(len(self.scale))))[:_MOST_NUMBERS]


class Stamp(msgspec.Struct, frozen=True, gc=False):
    """A point of a key's stream. Without times, the count of events places it."""

    time: datetime | None
    events: int | None


class Measurement(msgspec.Struct, gc=False):
    """One message's figures for the charts over time."""

    stamp: Stamp
    clusters: int
    shares: dict[int, float]
    scales: list[float]
    spreads: list[float]  # between the segments


class Life(msgspec.Struct, gc=False):
    """A persona, present or former. Every part of a page calls it by `name`."""

    id: int
    name: str
    slot: int  # among the colours
    first: Stamp
    last: Stamp
    share: float = 0  # in its last message
    peak: float = 0
    earlier_names: list[str] = []
    is_present: bool = True

    @property
    def colour(self) -> str:
        return COLOURS[self.slot % len(COLOURS)]


class History(msgspec.Struct):
    fields: list[str]
    numbers: list[str]
    seq: int = 0
    messages: int = 0
    lives: dict[int, Life] = {}
    changes: list[tuple[Stamp, SegmentChange]] = []
    listed: list[str] = []  # the ids of the newest message's alerts
    # Encoded readings, which a new message then need not decode:
    older: list[bytes] = []
    recent: list[bytes] = []
    stride: int = 1

    @classmethod
    def begun_by(cls, sketch: Sketch) -> "History":
        return cls(sketch.field_names, [sketch.features[at] for at in sketch.numbers])

    def is_continued_by(self, sketch: Sketch) -> bool:
        """Or else the job has started afresh, and its ids mean other things."""
        return sketch.seq >= self.seq and sketch.field_names == self.fields

    def add(self, sketch: Sketch) -> None:
        stamp = Stamp(sketch.time, sketch.events)
        shares = {
            each.id: each.share if each.recent_share is None else each.recent_share
            for each in sketch.segments
        }
        if self.messages and sketch.seq > self.seq:  # the first one's are all births
            self.changes += [(stamp, change) for change in sketch.segment_changes]
            del self.changes[:-MOST_CHANGES]
        self._follow(sketch.segments, shares, stamp)
        numbers = sketch.numbers
        scales = [sketch.scale[at] for at in numbers]
        spreads = [_spread(sketch.segments, at) for at in numbers]
        self._keep(Measurement(stamp, len(sketch.clusters), shares, scales, spreads))
        self.seq = sketch.seq

    def readings(self) -> list[Measurement]:
        """The latest, and before them an even choice back to the first."""
        decode = msgspec.msgpack.Decoder(Measurement).decode
        return [decode(each) for each in (*self.older, *self.recent)]

    def personas(self) -> dict[int, Life]:
        """The present ones by share, and then those that left last. No two have the same name."""
        lives = sorted(
            self.lives.values(), key=lambda life: (-(life.last.events or 0), -life.share)
        )
        found, taken = {}, set()
        for life in sorted(lives, key=lambda life: not life.is_present):
            name = f"{life.name} #{life.id}" if life.name in taken else life.name
            found[life.id] = msgspec.structs.replace(life, name=name)
            taken.add(name)
        return found

    def _keep(self, reading: Measurement) -> None:
        self.recent.append(msgspec.msgpack.encode(reading))
        if len(self.recent) > RECENT_POINTS:
            oldest = self.recent.pop(0)
            if (self.messages - RECENT_POINTS) % self.stride == 0:
                self.older.append(oldest)
            if len(self.older) > OLDER_POINTS:
                self.older, self.stride = self.older[::2], 2 * self.stride
        self.messages += 1

    def _follow(self, segments: list[Share], shares: dict[int, float], stamp: Stamp) -> None:
        taken = set()
        for life in self.lives.values():
            life.is_present &= life.id in shares
            if life.is_present:
                taken.add(life.slot)
        for segment in sorted(segments, key=lambda each: -each.share):
            name = title_of(segment)
            if is_new := segment.id not in self.lives:
                self.lives[segment.id] = Life(segment.id, name, -1, stamp, stamp)
            life = self.lives[segment.id]
            if is_new or (not life.is_present and life.slot in taken):
                life.slot = next(each for each in self._slots() if each not in taken)
            if name != life.name:
                others = [each for each in life.earlier_names if each != name]
                life.name, life.earlier_names = name, [*others, life.name][-_MOST_NAMES:]
            life.last, life.share, life.is_present = stamp, segment.share, True
            life.peak = max(life.peak, shares[life.id])
            taken.add(life.slot)
        if (excess := len(self.lives) - len(shares) - MOST_FORMER) > 0:
            former = (life for life in self.lives.values() if not life.is_present)
            for life in sorted(former, key=lambda life: life.last.events or 0)[:excess]:
                del self.lives[life.id]

    def _slots(self) -> Iterator[int]:
        """Of the clearest colours the longest unused comes first, so that an heir looks new."""
        used = dict.fromkeys(range(_CLEAREST_COLOURS), -1)
        for life in self.lives.values():
            if life.slot in used:
                used[life.slot] = max(used[life.slot], life.last.events or 0)
        yield from sorted(used, key=used.__getitem__)
        yield from itertools.count(_CLEAREST_COLOURS)


def _spread(segments: list[Share], column: int) -> float:
    total = sum([each.share for each in segments]) or 1
    mean = sum([each.share * each.center[column] for each in segments]) / total
    squares = [each.share * (each.center[column] - mean) ** 2 for each in segments]
    return math.sqrt(sum(squares) / total)
