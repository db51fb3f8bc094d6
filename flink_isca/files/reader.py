"""A file, a folder or standard input as one stream of columns, in the order (name, line)."""

import contextlib
import logging
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from flink_isca.decode.columns import ABSENT, NUMBER, TEXT, Columns, FrameColumns
from flink_isca.decode.date_parser import DateParser
from flink_isca.decode.origin import Origin
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import InputError, SettingsError
from flink_isca.files.delimited import Delimited
from flink_isca.files.folder import STANDARD_INPUT, is_part
from flink_isca.files.json_lines import JsonArray, JsonLines
from flink_isca.files.parquet import Parquet
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Source, Text, wrong_encoding
from flink_isca.files.workbook import Workbook

log = logging.getLogger(__name__)

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_SUFFIXES = _JSON_SUFFIXES | {".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", ".xls", ".ods"}
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class FileInput:
    def __init__(self, path: Path, settings: FileSettings, roles: InputSettings) -> None:
        if settings.time_of_day and not roles.time:
            raise SettingsError("file.time_of_day goes with a date. Name its column with --time.")
        own: dict[str, Any] = {"day_first": settings.day_first, "time_format": settings.time_format}
        self._roles = replace(roles, **{name: on for name, on in own.items() if on is not None})
        self.path, self._settings = path, settings
        self.done = 0.0  # the share that `batches` has read
        self._opened: Source | None = None
        if path == STANDARD_INPUT:
            self._spill(sys.stdin.buffer)
        elif path.is_dir() or path.is_file():
            self.files = _files_in(path) if path.is_dir() else [path]
            self.stamp: object = [
                (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
                for file in self.files
            ]
        elif path.exists():
            with path.open("rb") as pipe:
                self._spill(pipe)
        else:
            raise InputError(f"There is no file or folder {path}")

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    def sample(self, wanted: Sequence[str] = ()) -> Columns:
        """Every field of the first records. Those in `wanted` are spelled as they are there."""
        for file in self.files:
            with self._open(file) as source:
                if (columns := source.sample()) is not None:
                    spelled = {source.spelling_of(name): name for name in wanted}
                    fields = [spelled.get(name, name) for name in columns.fields]
                    return _FileColumns(columns, fields, self._settings)
        return FrameColumns(pl.DataFrame(), [])

    def lacks(self, name: str) -> bool:
        """Whether no record has this field. JSON may have to be read to the end to tell."""
        for file in self.files:
            with self._open(file) as source:
                if source.has(source.spelling_of(name)):
                    return False
                batches = () if source.names_are_all else source.batches([name])
                if any(batch.columns.kinds.any() for batch in batches):
                    return False
        return True

    def batches(self, fields: Sequence[str]) -> Iterator[tuple[Columns, Origin]]:
        date, clock = self._roles.time, self._settings.time_of_day
        fields = list(dict.fromkeys([*fields, clock] if clock else fields))
        dates = DateParser(self._roles, "file", self._every_date)
        sizes = np.array([file.stat().st_size + 1 for file in self.files])
        shares = sizes / sizes.sum()
        for file, before, share in zip(self.files, shares.cumsum() - shares, shares, strict=True):
            with self._open(file) as source:
                for batch in source.batches(self._spellings(source, fields)):
                    columns = _FileColumns(batch.columns, fields, self._settings)
                    if date in fields:
                        at = fields.index(date), fields.index(clock) if clock else None
                        columns.set_times(dates.read(columns, *at), *at)
                    self.done = before + share * min(batch.done, 1)
                    yield columns, _origin(self._name(file), source.place, batch.places)

    def _spellings(self, source: Source, fields: Sequence[str]) -> list[str]:
        names = [source.spelling_of(field) for field in fields]
        if len(set(names)) < len(names):
            twice = [f for f, name in zip(fields, names, strict=True) if names.count(name) > 1]
            raise InputError(f"{twice} are the same field. Spell it one way.")
        lacking = [name for name in names if not source.has(name)]
        if lacking and source.names and source.names_are_all:
            log.warning("%s lacks %s.", self._name(source.path), ", ".join(map(repr, lacking)))
        return names

    def _every_date(self) -> Iterator[pl.Series]:
        for file in self.files:
            source = _source(file, self._settings)
            for batch in source.batches([source.spelling_of(self._roles.time or "")]):
                yield batch.columns.text(0)

    @contextlib.contextmanager
    def _open(self, file: Path) -> Iterator[Source]:
        """Whatever goes wrong inside names the file."""
        try:
            if self._opened is None or self._opened.path != file:
                self._opened = _source(file, self._settings)
            yield self._opened
        except UnicodeError:
            raise InputError(f"{self._name(file)}: {wrong_encoding(self._settings)}") from None
        except InputError as error:
            raise InputError(f"{self._name(file)}: {error}") from None
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self._name(file)} cannot be read: {error}") from None

    def _name(self, file: Path) -> str:
        if self.path == STANDARD_INPUT:
            return str(self)
        name = file.relative_to(self.path).as_posix() if self.path.is_dir() else self.path.name
        return name.encode(errors="replace").decode()

    def _spill(self, pipe: BinaryIO) -> None:
        """A pipe can be read only once, and a file is sampled before it is read."""
        self._scratch = tempfile.TemporaryDirectory(prefix="flink-isca-")
        self.files, digest = [Path(self._scratch.name, "input")], xxhash.xxh3_128()
        with self.files[0].open("wb") as copy:
            while block := pipe.read(1 << 20):
                digest.update(block)
                copy.write(block)
        self.stamp = digest.hexdigest()


