"""Child processes, JVMs above all, that end with their parent."""

import collections
import contextlib
import functools
import os
import re
import shutil
import socket
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from flink_isca.errors import SetupError

LOOPBACK = "127.0.0.1"
_OLDEST_JAVA = 17
_STOP_SECONDS = 40
_LOG_BYTES = 8 << 20
_RECENT_LINES = 2000


class ProcessLog:
    """What a process prints. A full file takes the ending `.1`, in place of the one before."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._listener: Callable[[bytes], None] | None = None
        self._recent: collections.deque[bytes] = collections.deque(maxlen=_RECENT_LINES)

    def keep_in(self, path: Path, listener: Callable[[bytes], None]) -> None:
        """For a process that was started before its log had a place."""
        self.path, self._listener = path, listener
        self._write(b"".join(self._recent))

    @property
    def recent(self) -> str:
        """The last lines, which are known even when the disk is too full to take them."""
        return b"".join(self._recent).decode(errors="replace")

    def follow(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            self._recent.append(line)
            if self._listener:
                self._listener(line)
            self._write(line)

    def _write(self, lines: bytes) -> None:
        if self.path is None:
            return
        # The process would stand still if this stopped reading.
        with contextlib.suppress(OSError), open(self.path, "ab", opener=_private) as file:
            file.write(lines)
            if file.tell() > _LOG_BYTES:
                self.path.replace(f"{self.path}.1")


def _private(path: str, flags: int) -> int:
    """A stack trace may quote a record."""
    return os.open(path, flags, 0o600)


def is_submitted() -> bool:
    """Whether `flink run` or an application cluster started this process."""
    return "PYFLINK_GATEWAY_PORT" in os.environ


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = f"Install Java {_OLDEST_JAVA}, and put it on the PATH or in JAVA_HOME."
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"There is no Java {where}. {advice}")
    version = re.search(r'version "((\d+)[^"]*)"', java_version(java))
    if not version or int(version[2]) < _OLDEST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise SetupError(f"{java} {found}. {advice}")
    return java


@functools.cache
def java_version(java: str) -> str:
    """All that it says of itself."""
    return subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def jvm(
    arguments: Sequence[str], log: ProcessLog, environment: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    return child([find_java(), *arguments], log, environment)


@contextlib.contextmanager
def child(
    command: Sequence[str], log: ProcessLog, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command until the block ends, then end it and all that it started.

    It has a session of its own, so that Ctrl-C reaches only this process, which can stop in order.
    """
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,
    )
    reader = threading.Thread(target=log.follow, args=[process.stdout], daemon=True)
    reader.start()
    # Should this process be killed, the pipe closes and the guard ends the child's whole group.
    guard = ["/bin/sh", "-c", f"read _; kill -9 -{process.pid} 2>/dev/null"]
    with process, contextlib.ExitStack() as stack:
        stack.callback(reader.join)
        stack.enter_context(subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True))
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
