"""The job's speed, beside its baselines, on a real broker with real workers.

    python benchmarks/job/run.py [PART ...] [--broker HOST:PORT]
    python benchmarks/job/run.py quick [--against FOLDER] [--formats avro protobuf] [--rounds N]

The parts are rate, keys, shapes and latency; all of them take about 20 minutes on two cores.
`quick` takes under a minute for each run. It sets the job on JSON beside the same events in other
formats, and beside the `flink_isca` in another folder.
A broker of your own keeps the generated topics from one run to the next.
"""

import argparse
import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
from formats import FORMATS
from latency import latencies
from meter import FLINK_ISCA, measure
from traffic import Shape, bytes_in, fill

from flink_isca import Consumer
from flink_isca.java.process import free_port
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

START_UP, HEADLINE, PER_EVENT = Shape(1000), Shape(50_000_000), Shape(200_000)
KEYS = {"1,000 keys": Shape(15_000_000, keys=1000), "10,000 keys": Shape(12_000_000, keys=10_000)}
SHORT, QUICK = 4_000_000, 6_000_000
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
    def __init__(self, servers, scratch, package=None):
        """`package` is a folder with another version of `flink_isca`."""
        self.servers, self.scratch = servers, scratch
        self.cpu_per_million = 0.0  # of the last job, in all its processes
        self._environment = package and os.environ | {"PYTHONPATH": package, "PYTHONSAFEPATH": "1"}
        self._start_ups = {}
        measure([*FLINK_ISCA, "prepare"], self._environment)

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
        if (kind := (from_file, shape.format)) not in self._start_ups:
            least = dataclasses.replace(START_UP, format=shape.format)
            self._start_ups[kind] = self._run(least, (), from_file)[0]
        idle = self._start_ups[kind]
        reading, written = self._run(shape, options, from_file)
        rate = shape.events / (reading.seconds - idle.seconds)
        self.cpu_per_million = (reading.cpu.total() - idle.cpu.total()) / shape.events * 1e6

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
        command += ["--bounded", *shape.options, *shape.schema_options(self.scratch), *options]
        reading = measure(command, self._environment)
        shutil.rmtree(state)
        latest = Consumer(output).latest().values()
        learned = sum(summary.events for summary in latest)
        rejected = sum(1 for _ in Consumer(output).rejected())
        assert learned + rejected == shape.events, (learned, rejected)
        assert not any(summary.late for summary in latest)
        return reading, bytes_in(output) / size


def quick(bench, options):
    """The runs take turns, so that a change in the machine's load touches them all."""
    runs = {name: (bench, name) for name in ["json", *options.formats]}
    if options.against:
        other = Bench(bench.servers, bench.scratch, options.against)
        runs[f"json, in {options.against}"] = other, "json"
    figures = {name: [] for name in runs}
    for _ in range(options.rounds):
        for name, (own, kind) in runs.items():
            rate = own.job(name, Shape(options.events, format=kind))
            figures[name].append((rate, own.cpu_per_million))
    medians = {name: np.median(each, axis=0) for name, each in figures.items()}
    for name, median in medians.items():
        (rate, cpu), (of_rate, of_cpu) = median, median / medians["json"]
        print(
            f"{name}: {rate:,.0f} events/s ({of_rate:.0%}), "
            f"{cpu:.2f} CPU s per million ({of_cpu:.0%})"
        )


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
    parser.add_argument("--against", metavar="FOLDER", help="For quick: it holds flink_isca.")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=[], help="For quick.")
    parser.add_argument("--rounds", type=int, default=1, help="For quick, which gives medians.")
    parser.add_argument("--events", type=int, default=QUICK, help="For quick.")
    options = parser.parse_args()
    if "rate" not in options.parts and {"keys", "latency"} & {*options.parts} and not options.rate:
        parser.error("keys and latency need either the part `rate` or --rate")
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = options.broker or stack.enter_context(local_broker(scratch, free_port())).servers
        bench = Bench(servers, scratch)
        if "quick" in options.parts:
            quick(bench, options)
        run(bench, options.parts, options.rate)


if __name__ == "__main__":
    main()
