"""A standalone cluster with one TaskManager, sized as in deploy/jobs.yaml."""

import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from cluster import Cluster
from manifests import manifests


@contextlib.contextmanager
def standalone():
    live, _ = manifests("FlinkDeployment")
    options = {
        name: value
        for name, value in live["spec"]["flinkConfiguration"].items()
        if name.startswith(("state.", "taskmanager."))
    }
    options["taskmanager.memory.process.size"] = live["spec"]["taskManager"]["resource"]["memory"]
    options["env.java.default-opts.all"] = "-XX:TieredStopAtLevel=4"  # as a JVM has by default
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), options=options) as cluster,
    ):
        yield cluster.start(task_managers=1)
