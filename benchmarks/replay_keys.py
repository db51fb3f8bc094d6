"""What a key costs `replay` and `consume`, with real rows dealt out to 1,000 and 10,000 keys.

python benchmarks/replay_keys.py ROWS.parquet FEATURE,FEATURE,... [EVENTS_FOR_EACH_KEY ...]

Each figure is ms of CPU for a key, less the command's time on one key. `summarize` shows what the
shared logic costs, which a replay of one candidate runs twice.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

KEYS = 1000, 10_000


def cpu_seconds(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "flink_isca", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(rows: pl.DataFrame, keys: int, events: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        file, out, number = (
            Path(scratch, "rows.parquet"),
            Path(scratch, "out"),
            pl.int_range(pl.len()),
        )
        dealt = rows.head(keys * events).with_columns(key=number % keys, at=1.7e9 + number)
        if len(dealt) < keys * events:
            sys.exit(f"{keys * events:,} rows are needed, and there are {len(rows):,}.")
        dealt.write_parquet(file)
        roles = file, "--key", "key", "--time", "at", "--features", ",".join(rows.columns)
        return {
            "summarize": cpu_seconds("summarize", *roles, "--output", out),
            "replay": cpu_seconds("replay", *roles, "--sweep", "model.max_clusters=20", "--json"),
            "consume": cpu_seconds("consume", out),
            "consume --json": cpu_seconds("consume", out, "--json"),
        }


def main(file: str, features: str, *sizes: str) -> None:
    rows = pl.read_parquet(file, columns=features.split(","))
    measure(rows, 100, 100)  # compiles the kernels
    start_up = measure(rows, 1, 100)
    for events in map(int, sizes or (3, 30)):
        for keys in KEYS:
            costs = (
                f"{name} {(seconds - start_up[name]) / keys * 1000:5.2f}"
                for name, seconds in measure(rows, keys, events).items()
            )
            print(f"{keys:6,} keys of {events:3} events:", *costs, sep="  ", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
