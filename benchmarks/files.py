"""Time `summarize` and `replay` on seeded files, each as a whole process.

python benchmarks/files.py SCRATCH [CASE ...]
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

_CHUNK = 1_000_000  # and so the size of a Parquet row group
_GROUPS = 30


@dataclass(frozen=True)
class Case:
    suffix: str
    rows: int
    features: int
    keys: int = 0  # with keys, events also have a time
    command: tuple[str, ...] = ("summarize",)

    def frames(self) -> Iterator[pl.DataFrame]:
        random = np.random.default_rng(0)
        centers = random.normal(0, 5, (_GROUPS, self.features))
        for first in range(0, self.rows, _CHUNK):
            count = min(_CHUNK, self.rows - first)
            values = random.choice(centers, count) + random.normal(size=(count, self.features))
            values = values if self.suffix == "parquet" else values.round(2)
            frame = pl.DataFrame(values, [f"f{n}" for n in range(self.features)], orient="row")
            if self.keys:
                frame = frame.with_columns(
                    key="k" + pl.Series(random.integers(self.keys, size=count)).cast(str),
                    ts=1_700_000_000_000 + np.arange(first, first + count),
                )
            yield frame

    def file_in(self, scratch: Path) -> Path:
        path = scratch / f"{self.rows}x{self.features}-{self.keys}.{self.suffix}"
        if not path.exists():
            self._write(draft := path.with_suffix(".partial"))
            draft.rename(path)
        return path

    def _write(self, path: Path) -> None:
        if self.suffix == "parquet":
            with pq.ParquetWriter(path, next(self.frames()).to_arrow().schema) as writer:
                for frame in self.frames():
                    writer.write_table(frame.to_arrow())
            return
        with path.open("wb") as file:
            for frame in self.frames():
                if self.suffix == "jsonl":
                    frame.write_ndjson(file)
                else:
                    frame.write_csv(file, include_header=not file.tell())


_SWEEP = ("replay", "--sweep")
CASES = {
    "small": Case("csv", 10_000, 8),
    "parquet-1m": Case("parquet", 1_000_000, 23),
    "parquet-1m-wide": Case("parquet", 1_000_000, 230),
    "parquet-2m": Case("parquet", 2_000_000, 23),
    "parquet-10m": Case("parquet", 10_000_000, 23),
    "parquet-20m": Case("parquet", 20_000_000, 23),
    "jsonl": Case("jsonl", 5_000_000, 8, 16),
    "jsonl-wide": Case("jsonl", 5_000_000, 23),
    "jsonl-keys": Case("jsonl", 2_000_000, 8, 1000),
    "keys-100k": Case("parquet", 300_000, 8, 100_000),
    "keys-1m": Case("parquet", 3_000_000, 8, 1_000_000),
    "csv": Case("csv", 5_000_000, 8, 16),
    "replay-1": Case("jsonl", 2_000_000, 8, 16, (*_SWEEP, "model.max_clusters=100")),
    "replay-3": Case("jsonl", 2_000_000, 8, 16, (*_SWEEP, "model.max_clusters=25,50,100")),
}


def measure(case: Case, file: Path) -> tuple[float, float]:
    """Seconds, and the most memory in MB."""
    roles = ["--key", "key", "--time", "ts"] if case.keys else []
    command = [sys.executable, "-m", "flink_isca", *case.command, file, *roles, "--json"]
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    notes = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status or f"{case.rows:,} accepted" not in notes:
        sys.exit(notes)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(scratch: Path, names: list[str]) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    cases = {name: CASES[name] for name in names or CASES}
    # A child's peak memory starts at its parent's, so the files are made in another process.
    with ProcessPoolExecutor(1) as maker:
        files = [maker.submit(case.file_in, scratch).result() for case in cases.values()]
    measure(CASES["small"], CASES["small"].file_in(scratch))  # compiles the kernels
    for (name, case), file in zip(cases.items(), files, strict=True):
        seconds, memory = measure(case, file)
        figures = f"{seconds:6.1f} s {case.rows / seconds:10,.0f} events/s {memory:6,.0f} MB"
        print(f"{name:12} {figures}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nThe cases are: {', '.join(CASES)}")
    main(Path(sys.argv[1]), sys.argv[2:])
