"""Put a topic's events in the job's order, with little memory.

A reader that merged the partitions as they come would need record times that only rise. Polars'
own sort and merge hold most of their input, so the events wait in Parquet files, and it sorts one
range of positions at a time.
"""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from flink_isca.decode.events import Events, Layout
from flink_isca.decode.words import Words, code_of

RUN_BYTES = 32 << 20
_BLOCKS_IN_RUN = 32  # a range reads whole blocks, and so up to two more of each run than it needs
_ORDER = ("position", "number")  # of reading, which breaks ties


def in_order(batches: Iterable[Events], run_bytes: int = RUN_BYTES) -> Iterator[Events]:
    """By position. Events with the same one, which share a partition, keep their order."""
    batches = filter(len, batches)
    if (first := next(batches, None)) is None:
        return
    with tempfile.TemporaryDirectory(prefix="flink-isca-") as scratch:
        files: list[Path] = []
        starts, count = [], 0
        for run in _runs(itertools.chain([first], batches), run_bytes):
            run = run.with_columns(number=pl.int_range(count, count := count + len(run)))
            run, block = run.sort(_ORDER), -(-len(run) // _BLOCKS_IN_RUN)
            files.append(Path(scratch, f"{len(files)}.parquet"))
            run.write_parquet(files[-1], compression="lz4", row_group_size=block)
            starts += run.select(_ORDER).gather_every(block).rows()
        bounds = [*sorted(starts)[::_BLOCKS_IN_RUN], (np.iinfo(np.int64).max, 0)]
        for start, end in itertools.pairwise(bounds):
            due = pl.scan_parquet(files, glob=False).filter(_between(start, end))
            yield _events(due.collect().sort(_ORDER), first.layout, first.words.columns)


def _between(start: tuple[int, ...], end: tuple[int, ...]) -> pl.Expr:
    position, number = map(pl.col, _ORDER)
    return (
        position.is_between(start[0], end[0])
        & ((position > start[0]) | (number >= start[1]))
        & ((position < end[0]) | (number < end[1]))
    )


def _runs(batches: Iterable[Events], run_bytes: int) -> Iterator[pl.DataFrame]:
    held, size = [], 0
    for events in batches:
        held.append(_frame(events))
        if (size := size + int(held[-1].estimated_size())) >= run_bytes:
            yield pl.concat(held)
            held, size = [], 0
    if held:
        yield pl.concat(held)


def _frame(events: Events) -> pl.DataFrame:
    columns = {
        "position": events.positions,
        "key": pl.Series(events.keys, dtype=pl.String).gather(events.codes),
        "row": events.table.view(np.int64),  # as integers, since every bit must come back
    }
    for column in events.words.columns:
        codes, places = np.unique(events.table[:, column], return_inverse=True)
        texts = pl.Series(map(events.words.texts.get, codes.tolist()), dtype=pl.String)
        columns[f"text {column}"] = texts.gather(places)
    return pl.DataFrame(columns if events.ids is None else columns | {"id": events.ids})


def _events(frame: pl.DataFrame, layout: Layout, word_columns: tuple[int, ...]) -> Events:
    keys = frame["key"].unique(maintain_order=True)
    codes = frame["key"].cast(pl.Enum(keys)).to_physical().to_numpy().astype(np.int32)
    table = frame["row"].to_numpy(writable=True).view(np.float64)
    ids = frame["id"].to_numpy().astype("S") if "id" in frame else None
    texts = (frame[f"text {column}"].drop_nulls().unique() for column in word_columns)
    words = Words(word_columns, {code_of(text): text for text in itertools.chain(*texts)})
    return Events(keys.to_list(), codes, table, ids, layout, words)
