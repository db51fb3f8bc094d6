"""Time the job or a peer on a topic, less the time that it takes on 1,000 events."""

import collections
import contextlib
import os
import shutil
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
from meter import FLINK_ISCA, measure
from traffic import bytes_in, fill

from flink_isca import Consumer
from flink_isca.java.process import free_port
from flink_isca.kafka import client
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

STAGES = ("java", "python:pack", "python:order", "python:learn")


def add_broker_option(parser):
    parser.add_argument("--broker", metavar="HOST:PORT")


@contextlib.contextmanager
def benching(servers=None, watched=False):
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = servers or stack.enter_context(local_broker(scratch, free_port())).servers
        yield Bench(servers, scratch, watched=watched)


class Bench:
    def __init__(self, servers, scratch, package=None, watched=False):
        """`package` is a folder with another version of `flink_isca`."""
        self.servers, self.scratch, self.watched = servers, scratch, watched
        self.cpu_per_million = 0.0  # of the last job, in all its processes
        self._environment = package and os.environ | {"PYTHONPATH": package, "PYTHONSAFEPATH": "1"}
        self._start_ups, self._warm = collections.defaultdict(list), set()
        measure([*FLINK_ISCA, "prepare"], self._environment)

    def new_topic(self):
        return Topic(self.servers, f"bench-{uuid.uuid4().hex[:8]}")

    def start_ups(self):
        """The median seconds for 1,000 events, of the job and of each peer."""
        return {name: np.median(seconds) for name, seconds in self._start_ups.items()}

    def peer(self, program, kind, shape):
        def seconds(shape):
            topic = fill(self.servers, shape)
            fields = "key", "ts", ",".join(shape.names)
            return measure(
                [program, kind, self.servers, topic.name, *fields], watched=False
            ).seconds

        self._start_ups[kind].append(idle := seconds(_start_up(shape)))
        rate = shape.events / (seconds(shape) - idle)
        print(f"{kind}: {rate:,.0f} events/s (start-up {idle:.1f} s)", flush=True)
        return rate

    def job(self, name, shape, *options, from_file=False):
        """Prints what was measured, and returns the rate."""
        if from_file not in self._warm:  # a machine's first run also archives Java's classes
            self._warm.add(from_file)
            self._run(_start_up(shape), (), from_file)
        idle, _ = self._run(_start_up(shape), (), from_file)
        if not from_file:
            self._start_ups["the job"].append(idle.seconds)
        reading, written = self._run(shape, options, from_file)
        rate = shape.events / (reading.seconds - idle.seconds)
        self.cpu_per_million = (reading.cpu.total() - idle.cpu.total()) / shape.events * 1e6

        def per_million(cpu):
            return ", ".join(f"{(cpu[s] - idle.cpu[s]) / shape.events * 1e6:.2f}" for s in STAGES)

        print(
            f"{name}: {rate:,.0f} events/s over {shape.events:,} (start-up {idle.seconds:.1f} s)\n"
            f"  CPU s per million (JVM, pack, order, learn): {per_million(reading.cpu)}; "
            f"output {written:.1%} of input",
            flush=True,
        )
        if self.watched:
            tenths = filter(len, np.array_split(reading.memory, 10))
            print(
                f"  most held {reading.held_bytes / 1e6:.0f} MB; "
                f"state {reading.state_bytes / shape.keys / 1e3:.0f} KB a key; peak GB in each "
                f"tenth of the run: {' '.join(f'{max(tenth) / 1e9:.2f}' for tenth in tenths)}"
            )
        if "--parallelism" in options:
            print(f"  in the busiest process of each: {per_million(reading.busiest)}")
        return rate

    def on_cluster(self, shape, cluster):
        """The rate through Flink's client."""

        def submit(arguments):
            command = cluster.command("run", "--pyModule", "flink_isca", *arguments)
            return measure(command, cluster.environment, watched=False)

        def seconds(shape):
            return self._run(shape, (), False, submit)[0].seconds

        seconds(_start_up(shape))  # a new cluster's first job is slow to start
        idle = seconds(_start_up(shape))
        return shape.events / (seconds(shape) - idle)

    def _embedded(self, arguments):
        return measure([*FLINK_ISCA, *arguments], self._environment, self.watched)

    def _run(self, shape, options, from_file, start=None):
        output, state = self.new_topic(), self.scratch / "state"
        if from_file:
            source = self.scratch / "events.jsonl"
            with source.open("wb") as file:
                size = sum(map(file.write, shape.chunks()))
        else:
            source = fill(self.servers, shape)
            size = bytes_in(source)
        arguments = ["run", source, "--output", output, "--checkpoints", state, "--bounded"]
        arguments += [*shape.options, *shape.schema_options(self.scratch), *options]
        reading = (start or self._embedded)(arguments)
        shutil.rmtree(state)
        latest = Consumer(output).latest().values()
        learned = sum(summary.events for summary in latest)
        rejected = sum(1 for _ in Consumer(output).rejected())
        assert learned + rejected == shape.events, (learned, rejected)
        assert not any(summary.late for summary in latest)
        written = bytes_in(output) / size
        with client.admin(output, KafkaSettings()) as admin:
            admin.delete_topics([output.name, output.beside("rejected").name])
        return reading, written


def _start_up(shape):
    return replace(shape, events=1000, keys=min(shape.keys, 16))
