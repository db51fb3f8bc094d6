"""The job with many keys.

    python benchmarks/job/keys.py [PART ...] [--keys N] [--rows FILE --features A,B,C]

| Part | Measures |
|---|---|
| rate | The rate with 1,000 and 10,000 keys, as a share of that with 16 |
| brief | `--keys` keys of three events each, from a topic |
| file | The same from a file, to a folder |
| stored | Latency and checkpoint time of 100 active keys, alone and beside `--keys` stored ones |
| latency | A new group to a committed summary, at `--rate` events a second on 16 keys |

`--rows` is a CSV or Parquet table, whose rows are then the traffic of `rate`.
"""

import argparse
import shutil
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from bench import STAGES, add_broker_option, benching
from latency import observe
from meter import FLINK_ISCA, measure
from traffic import Shape, fill

from flink_isca import Consumer

PARTS = "rate", "brief", "file", "stored", "latency"
_CHUNK, _ACTIVE_KEYS, _ACTIVE_RATE = 100_000, 100, 10_000


@dataclass(frozen=True)
class InTurn(Shape):
    """Every key has its first event before any has its second, which is the hardest order."""

    def chunks(self):
        random = np.random.default_rng(0)
        for first in range(0, self.events, _CHUNK):
            rows = np.arange(first, min(first + _CHUNK, self.events))
            keys = "device-" + pl.Series(rows % self.keys).cast(pl.String)
            values = random.normal(0, 5, (len(rows), self.features)).round(self.decimals)
            events = pl.DataFrame({"key": keys, "ts": 1_700_000_000_000 + rows * self.step_ms})
            yield events.hstack(pl.DataFrame(values, self.names)).write_ndjson().encode()


def rates(bench, shape):
    few = bench.job("16 keys", shape)
    for keys in (1000, 10_000):
        rate = bench.job(f"{keys:,} keys", replace(shape, keys=keys))
        print(f"  {rate / few:.2f} of the 16-key rate")


def brief(bench, keys, from_file):
    shape, state = InTurn(3 * keys, keys), bench.scratch / "state"
    if from_file:
        source, output = bench.scratch / "events.jsonl", bench.scratch / "output"
        source.write_bytes(b"".join(shape.chunks()))
    else:
        source, output = fill(bench.servers, shape), bench.new_topic()
    command = [*FLINK_ISCA, "run", source, "--output", output, "--checkpoints", state]
    reading = measure([*command, "--bounded", *shape.options])
    stored = sum(file.stat().st_size for file in state.rglob("savepoint-*/*"))
    shutil.rmtree(state)
    whole = len({summary.key for summary in Consumer(output).summaries() if summary.events == 3})
    assert whole == keys, whole
    costs = ", ".join(f"{reading.cpu[stage] / keys * 1e6:.0f}" for stage in STAGES)
    print(
        f"{keys:,} keys of three events, from a {'file' if from_file else 'topic'}: "
        f"{reading.seconds:.0f} s and {max(reading.memory) / 1e9:.2f} GB\n"
        f"  CPU us a key, with start-up (JVM, pack, order, learn): {costs}"
        + f"\n  {stored / keys:.0f} bytes a key in the savepoint"
        * bool(stored),
        flush=True,
    )


def live(bench, name, rate, keys, earlier=None):
    topics, state = (bench.new_topic(), bench.new_topic()), bench.scratch / "state"
    latencies, checkpoints = observe(*topics, state, rate, keys, earlier)
    shutil.rmtree(state)
    print(
        f"{name}, {rate:,.0f} events/s: {len(latencies)} new groups in a median of "
        f"{np.median(latencies):.1f} s, "
        f"99% in {np.quantile(latencies, 0.99, method='higher'):.1f} s"
        f"; checkpoints in a median of {np.median(checkpoints):.2f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=12_000_000, help="For rate.")
    parser.add_argument("--rate", type=float, default=200_000, help="For latency.")
    parser.add_argument("--rows", metavar="FILE")
    parser.add_argument("--features", type=lambda names: tuple(names.split(",")), default=())
    add_broker_option(parser)
    options = parser.parse_args()
    with benching(options.broker) as bench:
        if "rate" in options.parts:
            traffic = {"table": options.rows, "columns": options.features}
            rates(bench, Shape(options.events, iso_times=True, **traffic))
        for part in ("brief", "file"):
            if part in options.parts:
                brief(bench, options.keys, from_file=part == "file")
        if "stored" in options.parts:
            live(bench, f"{_ACTIVE_KEYS} keys", _ACTIVE_RATE, _ACTIVE_KEYS)
            name, earlier = f"beside {options.keys:,} stored", InTurn(options.keys, options.keys)
            live(bench, name, _ACTIVE_RATE, _ACTIVE_KEYS, earlier)
        if "latency" in options.parts:
            live(bench, "16 keys", options.rate, 16)


if __name__ == "__main__":
    main()
