"""Seeded JSON events of several shapes, in a topic or a file."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from flink_isca.kafka.topic import Topic

PARTITIONS = 4
_CHUNK = 100_000
_GROUPS = 30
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

    @property
    def options(self) -> list[str]:
        """How `run` reads these events."""
        names = (f"{'visit.' * self.nested}f{feature}" for feature in range(self.features))
        return ["--key", "key", "--time", "ts", "--features", ",".join(names)]

    def chunks(self) -> Iterator[bytes]:
        random = np.random.default_rng(0)
        centers = random.normal(0, 5, (_GROUPS, self.features))
        for first in range(0, self.events, _CHUNK):
            count = min(_CHUNK, self.events - first)
            values = random.choice(centers, count) + random.normal(size=(count, self.features))
            yield self.encode(random, first, values)

    def encode(self, random: np.random.Generator, first: int, values: np.ndarray) -> bytes:
        names = [f"f{feature}" for feature in range(self.features)]
        values = values if self.decimals is None else values.round(self.decimals)
        times = pl.Series(_FIRST_TIME_MS + np.arange(first, first + len(values)) * self.step_ms)
        if self.iso_times:
            times = pl.from_epoch(times, "ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
        events = pl.DataFrame(values, names, orient="row").select(
            "k" + pl.lit(pl.Series(random.integers(self.keys, size=len(values)))).cast(pl.String),
            pl.lit(times).alias("ts"),
            pl.struct(names).alias("visit") if self.nested else pl.col(names),
            *(pl.lit("some other text").alias(f"note{n}") for n in range(self.unused_fields)),
        )
        lines = events.rename({events.columns[0]: "key"}).write_ndjson().encode().splitlines()
        for row in np.flatnonzero(random.random(len(lines)) < self.bad_share):
            cut_short = lines[row][:40]
            lines[row] = cut_short if row % 2 else lines[row].replace(b'"f0":', b'"f0":"x","_":')
        return b"\n".join([*lines, b""])


def create(topic: Topic) -> Producer:
    admin = AdminClient({"bootstrap.servers": topic.servers})
    admin.create_topics([NewTopic(topic.name, PARTITIONS, 1)])[topic.name].result()
    return Producer(
        {"bootstrap.servers": topic.servers, "linger.ms": 20, "enable.idempotence": True}
    )


def send(producer: Producer, topic: Topic, chunk: bytes) -> None:
    for line, partition in zip(chunk.splitlines(), itertools.cycle(range(PARTITIONS))):
        while True:
            try:
                producer.produce(topic.name, line, partition=partition)
                break
            except BufferError:
                time.sleep(0.005)
                producer.poll(0)


def fill(place: Topic | Path, shape: Shape) -> int:
    """Returns the bytes written."""
    size = 0
    if isinstance(place, Path):
        with place.open("wb") as file:
            return sum(map(file.write, shape.chunks()))
    producer = create(place)
    for chunk in shape.chunks():
        send(producer, place, chunk)
        size += len(chunk)
    producer.flush()
    return size
