"""Parquet. As in JSON, a struct's fields and a list's items have dotted names."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from flink_isca.decode.columns import Columns, FrameColumns
from flink_isca.decode.settings import MAX_FEATURES
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source

_BATCH_CELLS = 1 << 21
_SAMPLE_ROWS = 4096
_BUFFER_BYTES = 256 << 10  # for each column; without it a row group is read whole


class Parquet(Source):
    place = "row"

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        with path.open("rb") as raw:
            file = pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES)
            self._rows, self._columns = file.metadata.num_rows, file.schema_arrow.names
            first = next(file.iter_batches(_SAMPLE_ROWS), None) or file.schema_arrow.empty_table()
        self._first = _flattened(pl.DataFrame(first))
        self.names = self._first.columns

    def sample(self) -> Columns | None:
        return FrameColumns(self._first, self.names) if len(self._first) else None

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        paths = {name[:end] for name in names for end, c in enumerate(f"{name}.") if c == "."}
        # With no column at all a batch would have no rows to reject.
        columns = [column for column in self._columns if column in paths] or self._columns[:1]
        size, done = max(_BATCH_CELLS // max(len(names), 8), 256), 0
        with self.path.open("rb") as raw:
            file = pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES)
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                rows = np.arange(done + 1, (done := done + len(batch)) + 1)
                frame = _flattened(pl.DataFrame(batch), paths)
                yield Batch(FrameColumns(frame, names), rows, done / self._rows)


def _flattened(frame: pl.DataFrame, paths: Container[str] | None = None) -> pl.DataFrame:
    leaves = (leaf for column in frame for leaf in _leaves(column, paths))
    return pl.DataFrame({leaf.name: leaf for leaf in leaves})


def _leaves(column: pl.Series, paths: Container[str] | None) -> Iterator[pl.Series]:
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    if column.dtype == pl.Struct:
        steps = column.struct.fields
    elif column.dtype == pl.List:
        longest = column.list.len().fill_null(0).to_numpy().max(initial=0)
        steps = [str(item) for item in range(min(longest, MAX_FEATURES))]
    else:
        yield column
        return
    for step in steps:
        if paths is None or f"{column.name}.{step}" in paths:
            child = (
                column.struct[step]
                if column.dtype == pl.Struct
                else column.list.get(int(step), null_on_oob=True)
            )
            yield from _leaves(child.alias(f"{column.name}.{step}"), paths)
