"""A file, a folder or standard input as one stream of columns, by name and line or backwards."""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from flink_isca.decode.columns import Columns, FrameColumns
from flink_isca.decode.date_parser import DateParser
from flink_isca.decode.numbers import with_whole_numbers
from flink_isca.decode.origin import Origin
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import InputError, SettingsError
from flink_isca.files.backwards import HeldBatches
from flink_isca.files.columns import FileColumns
from flink_isca.files.delimited import Delimited
from flink_isca.files.folder import STANDARD_INPUT, is_part
from flink_isca.files.json_lines import json_source
from flink_isca.files.parquet import Parquet
from flink_isca.files.settings import FileSettings
from flink_isca.files.source import Batch, Source, wrong_encoding
from flink_isca.files.time_order import TimeOrder, files_run_newest_first
from flink_isca.files.workbook import Workbook

log = logging.getLogger(__name__)

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".parquet", ".pq", ".avro", ".xlsx", ".xls", ".ods"}
_SUFFIXES = _JSON_SUFFIXES | _TABLE_SUFFIXES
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
        self._has_said_backwards = False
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
                    return FileColumns(columns, fields, self._settings)
        return FrameColumns(pl.DataFrame(), [])

    def read_as_missing(self, codes: tuple[float, ...]) -> None:
        self._settings = replace(self._settings, missing=codes)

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
        """With a time among the fields, what runs newest first is read backwards."""
        clock = self._settings.time_of_day
        fields = list(dict.fromkeys([*fields, clock] if clock else fields))
        dates = DateParser(self._roles, "file", self._every_date)
        order = self._settings.order
        is_open = order == "auto" and self._roles.time in fields
        backwards = order == "newest_first" or (is_open and self._runs_newest_first(fields, dates))
        files = self.files[::-1] if backwards else self.files
        if backwards and len(files) > 1:
            log.info("The files of %s run newest first, so the last is read first.", self)
        sizes = np.array([file.stat().st_size + 1 for file in files])
        shares = sizes / sizes.sum()
        for file, before, share in zip(files, shares.cumsum() - shares, shares, strict=True):
            with self._open(file) as source:
                batches = self._batches_of(source, fields, dates)
                if is_open or backwards:
                    batches = self._oldest_first(batches, is_open, backwards)
                for batch in batches:
                    self.done = before + share * min(batch.done, 1)
                    yield batch.columns, self._origin(source, batch.places)

    def _batches_of(self, source: Source, fields: list[str], dates: DateParser) -> Iterator[Batch]:
        date, clock = self._roles.time, self._settings.time_of_day
        for batch in source.batches(self._spellings(source, fields)):
            columns = FileColumns(batch.columns, fields, self._settings)
            if date in fields:
                at = fields.index(date), fields.index(clock) if clock else None
                columns.set_times(dates.read(columns, *at), *at)
            yield batch._replace(columns=columns)

    def _oldest_first(
        self, batches: Iterator[Batch], is_open: bool, backwards: bool
    ) -> Iterator[Batch]:
        """Batches are held until their order shows. `backwards` decides where it never does."""
        order = TimeOrder()
        with contextlib.closing(HeldBatches()) as held:
            for batch in batches:
                held.add(batch)
                if is_open:
                    order.add(*self._times_and_keys(batch.columns))
                    if order.has_begun_oldest_first:
                        break
            else:
                if (told := order.is_newest_first()) or (told is None and backwards):
                    if not self._has_said_backwards:
                        log.info("%s runs newest first, so it is read backwards.", self)
                    self._has_said_backwards = True
                    yield from held.backwards()
                else:
                    yield from held.forwards()
                return
            yield from held.forwards()
        for batch in batches:
            order.add(*self._times_and_keys(batch.columns))
            yield batch
        if order.is_newest_first():
            raise InputError(
                "It runs newest first, which its first records do not show. To read it backwards, "
                "add --set file.order=newest_first"
            )

    def _runs_newest_first(self, fields: list[str], dates: DateParser) -> bool:
        def head(number: int) -> pl.DataFrame:
            with self._open(self.files[number]) as source:
                for batch in self._batches_of(source, fields, dates):
                    times, keys = self._times_and_keys(batch.columns)
                    return pl.DataFrame({"key": keys(), "time": times}).drop_nans("time")
            return pl.DataFrame(schema={"key": pl.String, "time": pl.Float64})

        return files_run_newest_first([self._name(file) for file in self.files], head)

    def _times_and_keys(self, columns: Columns) -> tuple[np.ndarray, Callable[[], pl.Series]]:
        def keys() -> pl.Series:
            if self._roles.key not in columns.fields:
                return pl.repeat("", len(columns), eager=True)
            return with_whole_numbers(columns.text(columns.fields.index(self._roles.key)))

        return columns.plain_numbers[:, columns.fields.index(self._roles.time)], keys

    def _origin(self, source: Source, places: np.ndarray) -> Origin:
        """No record is newer than its file. Unlike the clock, that is the same in a replay."""
        name, place, status = self._name(source.path), source.place, source.path.stat()
        written = max(status.st_mtime, status.st_ctime)  # an archive may set the first to 1980
        return Origin(lambda row: {"file": name, place: int(places[row])}, written)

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


def _source(file: Path, settings: FileSettings) -> Source:
    """By what the file holds, since standard input has no name and names mislead."""
    with file.open("rb") as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        return Parquet(file, settings)
    if magic == b"Obj\x01":
        from flink_isca.files.avro import AvroFile  # the other formats should not wait for fastavro

        return AvroFile(file, settings)
    if magic in _WORKBOOK_MAGIC:
        return Workbook(file, settings)
    return json_source(file, settings, _suffix(file) in _JSON_SUFFIXES) or Delimited(file, settings)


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
