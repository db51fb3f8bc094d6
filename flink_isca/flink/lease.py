"""Is another job running? One job at a time writes to an output.

Two would repeat `seq`, and on a topic abort each other's transactions. So a job leaves a lease
before it starts. A lease says only whom to suspect. Whether that job still runs shows in its
heartbeats, which come with its checkpoints. An embedded job also locks its state folder, so that
the next run there knows at once.
"""

import contextlib
import logging
import time
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Protocol

import msgspec
from filelock import FileLock, Timeout

from flink_isca.errors import SetupError
from flink_isca.flink.checkpoints import StateFolder
from flink_isca.kafka.lease import Lease

log = logging.getLogger(__name__)

_START_SECONDS = 60.0  # from a lease to its job's first heartbeat
_QUIET_SECONDS = 5.0  # with two checkpoint intervals: a job that is silent for so long has ended
_POLL_SECONDS = 0.25


class Leases(Protocol):
    def read(self, output: str) -> Lease | None: ...
    def write(self, lease: Lease) -> None: ...
    def heartbeats(self, output: str) -> Set[object]: ...


class FolderLeases:
    """For an output folder. The lease is a file beside the state."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state

    def read(self, output: str) -> Lease | None:
        return Lease.from_json(self._state.read_note("lease"))

    def write(self, lease: Lease) -> None:
        self._state.write_note("lease", msgspec.json.encode(lease))

    def heartbeats(self, output: str) -> Set[object]:
        return self._state.paths()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock", blocking=False))
        except Timeout:
            raise SetupError(f"Another job is running on {folder}. Stop it first.") from None
        yield


def acquire(leases: Leases, wanted: Lease, embedded: bool, checkpointed: float = 0) -> None:
    """Refuse while another job writes to one of the wanted topics, and else take the lease.

    `checkpointed` is when the newest checkpoint in the wanted state folder was written.
    """
    # One job's shadow topic may be another's output.
    names = {*wanted.topics, wanted.output.rpartition(".")[0] or wanted.output}
    found = {name: leases.read(name) for name in names}
    # A broker drops a lease after a week, though its job may run on.
    if found[wanted.output] is None and leases.heartbeats(wanted.output):
        found[wanted.output] = msgspec.structs.replace(wanted, state="another folder", time=0)
    for earlier in set(filter(None, found.values())):
        quiet = _QUIET_SECONDS + 2 * earlier.interval
        patience = max(quiet, min(earlier.time + _START_SECONDS - time.time(), _START_SECONDS))
        if earlier.state == wanted.state and embedded:
            patience = 0  # it would hold the lock
        elif earlier.state == wanted.state and checkpointed >= earlier.time:
            patience = min(quiet, checkpointed + quiet - time.time())
        if earlier.topics & wanted.topics and _is_running(leases, earlier, patience):
            raise _taken(earlier, wanted)
    leases.write(lease := msgspec.structs.replace(wanted, time=time.time()))
    # Of two jobs that found the output free at one moment, the last to write keeps it.
    time.sleep(_POLL_SECONDS)
    if (last := leases.read(lease.output)) and last != lease:
        raise _taken(last, wanted)


def _is_running(leases: Leases, job: Lease, patience: float) -> bool:
    if patience <= 0:
        return False
    log.info("Watching for up to %.0f s whether another job writes to %s.", patience, job.output)
    before, deadline = leases.heartbeats(job.output), time.monotonic() + patience
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if leases.heartbeats(job.output) - before or leases.read(job.output) not in (job, None):
            return True
    return False


def _taken(other: Lease, wanted: Lease) -> SetupError:
    return SetupError(
        f"Another job is writing to {min(other.topics & wanted.topics or other.topics)}, with its "
        f"state in {other.state}. Stop it first, or choose another --output."
    )
