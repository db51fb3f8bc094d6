"""Importing this makes a PyFlink worker fit for numba and Polars, so it must come before them."""

import contextlib
import ctypes
import gc
import os
import sys
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Flink runs a worker for each subtask, so further threads would only contend.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # By default glibc returns each batch's buffers to the system, and faults them in again.
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_M_MMAP_THRESHOLD, 32 << 20)
        tune(_M_TRIM_THRESHOLD, 128 << 20)


def _enter_worker() -> bool:
    """Whether this is one."""
    if not print.__module__.startswith("pyflink"):
        return False
    # The worker has replaced `print`, and numba looks that up in the module that defines it.
    vars(sys.modules[print.__module__]).setdefault("print", print)
    tune_process()
    return True


_enter_worker()


def settle_worker(stage: str) -> None:
    """Call this as a stage opens."""
    if not _enter_worker():
        return
    from apache_beam.runners.worker import statesampler

    # Every bundle would end by waiting for a timer thread, whose figures Flink never reads.
    statesampler.StateSampler.start = statesampler.set_current_tracker  # type: ignore[method-assign]
    gc.freeze()  # or each full collection walks all of Beam, numba and pandas
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(f"python:{stage}")  # for `top` and `ps`
