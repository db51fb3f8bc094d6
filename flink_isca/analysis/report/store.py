"""All that the pages show of a job's outputs, in a temporary database.

So memory does not grow with the keys, the alerts or the entities. SQLite deletes the file as soon
as it has opened it.
"""

import math
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import lz4.block
import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.analysis.report.episodes import Episode, id_of
from flink_isca.analysis.report.history import History, Sketch, Stamp
from flink_isca.analysis.report.status import STATUSES, KeyRow, silent_after
from flink_isca.entities.records import EntityRecord
from flink_isca.errors import SetupError
from flink_isca.model.summary import read_summary
from flink_isca.publish.messages import Output, Tombstone, read_alert, read_update

MOST_ALERTS = 200  # that have ended, of one key
_MOST_PENDING, _PENDING_BYTES, _PENDING_SECONDS = 500, 32 << 20, 2.0
_DAY = 86_400

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32768;
CREATE TABLE keys (key TEXT PRIMARY KEY, folded, rank, silent_after, time, events, row);
CREATE INDEX keys_by_time ON keys (time);
CREATE TABLE details (key TEXT PRIMARY KEY, history, message);
CREATE TABLE alerts (key TEXT, id TEXT, is_over, start, episode, UNIQUE (key, id));
CREATE INDEX alerts_by_key ON alerts (key, is_over, start);
CREATE INDEX alerts_by_start ON alerts (is_over, start DESC);
CREATE TABLE entities (entity TEXT, key TEXT, record, PRIMARY KEY (entity, key)) WITHOUT ROWID;
"""
_SILENT = STATUSES.index("silent")
_IS_SILENT = "coalesce(silent_after < :newest, 0)"
_STATUS = f"CASE WHEN {_IS_SILENT} THEN {_SILENT} ELSE rank END"
# A key stays as high in the list as its alerts put it, though it is called silent.
_WORST_FIRST = f"CASE WHEN {_IS_SILENT} AND rank THEN {_SILENT} ELSE rank END, events DESC, key"
_MATCHES = f"instr(folded, :folded) AND (:status IS NULL OR {_STATUS} = :status)"

_encode = msgspec.msgpack.encode
_episode = msgspec.msgpack.Decoder(Episode).decode
_history = msgspec.msgpack.Decoder(History).decode
_row = msgspec.msgpack.Decoder(KeyRow).decode


class KeyDetail(NamedTuple):
    row: KeyRow
    history: History
    message: bytes  # the newest, as it came
    alerts: list[Episode]  # those in force, and then the latest
    general: list[Episode]  # those in force about the whole input


class Store:
    """Any thread may use it. What is added can be read after the next `flush`."""

    def __init__(self) -> None:
        self.version = 0  # It rises with each change.
        self.entity: str | None = None  # the field, if the job has one
        self.has_ended = False  # The last message was for the end of the input.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_TABLES)
        self._lock = threading.RLock()
        self._pending: dict[str, tuple[History, bytes]] = {}
        self._pending_bytes, self._flushed, self._changes = 0, time.monotonic(), 0

    def add(self, output: Output, line: bytes) -> None:
        with self._lock:
            if output == "summaries":
                self._add_update(line)
            elif output == "alerts":
                self._add_record(read_alert(line))
            else:
                self._add_entity(EntityRecord.from_json(line), line)
            is_full = len(self._pending) >= _MOST_PENDING or self._pending_bytes > _PENDING_BYTES
            if is_full or time.monotonic() > self._flushed + _PENDING_SECONDS:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            for key, (history, message) in self._pending.items():
                self._write(key, history, message)
            for episode in self.alerts("", is_over=False):
                self._end([episode] * episode.has_lapsed, episode.start)
            self._pending, self._pending_bytes, self._flushed = {}, 0, time.monotonic()
            if self._changes != (changes := self._database.total_changes):
                self._changes, self.version = changes, self.version + 1

    def newest(self) -> float | None:
        """The newest time of any key. A few whose clocks are in the future silence no others."""
        now, query = time.time(), "SELECT count(*) FROM keys WHERE time > ?"
        ahead = self._run(query, [now + _DAY])[0][0]
        are_few = ahead and 2 * ahead < self._run(query, [-math.inf])[0][0]
        for limit in (now + (_DAY if are_few else 365 * _DAY), math.inf):
            ((found,),) = self._run("SELECT max(time) FROM keys WHERE time <= ?", [limit])
            if found is not None:
                return found
        return None

    def counts(self, text: str = "") -> dict[str, int]:
        """How many keys with this text in them have each status."""
        query = f"SELECT {_STATUS}, count(*) FROM keys WHERE {_MATCHES} GROUP BY 1 ORDER BY 1"
        return {STATUSES[rank]: count for rank, count in self._run(query, self._filter(text, ""))}

    def rows(self, text: str = "", status: str = "", skip: int = 0, most: int = -1) -> list[KeyRow]:
        """The worst first, and of equals the busiest. A key that is just `text` leads."""
        values = self._filter(text, status) | {"skip": skip, "most": most}
        found = self._run(
            f"SELECT row, {_IS_SILENT} FROM keys WHERE {_MATCHES} "
            f"ORDER BY folded != :folded OR :folded = '', {_WORST_FIRST} LIMIT :most OFFSET :skip",
            values,
        )
        return [_row(row).seen_at(values["newest"], is_silent) for row, is_silent in found]

    def keys(self) -> list[str]:
        """The busiest first."""
        return [key for (key,) in self._run("SELECT key FROM keys ORDER BY events DESC, key")]

    def detail(self, key: str) -> KeyDetail | None:
        with self._lock:
            values = {"key": key, "newest": (newest := self.newest())}
            query = f"SELECT row, {_IS_SILENT} FROM keys WHERE key = :key"
            if not (found := self._run(query, values)) or not (stored := self._stored(key)):
                return None
            row = _row(found[0][0]).seen_at(newest, found[0][1])
            return KeyDetail(row, *stored, self.alerts(key), self.general() if key else [])

    def history(self, key: str) -> History | None:
        found = self._run("SELECT history FROM details WHERE key = ?", [key])
        return _history(found[0][0]) if found else None

    def alerts(
        self, key: str | None = None, is_over: bool | None = None, skip: int = 0, most: int = -1
    ) -> list[Episode]:
        """Those in force and then those that have ended, each the latest first."""
        given = {"key": key, "is_over": is_over}
        tests = [f"{name} = :{name}" for name, value in given.items() if value is not None]
        found = self._run(
            f"SELECT episode FROM alerts WHERE {' AND '.join(tests) or 1} "
            "ORDER BY is_over, start DESC LIMIT :most OFFSET :skip",
            given | {"skip": skip, "most": most},
        )
        return [_episode(each) for (each,) in found]

    def general(self) -> list[Episode]:
        """The latest alerts in force about the whole input."""
        return self.alerts("", is_over=False, most=10)

    def alert_counts(self) -> tuple[int, int]:
        """In force, and over."""
        counts = dict(self._run("SELECT is_over, count(*) FROM alerts GROUP BY 1"))
        return counts.get(0, 0), counts.get(1, 0)

    def entities(self, entity: str) -> list[EntityRecord]:
        """Its record in each key that has it."""
        found = self._run("SELECT record FROM entities WHERE entity = ? ORDER BY key", [entity])
        return [EntityRecord.from_json(line) for (line,) in found]

    def _add_update(self, line: bytes) -> None:
        sketch = read_update(line, Sketch)
        key = sketch.key
        history, replaced = self._pending.get(key) or (self.history(key), b"")
        before = history.listed if history else []
        if isinstance(sketch, Tombstone):
            # Its alerts stay, since some may be of a later life of the key.
            self._end(filter(None, (self._alert(key, id_) for id_ in before)), Stamp(None, None))
            self._pending.pop(key, None)
            for table in ("keys", "details"):
                self._run(f"DELETE FROM {table} WHERE key = ?", [key])
            return
        if not history or not history.is_continued_by(sketch):
            history = History.begun_by(sketch)
        history.add(sketch)
        history.listed = [id_of(alert) for alert in sketch.alerts]
        for alert, id_ in zip(sketch.alerts, history.listed, strict=True):
            if id_ not in before and not (known := self._alert(key, id_)):
                self._put(Episode.listed(key, alert))
            elif id_ not in before and known:
                known.cluster, known.end = alert.cluster, known.end if known.ended else None
                self._put(known)
        gone = (self._alert(key, id_) for id_ in before if id_ not in history.listed)
        self._end(filter(None, gone), Stamp(sketch.time, sketch.events))
        self._pending[key], self.has_ended = (history, line), sketch.reason == "end"
        self._pending_bytes += len(line) - len(replaced)

    def _add_record(self, record: AlertRecord) -> None:
        self._put(Episode.recorded(record, self._alert(record.key, record.id)))
        if record.key not in self._pending and (stored := self._stored(record.key)):
            self._pending[record.key] = stored
            self._pending_bytes += len(stored[1])

    def _add_entity(self, record: EntityRecord, line: bytes) -> None:
        name = record.entity, record.key
        if record.segment is None:
            self._run("DELETE FROM entities WHERE entity = ? AND key = ?", name)
        else:
            self._run("REPLACE INTO entities VALUES (?, ?, ?)", [*name, line])

    def _write(self, key: str, history: History, message: bytes) -> None:
        sketch = read_summary(message, Sketch)
        self.entity, now = sketch.entity or self.entity, Stamp(sketch.time, sketch.events)
        # A job that is started afresh never resolves the alerts of the one before it.
        in_force = self.alerts(key, is_over=False)
        unlisted = (each for each in in_force if each.id not in history.listed)
        if key and sketch.reason != "expired":
            self._end([each for each in unlisted if each.is_before(now)], now)
        in_force = [each for each in in_force if not each.end]
        row = KeyRow.of(sketch, history, in_force)
        is_silent = any(each.type == "silent" for each in in_force)
        figures = (
            0 if in_force else STATUSES.index(row.status),
            -math.inf if is_silent else silent_after(sketch, history),
            sketch.time.timestamp() if sketch.time else None,
            sketch.events,
        )
        values = [key, key.lower(), *figures, _encode(row)]
        self._run("REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        values = [key, _encode(history), lz4.block.compress(message)]
        self._run("REPLACE INTO details VALUES (?, ?, ?)", values)

    def _stored(self, key: str) -> tuple[History, bytes] | None:
        found = self._run("SELECT history, message FROM details WHERE key = ?", [key])
        return (_history(found[0][0]), lz4.block.decompress(found[0][1])) if found else None

    def _alert(self, key: str, id_: str) -> Episode | None:
        found = self._run("SELECT episode FROM alerts WHERE key = ? AND id = ?", [key, id_])
        return _episode(found[0][0]) if found else None

    def _end(self, episodes: Iterable[Episode], now: Stamp) -> None:
        for episode in episodes:
            if not episode.end:
                episode.end = now
                self._put(episode)

    def _put(self, episode: Episode) -> None:
        start = episode.start.time.timestamp() if episode.start.time else episode.start.events
        values = [episode.key, episode.id, bool(episode.end), start, _encode(episode)]
        self._run("REPLACE INTO alerts VALUES (?, ?, ?, ?, ?)", values)
        if episode.end:
            self._run(
                "DELETE FROM alerts WHERE rowid IN (SELECT rowid FROM alerts "
                "WHERE key = ? AND is_over = 1 ORDER BY start DESC LIMIT -1 OFFSET ?)",
                [episode.key, MOST_ALERTS],
            )

    def _filter(self, text: str, status: str) -> dict[str, Any]:
        rank = STATUSES.index(status) if status in STATUSES else -1 if status else None
        return {"folded": text.lower(), "status": rank, "newest": self.newest()}

    def _run(self, query: str, values: Sequence[Any] | dict[str, Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._database.execute(query, values).fetchall()
            except sqlite3.OperationalError as error:
                raise SetupError(
                    f"Cannot keep the page's data in a temporary file: {error}. "
                    "Set TMPDIR to a folder with room."
                ) from None
