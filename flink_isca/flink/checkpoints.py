"""The folder that holds a job's state, on any file system that Flink can reach."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pyflink.java_gateway import get_gateway

from flink_isca.errors import SetupError
from flink_isca.flink.file_io import uri
from flink_isca.kafka.lease import quiet_after

_STOPPING_SECONDS = 10.0


class Snapshot(NamedTuple):
    written: float
    path: str


def to_resume(snapshots: Sequence[Snapshot]) -> Snapshot | None:
    """The newest, unless that slipped in behind the savepoint with which its job stopped.

    Such a checkpoint holds nothing more, and Flink begins to delete it as the job ends.
    """
    newest = max(snapshots, default=None)
    if newest is None:
        return None
    job = newest.path.split("/")[-2]
    stops = (each for each in snapshots if f"/stopped/savepoint-{job[:6]}-" in each.path)
    return next(
        (stop for stop in stops if newest.written - stop.written < _STOPPING_SECONDS), newest
    )


class StateFolder:
    """It holds each run's checkpoints, and in `stopped` the savepoint of one that was stopped."""

    def __init__(self, place: str | Path) -> None:
        place = str(place).removeprefix("file://")
        self.local = None if "://" in place else Path(place)
        self.uri = place if self.local is None else uri(self.local)
        self.stopped = f"{self.uri}/stopped"

    def newest(self) -> Snapshot | None:
        root = get_gateway().jvm.org.apache.flink.core.fs.Path(self.uri)
        return to_resume(list(_snapshots(root.getFileSystem(), root)))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.local:
                self.local.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.local / "lock", blocking=False))
                except Timeout:
                    raise self._in_use() from None
            yield

    def take_over(self, embedded: bool, interval: float) -> None:
        """Refuse while a job on a cluster writes here. Unlike an embedded one, it holds no lock."""
        marker = self.local and self.local / "embedded"
        newest = None if marker and marker.exists() else self.newest()
        while newest and 0 <= time.time() - newest.written < quiet_after(interval):
            time.sleep(0.5)
            if self.newest() != newest:
                raise self._in_use()
        if marker and embedded:
            marker.touch()
        elif marker:
            marker.unlink(missing_ok=True)

    def _in_use(self) -> SetupError:
        return SetupError(f"Another job is running on {self.local or self.uri}. Stop it first.")


def _snapshots(files: Any, root: Any) -> Iterator[Snapshot]:
    def inside(folder: Any, *prefixes: str) -> list[Any]:
        entries = files.listStatus(folder) if files.exists(folder) else None
        return [entry for entry in entries or () if entry.getPath().getName().startswith(prefixes)]

    for run in filter(lambda entry: entry.isDir(), inside(root, "")):
        for snapshot in inside(run.getPath(), "chk-", "savepoint-"):
            # Flink writes this file last, and gives it its name only once it is whole.
            for metadata in inside(snapshot.getPath(), "_metadata"):
                if metadata.getPath().getName() == "_metadata":
                    written = metadata.getModificationTime() / 1000
                    yield Snapshot(written, snapshot.getPath().toString())
