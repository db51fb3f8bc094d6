"""Read a file of known incidents, and score alerts against them."""

import bisect
import collections
import statistics
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.numbers import with_whole_numbers
from flink_isca.decode.rejected import Rejected
from flink_isca.decode.settings import InputSettings
from flink_isca.decode.times import DAY
from flink_isca.errors import InputError
from flink_isca.files.reader import FileInput
from flink_isca.files.settings import FileSettings
from flink_isca.inputs import checked_sample
from flink_isca.replay.result import Incident, IncidentScore
from flink_isca.settings import Settings

_TIMES = ("start", "end")


def read_incidents(path: Path, settings: Settings | None = None) -> list[Incident]:
    """A table with `start`, `end` and a column of keys, in any format that events may have.

    `settings` are those of the events. Without them, the one other column has the keys.
    """
    given = settings or Settings()
    own = FileSettings(
        order="as_written", day_first=given.file.day_first, encoding=given.file.encoding
    )
    files = [
        FileInput(path, own, InputSettings(time=name, day_first=given.input.day_first))
        for name in _TIMES
    ]
    key = _key_column(files[0], settings)
    try:
        starts, ends = (
            list(_rows(file, name, key)) for name, file in zip(_TIMES, files, strict=True)
        )
    except InputError as error:
        problem, advice, _ = str(error).partition("Use --set input.time_unit")  # that is for events
        raise InputError(problem + "Write it as 2026-05-28 14:30." * bool(advice)) from None
    # A table of dates alone means whole days.
    rest = 0 if any(time % DAY for _, _, time in starts + ends) else DAY - 1e-3
    incidents = []
    for (place, name, start), (_, _, end) in zip(starts, ends, strict=True):
        if end < start:
            raise InputError(f"{place}: the incident ends before it starts.")
        incidents.append(
            Incident(name, *(datetime.fromtimestamp(t, UTC) for t in (start, end + rest)))
        )
    return incidents


def score(alerts: Iterable[AlertRecord], incidents: Sequence[Incident]) -> IncidentScore:
    """An alert is true if it was raised within an incident of its key."""
    raised: dict[str | None, list[datetime]] = collections.defaultdict(list)
    for alert in alerts:
        # `silent` is dated from the key's last event, which is before the trouble began.
        if alert.state == "raised" and alert.time and alert.key and alert.type != "silent":
            raised[alert.key].append(alert.time)
    for times in raised.values():
        times.sort()
    true: set[tuple[str | None, int]] = set()
    delays, missed = [], []
    for incident in incidents:
        inside = [
            (key, at)
            for key in (list(raised) if incident.key is None else [incident.key])
            for at in range(
                bisect.bisect_left(raised[key], incident.start),
                bisect.bisect_right(raised[key], incident.end),
            )
        ]
        true.update(inside)
        if inside:
            first = min(raised[key][at] for key, at in inside)
            delays.append((first - incident.start).total_seconds())
        else:
            missed.append(incident)
    return IncidentScore(
        incidents=len(incidents),
        caught=len(delays),
        false=sum(map(len, raised.values())) - len(true),
        delay=statistics.median(delays) if delays else None,
        missed=missed,
    )


def _key_column(file: FileInput, settings: Settings | None) -> str | None:
    checked_sample(file, _TIMES)
    if settings and not settings.input.key:
        return None
    names = [settings.input.key or "", "key"] if settings else ["key"]
    others = [name for name in file.sample([*_TIMES, *names]).fields if name not in _TIMES]
    if found := [name for name in names if name in others]:
        return found[0]
    if len(others) > 1:
        raise InputError(
            f"{file} has the columns {', '.join(map(repr, others))} beside start and end. Name the "
            "one with each incident's key `key`."
        )
    return others[0] if others else None


def _rows(file: FileInput, time: str, key: str | None) -> Iterator[tuple[str, str | None, float]]:
    """Each row's place, its key and one of its times."""
    for columns, origin in file.batches([time, key] if key else [time]):
        keys = with_whole_numbers(columns.text(1)).to_list() if key else [None] * len(columns)
        for row, seconds in enumerate(columns.plain_numbers[:, 0].tolist()):
            place = Rejected.of(b"", origin.locate(row), "time", "").where
            if row in columns.unreadable:
                raise InputError(f"{place}: {columns.unreadable[row]}.")
            if np.isnan(seconds):
                raise InputError(
                    f"{place}: expected a time such as 2026-05-28 14:30 in {time!r}, got "
                    f"{columns.text(0)[row] or ''!r}."
                )
            yield place, keys[row] or None, seconds
