"""A standalone Flink cluster: a JobManager and TaskManagers, as separate processes on loopback."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
from pyflink.find_flink_home import _find_flink_home
from support import wait_for

from flink_isca.flink.rest import JobApi
from flink_isca.java.process import LOOPBACK, ProcessLog, child, free_port

FLINK = Path(_find_flink_home())


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, python=sys.executable, options=None, environment=None):
        """Jobs run on the flink-isca that `python` has."""
        super().__init__()
        self.folder, self.rest = folder, f"{LOOPBACK}:{free_port()}"
        self.task_managers = {}  # by the port of their metrics
        shutil.copytree(FLINK / "conf", folder / "conf")
        shipped = (FLINK / "conf" / "config.yaml").read_text()
        opens = " ".join(re.findall(r"--add-\w+=\S+", shipped))
        hosts = ("rest.address", "rest.bind-address", "jobmanager.rpc.address", "taskmanager.host")
        config = dict.fromkeys([*hosts, "jobmanager.bind-host", "taskmanager.bind-host"], LOOPBACK)
        config |= {
            "env.java.opts.all": opens,
            "env.java.default-opts.all": "-XX:TieredStopAtLevel=1",  # starts sooner
            "rest.port": self.rest.partition(":")[2],
            "jobmanager.rpc.port": free_port(),
            "jobmanager.memory.process.size": "1g",
            "taskmanager.memory.process.size": "2g",
            "taskmanager.numberOfTaskSlots": 2,
            # Short, since RocksDB names its log after the whole path.
            "io.tmp.dirs": self.enter_context(tempfile.TemporaryDirectory()),
            "heartbeat.interval": "1s",
            "web.refresh-interval": "500ms",
            "metrics.fetcher.update-interval": "500ms",
            "python.executable": str(python),
            "python.client.executable": str(python),
        }
        (folder / "conf" / "config.yaml").write_text(json.dumps(config | (options or {}), indent=0))
        self.environment = dict(environment or os.environ)
        self.environment |= {"FLINK_CONF_DIR": str(folder / "conf"), "FLINK_LOG_DIR": str(folder)}
        self.environment["FLINK_PID_DIR"] = str(folder)

    def start(self, task_managers=2):
        self._daemon("jobmanager")
        for _ in range(task_managers):
            self.add_task_manager()
        wait_for(lambda: self.get("/overview").get("taskmanagers") == task_managers)
        return self

    def add_task_manager(self):
        port, reporter = free_port(), "-Dmetrics.reporter.prom"
        factory = "org.apache.flink.metrics.prometheus.PrometheusReporterFactory"
        options = f"{reporter}.factory.class={factory}", f"{reporter}.port={port}"
        self.task_managers[port] = psutil.Process(self._daemon("taskmanager", *options).pid)

    def workers(self):
        """Each running Python worker, with the port of its TaskManager."""
        return [
            (process, port)
            for port, manager in self.task_managers.items()
            for process in manager.children(recursive=True)
            if process.name().startswith("python")
        ]

    def replace_task_manager(self, port):
        self.task_managers.pop(port).kill()
        self.add_task_manager()

    def command(self, *arguments):
        return ["bash", FLINK / "bin" / "flink", *map(str, arguments)]

    def flink(self, *arguments):
        return subprocess.run(
            self.command(*arguments),
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def submit(self, *arguments, savepoint=None):
        """Returns the id of the job, once it runs."""
        resume = ["--fromSavepoint", savepoint] if savepoint else []
        done = self.flink("run", "--detached", *resume, "--pyModule", "flink_isca", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        job = re.search(r"JobID (\w+)", done.stdout)[1]
        self.await_checkpoint(job)
        return job

    def stop(self, job):
        """Returns the path of the savepoint."""
        done = self.flink("stop", "--type", "native", "--savepointPath", self.folder, job)
        assert done.returncode == 0, done.stdout + done.stderr
        return re.search(r"Path: (\S+)", done.stdout)[1]

    def await_checkpoint(self, job):
        """Wait for a checkpoint that begins after this call."""
        api = JobApi(self.rest, job)

        def history():
            assert api.get("")["state"] != "FAILED", api.failures()[0]["stacktrace"]
            return self.get(f"/jobs/{job}/checkpoints").get("history", [])

        def completed():
            return [entry for entry in history() if entry["status"] == "COMPLETED"]

        now = time.time() * 1000
        wait_for(lambda: any(entry["trigger_timestamp"] > now for entry in completed()), 240)

    def metrics(self):
        """The job's own metrics as Prometheus gets them, summed over subtasks."""
        totals = {}
        for port in self.task_managers:
            page = _fetch(f"{LOOPBACK}:{port}/metrics")
            for name, value in re.findall(r"^(flink_\w+)\{.*\} (\S+)$", page, re.MULTILINE):
                totals[name] = totals.get(name, 0) + float(value)
        return totals

    def get(self, path):
        return json.loads(_fetch(self.rest + path) or "{}")

    def _daemon(self, name, *options):
        command = ["bash", str(FLINK / "bin" / f"{name}.sh"), "start-foreground", *options]
        log = ProcessLog(self.folder / f"{name}.out")
        return self.enter_context(child(command, log, self.environment))


def _fetch(address):
    with (
        contextlib.suppress(OSError),
        urllib.request.urlopen(f"http://{address}", timeout=20) as page,
    ):
        return page.read().decode()
    return ""
