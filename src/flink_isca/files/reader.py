"""A file or a folder as one stream of cells, in the order (name, line)."""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from flink_isca.errors import InputError
from flink_isca.files.settings import FileSettings
from flink_isca.stream.cells import Cells
from flink_isca.stream.decoder import Origin
from flink_isca.stream.inference import field_names
from flink_isca.stream.json_cells import JsonCells

_CHUNK_BYTES = 8 << 20
_SAMPLE = 1000


class FileInput:
    def __init__(self, path: Path, settings: FileSettings) -> None:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}")
        self.files = sorted(path.iterdir()) if path.is_dir() else [path]

    def sample(self) -> Cells:
        """Every field of the first records."""
        with self.files[0].open("rb") as lines:
            records = list(itertools.islice(lines, _SAMPLE))
        return JsonCells.of(records, field_names(records))

    def batches(self, fields: Sequence[str]) -> Iterator[tuple[Cells, Origin]]:
        for file in self.files:
            first_line = 1
            with file.open("rb") as stream:
                while data := stream.read(_CHUNK_BYTES) + stream.readline():
                    data = data if data.endswith(b"\n") else data + b"\n"
                    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                    starts = np.concatenate([[0], ends[:-1] + 1])
                    filled = np.flatnonzero(ends - starts > 1)
                    cells = JsonCells(data, starts[filled], ends[filled], fields)
                    yield cells, _origin(file, first_line + filled)
                    first_line += len(ends)


def _origin(file: Path, lines: np.ndarray) -> Origin:
    return Origin(lambda row: {"file": file.name, "line": int(lines[row])}, time.time())
