"""Count a key's events by persona, and tell when a share has changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.alerts import Ending
from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight import excursions, inheritance, rhythm
from flink_isca.insight.rhythm import CLOCK, Week
from flink_isca.insight.usual_shares import ACCEPTED, COLUMN, HEAD, LEAST_BASIS, UNUSUAL
from flink_isca.model.summary import MOST_ABSENT

UNUSUAL_SCORE = 4.0
_ENDINGS: tuple[Ending, ...] = "regrouped", "recovered", "accepted", "regrouped"
_YOUNG_WINDOWS = 12
_STEADY = 0.05  # a wander below which a key is a mix of kinds, and not one thing in changing states


def anchor_column(number: int) -> int:
    """The id of an anchor's column from that of its cluster, and the other way round."""
    return UNUSUAL - 1 - number


class Shift(NamedTuple):
    """An excursion that is news."""

    column: int  # its id
    is_surge: bool
    share: float
    usual: float
    observed: int
    events: int
    began: float
    lasted: int  # events
    is_by_hour: bool
    top_score: float
    is_of_unusual: bool  # Events of unusual score account for it.


class Shares(msgspec.Struct, omit_defaults=True):
    head: bytearray  # a `HEAD`
    columns: bytearray  # of `COLUMN`
    places: bytes = b""  # int16: for each landmark, its persona's column and its anchor's or -1
    week: Week = msgspec.field(default_factory=Week)

    @classmethod
    def of(cls, counts: Mapping[int, float], clock: bytearray) -> Self:
        """`counts` has the events so far of each column."""
        now, head = np.frombuffer(clock, CLOCK)[0], np.zeros(1, HEAD)
        head["first_hour"], head["window_began"] = now["hour"], now["now"]
        head["window_age"] = now["age"]
        total = sum(count for number, count in counts.items() if number >= 0)
        columns = np.zeros(1 + len(counts), COLUMN)
        columns["id"], columns["is_present"], columns["basis"] = [UNUSUAL, *counts], True, total
        columns["usual"] = columns["lately"] = np.divide([0, *counts.values()], total or 1)
        return cls(bytearray(head), bytearray(columns))

    def start_week(self) -> None:
        self.week = Week.unknown(len(self._columns), 3)

    def resume_fall(self, number: int, usual: float) -> None:
        """Watch for the end of a fall that was raised before these counts began."""
        for column in self._with_id(number):
            column["usual"] = column["bar"] = usual
            column["is_raised"], column["side"], column["old_dispersion"] = 1, excursions.FALL, 1
            column["basis"] = max(column["basis"], LEAST_BASIS)

    def count(self, rows: Array, scores: Array, returned: Array) -> int:
        """`rows` are those that `Landmarks.place` gave the events.

        `returned` is empty, or has for each event the column of its absent persona, or -1.

        Returns the most unusual event, if none has been as unusual of late, or else -1.
        """
        return _count(self.head, self.columns, self.places, rows, scores, returned)

    def judge(
        self,
        clock: bytearray,
        hour_has_turned: bool,
        is_troubled: bool,
        zone: str | None,
        sensitivity: float,
    ) -> tuple[Shift | None, bool]:
        """End the window. Also returns whether some column's trouble has ended."""
        state = self.head, self.columns, self.week.slots, self.week.cells, clock
        found, has_ended = excursions.judge(
            *state, hour_has_turned, is_troubled, rhythm.reach_in(zone), sensitivity
        )
        return self._shift(found) if found >= 0 else None, has_ended

    def absent(self) -> dict[int, int]:
        """The columns of the personas that have faded away and may be back at some hour, by id."""
        if not self.week.slots or (columns := self._columns)["is_present"].all():
            return {}
        is_absent = (columns["is_present"] == 0) & (columns["basis"] > 0)
        return {int(columns["id"][index]): index for index in np.flatnonzero(is_absent).tolist()}

    def await_return(self, indices: list[int]) -> None:
        """The events of these columns' personas are counted from now on."""
        is_awaited = self._columns["is_awaited"]
        is_awaited[:], is_awaited[indices] = 0, 1

    def forget_past(self) -> None:
        columns = self._columns
        columns["basis"] = columns["is_raised"] = columns["side"] = 0
        columns["ending"] = ACCEPTED
        if self.week.slots:
            self.start_week()

    def ending_of(self, number: int) -> Ending | None:
        """Why a column's trouble has ended, if it has."""
        for column in self._with_id(number):
            return None if column["is_raised"] else _ENDINGS[column["ending"]]
        return "regrouped"

    @property
    def is_shifting(self) -> bool:
        """Whether a persona's share has changed, or may well turn out to have."""
        return bool(self._head["is_shifting"] or self._columns["is_raised"][1:].any())

    @property
    def is_steady(self) -> bool:
        return bool(self._head["wander"] < _STEADY)

    @property
    def is_mature(self) -> bool:
        is_long = self._head["windows"] >= excursions.LEAST_WINDOWS
        return bool(is_long and self._columns["basis"][0] >= LEAST_BASIS)

    @property
    def since_unusual(self) -> int:
        """The events since one had an unusual score."""
        return int(self._head["events"] - self._head["unusual_at"])

    def follow(
        self, landmarks: Array, anchors: Mapping[int, int], sources: Array, moved: Array
    ) -> None:
        """After a review, which gave this table of `landmarks`. `anchors` has their rows by id.

        `moved` has a row for each of the former personas `sources` and a column for each landmark,
        with the weight that has gone there.
        """
        old, segments = self._columns, landmarks["segment"].copy()
        ids = [UNUSUAL, *sorted(set(segments.tolist())), *map(anchor_column, anchors)]
        known = zip(old["id"].tolist(), old["is_raised"].tolist(), strict=True)
        absent = [(not is_raised, own) for own, is_raised in known if own >= 0 and own not in ids]
        kept = [own for _, own in sorted(absent, key=lambda each: each[0])[:MOST_ABSENT]]
        cells = np.frombuffer(self.week.cells, np.float32).reshape(-1, len(old), 3)
        rows = np.array(list(anchors.values()), np.int64)
        columns, cells, places = inheritance.follow(
            old, cells, np.array(ids + kept), len(ids), segments, rows, sources, moved
        )
        is_young = len(sources) and self._head["windows"] < _YOUNG_WINDOWS
        if is_young and ids != old["id"][old["is_present"] > 0].tolist():
            # A young key's first borders left groups out, so what they counted says little.
            columns["basis"][(columns["id"] >= 0) & (columns["is_raised"] == 0)] = 0
        self.columns, self.places = bytearray(columns), places.tobytes()
        self.week.cells = bytearray(cells)

    def _shift(self, index: int) -> Shift:
        column = self._columns[index]
        count, events, typical, unusual = (
            float(column[name]) for name in ("observed", "all_events", "all_typical", "unusual")
        )
        is_surge = count > typical
        return Shift(
            int(column["id"]),
            is_surge,
            count / events,
            typical / events,
            round(count),
            round(events),
            float(column["began"]),
            int(self._head["events"] - column["began_events"]),
            bool(self._head["has_week"]),
            float(self._head["top_score"]),
            unusual >= ((count - typical) / 2 if is_surge else 0.4 * events),
        )

    def _with_id(self, number: int) -> list[Any]:
        return [column for column in self._columns if column["id"] == number]

    @property
    def _head(self) -> Any:
        return np.frombuffer(self.head, HEAD)[0]

    @property
    def _columns(self) -> Array:
        return np.frombuffer(self.columns, COLUMN)


@jit
def _count(
    head_bytes: bytearray,
    column_bytes: bytearray,
    place_bytes: bytes,
    rows: Array,
    scores: Array,
    returned: Array,
) -> int:
    head, columns = np.frombuffer(head_bytes, HEAD)[0], np.frombuffer(column_bytes, COLUMN)
    places, top, events = np.frombuffer(place_bytes, np.int16), -1, head.events
    counts = np.zeros(len(columns), np.int64)  # quicker to add to than the packed records
    for event in range(len(rows)):
        if rows[event] >= 0:
            place = 2 * rows[event] - (len(places) if 2 * rows[event] >= len(places) else 0)
            is_back, events = len(returned) > 0 and returned[event] >= 0, events + 1
            counts[returned[event] if is_back else places[place]] += 1
            if places[place + 1] >= 0:
                counts[places[place + 1]] += 1
            if scores[event] >= UNUSUAL_SCORE:
                counts[0], head.unusual_at = counts[0] + 1, events
                if scores[event] > head.top_score:
                    top, head.top_score = event, scores[event]
    head.events = events
    for index, count in enumerate(counts):
        columns[index].count += count
    return top
