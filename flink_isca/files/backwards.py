"""Give the batches of a file that runs newest first in the opposite order.

Compressed text and quoted line breaks cannot be read from the end. So every format is read forwards
once, and its batches wait in a temporary file.
"""

import copyreg
import io
import pickle
import tempfile
from collections.abc import Iterator
from functools import cached_property

import lz4.frame
import numpy as np
import polars as pl

from flink_isca.decode.columns import Columns
from flink_isca.errors import SetupError
from flink_isca.files.source import Batch


class HeldBatches:
    """The newest is in memory, so that a small file needs no disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(32 << 20, prefix="flink-isca-")  # noqa: SIM115
        self._spans: list[tuple[int, int]] = []
        self._newest: Batch | None = None

    def add(self, batch: Batch) -> None:
        if self._newest:
            try:
                start = self._file.tell()
                self._spans.append((start, self._file.write(_pickled(self._newest))))
                self._file.flush()
            except OSError as error:
                raise SetupError(
                    f"Reading a file backwards needs room for a copy in {tempfile.gettempdir()}: "
                    f"{error.strerror}. Set TMPDIR to a folder that has room."
                ) from None
        self._newest = batch

    def close(self) -> None:
        self._file.close()

    def forwards(self) -> Iterator[Batch]:
        return map(self._batch, range(self._count))

    def backwards(self) -> Iterator[Batch]:
        for done, number in enumerate(reversed(range(self._count)), 1):
            batch = self._batch(number)
            yield Batch(_Reversed(batch.columns), batch.places[::-1], done / self._count)

    @property
    def _count(self) -> int:
        return len(self._spans) + (self._newest is not None)

    def _batch(self, number: int) -> Batch:
        if self._newest and number == len(self._spans):
            return self._newest
        start, size = self._spans[number]
        self._file.seek(start)
        return pickle.loads(lz4.frame.decompress(self._file.read(size)))


def _pickled(batch: Batch) -> bytes:
    pickler = pickle.Pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {memoryview: lambda v: (bytes, (bytes(v),))}
    pickler.dump(batch)
    return lz4.frame.compress(data.getbuffer())


class _Reversed(Columns):
    def __init__(self, columns: Columns) -> None:
        self._columns, self.fields, self._last = columns, columns.fields, len(columns) - 1
        self.kinds, self.plain_numbers = columns.kinds[::-1], columns.plain_numbers[::-1]
        self.unreadable = {self._last - row: why for row, why in columns.unreadable.items()}

    def text(self, field: int) -> pl.Series:
        return self._columns.text(field).reverse()

    def lists(self, field: int) -> pl.Series:
        return self._columns.lists(field).reverse()

    def categories(self, field: int) -> pl.Series:
        return self._columns.categories(field).reverse()

    def record(self, row: int) -> bytes:
        return self._columns.record(self._last - row)

    def is_date(self, field: int) -> bool:
        return self._columns.is_date(field)

    @cached_property
    def _has_text(self) -> np.ndarray:
        return self._columns._has_text
