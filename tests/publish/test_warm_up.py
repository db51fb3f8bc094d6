import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys

from numba.core.dispatcher import Dispatcher
from rig import Rig
from support import blob_events

from flink_isca.publish.warm_up import warm_up

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("flink_isca")]
    kernels = [k for m in modules for k in vars(m).values() if isinstance(k, Dispatcher)]
    return {(kernel.__name__, str(types)) for kernel in kernels for types in kernel.signatures}

warm_up()
ready = compiled()
events = blob_events(30_000, ["eu"]) + blob_events(1, ["us"]) + blob_events(3, ["jp"])
events += [event | {"a": 50, "b": None} for event in blob_events(3000, ["eu"], first_time=1.6001e9)]
rig = Rig({"input.id": "at", "model.max_clusters": 30}, shadow={"model.scale": "cosine"})
for start in range(0, len(events), 5000):
    rig.give(events[start : start + 5000], start)
    rig.tick(start, silence=7)
rig.tick(10**9)
assert len(ready) > 8 and compiled() == ready, compiled() - ready
"""


def test_a_worker_needs_no_kernel_that_was_not_compiled_beforehand():
    tests = Path(__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tests, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
