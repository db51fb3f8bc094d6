"""JSON files, read as a topic's records are, so that both accept the same events."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from flink_isca.decode import json_split
from flink_isca.decode.envelopes import field_names
from flink_isca.decode.json_events import json_events, read_json
from flink_isca.decode.json_scan import NEWLINE, OPEN_OBJECT
from flink_isca.decode.raw import MAX_RECORD_BYTES, RawRecords
from flink_isca.errors import InputError
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source, Text

_BLOCK_BYTES = 8 << 20
_NAMING_RECORDS = 1000
_LONGEST_LINE = 8 * MAX_RECORD_BYTES
# A registry's header before a line's JSON. Its id may hold a newline, and a console consumer turns
# bytes that are not text into the replacement character.
_HEADER = re.compile(rb'^\0(?:\xef\xbf\xbd|.){4}(?=\{\s*"|\[\s*\{)', re.MULTILINE | re.DOTALL)
_LONGEST_HEADER = 32  # bytes, with the start of the JSON
_OPENING = re.compile(rb'\s*(\{\s*"|\[\s*\{|"\[?\{\\")')
_ONE_ON_A_LINE = re.compile(rb"\s*(\[.*\][ \t]*[\r\n]\s*\S|\[.*\w.*[\r\n]+\[)")
_INDENTED = re.compile(rb'\s*\{[ \t]*(\r?\n\s*"|".*[,{\[]\r?\n[ \t]+[^\s{])')

Spans = tuple[RawRecords, np.ndarray, float]  # records, their places, and the share that is done


def json_source(path: Path, settings: FileSettings, named_json: bool) -> Source | None:
    """The reader of this file, if it is JSON by its content or by its name."""
    stream = Text(path, settings).stream
    start = stream.read(4096)
    if start.startswith(b"\0\0") and not _HEADER.match(start):
        raise InputError(
            "This looks like a dump of Avro or Protobuf records with a schema registry's headers. "
            "Nothing in it says where a record ends. Read the topic itself with input.registry, "
            "or dump it as JSON."
        )
    start = _HEADER.sub(b"", start)
    if not named_json and not _OPENING.match(start):
        return None
    if not start.lstrip().startswith(b"["):
        return (IndentedJson if _INDENTED.match(start) else JsonLines)(path, settings)
    start += _HEADER.sub(b"", stream.read(MAX_RECORD_BYTES))
    first_lines = b"\n".join(line[:80] + line[80:][-80:] for line in start.split(b"\n", 8))
    return (JsonLines if _ONE_ON_A_LINE.match(first_lines) else JsonArray)(path, settings)


class JsonLines(Source):
    """A record on each line."""

    def __init__(self, path: Path, settings: FileSettings) -> None:
        super().__init__(path, settings)
        records = (records[row] for records, _, _ in self._spans() for row in range(len(records)))
        first = list(itertools.islice(records, _NAMING_RECORDS))
        self.names = field_names(json_events(RawRecords.of(first)))
        self.names_are_all = len(first) < _NAMING_RECORDS

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for records, places, done in self._spans():
            rows = read_json(records, names)
            yield Batch(rows.columns, places[rows.sources], done)

    def _spans(self) -> Iterator[Spans]:
        first_line, rest = 1, b""
        for block, done, is_last in self._blocks():
            if b"\n" not in block:
                block = block[:-1].replace(b"\r", b"\n") + block[-1:]  # old Mac line ends
            block = rest + block
            if b"\0" in block:
                block = _HEADER.sub(b"", block)
            whole = block.rfind(b"\n", 0, None if is_last else -_LONGEST_HEADER) + 1
            data, rest = np.frombuffer(block, np.uint8, whole), _checked(block[whole:])
            ends = np.flatnonzero(data == NEWLINE)
            starts = np.concatenate([[0], ends + 1])[:-1]
            filled = np.ones(len(ends), bool)
            for line in np.flatnonzero(data[starts] != OPEN_OBJECT).tolist():
                filled[line] = bool(block[starts[line] : ends[line]].strip())
            if filled.any():
                records = RawRecords(data, starts[filled], ends[filled])
                yield records, first_line + np.flatnonzero(filled), done
            first_line += len(ends)

    def _blocks(self) -> Iterator[tuple[bytes, float, bool]]:
        """The text in pieces, how much is done, and which is last. That one ends in a newline."""
        text = Text(self.path, self.settings)
        block = text.stream.read(_BLOCK_BYTES)
        while following := text.stream.read(_BLOCK_BYTES):
            yield block, text.done, False
            block = following
        yield (block if b"\n" in block else block.replace(b"\r", b"\n")) + b"\n", 1.0, True


class IndentedJson(JsonLines):
    """Records of several lines each, one after another, as `jq` prints them."""

    def _spans(self) -> Iterator[Spans]:
        first_line = 1
        for records, done in self._values():
            newlines = np.flatnonzero(records.data == NEWLINE)
            yield records, first_line + newlines.searchsorted(records.starts), done
            first_line += len(newlines)

    def _values(self) -> Iterator[tuple[RawRecords, float]]:
        rest, in_array = b"", False
        for block, done, is_last in self._blocks():
            block = rest + block
            if b"\0" in block:
                block = _HEADER.sub(b"", block)
            data = np.frombuffer(block, np.uint8)
            end = len(data) - (0 if is_last else _LONGEST_HEADER)
            found, read, in_array = json_split.split(
                data, np.zeros(1, int), np.array([end]), in_array
            )
            if is_last and in_array:
                raise InputError("The JSON array is never closed. Is the file cut short?")
            if is_last and read < end:
                found, read = np.vstack([found, [0, read, end]]), end
            rest = _checked(block[read:])
            yield RawRecords(data[:read], found[:, 1].copy(), found[:, 2].copy()), done


class JsonArray(IndentedJson):
    """One array of records, as many tools export them."""

    place = "item"

    def _spans(self) -> Iterator[Spans]:
        first_item = 1
        for records, done in self._values():
            yield records, first_item + np.arange(len(records)), done
            first_item += len(records)


def _checked(unfinished: bytes) -> bytes:
    if len(unfinished) > _LONGEST_LINE:
        raise InputError(
            f"A record is longer than {_LONGEST_LINE >> 20} MiB. "
            "Expected one JSON object on each line, or one array of them."
        )
    return unfinished
