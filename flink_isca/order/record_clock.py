"""Each partition's clock, which no stray record time can move.

A record within `order.delay` of its partition's clock keeps its own time. One that is further off
waits for the records behind it to vote. If they bear it out, the clock moves. Otherwise it is a
stray, and takes its place in the order as of the clock. Only the partition's records in offset
order decide this, so batches and restarts do not.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from flink_isca.compiled import jit
from flink_isca.decode.events import Events, position_of
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.order.batches import Progress, Run

WINDOW = 255  # records that vote on a jump, its own included
FAR_WINDOW = 8191  # the same for a jump of over a day, which could cost every key its clusters
QUORUM = 5  # records that confirm a jump, when no more come
_DAY = 86_400_000


class _Verdict(NamedTuple):
    settled: int  # so many records now have their place
    time: int
    dissent: int
    strays: int


class PartitionClock(msgspec.Struct, omit_defaults=True):
    time: int | None = None  # in ms
    dissent: int = 0  # records in a row that were behind it
    # The records that wait for a vote: all their times, this lane's events, and where those stand.
    times: bytes = b""
    events: bytes = b""
    rows: bytes = b""
    waiting_from: int = 0  # none of them has a lower offset

    def skim(self, run: Run, tolerance: int) -> bool:
        """Take in a run that holds no jump, as nearly all do, without reading its times."""
        time = self.time
        if time is None or self.times or not run.steady:
            return False
        if run.first_time > time + tolerance or run.oldest < time - tolerance:
            return False
        self.time, self.dissent = max(time, run.newest), 0
        return True

    @property
    def count(self) -> int:
        """Of the records that wait."""
        return len(self.times) // 8

    def unpacked(self) -> tuple[np.ndarray, list[Events], np.ndarray]:
        events = [Events.from_bytes(self.events)] if self.events else []
        return np.frombuffer(self.times, np.int64), events, np.frombuffer(self.rows, np.int64)


class RecordClock(msgspec.Struct, dict=True, omit_defaults=True):
    """Takes events as they are read, and gives them back with their final positions."""

    partitions: dict[int, PartitionClock] = {}
    unconfirmed: list[int] = []  # the last times that had to be let through without a quorum

    def start(self, delay: float) -> "RecordClock":
        self.tolerance, self.strays = int(delay * 1000), 0
        return self

    @property
    def time(self) -> int | None:
        """The newest record time on which several records agree."""
        times = [clock.time for clock in self.partitions.values() if clock.time is not None]
        if len(self.unconfirmed) >= QUORUM:
            times.append(min(self.unconfirmed))
        return max(times, default=None)

    def waiting(self) -> list[int]:
        """The partitions in which records wait for a vote."""
        return sorted(partition for partition, clock in self.partitions.items() if clock.times)

    def skim(self, progress: Progress) -> list[Run]:
        """Returns the runs that need `place`."""
        uneven = [run for run in progress.runs if not self._of(run).skim(run, self.tolerance)]
        if len(uneven) < len(progress.runs):
            self.unconfirmed = []
        return uneven

    def place(
        self, progress: Progress, runs: list[Run], events: Events | None, rows: np.ndarray
    ) -> list[Events]:
        """The events whose place is known. `rows` says where each stands in `progress`."""
        times, placed, untouched = progress.record_times(), [], np.ones(len(rows), bool)
        for run in runs:
            clock, own = self._of(run), np.flatnonzero((rows >= run.start) & (rows < run.stop))
            untouched[own] = False
            earlier, blocks, earlier_rows = clock.unpacked()
            blocks += [events.take(own)] if events is not None and len(own) else []
            placed += self._vote(
                run.partition,
                np.concatenate([earlier, times[run.start : run.stop]]),
                blocks,
                np.concatenate([earlier_rows, rows[own] - run.start + len(earlier)]),
            )
            if clock.count < len(earlier) + run.stop - run.start:
                self.unconfirmed = []
            if clock.count <= run.stop - run.start:
                clock.waiting_from = run.offset
        if events is not None and untouched.any():
            placed.append(events.take(np.flatnonzero(untouched)))
        return placed

    def trust(self, partition: int, until: int) -> list[Events]:
        """Accept a jump as far as this record time, unless it has been outvoted already."""
        return self._vote(partition, *self.partitions[partition].unpacked(), until)

    def hurry(self, partitions: list[int], expected: int, last: bool = False) -> list[Events]:
        """Count the votes that there are. With too few, a jump stands if others have come as far.

        `expected` is the record time that the wall clock would have brought by now. With `last`,
        no more records are coming, so those of different partitions may confirm each other.
        """

        def count(trusted: int) -> Iterator[Events]:
            for partition in partitions:
                if (clock := self.partitions[partition]).times:
                    yield from self._vote(partition, *clock.unpacked(), trusted, final=True)

        placed = list(count(-1))
        if last:
            times = b"".join(clock.times for clock in self.partitions.values())
            self.unconfirmed += sorted(np.frombuffer(times, np.int64).tolist())
            del self.unconfirmed[:-QUORUM]
        if (time := self.time) is not None:
            placed += count(max(time, expected) + self.tolerance)
        return placed

    def flush(self, expected: int = 0) -> list[Events]:
        """What too few records confirm goes last, in its own order, and moves no clock."""
        return self.hurry(self.waiting(), expected, last=True) + self._let_through()

    def _of(self, run: Run) -> PartitionClock:
        if run.partition not in self.partitions:
            self.partitions[run.partition] = PartitionClock()
        return self.partitions[run.partition]

    def _vote(
        self,
        partition: int,
        times: np.ndarray,
        blocks: list[Events],
        rows: np.ndarray,
        trusted: int = -1,
        final: bool = False,
    ) -> list[Events]:
        clock, times = self.partitions[partition], times.copy()
        verdict, stamps = _Verdict(0, 0, 0, 0), np.empty_like(times)
        if clock.time is not None or final or len(times) >= WINDOW:
            time = _opening(times) - self.tolerance - 1 if clock.time is None else clock.time
            verdict = _Verdict(
                *_judge(times, stamps, time, clock.dissent, self.tolerance, trusted, final)
            )
        if verdict.settled:
            clock.time, clock.dissent = verdict.time, verdict.dissent
            self.strays += verdict.strays
        due = int(rows.searchsorted(verdict.settled))
        clock.times = times[verdict.settled :].tobytes()
        clock.events, clock.rows = b"", (rows[due:] - verdict.settled).tobytes()
        if not blocks:
            return []
        events = Events.join(blocks) if len(blocks) > 1 else blocks[0]
        if due < len(events):
            clock.events = events.cut(slice(due, None)).to_bytes()
        events.positions[:due] = position_of(stamps[rows[:due]], np.array(partition))
        return [events.cut(slice(due))] if due else []

    def _let_through(self) -> list[Events]:
        blocks = []
        for partition in self.waiting():
            clock = self.partitions[partition]
            blocks += clock.unpacked()[1]
            clock.times = clock.events = clock.rows = b""
        if not blocks:
            return []
        events = Events.join(blocks)
        events = events.take(np.argsort(events.positions, kind="stable"))
        if (time := self.time) is not None:
            last = max((n for n, clock in self.partitions.items() if clock.time == time), default=0)
            events.positions[:] = position_of(np.array(time), np.array(last))
        return [events]


def by_record_clock(batches: Iterable[tuple[Decoded, Origin]], delay: float) -> Iterator[Events]:
    """A topic's events with the positions that the job gives them, for a sort that is stable."""
    clock = RecordClock().start(delay)
    for decoded, origin in batches:
        progress, rows = Progress.of(origin, delay)
        if runs := clock.skim(progress):
            yield from clock.place(progress, runs, decoded.events, rows[decoded.rows])
        else:
            yield decoded.events
    yield from clock.flush()


