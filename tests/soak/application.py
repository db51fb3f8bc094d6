"""A FlinkDeployment as processes on loopback, with ZooKeeper for high availability.

This stands in for Kubernetes, which restarts what dies, and for the Flink Kubernetes Operator 1.15.
The configuration and the steps of an upgrade follow that operator's `FlinkConfigBuilder`,
`ApplicationReconciler` and `AbstractFlinkService`.
"""

import collections
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError
from support import is_alive, wait_for

from flink_isca.flink.rest import JobApi
from flink_isca.java.jars import fetched
from flink_isca.java.process import LOOPBACK, ProcessLog, child, free_port, jvm

LAST_STATE = "KUBERNETES_OPERATOR_LAST_STATE"
PATIENCE = 900  # seconds, for a machine that is busy with much else
# With the Presto plugin, a folder in SeaweedFS passes for a file, and no savepoint can be resumed.
S3_PLUGIN = {
    "org.apache.flink:flink-s3-fs-hadoop:2.2.0": (
        "fe14908b4d04c2fb199bf5c9dddfa80fd6b64d7a6decb3cc8826e644c5449262"
    )
}
# The operator is built on Flink 1.20, and deletes the job's plan where that kept it.
_PLANS = "/jobgraphs"
_PYFLINKS_FOLDERS = "FLINK_HOME", "FLINK_LIB_DIR", "FLINK_OPT_DIR", "FLINK_PLUGINS_DIR"
_LOGGING = """rootLogger.level = INFO
rootLogger.appenderRef.console.ref = Console
appender.console.name = Console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss} %-5p %c{1} - %m%n
logger.kafka.name = org.apache.flink.kafka.shaded
logger.kafka.level = ERROR
"""


def install(home, python=sys.executable):
    """Flink as the image has it: that of this Python, with the connector and the S3 plugin."""
    ask = (
        "import pyflink, flink_isca.java.jars as j; print(*pyflink.__path__, *j.jars('connector'))"
    )
    shipped, *connector = map(Path, subprocess.check_output([python, "-c", ask], text=True).split())
    for copied in ("bin", "conf"):
        shutil.copytree(shipped / copied, home / copied)
    linked = {
        "lib": [*shipped.glob("lib/*"), *connector],
        "opt": shipped.glob("opt/*"),
        "plugins/s3-fs-hadoop": fetched(S3_PLUGIN, "Flink's S3 plugin"),
    }
    for folder, files in linked.items():
        (home / folder).mkdir(parents=True)
        for file in files:
            (home / folder / file.name).symlink_to(file)
    (home / "conf" / "log4j-console.properties").write_text(_LOGGING)
    (home / "python").write_text(str(python))
    return home


def operator_configuration(deployment, job, resume):
    name, spec = deployment["metadata"]["name"], deployment["spec"]
    given = spec["flinkConfiguration"]
    defaults = {
        "kubernetes.rest-service.exposed.type": "ClusterIP",
        "web.cancel.enable": "false",
        "execution.submit-failed-job-on-application-error": "true",
        "pipeline.name": name,
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "job-result-store.delete-on-commit": "false",
    }
    if spec["job"]["upgradeMode"] == "last-state":
        defaults["execution.checkpointing.interval"] = "5 min"
    results = f"{given['high-availability.storageDir']}/job-result-store/{name}/{uuid.uuid4()}"
    forced = {
        "$internal.flink.version": spec["flinkVersion"],
        "kubernetes.container.image.ref": spec["image"],
        "kubernetes.service-account": spec["serviceAccount"],
        "jobmanager.memory.process.size": spec["jobManager"]["resource"]["memory"],
        "taskmanager.memory.process.size": spec["taskManager"]["resource"]["memory"],
        "kubernetes.jobmanager.replicas": spec["jobManager"].get("replicas", 1),
        "execution.target": "kubernetes-application",
        "pipeline.jars": spec["job"]["jarURI"],
        "parallelism.default": spec["job"]["parallelism"],
        "execution.shutdown-on-application-finish": "false",
        "$internal.application.main": spec["job"]["entryClass"],
        "$internal.application.program-args": ";".join(spec["job"]["args"]),
        "kubernetes.namespace": "default",
        "kubernetes.cluster-id": name,
        "high-availability.cluster-id": name,
        "job-result-store.storage-path": results,
        "$internal.pipeline.job-id": job,
    }
    if resume:
        forced["execution.savepoint.path"] = resume
    merged = defaults | given | forced
    return {key: v for key, v in merged.items() if not key.startswith("kubernetes.operator.")}


