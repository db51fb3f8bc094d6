"""What every format's reader offers, and the bytes that the text formats are read from."""

import codecs
import io
import os
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from flink_isca.decode.columns import Columns
from flink_isca.errors import InputError
from flink_isca.files.settings import FileSettings

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class Batch(NamedTuple):
    columns: Columns
    places: np.ndarray  # each record's line or row, counting from 1
    done: float  # the share of the file that has been read


class Source(ABC):
    """One file. Creating it reads no more than is needed to name its fields."""

    place = "line"  # what `Batch.places` count
    names: Sequence[str]
    names_are_all = True  # or else they are those of the first records

    def __init__(self, path: Path, settings: FileSettings) -> None:
        self.path, self.settings = path, settings

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """These fields of every record. One that the file lacks is absent."""

    def sample(self) -> Columns | None:
        """Every field of the first records, if there are any."""
        return next(
            (batch.columns for batch in self.batches(self.names) if len(batch.columns)), None
        )

    def has(self, name: str) -> bool:
        """Whether this is one of `names`, or an item of one, as `vector.0` is."""
        return name in self.names or re.sub(r"\.\d+(\..*)?$", "", name) in self.names

    def spelling_of(self, name: str) -> str:
        """The file's own name for a field: letter case, spaces and punctuation may differ."""
        matches = [own for own in self.names if own == name]
        matches = matches or [own for own in self.names if folded(own) == folded(name)]
        if len(matches) > 1:
            raise InputError(
                f"{len(matches)} columns could be {name!r}: {matches}. Rename all but one."
            )
        return matches[0] if matches else name


def folded(name: str) -> str:
    """Equal for names that differ only in how they were typed."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", name).casefold())


class Text:
    """A text file as UTF-8, whatever its compression, and without its byte order mark."""

    def __init__(self, path: Path, settings: FileSettings) -> None:
        raw, encoding = pa.OSFile(os.fsencode(path)), settings.encoding
        self._raw, self._size = raw, raw.size()
        magic = raw.read_at(4, 0)
        raw.seek(0)
        codec = next((name for mark, name in _COMPRESSIONS.items() if magic.startswith(mark)), None)
        stream = pa.transcoding_input_stream(pa.input_stream(raw, codec), encoding, "utf-8")
        self.stream = io.BufferedReader(stream)
        if self.stream.peek().startswith(codecs.BOM_UTF8):
            self.stream.read(len(codecs.BOM_UTF8))

    @property
    def done(self) -> float:
        return self._raw.tell() / max(self._size, 1)


def wrong_encoding(settings: FileSettings) -> InputError:
    return InputError(
        f"The text is not {settings.encoding}. Save it as UTF-8, or name its encoding, as in "
        "--set file.encoding=cp1252 or utf-16."
    )