def warm_up() -> None:
    """Compile the vote, or load it."""
    times = np.zeros(1, np.int64)
    _judge(times, times.copy(), 0, 0, 0, 0, False)


def _opening(times: np.ndarray) -> int:
    """Where a partition's clock starts: at the oldest of its first records that is not far off."""
    first = np.sort(times[:QUORUM])
    middle = int(first[(len(first) - 1) // 2])
    far = max(_DAY, 100 * (int(first[(len(first) + 1) // 2 % len(first)]) - middle))
    return int(min(first[first >= middle - far][0], np.median(times[:WINDOW])))


@jit
def _judge(
    times: np.ndarray,
    stamps: np.ndarray,
    clock: int,
    dissent: int,
    tolerance: int,
    trusted: int,
    final: bool,
) -> tuple[int, int, int, int]:
    """Fill `stamps` up to the first record that needs more votes."""
    settled = strays = rising_until = 0
    for row in range(len(times)):
        time, stray = times[row], False
        window = FAR_WINDOW if abs(time - clock) > _DAY else WINDOW
        voters = times[row : row + window]
        full = len(voters) == window
        if time > clock + tolerance:
            # In a sparse partition every record is a jump, and this spares each its count.
            rising_until = max(rising_until, row + 1)
            while rising_until < len(times) and times[rising_until] >= times[rising_until - 1]:
                rising_until += 1
            lead = len(voters)
            if rising_until < row + len(voters):
                lead = _lead(voters, clock - tolerance, time - tolerance, 1)
            if lead < (QUORUM if full else int(final)):
                continue  # it takes the time that the clock has after the next record
            if not (full or time <= trusted or (final and lead >= QUORUM)):
                break
        elif time < clock - tolerance:
            lead = _lead(voters, 0, clock - tolerance, -1)
            if lead >= 0 and not (full or final):
                break
            stray = lead < 0 or lead + dissent <= max(len(voters), WINDOW) // 2
            clock = clock if stray else time
        clock, dissent = max(clock, time), dissent + 1 if stray else 0
        stamps[settled:row] = clock
        stamps[row] = clock if stray else time
        settled, strays = row + 1, strays + row - settled + stray
    return settled, clock, dissent, strays


@jit
def _lead(voters: np.ndarray, least: int, line: int, side: int) -> int:
    """The votes on this side of the line less those on the other, or -1 once they have trailed.

    A time below `least` has no vote.
    """
    lead = 0
    for time in voters:
        if time >= least:
            lead += side if time >= line else -side
            if lead < 0:
                break
    return lead
