"""Real rows or seeded events of several shapes, in a topic or a file."""

import functools
import itertools
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from formats import FORMATS

from flink_isca.kafka import client
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

PARTITIONS = 4
_CHUNK = 100_000
_GROUPS = 30
_RECORDS_PER_SECOND = 300_000  # of record time
_FIRST_TIME_MS = 1_700_000_000_000


@dataclass(frozen=True)
class Shape:
    events: int
    keys: int = 16
    features: int = 8
    bad_share: float = 0.0
    step_ms: int = 1  # event time from one event to the next
    decimals: int | None = 2  # None writes all 17 digits
    iso_times: bool = False
    nested: bool = False
    unused_fields: int = 0
    backlog: bool = False  # a day of record time, in partitions of very unequal size
    format: str = "json"  # or, for flat events in a topic, one of `FORMATS`
    table: str | None = None  # a CSV or Parquet file, whose rows are sent whole, again and again
    columns: tuple[str, ...] = ()  # the table's features

    @property
    def options(self) -> list[str]:
        """How `run` reads these events."""
        names = ("visit." * self.nested + name for name in self.names)
        return ["--key", "key", "--time", "ts", "--features", ",".join(names)]

    @property
    def names(self) -> list[str]:
        return list(self.columns) or [f"f{feature}" for feature in range(self.features)]

    def schema_options(self, folder: Path) -> list[str]:
        """Writes the schema's file, if the format has one."""
        if self.format not in FORMATS:
            return []
        suffix, describe = FORMATS[self.format]
        (file := folder / f"event{suffix}").write_text(describe(self._example())[0])
        return ["--set", f"input.schema={file}"]

    def records(self) -> Iterator[bytes]:
        lines = itertools.chain.from_iterable(chunk.splitlines() for chunk in self.chunks())
        if self.format not in FORMATS:
            return lines
        return map(FORMATS[self.format][1](self._example())[1], map(msgspec.json.decode, lines))

    def chunks(self) -> Iterator[bytes]:
        random = np.random.default_rng(0)
        centers = random.normal(0, 5, (_GROUPS, self.features))
        for first in range(0, self.events, _CHUNK):
            count = min(_CHUNK, self.events - first)
            if self.table:
                rows = _read(self.table)
                yield self._lines(random, first, rows[np.arange(first, first + count) % len(rows)])
            else:
                noise = random.normal(size=(count, self.features))
                yield self.encode(random, first, random.choice(centers, count) + noise)

    def encode(self, random: np.random.Generator, first: int, values: np.ndarray) -> bytes:
        names = self.names
        values = values if self.decimals is None else values.round(self.decimals)
        rows = pl.DataFrame(values, names, orient="row").select(
            pl.struct(names).alias("visit") if self.nested else pl.col(names),
            *(pl.lit("some other text").alias(f"note{n}") for n in range(self.unused_fields)),
        )
        return self._lines(random, first, rows)

    def _lines(self, random: np.random.Generator, first: int, rows: pl.DataFrame) -> bytes:
        times = pl.Series(_FIRST_TIME_MS + np.arange(first, first + len(rows)) * self.step_ms)
        if self.iso_times:
            times = pl.from_epoch(times, "ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
        keys = "k" + pl.Series(random.integers(self.keys, size=len(rows))).cast(pl.String)
        events = pl.DataFrame({"key": keys, "ts": times}).hstack(rows)
        lines = events.write_ndjson().encode().splitlines()
        name = f'"{self.names[0]}":'.encode()
        for row in np.flatnonzero(random.random(len(lines)) < self.bad_share):
            cut_short = lines[row][:40]
            lines[row] = cut_short if row % 2 else lines[row].replace(name, name + b'"x","_":')
        return b"\n".join([*lines, b""])

    def _example(self) -> dict:
        return msgspec.json.decode(next(replace(self, events=1, bad_share=0).chunks()))


@functools.cache
def _read(table: str) -> pl.DataFrame:
    """Without its own times, since the events get those of a busy stream."""
    is_csv = table.endswith(".csv")
    rows = pl.read_csv(table, infer_schema_length=None) if is_csv else pl.read_parquet(table)
    return rows.select(~cs.temporal()).with_columns(cs.string().fill_null(""))


def create(topic: Topic) -> Producer:
    admin = AdminClient({"bootstrap.servers": topic.servers})
    admin.create_topics([NewTopic(topic.name, PARTITIONS, 1)])[topic.name].result()
    options = {"linger.ms": 20, "enable.idempotence": True, "compression.type": "lz4"}
    return Producer({"bootstrap.servers": topic.servers} | options)


def send(producer: Producer, topic: Topic, records: Iterable[bytes], places=None) -> None:
    """`places` gives each record's partition and record time, where 0 is now."""
    places = places or zip(itertools.cycle(range(PARTITIONS)), itertools.repeat(0))
    for record, (partition, timestamp) in zip(records, places, strict=False):
        while True:
            try:
                producer.produce(topic.name, record, partition=partition, timestamp=timestamp)
                break
            except BufferError:
                time.sleep(0.005)
                producer.poll(0)


def fill(servers: str, shape: Shape) -> Topic:
    """A topic with these events, made unless the broker has it already."""
    topic = Topic(servers, f"events-{zlib.crc32(repr(shape).encode()):08x}")
    if topic.name in AdminClient({"bootstrap.servers": servers}).list_topics().topics:
        return topic
    producer, partitions, span = (
        create(topic),
        range(PARTITIONS),
        shape.events / _RECORDS_PER_SECOND,
    )
    if shape.backlog:
        partitions, span = [0] * 900 + [1] * 90 + [2] * 9 + [3], 86_000
    times = itertools.count((time.time() - span - 60) * 1000, span * 1000 / shape.events)
    places = zip(itertools.cycle(partitions), map(int, times))
    send(producer, topic, shape.records(), places)
    producer.flush()
    os.sync()  # or the first run would pay for writing the topic to disk
    return topic


def bytes_in(topic: Topic) -> int:
    """What the topic takes on the broker's disk."""
    with client.admin(topic, KafkaSettings()) as admin:
        return sum(
            partition["partition_size"]
            for broker in admin.describe_log_dirs()
            for folder in broker["log_dirs"]
            for held in folder["topics"]
            if held["name"] == topic.name
            for partition in held["partitions"]
        )
