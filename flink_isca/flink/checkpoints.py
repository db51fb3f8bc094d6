"""The folder that holds a job's state, on any file system that Flink can reach.

| In it | Is |
|---|---|
| `JOB/chk-N` | A run's checkpoint. Each run numbers on from the one that it resumed. |
| `stopped/savepoint-*` | The savepoint with which a run stopped, which has a number too. |
| `rollback-N/` | The same again, since a return to an older savepoint repeats numbers. |
"""

import contextlib
import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from py4j.protocol import Py4JError
from pyflink.java_gateway import get_gateway
from pyflink.util.exceptions import JavaException

from flink_isca.errors import StateError
from flink_isca.flink.failures import explain
from flink_isca.flink.file_io import uri

# A magic number, a version and the checkpoint's number. Flink's parser is kept for the one that is
# resumed, since a damaged length in the rest can take all of the JVM's memory.
_HEADER, _MAGIC = struct.Struct(">4siq"), bytes.fromhex("4960672d")


class Checkpoint(NamedTuple):
    """A checkpoint or a savepoint. The greatest is the newest."""

    rollbacks: int
    number: float
    path: str
    written: float  # epoch seconds


class Metadata:
    """The `_metadata` of a checkpoint or savepoint, as Flink reads it."""

    def __init__(self, path: str) -> None:
        self.path, java = path, get_gateway().jvm
        self.file = path if path.endswith("/_metadata") else f"{path.rstrip('/')}/_metadata"
        storage = _flink().runtime.state.filesystem.AbstractFsCheckpointStorageAccess
        try:
            self._location = storage.resolveCheckpointPointer(path)
            self.data = _read(self._location.getMetadataHandle().openInputStream())
            self._parsed = _flink().runtime.checkpoint.Checkpoints.loadCheckpointMetadata(
                java.java.io.DataInputStream(java.java.io.ByteArrayInputStream(self.data)),
                java.Thread.currentThread().getContextClassLoader(),
                path,
            )
        except (Py4JError, JavaException) as error:
            raise StateError(
                f"{self.file} is damaged or missing "
                f"({explain(str(error))[:120]}). Nothing was changed. Put back a copy of it, or "
                "name an older savepoint with --savepoint."
            ) from None
        self.number: int = self._parsed.getCheckpointId()

    def has(self, uid: str) -> bool:
        states = self._parsed.getOperatorStates()
        return any(state.getOperatorUid().orElse("") == uid for state in states)

    def twin_without(self, uid: str, name: str) -> str:
        """Write it anew, less the state of the operators whose uid ends like this."""
        states = self._parsed.getOperatorStates()
        for state in list(states):
            if state.getOperatorUid().orElse("").endswith(uid):
                states.remove(state)
        # In the same folder, since a savepoint names its files relative to that.
        twin = _flink().core.fs.Path(self._location.getExclusiveCheckpointDir(), name)
        with _create(twin) as file:
            _flink().runtime.checkpoint.Checkpoints.storeCheckpointMetadata(self._parsed, file)
        return twin.toString()


class StateFolder:
    def __init__(self, place: str | Path) -> None:
        place = str(place).removeprefix("file://")
        self.local = None if "://" in place else Path(place)
        self.uri = place if self.local is None else uri(self.local)

    def newest(self) -> Checkpoint | None:
        found = (
            Checkpoint(rollbacks, _number(path), path, written)
            for rollbacks, path, written in self._checkpoints()
        )
        return max(found, default=None)

    def paths(self) -> set[str]:
        return {path for _, path, _ in self._checkpoints()}

    def drop_stops_but(self, kept: str) -> None:
        """Delete the savepoints of earlier stops, which this one has replaced."""
        for path in filter(is_stop, self.paths() - {kept}):
            folder = _flink().core.fs.Path(path)
            files = folder.getFileSystem()
            files.delete(_flink().core.fs.Path(folder, "_metadata"), False)
            files.delete(folder, True)

    def after(self, rollbacks: int) -> str:
        """Where checkpoints go."""
        return f"{self.uri}/rollback-{rollbacks}" if rollbacks else self.uri

    def beside(self, pattern: str) -> list["StateFolder"]:
        """The other folders in its parent that have such a name."""
        own = _flink().core.fs.Path(self.uri)
        parent, names = self.uri.rpartition("/")[0], _entries(own.getParent(), pattern)
        return [StateFolder(f"{parent}/{name}") for name in names if name != own.getName()]

    def read_note(self, name: str) -> bytes:
        path = _flink().core.fs.Path(self.uri, name)
        files = path.getFileSystem()
        return _read(files.open(path)) if files.exists(path) else b""

    def write_note(self, name: str, text: bytes) -> None:
        with _create(_flink().core.fs.Path(self.uri, name)) as file:
            file.write(text)

    def _checkpoints(self) -> Iterator[tuple[int, str, float]]:
        later = _entries(_flink().core.fs.Path(self.uri), r"rollback-\d+")
        for rollbacks in [0, *(int(name.removeprefix("rollback-")) for name in later)]:
            runs = _entries(_flink().core.fs.Path(self.after(rollbacks)), "[0-9a-f]{32}|stopped")
            for run in runs.values():
                for folder in _entries(run.getPath(), r"chk-\d+|savepoint-.*").values():
                    # Flink gives this file its name once all is whole, and deletes it first.
                    for file in _entries(folder.getPath(), "_metadata").values():
                        written = file.getModificationTime() / 1000
                        yield rollbacks, folder.getPath().toString(), written


def is_stop(path: str) -> bool:
    """Whether it is the savepoint with which a run stopped."""
    return "/stopped/savepoint-" in path


def _number(path: str) -> float:
    if named := re.search(r"/chk-(\d+)$", path):
        return int(named[1])
    file = _flink().core.fs.Path(path, "_metadata")
    with contextlib.closing(file.getFileSystem().open(file)) as stream:
        header = bytes(stream.readNBytes(_HEADER.size))
    if len(header) == _HEADER.size and header.startswith(_MAGIC):
        return _HEADER.unpack(header)[-1]
    return math.inf  # it may be the newest, so no older one is taken in its place


def _entries(folder: Any, pattern: str) -> dict[str, Any]:
    files = folder.getFileSystem()
    entries = files.listStatus(folder) if files.exists(folder) else None
    named = ((entry.getPath().getName(), entry) for entry in entries or ())
    return {name: entry for name, entry in named if re.fullmatch(pattern, name)}


def _read(file: Any) -> bytes:
    with contextlib.closing(file):
        return bytes(file.readAllBytes())


def _create(path: Any) -> contextlib.AbstractContextManager[Any]:
    overwrite = _flink().core.fs.FileSystem.WriteMode.OVERWRITE
    return contextlib.closing(path.getFileSystem().create(path, overwrite))


def _flink() -> Any:
    return get_gateway().jvm.org.apache.flink
