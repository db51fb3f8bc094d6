"""Run a command, and note its time, the CPU of each of its processes, and their memory."""

import collections
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field

import psutil

from flink_isca.flink.rest import JobApi

FLINK_ISCA = [sys.executable, "-P", "-m", "flink_isca"]


@dataclass
class Reading:
    seconds: float = 0.0
    cpu: collections.Counter = field(default_factory=collections.Counter)  # seconds, by process
    busiest: collections.Counter = field(default_factory=collections.Counter)  # of one of them
    memory: list[int] = field(default_factory=list)  # proportional set size, every two seconds
    held_bytes: int = 0  # the most that waited for ordering
    state_bytes: int = 0  # the most in all the keys' models


def measure(command, environment=None, watched=True) -> Reading:
    """Watching memory and gauges takes about a tenth of a core, so a race is run without."""
    reading, began, next_sample = Reading(), time.perf_counter(), 0.0
    with tempfile.TemporaryFile("a+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        spent = {}
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                family = [process, *process.children(recursive=True)]
                spent |= {p.pid: (p.name(), sum(p.cpu_times()[:2])) for p in family}
                if watched and time.perf_counter() > next_sample:
                    next_sample = time.perf_counter() + 2
                    reading.memory.append(sum(p.memory_full_info().pss for p in family))
                    log.seek(0)
                    _read_gauges(reading, log.read())
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.5)
        log.seek(0)
        if process.returncode:
            sys.exit(log.read())
    reading.seconds = time.perf_counter() - began
    for name, seconds in spent.values():
        reading.cpu[name] += seconds
        reading.busiest[name] = max(reading.busiest[name], seconds)
    return reading


def _read_gauges(reading, log):
    if running := re.search(r"job (\w+) at http://(\S+)", log):
        gauges = JobApi(running[2], running[1]).metrics(r"isca\.(held_bytes|state_bytes)")
        reading.held_bytes = max(reading.held_bytes, gauges.get("held_bytes", 0))
        reading.state_bytes = max(reading.state_bytes, gauges.get("state_bytes", 0))
