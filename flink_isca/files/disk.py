"""Folders that hold users' raw data, and disks that take no more."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from flink_isca.errors import SetupError

OWNER_ONLY = 0o700

# Java and RocksDB pass on the system's words for these, and not their numbers.
_FULL = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)
_READ_ONLY = os.strerror(errno.EROFS)


def check_disks(folders: Sequence[Path], complaint: str) -> None:
    """Raise if a disk is to blame for a failure. A failed write seldom names its file."""
    # Some may not have been made.
    nearest = {next(p for p in (f, *f.absolute().parents) if p.exists()): f for f in folders}
    then = "and run the same command again. Nothing is lost."
    for existing, folder in nearest.items():
        if os.statvfs(existing).f_flag & os.ST_RDONLY:
            raise SetupError(f"Cannot write to {folder}: {_READ_ONLY}. Make it writable, {then}")
    if full := next((words for words in _FULL if words in complaint), None):
        folder = nearest[min(nearest, key=lambda each: shutil.disk_usage(each).free)]
        raise SetupError(f"Cannot write to {folder}: {full}. Make room on that disk, {then}")


@contextlib.contextmanager
def writing_to(folders: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        check_disks(folders, str(error))
        raise
