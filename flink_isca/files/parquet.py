"""Parquet."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from flink_isca.decode.columns import Columns, FrameColumns, leaf_names
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source

_BATCH_BYTES = 16 << 20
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
        self._first = pl.DataFrame(first)
        self.names = leaf_names(self._first.schema)

    def sample(self) -> Columns | None:
        return FrameColumns(self._first, self.names) if len(self._first) else None

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        paths = {name[:end] for name in names for end, c in enumerate(f"{name}.") if c == "."}
        # With no column at all a batch would have no rows to reject.
        columns = [column for column in self._columns if column in paths] or self._columns[:1]
        first = [self._first[column] for column in columns]
        row_bytes = sum(column.estimated_size() for column in first) // max(len(self._first), 1)
        size, done = max(int(_BATCH_BYTES // max(row_bytes, 8 * len(names), 64)), 256), 0
        with self.path.open("rb") as raw:
            file = pq.ParquetFile(raw, buffer_size=_BUFFER_BYTES)
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                rows = np.arange(done + 1, (done := done + len(batch)) + 1)
                yield Batch(FrameColumns(pl.DataFrame(batch), names), rows, done / self._rows)
