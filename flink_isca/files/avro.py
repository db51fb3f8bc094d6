"""Avro's container files, whose records are read as a topic's are."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import fastavro
import numpy as np

from flink_isca.decode.envelopes import field_names
from flink_isca.decode.raw import RawRecords
from flink_isca.decode.schemas.avro import AvroSchema
from flink_isca.decode.schemas.schema import MAX_SCHEMA_BYTES, SCHEMA_TOO_LARGE, SchemaError
from flink_isca.errors import InputError
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source

_BATCH_BYTES = 2 << 20
_NAMING_RECORDS = 1000


class AvroFile(Source):
    place = "row"
    names_are_all = False  # a null record or a map's rare key hides some

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        with path.open("rb") as raw, _as_input_errors():
            text = fastavro.block_reader(raw).metadata["avro.schema"]
        try:
            if len(text) > MAX_SCHEMA_BYTES:
                raise SchemaError(SCHEMA_TOO_LARGE)
            self._schema = AvroSchema([text], "the file's schema")
        except SchemaError as error:
            raise InputError(f"Its schema cannot be used: {error}.") from None
        events = (self._schema.events(records) for records, _ in self._records())
        self.names = field_names(
            itertools.islice(itertools.chain.from_iterable(events), _NAMING_RECORDS)
        )

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        first_row = 1
        for records, done in self._records():
            columns, sources = self._schema.read(records, 0, names)
            yield Batch(columns, first_row + sources, done)
            first_row += len(records)

    def _records(self) -> Iterator[tuple[RawRecords, float]]:
        """Writers make small blocks, so several go in a batch."""
        data, ends, rows, size = bytearray(), [np.zeros(1, int)], 0, self.path.stat().st_size
        for content, count, offset in self._blocks():
            # A record has no mark of its own, so damage hides where all in its block begin.
            own = self._schema.split(content, count) if 0 < count <= len(content) else None
            if own is None:
                raise InputError(
                    f"The block of rows {rows + 1:,} to {rows + count:,} is damaged: it does not "
                    "fit the file's schema. Write the file again, or repair it with avro-tools."
                )
            ends.append(len(data) + own)
            data += content
            rows += count
            if len(data) >= _BATCH_BYTES:
                yield _spans(data, ends), offset / size
                data, ends = bytearray(), ends[:1]
        if data:
            yield _spans(data, ends), 1.0

    def _blocks(self) -> Iterator[tuple[bytes, int, int]]:
        with self.path.open("rb") as raw, _as_input_errors():
            blocks: Any = fastavro.block_reader(raw)
            for block in blocks:
                if block.num_records:
                    yield block.bytes_.getvalue(), block.num_records, block.offset + block.size


def _spans(data: bytearray, ends: list[np.ndarray]) -> RawRecords:
    bounds = np.concatenate(ends)
    return RawRecords.within(data, bounds[:-1], bounds[1:])


@contextlib.contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # fastavro passes on whatever a codec or a parser raised
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"This Avro file is damaged or cut short ({cause:.200}).") from None
