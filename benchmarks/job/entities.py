"""The job with a million entities, beside the same job on the same events without them.

python benchmarks/job/entities.py [--entities N] [--events N] [--keys N] [--broker HOST:PORT]
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl
from bench import add_broker_option, benching
from traffic import Shape

_CHUNK, _KINDS = 100_000, 8
_FIRST_TIME_MS, _SPAN_MS = 1_700_000_000_000, 30 * 86_400_000


@dataclass(frozen=True)
class Customers(Shape):
    """A month of events. Each customer is of one kind, which shows only over several of them."""

    entities: int = 1_000_000

    def chunks(self):
        random = np.random.default_rng(0)
        centers = random.normal(0, 1, (_KINDS, self.features))
        for first in range(0, self.events, _CHUNK):
            numbers = np.arange(first, min(first + _CHUNK, self.events))
            users = random.integers(self.entities, size=len(numbers))
            values = centers[users % _KINDS] + random.normal(size=(len(users), self.features))
            events = pl.DataFrame(values.round(self.decimals), self.names, orient="row")
            events = events.with_columns(
                key="k" + pl.Series(users // _KINDS % self.keys).cast(pl.String),
                user="user-" + pl.Series(users).cast(pl.String),
                ts=_FIRST_TIME_MS + numbers * (_SPAN_MS // self.events),
            )
            yield events.write_ndjson().encode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=1)
    add_broker_option(parser)
    options = parser.parse_args()
    shape = Customers(options.events, options.keys, entities=options.entities)
    with benching(options.broker, watched=True) as bench:
        plain, plain_cpu = bench.job("events", shape), bench.cpu_per_million
        rate = bench.job(f"{options.entities:,} entities", shape, "--entity", "user")
        print(
            f"With entities: {rate / plain:.0%} of the rate, "
            f"and {bench.cpu_per_million / plain_cpu:.1f} times the CPU."
        )


if __name__ == "__main__":
    main()
