"""JSON Lines, read by the scanner that reads a topic, so that both accept the same records."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from flink_isca.decode.inference import field_names
from flink_isca.decode.json_columns import MAX_RECORD_BYTES, JsonColumns
from flink_isca.errors import InputError
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source, Text

_BLOCK_BYTES = 8 << 20
_NAMING_RECORDS = 1000
_LONGEST_LINE = 8 * MAX_RECORD_BYTES
_LARGEST_ARRAY = 256 << 20  # bytes; an array cannot be read piece by piece
_ARRAY_BATCH = 16_384


class JsonLines(Source):
    names_are_all = False

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        records = (
            batch.columns.record(row)
            for batch in self.batches([])
            for row in range(len(batch.columns))
        )
        first = list(itertools.islice(records, _NAMING_RECORDS))
        self.names = field_names(first)
        self.names_are_all = len(first) < _NAMING_RECORDS

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        first_line = 1
        for block, done in self._blocks():
            data = np.frombuffer(block, np.uint8)
            ends = np.flatnonzero(data == ord("\n"))
            starts = np.concatenate([[0], ends[:-1] + 1])
            filled = np.ones(len(ends), bool)
            for line in np.flatnonzero(data[starts] != ord("{")).tolist():
                text = block[starts[line] : ends[line]].removeprefix(codecs.BOM_UTF8)
                filled[line] = bool(text.strip())
            cells = JsonColumns(block, starts[filled], ends[filled], names)
            yield Batch(cells, first_line + np.flatnonzero(filled), done)
            first_line += len(ends)

    def _blocks(self) -> Iterator[tuple[bytes, float]]:
        """Runs of whole lines."""
        text, rest = Text(self.path, self.settings), b""
        while block := text.stream.read(_BLOCK_BYTES):
            if b"\n" not in block:
                block = block[:-1].replace(b"\r", b"\n") + block[-1:]  # old Mac line ends
            if whole := block.rfind(b"\n") + 1:
                yield b"".join([rest, memoryview(block)[:whole]]), text.done
                rest = b""
            rest += block[whole:]
            if len(rest) > _LONGEST_LINE:
                raise InputError(
                    f"A line is longer than {_LONGEST_LINE >> 20} MiB. "
                    "Expected one JSON object on each line."
                )
        if rest:
            yield rest + b"\n", 1.0


class JsonArray(JsonLines):
    """One array of records, as many tools export them."""

    place = "item"

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        data = Text(self.path, self.settings).stream.read(_LARGEST_ARRAY + 1)
        if len(data) > _LARGEST_ARRAY:
            raise InputError(
                f"A JSON array may have {_LARGEST_ARRAY >> 20} MiB. Write one object on each "
                "line instead, as `jq -c '.[]'` does."
            )
        # Python writes a missing value as a bare NaN, which the scanner takes and msgspec does not.
        data = data.removeprefix(codecs.BOM_UTF8)
        masked = data.replace(b"NaN", b"0.0").replace(b"Infinity", b"0.000000")
        try:
            items = msgspec.json.decode(masked, type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(
                f"Expected one JSON object on each line, or one array of them: {error}"
            ) from None
        end = masked.index(b"[") + 1
        for first in range(0, len(items), _ARRAY_BATCH):
            records = []
            for item in items[first : first + _ARRAY_BATCH]:
                end = masked.index(item, end) + len(item)
                records.append(data[end - len(item) : end])
            places = first + 1 + np.arange(len(records))
            yield Batch(JsonColumns.of(records, names), places, places[-1] / len(items))
