"""What a page needs from a run of messages. Only each key's newest is decoded in full."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from flink_isca.consumer import decoded
from flink_isca.model.summary import Alert, Summary
from flink_isca.publish.messages import Tombstone

MOST_KEYS = 100
MOST_POINTS = 400  # in a line over time
MOST_ALERTS = 200


class Share(msgspec.Struct, gc=False):
    id: int
    share: float
    center: list[float]
    recent_share: float | None = None


class _Skipped(msgspec.Struct, gc=False):
    pass


class Outline(msgspec.Struct, gc=False):
    """A message without the contents of its clusters, which are nearly all of it."""

    key: str
    seq: int
    time: datetime | None
    events: int
    features: list[str]
    scale: list[float]
    segments: list[Share]
    alerts: list[Alert]
    clusters: list[_Skipped]


@dataclass
class History:
    newest: Outline
    line: bytes = b""  # the newest message, unless the key is too quiet to be shown
    messages: int = 0
    alerts: dict[tuple[int, str], Alert] = field(default_factory=dict)
    _kept: list[Outline] = field(default_factory=list)
    _stride: int = 1

    def add(self, outline: Outline, line: bytes) -> None:
        self.newest, self.line = outline, line
        if self.messages % self._stride == 0:
            self._kept.append(outline)
            if len(self._kept) >= MOST_POINTS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self.messages += 1
        for alert in outline.alerts:
            self.alerts[alert.seq, alert.text] = alert

    @property
    def outlines(self) -> list[Outline]:
        """Evenly thinned, from the first to the newest."""
        return self._kept if self._kept[-1] is self.newest else [*self._kept, self.newest]

    def summary(self) -> Summary:
        return Summary.from_json(self.line)


def read(lines: Iterable[bytes], keys: Collection[str] = ()) -> dict[str, History]:
    """Each key's history, the busiest first. Of the busiest, or of `keys`, it has the `line`."""
    histories: dict[str, History] = {}
    whole: dict[str, History] = {}
    decode = msgspec.json.Decoder(Outline).decode
    for line in lines:
        if tombstone := Tombstone.from_json(line):
            histories.pop(tombstone.key, None)
            whole.pop(tombstone.key, None)
            continue
        outline = decoded(line, decode)
        history = histories.get(outline.key)
        if not history or not _continues(history.newest, outline):
            history = histories[outline.key] = History(outline)
        history.add(outline, line if not keys or outline.key in keys else b"")
        whole[outline.key] = history
        if not keys and len(whole) > 2 * MOST_KEYS:
            for key in _busiest_first(whole)[MOST_KEYS:]:
                whole.pop(key).line = b""
    return {key: histories[key] for key in _busiest_first(histories)}


def _continues(last: Outline, outline: Outline) -> bool:
    """Or else the job has started afresh, and its ids mean other things."""
    return outline.seq >= last.seq and outline.features == last.features


def _busiest_first(histories: dict[str, History]) -> list[str]:
    return sorted(histories, key=lambda key: (-histories[key].newest.events, key))