class Application(contextlib.ExitStack):
    def __init__(self, folder, deployment, home, environment):
        super().__init__()
        self.folder, self.deployment, self.home = folder, deployment, home
        self.job, self.pods = None, {}
        self.crashes = collections.Counter()  # of pods that nobody killed
        self._environment, self._rest_ports, self._zookeeper_port = environment, {}, free_port()
        # Short, since RocksDB names its log after the whole path.
        self._scratch = self.enter_context(tempfile.TemporaryDirectory())
        self._zookeeper = self.enter_context(contextlib.ExitStack())
        self.callback(self.delete_pods)
        folder.mkdir()

    def restart_zookeeper(self):
        self._zookeeper.close()
        settings = {"dataDir": self.folder / "zookeeper", "tickTime": 3000, "forceSync": "no"}
        settings |= {"clientPortAddress": LOOPBACK, "clientPort": self._zookeeper_port}
        config = self.folder / "zoo.cfg"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        server = (
            "org.apache.flink.shaded.zookeeper3.org.apache.zookeeper.server.ZooKeeperServerMain"
        )
        java = ["-Xmx64m", "-XX:+UseSerialGC", "-Dzookeeper.admin.enableServer=false"]
        java += ["-Dzookeeper.jmx.log4j.disable=true", "-cp", f"{self.home}/lib/*"]
        running = jvm([*java, server, str(config)], ProcessLog(self.folder / "zookeeper.log"))
        self._zookeeper.callback(self._zookeeper.enter_context(running).kill)

    def deploy(self, resume=None):
        if resume != LAST_STATE:
            self.job = uuid.uuid4().hex
        with self._znodes() as (znodes, root):
            znodes.delete(root + _PLANS, recursive=True)
        spec = self.deployment["spec"]
        config = operator_configuration(self.deployment, self.job, resume) | self._on_loopback()
        (self.home / "conf" / "config.yaml").write_text(json.dumps(config, indent=0))
        for number in range(spec["jobManager"].get("replicas", 1)):
            self._start(f"jobmanager-{number}")
        for number in range(spec["job"]["parallelism"]):
            self._start(f"taskmanager-{number}")

    def stop_with_savepoint(self, drain=False):
        """Returns its path. The operator, too, tries again if the job was just restarting."""
        target = self.deployment["spec"]["flinkConfiguration"]
        request = {"targetDirectory": target["execution.checkpointing.savepoint-dir"]}
        request |= {"drain": drain, "formatType": "CANONICAL", "triggerId": uuid.uuid4().hex}

        def saved():
            self.ask("/stop", json.dumps(request).encode())
            outcome = self.ask(f"/savepoints/{request['triggerId']}").get("operation") or {}
            if "failure-cause" in outcome:
                request["triggerId"] = uuid.uuid4().hex
                self.await_checkpoint()
            return outcome.get("location")

        savepoint = self.wait_for(saved)
        self.delete_pods()
        with self._znodes() as (znodes, root):
            znodes.delete(root, recursive=True)
        return savepoint

    def suspend(self):
        """As for a last-state upgrade: the pods go, and what ZooKeeper holds stays."""
        managers = [pod for name, (pod, _) in self.pods.items() if name.startswith("jobmanager")]
        for pod in managers:
            pod.terminate()
        wait_for(lambda: not any(map(is_alive, managers)), PATIENCE)
        self.delete_pods()
        return LAST_STATE

    def delete_pods(self):
        for name in list(self.pods):
            self._end(name)

    def kill(self, name):
        self._end(name)
        if name.startswith("jobmanager"):
            self._expire_sessions(name)
        self._start(name)

    def leader(self):
        """The name of the JobManager that leads, once one does."""

        def elected():
            with contextlib.suppress(KazooException), self._znodes() as (znodes, root):
                address, _ = znodes.get(f"{root}/leader/rest_server/connection_info")
                port = re.search(rb"http://[\d.]+:(\d+)", address or b"")
                return port and self._rest_ports.get(int(port[1]))
            return None

        return self.wait_for(elected)

    def processes(self, kind):
        return [pod for name, (pod, _) in self.pods.items() if name.startswith(kind)]

    def workers(self):
        family = (p for pod in self.processes("taskmanager") for p in pod.children(recursive=True))
        with contextlib.suppress(psutil.NoSuchProcess):
            return [process for process in family if process.name().startswith("python:")]
        return []

    def ask(self, path, post=None):
        """Any JobManager answers for the leader. An empty answer means that none did."""
        for port in self._rest_ports:
            with contextlib.suppress(OSError):
                return JobApi(f"{LOOPBACK}:{port}", self.job).get(path, post)
        return {}

    def await_checkpoint(self):
        """Wait for a checkpoint that begins after this call."""
        now = time.time() * 1000

        def completed():
            time.sleep(0.7)
            assert self.ask("/status").get("status") not in ("FAILED", "CANCELED"), self.failures()
            latest = self.ask("/checkpoints").get("latest", {}).get("completed")
            return latest and latest["trigger_timestamp"] > now

        self.wait_for(completed)

    def failures(self):
        entries = self.ask("/exceptions").get("exceptionHistory", {}).get("entries", [])
        return [entry["stacktrace"] for entry in entries]

    def log(self, kind):
        logs = sorted(self.folder.glob(f"{kind}*.log*"))
        return "".join(log.read_text(errors="replace") for log in logs)

    def wait_for(self, condition):
        def holds():
            for name in [name for name, (pod, _) in self.pods.items() if not is_alive(pod)]:
                self.crashes[name.partition("-")[0]] += 1
                assert self.crashes.total() < 50, f"pods keep crashing: see {self.folder}"
                self.kill(name)
            return condition()

        return wait_for(holds, PATIENCE)

    def _start(self, name):
        script, options = "taskmanager.sh", []
        if name.startswith("jobmanager"):
            self._rest_ports[port := free_port()] = name
            job = self.deployment["spec"]["job"]
            script, options = "standalone-job.sh", [f"-Drest.port={port}"]
            options += ["--job-classname", job["entryClass"], *job["args"]]
        folders = dict.fromkeys(("FLINK_LOG_DIR", "FLINK_PID_DIR"), str(self.folder))
        # PyFlink puts its own folders in the environment of any process that looks for them.
        inherited = {name: v for name, v in os.environ.items() if name not in _PYFLINKS_FOLDERS}
        environment = inherited | self._environment | folders
        command = ["bash", str(self.home / "bin" / script), "start-foreground", *options]
        stack, log = contextlib.ExitStack(), ProcessLog(self.folder / f"{name}.log")
        process = stack.enter_context(child(command, log, environment))
        stack.callback(process.kill)
        self.pods[name] = psutil.Process(process.pid), stack

    def _end(self, name):
        self.pods.pop(name)[1].close()
        self._rest_ports = {port: own for port, own in self._rest_ports.items() if own != name}

    def _expire_sessions(self, name):
        """Do now what ZooKeeper would do after a minute. A shorter timeout hits the living too."""
        dead = {int(id_, 16) for id_ in re.findall(r"session id = (0x\w+)", self.log(name))}

        def sweep(znodes, path):
            with contextlib.suppress(NoNodeError):
                children, stat = znodes.get_children(path, include_data=True)
                for each in sorted(children, key=lambda each: each in ("leader", "latch")):
                    sweep(znodes, f"{path}/{each}")
                if stat.ephemeralOwner in dead:
                    znodes.delete(path)

        with self._znodes() as (znodes, root):
            sweep(znodes, root)

    @contextlib.contextmanager
    def _znodes(self):
        znodes = KazooClient(f"{LOOPBACK}:{self._zookeeper_port}")
        znodes.start(PATIENCE)
        try:
            yield znodes, f"/flink/{self.deployment['metadata']['name']}"
        finally:
            znodes.stop()
            znodes.close()

    def _on_loopback(self):
        """All that differs from a pod."""
        shipped = Path(self.home, "lib", next(self.home.glob("lib/flink-dist*")).name).resolve()
        opens = re.findall(r"--add-\S+", (shipped.parents[1] / "conf/config.yaml").read_text())
        hosts = "rest.address", "rest.bind-address", "jobmanager.rpc.address", "taskmanager.host"
        hosts += "jobmanager.bind-host", "taskmanager.bind-host"
        python = (self.home / "python").read_text()
        return dict.fromkeys(hosts, LOOPBACK) | {
            "env.java.default-opts.all": " ".join(o for o in opens if "jdk.compiler" not in o),
            "env.java.opts.all": "-XX:+UseSerialGC -Xmn64m -Dcom.amazonaws.sdk.disableEc2Metadata",
            "python.executable": python,
            "python.client.executable": python,
            "io.tmp.dirs": self._scratch,
            "metrics.reporters": "none",
            "high-availability.type": "zookeeper",
            "high-availability.zookeeper.quorum": f"{LOOPBACK}:{self._zookeeper_port}",
            "high-availability.zookeeper.path.jobgraphs": _PLANS,
            "high-availability.zookeeper.client.max-retry-attempts": "20",
            "heartbeat.interval": "2s",
            "web.refresh-interval": "500ms",
        }
