"""An alert from its start to its end.

The alerts output tells both exactly. A file of messages has no such output, so each summary's list
of alerts in force is followed too.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

import msgspec

from flink_isca.alerts import ENDINGS, AlertRecord, Ending
from flink_isca.analysis.report import words
from flink_isca.analysis.report.history import Life, Stamp
from flink_isca.consumer import in_force
from flink_isca.model.summary import Alert

_KINDS = {
    "share_halved": "fell",
    "share_surged": "surged",
    "new_group": "new group",
    "anchor_quiet": "quiet",
}


class Episode(msgspec.Struct, kw_only=True, gc=False):
    id: str
    key: str
    type: str
    text: str
    start: Stamp  # when it was raised
    began: datetime | None = None  # the first sign of it
    segment: int | None = None
    label: str | None = None  # the segment's name at the start
    cluster: int | None = None
    end: Stamp | None = None
    ended: Ending | None = None  # why, which only the alerts output tells
    is_recorded: bool = False  # that output has told its start

    @classmethod
    def listed(cls, key: str, alert: Alert) -> Self:
        return cls._of(key, alert, id_of(alert), alert.cluster)

    @classmethod
    def recorded(cls, record: AlertRecord, known: Self | None) -> Self:
        if record.state == "raised":
            episode = cls._of(record.key, record, record.id, known.cluster if known else None)
            episode.is_recorded = True
            # Its end may have been read first. If both were, this is a new run on the same events.
            if known and not (known.ended and known.is_recorded):
                episode.end, episode.ended = known.end, known.ended
            return episode
        episode = known or cls._of(record.key, record, record.id, None)
        if not known:
            episode.start = Stamp(record.began or record.time, record.events)
            episode.text = record.text.partition(": ")[2] or record.text  # less why it ended
        episode.end, episode.ended = Stamp(record.time, record.events), record.ended or "recovered"
        return episode

    @classmethod
    def _of(cls, key: str, told: Alert | AlertRecord, id_: str, cluster: int | None) -> Self:
        return cls(
            id=id_,
            key=key,
            type=told.type,
            text=told.text,
            start=Stamp(told.time, told.events),
            began=told.began,
            segment=told.segment,
            label=told.label,
            cluster=cluster,
        )

    @property
    def kind(self) -> str:
        return _KINDS.get(self.type) or self.type.replace("_", " ")

    @property
    def lasted(self) -> str:
        """For how long it held, if it has ended."""
        if self.end == self.start:
            return ""
        if self.end and self.end.time and self.start.time:
            return words.duration(abs((self.end.time - self.start.time).total_seconds()))
        if self.end and self.end.events and self.start.events:
            return words.counted(abs(self.end.events - self.start.events), "event")
        return ""

    @property
    def has_lapsed(self) -> bool:
        """No record resolves an alert of a loss."""
        record = AlertRecord(id=self.id, type=self.type, time=self.start.time, text=self.text)
        return not in_force([record])

    @property
    def why(self) -> str:
        if self.has_lapsed:
            return "It told of a single loss."
        if not self.ended:
            return "The next message no longer listed it."
        return f"{words.capitalised(ENDINGS[self.ended])}."

    def is_before(self, stamp: Stamp) -> bool:
        """A silence is dated from the key's last event, but more coarsely than a summary is."""
        if self.start.time and stamp.time:
            return (stamp.time - self.start.time).total_seconds() > 1
        return (self.start.events or 0) < (stamp.events or 0)

    def told(self, personas: Mapping[int, Life]) -> str:
        """Its text, with its persona under the name that the rest of the page uses."""
        if self.segment is None or not (life := personas.get(self.segment)):
            return self.text
        if by_number := re.match(r"Segment \d+( .*? of events): ", self.text):
            return f'"{life.name}"{by_number[1]}'
        return self.text.replace(f'"{self.label}"', f'"{life.name}"', 1)

    def to_api(self) -> dict[str, Any]:
        """The newest record of it in the alerts output, with both of its times."""
        return {
            "id": self.id,
            "key": self.key,
            "type": self.type,
            "state": "resolved" if self.end else "raised",
            "time": (self.end or self.start).time,
            "text": self.text,
            "segment": self.segment,
            "label": self.label,
            "began": self.began,
            "raised": self.start,
            "resolved": self.end,
            "ended": self.ended,
        }


def id_of(alert: Alert) -> str:
    return alert.id or f"{alert.type}-{alert.events}-{alert.segment}-{alert.cluster}"
