"""The job's speed, beside its baselines, on a real broker with real workers.

    python benchmarks/job/run.py [PART ...] [--broker HOST:PORT]

The parts are rate, keys, shapes and latency; all of them take about 20 minutes on two cores.
A broker of your own keeps the generated topics from one run to the next.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
from latency import latencies
from meter import FLINK_ISCA, measure
from traffic import Shape, bytes_in, fill

from flink_isca import Consumer
from flink_isca.java.process import free_port
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic
from flink_isca.publish.warm_up import warm_up

START_UP, HEADLINE, PER_EVENT = Shape(1000), Shape(50_000_000), Shape(200_000)
KEYS = {"1,000 keys": Shape(15_000_000, keys=1000), "10,000 keys": Shape(12_000_000, keys=10_000)}
SHORT = 4_000_000
SHAPES = {
    "plain": (Shape(SHORT),),
    "1% bad records": (Shape(SHORT, bad_share=0.01),),
    "2 features": (Shape(SHORT, features=2),),
    "32 features": (Shape(SHORT // 3, features=32),),
    "128 features": (Shape(SHORT // 10, features=128),),
    "nested, with 30 unused fields": (Shape(SHORT // 3, nested=True, unused_fields=30),),
    "ISO times, 17-digit numbers": (Shape(SHORT // 2, iso_times=True, decimals=None),),
    "an event a minute for each key": (Shape(SHORT // 2, step_ms=60_000 // 16),),
    "one key, parallelism 2": (Shape(SHORT, keys=1), "--parallelism", "2"),
    "assignments on": (Shape(SHORT // 3), "--id", "ts", "--set", "output.assignments=true"),
    "a day's backlog, unequal partitions": (Shape(SHORT // 2, backlog=True),),
}
STAGES = ("java", "python:pack", "python:order", "python:learn")


class Bench:
    def __init__(self, servers, scratch):
        self.servers, self.scratch = servers, scratch
        self._start_ups = {}

    def new_topic(self):
        return Topic(self.servers, f"bench-{uuid.uuid4().hex[:8]}")

    def baseline(self, kind, shape):
        def seconds(shape):
            program = [sys.executable, Path(__file__).with_name("baselines.py"), kind]
            return measure([*program, fill(self.servers, shape), self.new_topic()]).seconds

        rate = shape.events / (seconds(shape) - seconds(START_UP))
        print(f"{kind} baseline: {rate:,.0f} events/s", flush=True)
        return rate

    def job(self, name, shape, *options, from_file=False):
        """Prints what was measured, and returns the rate with start-up subtracted."""
        if from_file not in self._start_ups:
            self._start_ups[from_file] = self._run(START_UP, (), from_file)[0]
        idle = self._start_ups[from_file]
        reading, written = self._run(shape, options, from_file)
        rate = shape.events / (reading.seconds - idle.seconds)

        def per_million(cpu):
            return ", ".join(f"{(cpu[s] - idle.cpu[s]) / shape.events * 1e6:.2f}" for s in STAGES)

        peaks = [
            f"{max(tenth) / 1e9:.2f}" for tenth in np.array_split(reading.memory, 10) if len(tenth)
        ]
        print(
            f"{name}: {rate:,.0f} events/s over {shape.events:,} (start-up {idle.seconds:.0f} s)\n"
            f"  CPU s per million (JVM, pack, order, learn): {per_million(reading.cpu)}\n"
            f"  output {written:.1%} of input; most held {reading.held_bytes / 1e6:.0f} MB; "
            f"state {reading.state_bytes / shape.keys / 1e3:.0f} KB a key\n"
            f"  peak GB in each tenth of the run: {' '.join(peaks)}",
            flush=True,
        )
        if "--parallelism" in options:
            print(f"  in the busiest process of each: {per_million(reading.busiest)}")
        return rate

    def _run(self, shape, options, from_file):
        output, state = self.new_topic(), self.scratch / "state"
        if from_file:
            source = self.scratch / "events.jsonl"
            with source.open("wb") as file:
                size = sum(map(file.write, shape.chunks()))
        else:
            source = fill(self.servers, shape)
            size = bytes_in(source)
        command = [*FLINK_ISCA, "run", source, "--output", output, "--checkpoints", state]
        reading = measure([*command, "--bounded", *shape.options, *options])
        shutil.rmtree(state)
        latest = Consumer(output).latest().values()
        learned = sum(summary.events for summary in latest)
        rejected = sum(1 for _ in Consumer(output).rejected())
        assert learned + rejected == shape.events, (learned, rejected)
        assert not any(summary.late for summary in latest)
        return reading, bytes_in(output) / size


def run(bench, parts, rate):
    if "rate" in parts:
        per_event, parse = bench.baseline("per-event", PER_EVENT), bench.baseline("parse", HEADLINE)
        rate = bench.job("16 keys", HEADLINE)
        print(f"  {rate / per_event:.1f} times per-event; {rate / parse:.0%} of parse-only")
    if "keys" in parts:
        for name, shape in KEYS.items():
            print(f"  {bench.job(name, shape) / rate:.0%} of the 16-key rate")
    if "shapes" in parts:
        for name, (shape, *options) in SHAPES.items():
            bench.job(name, shape, *options)
        bench.job("a file", Shape(SHORT), from_file=True)
    if "latency" in parts:
        topics = bench.new_topic(), bench.new_topic()
        seconds = np.sort(latencies(*topics, bench.scratch / "state", rate / 2))
        print(
            f"latency at {rate / 2:,.0f} events/s, {len(seconds)} groups: median "
            f"{np.median(seconds):.1f} s, 99% {np.quantile(seconds, 0.99, method='higher'):.1f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "keys", "shapes", "latency"])
    parser.add_argument("--broker")
    parser.add_argument("--rate", type=float, help="The 16-key rate, if `rate` is not a part.")
    options = parser.parse_args()
    if "rate" not in options.parts and {"keys", "latency"} & {*options.parts} and not options.rate:
        parser.error("keys and latency need either the part `rate` or --rate")
    warm_up()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = options.broker or stack.enter_context(local_broker(scratch, free_port())).servers
        run(Bench(servers, scratch), options.parts, options.rate)


if __name__ == "__main__":
    main()
