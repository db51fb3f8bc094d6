"""What tests share: sending records, running the command, and waiting."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np
import psutil
from kafka import KafkaProducer

from flink_isca import ISCA
from flink_isca.kafka import client
from flink_isca.kafka.settings import KafkaSettings

COMMAND = [sys.executable, "-P", "-m", "flink_isca"]
PLAIN = KafkaSettings()
COMPRESSIONS = None, "gzip", "snappy", "lz4", "zstd"
FEATURES = ["a", "b", "c"]
EVENT_OPTIONS = ["--key", "key", "--time", "at", "--features", ",".join(FEATURES)]


class Record(NamedTuple):
    value: dict | bytes | None
    partition: int = 0
    time_ms: int | None = None  # None is now
    key: bytes | None = None


def create_topic(topic, partitions, configs=None, kafka=PLAIN, replicas=1):
    configs = {name.replace("_", "."): str(value) for name, value in (configs or {}).items()}
    shape = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
    with client.admin(topic, kafka) as admin:
        admin.create_topics({topic.name: shape}, wait_for_metadata=True)


def send(topic, records, kafka=PLAIN, compression=None):
    options = {"batch_size": 1 << 19, "compression_type": compression}
    producer = KafkaProducer(**client.client_options(topic, kafka), **options)
    with contextlib.closing(producer):
        sent = [
            producer.send(
                topic.name,
                json.dumps(value).encode() if isinstance(value, dict) else value,
                key=key,
                partition=partition,
                timestamp_ms=time_ms,
            )
            for value, partition, time_ms, key in records
        ]
        producer.flush()
    assert all(future.succeeded() for future in sent)


def send_in_every_compression(topic, records):
    size = -(-len(records) // len(COMPRESSIONS))
    for number, compression in enumerate(COMPRESSIONS):
        send(topic, records[number * size : (number + 1) * size], compression=compression)


def blob_events(count, keys=("eu", "us", "jp"), seed=0, first_time=1.6e9, step=1.0):
    """Events from three tight blobs, `step` seconds apart."""
    random = np.random.default_rng(seed)
    values = random.choice(np.eye(3) * 10, count) + random.normal(0, 0.3, (count, 3))
    return [
        {"key": str(random.choice(keys)), "at": first_time + number * step}
        | dict(zip(FEATURES, row, strict=True))
        for number, row in enumerate(values.tolist())
    ]


def library_summaries(events, **settings):
    """What the library makes of each key's events, in this order."""
    summaries = {}
    for key in {event["key"] for event in events}:
        own = [event for event in events if event["key"] == key]
        values = np.array([[event.get(name) for name in FEATURES] for event in own], float)
        model = ISCA(**settings).partial_fit(values, timestamps=[event["at"] for event in own])
        summaries[key] = model.summary()
    return summaries


def clusters_of(summaries):
    """All that must agree, bit for bit, between two runs on the same events."""
    return {
        key: (s.events, [(c.id, c.center, c.radius, c.size, c.weight) for c in s.clusters])
        for key, s in summaries.items()
    }


def flink_isca(*arguments, check=True, timeout=240, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert "\tat " not in done.stderr
    return done


def failure(*arguments, **options):
    """The one line with which the command ends in vain."""
    done = flink_isca(*arguments, check=False, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("Error: "), done.stderr
    return last


class Background:
    """The command, running until the block ends."""

    def __init__(self, *arguments, **options):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = psutil.Popen(
            [*COMMAND, *map(str, arguments)], stdout=self._output, stderr=self._output, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.output, file=sys.stderr)
        if self.process.poll() is None:
            self.stop(signal.SIGKILL)
        self._output.close()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def wait_for(self, condition, seconds=120):
        def holds():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_for(holds, seconds)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code, once all that the command started has ended too."""
        family = self.process.children(recursive=True)
        self.process.send_signal(how)
        code = self.process.wait(90)
        wait_for(lambda: not any(map(is_alive, family)), 30)
        return code


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening(process):
    """The addresses on which a process and all that it started accept connections."""
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for each in [process, *process.children(recursive=True)]
        for connection in each.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.3)
    return result


def assert_each_seq_once(summaries):
    seen = {}
    for summary in summaries:
        seen.setdefault(summary.key, []).append(summary.seq)
    assert seen
    for key, numbers in seen.items():
        assert numbers == list(range(1, len(numbers) + 1)), key
