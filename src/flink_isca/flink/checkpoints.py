"""A job's checkpoint folder, on any file system that Flink can reach."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyflink.java_gateway import get_gateway

from flink_isca.errors import SetupError

STOPPED = "stopped"  # the savepoints that `run` takes when it stops, which the next run consumes


class Snapshot(NamedTuple):
    written: float
    path: str
    is_checkpoint: bool
    may_delete: bool


def newest_snapshot(folder: str) -> Snapshot | None:
    root = get_gateway().jvm.org.apache.flink.core.fs.Path(folder)
    return max(_snapshots(root.getFileSystem(), root), default=None)


def check_abandoned(folder: str, interval: float) -> None:
    """Refuse a folder into which a job on a cluster, which holds no lock, is still writing."""
    newest = newest_snapshot(folder)
    while newest and newest.is_checkpoint and 0 <= time.time() - newest.written < 5 + 2 * interval:
        time.sleep(0.5)
        if newest_snapshot(folder) != newest:
            raise SetupError(f"Another job is running on {folder}. Stop it first.")


def _snapshots(files: Any, root: Any) -> Iterator[Snapshot]:
    def inside(path: Any) -> list[Any]:
        return list(files.listStatus(path) or ()) if files.exists(path) else []

    for run in filter(lambda status: status.isDir(), inside(root)):
        for snapshot in inside(run.getPath()):
            name = snapshot.getPath().getName()
            if not name.startswith(("chk-", "savepoint-")):
                continue
            # Flink writes this file last, and gives it its name only once it is whole.
            for part in inside(snapshot.getPath()):
                if part.getPath().getName() == "_metadata":
                    yield Snapshot(
                        written=part.getModificationTime() / 1000,
                        path=snapshot.getPath().toString(),
                        is_checkpoint=name.startswith("chk-"),
                        may_delete=name.startswith("chk-") or run.getPath().getName() == STOPPED,
                    )
