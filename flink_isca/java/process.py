"""Child processes, JVMs above all, that end with their parent."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from flink_isca.errors import SetupError

LOOPBACK = "127.0.0.1"
_OLDEST_JAVA = 17
_STOP_SECONDS = 40


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = f"Install Java {_OLDEST_JAVA}, and put it on the PATH or in JAVA_HOME."
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"There is no Java {where}. {advice}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "((\d+)[^"]*)"', answer.stderr)
    if not version or int(version[2]) < _OLDEST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise SetupError(f"{java} {found}. {advice}")
    return java


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def jvm(
    arguments: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    return child([find_java(), *arguments], log, environment)


@contextlib.contextmanager
def child(
    command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command until the block ends, then end it and all that it started.

    It has a session of its own, so that Ctrl-C reaches only this process, which can stop in order.
    """
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
    # Should this process be killed, the pipe closes and the guard ends the child's whole group.
    guard = ["/bin/sh", "-c", f"read _; kill -9 -{process.pid} 2>/dev/null"]
    with process, subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True):
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
