"""What a page needs from a run of messages. Only each key's newest is decoded in full."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from flink_isca.analysis.report.words import joined, moment
from flink_isca.fields import ClusteredField
from flink_isca.model.summary import Alert, Head, SegmentChange, Summary
from flink_isca.publish.messages import Tombstone, read_update

MOST_KEYS = 100
MOST_POINTS = 400  # in a line over time
MOST_ALERTS = MOST_CHANGES = 200


class Share(msgspec.Struct, gc=False):
    id: int
    share: float
    center: list[float]
    recent_share: float | None = None
    name: str = ""


class _Skipped(msgspec.Struct, gc=False):
    pass


class Sketch(Head, kw_only=True):
    """A message without the contents of its clusters, which are nearly all of it."""

    time: datetime | None
    events: int
    features: list[str]
    fields: tuple[ClusteredField, ...] = ()
    scale: list[float]
    segments: list[Share]
    segment_changes: tuple[SegmentChange, ...] = ()
    alerts: list[Alert]
    clusters: list[_Skipped]

    @property
    def field_names(self) -> list[str]:
        """Unlike `features`, these stay the same when a category gains a value."""
        return [field.name for field in self.fields] or self.features


@dataclass
class History:
    newest: Sketch
    line: bytes = b""  # the newest message, unless the key is too quiet to be shown
    messages: int = 0
    alerts: dict[tuple[int, str], Alert] = field(default_factory=dict)
    changes: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    _kept: list[Sketch] = field(default_factory=list)
    _stride: int = 1

    def add(self, sketch: Sketch, line: bytes) -> None:
        if self.messages and sketch.seq > self.newest.seq:  # the first one's are all births
            names = {each.id: each.name for each in (*self.newest.segments, *sketch.segments)}
            told = (_sentence(change, names) for change in sketch.segment_changes)
            self.changes.extend((moment(sketch), text) for text in told)
        self.newest, self.line = sketch, line
        if self.messages % self._stride == 0:
            self._kept.append(sketch)
            if len(self._kept) >= MOST_POINTS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self.messages += 1
        for alert in sketch.alerts:
            self.alerts[alert.seq, alert.text] = alert

    @property
    def sketches(self) -> list[Sketch]:
        """Evenly thinned, from the first to the newest."""
        return self._kept if self._kept[-1] is self.newest else [*self._kept, self.newest]

    def summary(self) -> Summary:
        return Summary.from_json(self.line)


def read(lines: Iterable[bytes], keys: Collection[str] = ()) -> dict[str, History]:
    """Each key's history, the busiest first. Of the busiest, or of `keys`, it has the `line`."""
    histories: dict[str, History] = {}
    whole: dict[str, History] = {}
    for line in lines:
        sketch = read_update(line, Sketch)
        if isinstance(sketch, Tombstone):
            histories.pop(sketch.key, None)
            whole.pop(sketch.key, None)
            continue
        history = histories.get(sketch.key)
        if not history or not _continues(history.newest, sketch):
            history = histories[sketch.key] = History(sketch)
        history.add(sketch, line if not keys or sketch.key in keys else b"")
        whole[sketch.key] = history
        if not keys and len(whole) > 2 * MOST_KEYS:
            for key in _busiest_first(whole)[MOST_KEYS:]:
                whole.pop(key).line = b""
    return {key: histories[key] for key in _busiest_first(histories)}


def _sentence(change: SegmentChange, names: dict[int, str]) -> str:
    subject, heirs = (
        joined([f'"{names[id_]}"' if names.get(id_) else f"segment {id_}" for id_ in ids])
        for ids in (change.ids, change.into or [])
    )
    deed = {"born": "came back" if change.returned else "appeared", "ended": "ended"}
    return f"{subject} {deed.get(change.type) or f'{change.type} into {heirs}'}."


def _continues(last: Sketch, sketch: Sketch) -> bool:
    """Or else the job has started afresh, and its ids mean other things."""
    return sketch.seq >= last.seq and sketch.field_names == last.field_names


def _busiest_first(histories: dict[str, History]) -> list[str]:
    return sorted(histories, key=lambda key: (-histories[key].newest.events, key))
