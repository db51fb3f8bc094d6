"""Count a key's events by persona, and keep each persona's past when the borders move."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from flink_isca.alerts import Ending
from flink_isca.compiled.compiler import jit
from flink_isca.compiled.layout import Array
from flink_isca.insight import excursions, rhythm
from flink_isca.insight.rhythm import CLOCK, HIGH, HOURS, MEAN, Week
from flink_isca.insight.usual_shares import ACCEPTED, COLUMN, HEAD, LEAST_BASIS, REGROUPED, UNUSUAL
from flink_isca.model.summary import MOST_ABSENT

UNUSUAL_SCORE = 4.0
_ENDINGS: tuple[Ending, ...] = "regrouped", "recovered", "accepted", "regrouped"
_YOUNG_WINDOWS = 12
_FADED = 0.25  # of its usual share: a persona that ends with less has gone, and was not merged
_BLURRED = 0.2  # of its share: a persona that trades more starts a new past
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
        columns = self._columns
        is_absent = (columns["is_present"] == 0) & (columns["basis"] > 0) & bool(self.week.slots)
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
        columns, cells, places = _follow(
            old, cells, np.array(ids + kept), len(ids), segments, rows, sources, moved
        )
        if (
            self._head["windows"] < _YOUNG_WINDOWS
            and ids != old["id"][old["is_present"] > 0].tolist()
        ):
            # A young key's first borders left groups out, so what they counted says little.
            columns["basis"][
                (columns["id"] >= 0) & (columns["is_raised"] == 0) & bool(len(sources))
            ] = 0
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
    places, top = np.frombuffer(place_bytes, np.int16), -1
    for event in range(len(rows)):
        if rows[event] >= 0:
            place = 2 * rows[event] - (len(places) if 2 * rows[event] >= len(places) else 0)
            head.events += 1
            is_back = len(returned) > 0 and returned[event] >= 0
            columns[returned[event] if is_back else places[place]].count += 1.0
            if places[place + 1] >= 0:
                columns[places[place + 1]].count += 1.0
            if scores[event] >= UNUSUAL_SCORE:
                columns[0].count, head.unusual_at = columns[0].count + 1.0, head.events
                if scores[event] > head.top_score:
                    top, head.top_score = event, scores[event]
    return top


@jit
def _follow(
    old: Array,
    old_cells: Array,
    ids: Array,
    present: int,
    segments: Array,
    anchor_rows: Array,
    sources: Array,
    moved: Array,
) -> tuple[Array, Array, Array]:
    """The columns of `ids`, of which so many are present, their cells, and the places."""
    columns, places = np.zeros(len(ids), COLUMN), np.full((len(segments), 2), -1, np.int16)
    selves = np.full(len(old), -1)
    for index in range(len(ids)):
        for before in range(len(old)):
            if old[before].id == ids[index]:
                columns[index], selves[before] = old[before], index
        columns[index].id, columns[index].is_present = ids[index], index < present
        for row in range(len(segments)):
            places[row, 0] = index if segments[row] == ids[index] else places[row, 0]
    for number, row in enumerate(anchor_rows):
        places[row, 1] = index = present - len(anchor_rows) + number
        columns[index].persona = segments[row]
    parts = _parts(old, old_cells, selves, columns, places, sources, moved)
    cells = np.empty((len(old_cells), len(ids), 3), np.float32)
    for index in range(len(ids)):
        _inherit(old, old_cells, parts[index], columns[index], cells, index)
        if index < present and not parts[index].any():  # Its past is that it had no events.
            columns[index].basis = old[0].basis
            for row in range(len(cells)):
                cells[row, index] = 0.0 if old_cells[row, 0, HIGH] > -np.inf else -np.inf
    return columns, cells, places


@jit
def _parts(
    old: Array,
    cells: Array,
    selves: Array,
    columns: Array,
    places: Array,
    sources: Array,
    moved: Array,
) -> Array:
    """For each column, the part that it takes of each old one's past."""
    parts, has_returned = np.zeros((len(columns), len(old))), np.zeros(len(columns), np.bool_)
    for before, own in enumerate(selves):
        if own >= 0 and old[before].basis and not old[before].is_present:
            has_returned[own] = True
    for before, own in enumerate(selves):
        column, total = old[before], 0.0
        stays = own >= 0 and columns[own].is_present
        keeps_all = column.is_raised if stays else _has_faded(column, cells, before)
        for source in range(0 if keeps_all else len(sources)):
            for row in range(len(places) if sources[source] == column.id else 0):
                weight = 0.0 if has_returned[places[row, 0]] else moved[source, row]
                parts[places[row, 0], before] += weight
                total += weight
        for index in range(len(columns) if total else 0):
            parts[index, before] /= total
        if own >= 0 and not total:
            parts[own, before] = 1.0
        elif own >= 0 and column.is_raised:
            columns[own].is_raised, columns[own].side, columns[own].ending = 0, 0, REGROUPED
    return parts


@jit
def _has_faded(column: Any, cells: Array, index: int) -> bool:
    total = hours = 0.0
    for row in range(min(len(cells), HOURS)):
        if cells[row, index, HIGH] > -np.inf:
            total, hours = total + cells[row, index, MEAN], hours + 1
    return column.lately <= _FADED * max(column.usual, total / max(hours, 1.0))


@jit
def _inherit(
    old: Array, old_cells: Array, parts: Array, column: Any, cells: Array, index: int
) -> None:
    """A merged persona's past is the sum of its parts'. How a split divides a past is not known."""
    usual = lately = count = blur = gained = basis = dispersion = wander = total = 0.0
    for before, part in enumerate(parts):
        source = old[before]
        weight = part * (source.usual + 1e-9)
        usual, lately = usual + part * source.usual, lately + part * source.lately
        count, blur = count + part * source.count, blur + min(part, 1.0 - part) * source.usual
        gained += source.usual * (1.0 - part if source.id == column.id else part)
        total, basis = total + weight, basis + weight * source.basis
        dispersion, wander = (
            dispersion + weight * source.dispersion,
            wander + weight * source.wander,
        )
    is_known = total > 0.0 and (blur <= _BLURRED * usual or column.is_raised)
    column.usual, column.lately, column.count = usual, lately, count
    column.basis = basis / total if is_known else 0.0
    if total:
        column.dispersion, column.wander = dispersion / total, wander / total
    if not column.is_raised and (not is_known or gained > _BLURRED / 2 * usual):
        column.side = 0
    for row in range(len(cells)):
        for entry in range(3):
            cells[row, index, entry] = 0.0 if is_known else -np.inf
    for before, part in enumerate(parts):
        matters = part * (old[before].usual + 1e-9) > _BLURRED / 2 * total
        for row in range(len(cells) if part and is_known else 0):
            for entry in range(3 if matters or old_cells[row, before, HIGH] > -np.inf else 0):
                cells[row, index, entry] += part * old_cells[row, before, entry]
