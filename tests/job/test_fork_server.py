"""The program that an embedded Flink is given as its Python."""

import subprocess
import sys
from pathlib import Path

import psutil

from flink_isca.flink.fork_server import fork_server

WORKER = ["-m", "pyflink.fn_execution.beam.beam_boot", "--id=1"]


def test_it_acts_as_python_with_or_without_its_server():
    def run(*arguments):
        done = subprocess.run([python, *arguments], capture_output=True, text=True, timeout=200)
        return done.stdout

    with fork_server() as ready:
        python = Path(ready())
        assert run("-c", "import sys; print(sys.prefix)").strip() == sys.prefix
        (server,) = (p for p in psutil.Process().children() if str(python.parent) in p.cmdline())
        assert server.status() != psutil.STATUS_ZOMBIE
        assert "No provision endpoint" in (forked := run(*WORKER))
        server.kill()
        server.wait()
        assert run(*WORKER) == forked
