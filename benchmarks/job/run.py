"""The job's speed beside its peers, on a real broker with real workers.

    python benchmarks/job/run.py [PART ...] --rows FILE --features A,B,C [--peer PROGRAM]

`--rows` is a CSV or Parquet table. Its rows are the traffic, each with a key and an ISO time.

| Part | Sets the job on those rows beside |
|---|---|
| peers | The peers, on the same topic, on 17-digit floats, and on 1,000 events |
| formats | The same rows as Avro and as Protobuf, and with half of the records bad |
| cluster | The same rows on a standalone cluster, with the TaskManager of `deploy/jobs.yaml` |
| before | The `flink_isca` in the folder `--against`, on short numeric JSON too |
| shapes | Generated events of other shapes |

A peer is run as `PROGRAM {spark,hashmap} SERVERS TOPIC KEY TIME FEATURES`, and reads to the end.
A broker of your own keeps the topics from one run to the next.
"""

import argparse
import collections
from dataclasses import replace

import numpy as np
from bench import Bench, add_broker_option, benching
from formats import FORMATS
from standalone import standalone
from traffic import Shape

PARTS = "peers", "formats", "cluster", "before", "shapes"
PEERS = {"Spark": "spark", "Java": "hashmap"}
SHORT = 4_000_000
SHAPES = {
    "plain": (Shape(SHORT),),
    "2 features": (Shape(SHORT, features=2),),
    "32 features": (Shape(SHORT // 2, features=32),),
    "128 features": (Shape(SHORT // 8, features=128),),
    "nested, with 30 unused fields": (Shape(SHORT // 2, nested=True, unused_fields=30),),
    "an event a minute for each key": (Shape(SHORT // 2, step_ms=60_000 // 16),),
    "assignments on": (Shape(SHORT // 2), "--id", "ts", "--set", "output.assignments=true"),
    "a day's backlog, unequal partitions": (Shape(SHORT, backlog=True),),
}


def rates_of(bench, real, options):
    """One round. Each run's name, and its events a second."""
    yield "real rows", bench.job("real rows", real)
    if "peers" in options.parts:
        for name, kind in PEERS.items():
            yield f"real rows, {name}", bench.peer(options.peer, kind, real)
        floats = Shape(real.events, decimals=None, iso_times=True)
        yield "floats", bench.job("17-digit floats", floats)
        yield "floats, Spark", bench.peer(options.peer, "spark", floats)
    if "formats" in options.parts:
        for name in FORMATS:
            yield name, bench.job(name, replace(real, format=name))
        yield "half bad", bench.job("half bad", replace(real, bad_share=0.5))
    if "cluster" in options.parts:
        with standalone() as cluster:
            yield "on a cluster", bench.on_cluster(real, cluster)
    if "before" in options.parts:
        other = Bench(bench.servers, bench.scratch, options.against)
        yield "numeric", bench.job("numeric", Shape(real.events))
        yield "numeric, before", other.job("numeric, before", Shape(real.events))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--rows", required=True)
    parser.add_argument("--features", required=True)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=1, help="The runs take turns.")
    parser.add_argument("--peer", metavar="PROGRAM")
    parser.add_argument("--against", metavar="FOLDER")
    parser.add_argument("--memory", action="store_true", help="Watch it too, at some cost.")
    add_broker_option(parser)
    options = parser.parse_args()
    columns = tuple(options.features.split(","))
    real = Shape(options.events, iso_times=True, table=options.rows, columns=columns)
    with benching(options.broker, options.memory) as bench:
        rates = collections.defaultdict(list)
        for _ in range(options.rounds):
            for name, rate in rates_of(bench, real, options):
                rates[name].append(rate)
        rate = np.median(rates["real rows"])
        for name, each in rates.items():
            runs = ", ".join(f"{one:,.0f}" for one in each)
            print(f"{name}: {np.median(each):,.0f} events/s, {np.median(each) / rate:.2f} ({runs})")
        for name, seconds in bench.start_ups().items():
            print(f"1,000 events, {name}: {seconds:.1f} s")
        if "shapes" in options.parts:
            for name, (shape, *arguments) in SHAPES.items():
                bench.job(name, shape, *arguments)
            bench.job("a file", Shape(SHORT), from_file=True)


if __name__ == "__main__":
    main()
