"""Read what a job published, from a topic, a folder or a file of messages, as typed objects."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flink_isca.alerts import AlertRecord
from flink_isca.decode.rejected import Rejected
from flink_isca.entities.records import EntityRecord
from flink_isca.errors import InputError, MissingOutputError
from flink_isca.files import folder
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic, locate
from flink_isca.model.summary import Head, Summary
from flink_isca.publish.messages import Output, Tombstone, read_alert, read_update

if TYPE_CHECKING:
    import polars as pl

Update = Summary | Tombstone | None

_LOSS_SECONDS = 7 * 86_400


class Consumer:
    """Sees committed messages only. It joins no group, so any number can read side by side."""

    def __init__(self, address: str | Path | Topic, kafka: KafkaSettings | None = None) -> None:
        self.place = locate(address)
        self._kafka = kafka or KafkaSettings()

    def __str__(self) -> str:
        return "standard input" if self.place == folder.STANDARD_INPUT else str(self.place)

    def summaries(self, follow: bool = False) -> Iterator[Summary]:
        """Every summary up to the present end or, with `follow`, for ever."""
        return (message for message in self.updates(follow) if isinstance(message, Summary))

    def latest(self) -> dict[str, Summary]:
        """Each key's newest summary, without the keys that have been forgotten."""
        return {update.key: update for update in self.news() if isinstance(update, Summary)}

    def rejected(self, follow: bool = False) -> Iterator[Rejected]:
        return (Rejected.from_json(line) for line in self.lines("rejected", follow) if line)

    def alerts(self, follow: bool = False) -> Iterator[AlertRecord]:
        """Each alert once as it was raised, and once more as it was resolved."""
        return filter(None, self.alert_updates(follow))

    def alerts_in_force(self) -> list[AlertRecord]:
        return list(filter(None, self.alert_news()))

    def alert_updates(self, follow: bool = False) -> Iterator[AlertRecord | None]:
        """As `alerts`, with None each time the reader has caught up."""
        return (None if line is None else read_alert(line) for line in self.lines("alerts", follow))

    def alert_news(self, follow: bool = False) -> Iterator[AlertRecord | None]:
        """As `alert_updates`, but of the records that are there already, only those in force."""
        records = self.alert_updates(follow)
        yield from in_force(filter(None, iter(records.__next__, None))).values()
        yield None
        yield from records

    def entities(self) -> dict[tuple[str, str], EntityRecord]:
        """Each entity's current record by (key, entity), without those that have been forgotten."""
        return {(own.key, own.entity): own for own in map(EntityRecord.from_json, self._current())}

    def entity_frame(self) -> "pl.DataFrame":
        """The same as a table, in order of key and entity. It takes far less memory."""
        import polars as pl

        numbers = {"segment": pl.Int64(), "score": pl.Float64()}
        schema = {name: numbers.get(name, pl.String()) for name in EntityRecord.__struct_fields__}
        lines = b"\n".join(self._current())
        frame = pl.read_ndjson(lines, schema=schema) if lines else pl.DataFrame(schema=schema)
        times = pl.col("time").str.to_datetime("%FT%T%.fZ", time_unit="us", time_zone="UTC")
        return frame.with_columns(times).sort("key", "entity")

    def entity_changes(self, follow: bool = False) -> Iterator[EntityRecord]:
        """Every record in the order of writing. One with no segment is of a forgotten entity."""
        return (EntityRecord.from_json(line) for line in self.lines("entities", follow) if line)

    def entity_news(self, follow: bool = False) -> Iterator[bytes | None]:
        """As `lines`, but of the records that are there already, only each live entity's newest."""
        lines, newest = self.lines("entities", follow), dict[bytes, bytes]()
        for line in iter(lines.__next__, None):
            name, _, rest = line.partition(b',"segment":')
            if rest.startswith(b"null"):
                newest.pop(name, None)
            else:
                newest[name] = rest
        yield from (b'%b,"segment":%b' % record for record in newest.items())
        newest.clear()
        yield None
        yield from lines

    def _current(self) -> Iterator[bytes]:
        return filter(None, self.entity_news())

    def updates(self, follow: bool = False) -> Iterator[Update]:
        """Summaries and tombstones, and None each time the reader has caught up."""
        return map(_update, self.lines("summaries", follow))

    def news(self, follow: bool = False) -> Iterator[Update]:
        """As `updates`, but of the messages that are there already, only each key's newest."""
        lines, newest = self.lines("summaries", follow), {}
        for line in iter(lines.__next__, None):
            newest[read_update(line, Head).key] = line
        yield from map(_update, newest.values())
        newest.clear()
        yield None
        yield from map(_update, lines)

    def lines(self, output: Output, follow: bool = False) -> Iterator[bytes | None]:
        """An output's messages as JSON, and None each time the reader has caught up."""
        if isinstance(self.place, Topic):
            to_line = _entity_line if output == "entities" else _line
            return _topic_lines(self.place.beside(output), self._kafka, follow, to_line)
        if self.place.is_dir() and self.place != folder.STANDARD_INPUT:
            return folder.read_lines(self.place, output, follow)
        return self._file_lines(self.place, output)

    def _file_lines(self, file: Path, output: Output) -> Iterator[bytes | None]:
        if file != folder.STANDARD_INPUT and not file.exists():
            raise MissingOutputError(f"There is no {file}. A topic is kafka://host:port/topic")
        if output != "summaries":
            raise MissingOutputError(
                f"Only a topic or a folder has the {output} output, and not {self}."
            )
        if file == folder.STANDARD_INPUT:
            yield from filter(None, map(bytes.rstrip, sys.stdin.buffer))
        else:
            yield from folder.lines_of([file])
        yield None


def in_force(records: Iterable[AlertRecord]) -> dict[str, AlertRecord]:
    """The alerts that these records raise and do not resolve, by id."""
    raised: dict[str, AlertRecord] = {}
    early: set[str] = set()  # a copied folder may give a later part first
    for record in records:
        if record.state == "resolved":
            if not raised.pop(record.id, None):
                early.add(record.id)
        elif record.id in early:
            early.remove(record.id)
        elif not _is_past(record):
            raised[record.id] = record
    return raised


def _is_past(record: AlertRecord) -> bool:
    """Nothing resolves a loss, so it is in force for a while."""
    if record.type not in ("input_lost", "output_lost") or record.time is None:
        return False
    return time.time() - record.time.timestamp() > _LOSS_SECONDS


def _update(line: bytes | None) -> Update:
    return None if line is None else read_update(line, Summary)


def _topic_lines(
    topic: Topic, settings: KafkaSettings, follow: bool, to_line: Callable[[Any], bytes]
) -> Iterator[bytes | None]:
    from flink_isca.kafka.reader import open_topic  # a folder's reader should not wait for it

    with contextlib.ExitStack() as stack:
        try:
            reader = stack.enter_context(open_topic(topic, settings))
        except InputError as error:
            raise MissingOutputError(str(error)) from None
        ends = reader.ends()
        for records in reader.batches(reader.starts(), ends):
            yield from map(to_line, records)
        yield None
        if follow:
            for records in reader.batches(ends, None):
                yield from map(to_line, records)
                yield None


def _line(record: Any) -> bytes:
    return (
        record.value or Tombstone((record.key or b"").decode(errors="replace")).to_json().encode()
    )


def _entity_line(record: Any) -> bytes:
    """A tombstone's key is the beginning of a record."""
    return record.value or EntityRecord.from_json(record.key or b"").to_json().encode()
