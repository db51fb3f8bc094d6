"""Say what was lost: input that was deleted unread, and output that an outage may have cost."""

import collections
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.order.clock import Commits
from flink_isca.stored import Format

_BETWEEN_MARKS, _MOST_MARKS = 1.0, 600


class _Gap(msgspec.Struct):
    partition: int
    start: int
    end: int
    seen_at: float


class _SavedLosses(msgspec.Struct, omit_defaults=True):
    gaps: list[_Gap] = []  # that the broker has yet to explain
    committed: dict[int, int] = {}  # all output for the records before these offsets is safe
    sent_at: float | None = None  # of output that may not be committed and cannot be sent again


_FORMAT = Format("record of losses", _SavedLosses)


@dataclass
class _Mark:
    """The records before `offsets` are all in the lane's blocks up to `block`."""

    offsets: dict[int, int]
    block: int
    released_at: float | None = None


class Losses:
    def __init__(
        self, topic: str, commits: Commits, stored: bytes | None, offsets: Mapping[int, int]
    ) -> None:
        self._topic, self._commits = topic, commits
        self._saved = _FORMAT.decode(stored) if stored else _SavedLosses(committed=dict(offsets))
        self._marks: collections.deque[_Mark] = collections.deque()
        self._checked_at: float | None = None
        self._marked_at = 0.0
        self.changed = not stored  # since it was last stored

    def to_bytes(self) -> bytes:
        self.changed = False
        return _FORMAT.encode(self._saved)

    def note_gap(self, partition: int, start: int, end: int, now: float) -> None:
        """No record came for these offsets, as with compaction and transactions too."""
        if end > start:
            self._saved.gaps.append(_Gap(partition, start, end, now))
            self.changed = True

    def lost_input(self, starts: Mapping[int, int], asked_at: float) -> Iterator[AlertRecord]:
        """Only deletion moves a partition's start, so a gap before that is a loss."""
        gaps = self._saved.gaps
        self._saved.gaps = [gap for gap in gaps if gap.seen_at > asked_at]
        self.changed |= len(self._saved.gaps) < len(gaps)
        for gap in gaps:
            start = starts.get(gap.partition, 0)
            # A transaction's marker, which was read before the deletion went past it.
            marker = gap.end - gap.start == 1 and start > gap.end
            if gap.seen_at <= asked_at and start > gap.start and not marker:
                yield self._input_alert(gap.partition, gap.start, min(gap.end, start), asked_at)

    def note_output(self, now: float, offsets: Mapping[int, int] | None = None) -> None:
        """Assignments were sent, or rejected records from these offsets on."""
        committed = self._saved.committed
        for partition, offset in (offsets or {}).items():
            committed[partition] = min(committed.get(partition, 0), offset)
        self._saved.sent_at, self.changed = now, True

    def lost_output(self, offsets: Mapping[int, int], now: float) -> Iterator[AlertRecord]:
        """Ask this before anything else is sent. The lane has had the records up to `offsets`."""
        checked_at, self._checked_at, sent_at = self._checked_at, now, self._saved.sent_at
        if sent_at is None:
            return
        if checked_at is None:
            lost = sent_at > self._commits.certain_until and self._commits.doubted(sent_at, now)
        else:
            lost = self._commits.frozen(checked_at, now)
        if lost:
            yield self._output_alert(offsets, now)
            self._marks.clear()
            self.note_output(now)  # the alert can be lost in its turn
        elif now - sent_at > self._commits.settling:
            self._saved.sent_at, self.changed = None, True

    def wants_mark(self, now: float) -> bool:
        return now - self._marked_at >= _BETWEEN_MARKS

    def mark(self, offsets: dict[int, int], first_block: int, last_block: int, now: float) -> None:
        """The lane has had the events before `offsets`, and still holds blocks in this range."""
        self._marked_at, marks = now, self._marks
        if len(marks) < _MOST_MARKS:
            marks.append(_Mark(offsets, last_block))
        for mark in marks:
            if mark.released_at is None and mark.block < first_block:
                mark.released_at = now
        safe = now if self._saved.sent_at is None else now - self._commits.settling
        while marks and marks[0].released_at is not None and marks[0].released_at <= safe:
            self.changed |= marks[0].offsets != self._saved.committed
            self._saved.committed = marks.popleft().offsets

    def _input_alert(self, partition: int, start: int, end: int, now: float) -> AlertRecord:
        count, topic = end - start, self._topic
        return AlertRecord(
            id=f"input_lost/{topic}/{partition}/{start}",
            type="input_lost",
            time=datetime.fromtimestamp(now, UTC),
            text=f"Input was lost: {count} record{'s' * (count > 1)} of {topic}, partition "
            f"{partition}. The broker deleted offsets {start} to {end - 1} before they were read. "
            "Keep the topic's retention longer than the job's longest lag or pause.",
            details={
                "topic": topic,
                "partition": partition,
                "records": count,
                "from": start,
                "to": end,
            },
        )

    def _output_alert(self, offsets: Mapping[int, int], now: float) -> AlertRecord:
        starts = {n: self._saved.committed.get(n, 0) for n in sorted(offsets)}
        start = ",".join(f"{n}:{offset}" for n, offset in starts.items())
        end = ",".join(f"{n}:{offsets[n]}" for n in starts)
        return AlertRecord(
            id=f"output_lost/{self._topic}/{self._saved.sent_at:.6f}",
            type="output_lost",
            time=datetime.fromtimestamp(now, UTC),
            text="Output may be lost: the job was down for so long that the broker may have "
            "discarded its last transaction. Rejected records and assignments may be missing for "
            f"{self._topic} from {start} up to {end} (partition:offset).",
            details={"topic": self._topic, "from": start, "to": end},
        )
