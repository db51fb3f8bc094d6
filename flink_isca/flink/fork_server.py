"""An embedded job's Python workers, as forks of one process that has loaded all that they need.

Each worker would otherwise spend two seconds and 150 MB on the same imports, and only once Flink
asked for it. Flink is given a `python` that passes its request on, and lives as long as the worker.
"""

import contextlib
import gc
import importlib
import json
import logging
import os
import runpy
import shlex
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from flink_isca.java.process import ProcessLog, child

log = logging.getLogger(__name__)

# One thread each, and few allocator arenas, or the workers' memory creeps up. Without the safe
# path, a file such as `kafka.py` in the working folder would be their library.
WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2", "PYTHONSAFEPATH": "1"}

_IMPORTS = (
    "flink_isca.flink.learn",
    "flink_isca.flink.order",
    "flink_isca.flink.pack",
    "pandas",  # which Arrow imports at its first call
    "pyflink.fn_execution.beam.beam_boot",
    "pyflink.fn_execution.beam.beam_sdk_worker_main",
)


@contextlib.contextmanager
def fork_server() -> Iterator[Callable[[], str]]:
    """Yields what waits until it is ready, and gives the program for `python.executable`."""
    with tempfile.TemporaryDirectory(prefix="flink-isca-") as folder:
        request = [sys.executable, "-IS", str(Path(__file__).with_name("fork_request.py")), folder]
        (program := Path(folder, "python")).write_text(
            f'#!/bin/sh\nexec {shlex.join(request)} "$@"\n'
        )
        program.chmod(0o700)
        server = [sys.executable, "-m", __name__, folder]
        with child(server, printed := ProcessLog(), os.environ | WORKER_ENVIRONMENT) as process:

            def ready() -> str:
                told = False
                while not Path(folder, "socket").exists() and process.poll() is None:
                    if not told and (told := "compiling" in printed.recent):
                        log.info("Waiting while the workers' kernels are compiled, once.")
                    time.sleep(0.01)
                return str(program)

            yield ready


def warm_up_workers() -> None:
    """Load their kernels. This must not use Polars, whose threads a fork would lack."""
    from flink_isca.flink import wire
    from flink_isca.publish.warm_up import warm_up

    wire.warm_up()
    warm_up()


def _serve(folder: str) -> None:
    from flink_isca.flink.worker import tune_process

    gc.disable()  # The imports make little garbage, and each collection would walk them all.
    tune_process()
    for name in _IMPORTS:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    warm_up_workers()
    gc.freeze()
    with contextlib.chdir(folder):  # since a socket's whole path has to be short
        listener = socket.create_server("socket", family=socket.AF_UNIX)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that none is left a zombie
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            listener.close()
            return _work(connection)
        connection.close()


def _work(connection: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    (_, module, *arguments), folder, environment = json.loads(connection.makefile().readline())
    os.chdir(folder)
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = [module, *arguments]

    def end_with_the_request() -> None:
        connection.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_the_request, daemon=True).start()
    del sys.modules[module]
    runpy.run_module(module, run_name="__main__", alter_sys=True)
    os._exit(0)  # Flink waits for each worker in turn, and Python would take 0.1 s to tidy up.


if __name__ == "__main__":
    _serve(sys.argv[1])
