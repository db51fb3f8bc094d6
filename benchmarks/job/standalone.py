"""A standalone cluster with one TaskManager, sized as in deploy/jobs.yaml."""

import contextlib
import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests"))
from cluster import Cluster  # noqa: E402


@contextlib.contextmanager
def standalone():
    _, _, live, *_ = YAML(typ="safe").load(ROOT / "deploy" / "jobs.yaml")["items"]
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
