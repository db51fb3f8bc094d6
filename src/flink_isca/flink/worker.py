"""Importing this makes a PyFlink worker fit for numba and Polars, so it must come before them."""

import os
import sys

if print.__module__.startswith("pyflink"):
    # The worker has replaced `print`, and numba looks that up in the module that defines it.
    vars(sys.modules[print.__module__]).setdefault("print", print)
    # Flink runs a worker for each subtask, so further threads would only contend.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