class _FileColumns(Columns):
    """A source's columns under the user's names, with what the `[file]` settings say of them."""

    def __init__(self, columns: Columns, fields: Sequence[str], settings: FileSettings) -> None:
        self._columns, self.fields, self.unreadable = columns, fields, columns.unreadable
        self.kinds, self.plain_numbers = columns.kinds, columns.plain_numbers
        self._time: int | None = None
        self._clock: int | None = None
        self._coded: list[np.ndarray] = []  # for each field, where it has a code for missing
        if codes := settings.missing_codes:
            words = pl.Series([str(code) for code in codes])
            for field in range(len(fields)):
                missing = np.isin(columns.numbers(field), words.cast(float, strict=False))
                if (self.kinds[:, field] == TEXT).any():
                    missing |= (
                        columns.text(field).is_in(words.to_list()).fill_null(False).to_numpy()
                    )
                self.kinds[missing, field], self.plain_numbers[missing, field] = ABSENT, np.nan
                self._coded.append(missing)

    def set_times(self, seconds: np.ndarray, field: int, clock: int | None) -> None:
        self._time, self._clock = field, clock
        self.plain_numbers[:, field] = seconds
        self.kinds[~np.isnan(seconds), field] = NUMBER

    def text(self, field: int) -> pl.Series:
        text = self._columns.text(field)
        if field == self._time and self._clock is not None:
            return text + " " + self._columns.text(self._clock).fill_null("(no time of day)")
        return text

    def lists(self, field: int) -> pl.Series:
        return self._columns.lists(field)

    def categories(self, field: int) -> pl.Series:
        values = self._columns.categories(field)
        return values.set(pl.Series(self._coded[field]), None) if self._coded else values

    @cached_property
    def _has_text(self) -> np.ndarray:
        return self._columns._has_text

    def record(self, row: int) -> bytes:
        return self._columns.record(row)

    def is_date(self, field: int) -> bool:
        return field == self._time or self._columns.is_date(field)


def _source(file: Path, settings: FileSettings) -> Source:
    """By what the file holds, since standard input has no name and names mislead."""
    with file.open("rb") as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        return Parquet(file, settings)
    if magic in _WORKBOOK_MAGIC:
        return Workbook(file, settings)
    start = b"".join(Text(file, settings).stream.read(4096).split())
    if start.startswith(b"[{"):
        return JsonArray(file, settings)
    if start.startswith(b'{"') or _suffix(file) in _JSON_SUFFIXES:
        return JsonLines(file, settings)
    return Delimited(file, settings)


def _files_in(path: Path) -> list[Path]:
    """Without hidden files, markers such as `_SUCCESS`, and what a run wrote there."""
    files = sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(step.startswith((".", "_", "~$")) for step in file.relative_to(path).parts)
        and not is_part(file)
    )
    known = [file for file in files if _suffix(file) in _SUFFIXES or file.name.startswith("part-")]
    if not files:
        raise InputError(f"The folder {path} has no files of events.")
    if known and (others := sorted(set(files) - set(known))):
        names = ", ".join(file.name for file in others[:5])
        log.warning("Not read, since their names are not those of data files: %s", names)
    return known or files


def _suffix(file: Path) -> str:
    """That of `events.JSONL.gz` and of a rotated `events.jsonl.2` is `.jsonl`."""
    suffixes = (suffix.lower() for suffix in reversed(file.suffixes))
    return next((s for s in suffixes if s not in (".gz", ".zst") and not s[1:].isdigit()), "")


def _origin(name: str, place: str, places: np.ndarray) -> Origin:
    return Origin(lambda row: {"file": name, place: int(places[row])}, time.time())
