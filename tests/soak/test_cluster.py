"""The installed package on a session cluster, with the settings of deploy/ and SASL's PLAIN."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from cluster import Cluster
from manifests import manifests
from soak.brokers import PASSWORD, issue_secrets
from support import Record, flink_isca, send, wait_for
from trial import BUDGET, OnCluster, Trial

from flink_isca.kafka.settings import KafkaSettings

pytestmark = pytest.mark.flink

ROOT = Path(__file__).parents[2]


@pytest.fixture
def installed(tmp_path):
    """A Python that has a wheel of the project, and borrows this one's libraries."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    install = ["--python", python, "install", "--no-deps", *tmp_path.glob("*.whl")]
    subprocess.run([*pip, *install], check=True)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(pytest.__file__).parents[1]))
    # All kernels would take a minute to compile. One shows as well that a worker can do it.
    but = shutil.ignore_patterns("*.pyc", "block_encoding.*")
    for compiled in (ROOT / "flink_isca").rglob("__pycache__"):
        target = packages / compiled.relative_to(ROOT)
        shutil.copytree(compiled, target, ignore=but, dirs_exist_ok=True)
    return python


def sasl_ssl(secrets):
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    users = f'username="isca" password="{PASSWORD}" user_isca="{PASSWORD}";'
    return {
        "listener.security.protocol.map": "CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f"{login} {users}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(secrets / "broker.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(secrets / "ca.pem"),
    }


def test_a_secured_job_survives_faults_and_an_upgrade_and_tells_no_secret(tmp_path, installed):
    secrets = issue_secrets(tmp_path / "secrets", "broker")
    config_map, live, _ = manifests("ConfigMap", "FlinkDeployment")
    config = tmp_path / "job.toml"
    settings = config_map["data"]["job.toml"].replace("SCRAM-SHA-512", "PLAIN")
    config.write_text(settings.replace("/etc/isca-secrets", str(secrets)))
    kafka = KafkaSettings(**tomllib.loads(config.read_text())["kafka"])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PATH": f"{installed.parent}:{os.environ['PATH']}", "ISCA_PASSWORD": PASSWORD}
    options = {
        name: value
        for name, value in live["spec"]["flinkConfiguration"].items()
        if name.startswith(("state.", "taskmanager.memory.segment", "web."))
    }

    with (
        Trial(tmp_path, kafka, sasl_ssl(secrets)) as trial,
        Cluster(tmp_path, installed, options, environment) as cluster,
    ):
        here = {
            "kafka://kafka-kafka-bootstrap:9093/events": trial.source,
            "kafka://kafka-kafka-bootstrap:9093/summaries": trial.output,
            "/etc/isca/job.toml": config,
            "/state/live": tmp_path / "state",
        }
        assert live["spec"]["job"]["args"][:2] == ["-pym", "flink_isca"]
        trial.arguments = [here.get(word, word) for word in live["spec"]["job"]["args"][2:]]
        trial.arguments += ["--key", "key", "--features", "a,b,c"]
        trial.arguments += ["--set", f"model.max_clusters={BUDGET}"]
        job = OnCluster(trial.start(), cluster.start(), random.Random(0))
        worker, _ = cluster.workers()[0]
        assert worker.cmdline()[0] == str(installed)
        for metrics_port, manager in cluster.task_managers.items():
            served = (each.laddr for each in manager.net_connections() if each.status == "LISTEN")
            assert all(at.ip.endswith("127.0.0.1") or at.port == metrics_port for at in served)

        trial.burst()
        send(trial.source, [Record(b"not JSON")], kafka)
        trial.verify()
        prefix = "flink_taskmanager_job_task_operator_isca_"
        expected = {"accepted": 2000, "rejected": 1, "late": 0, "forced_merges": 0}
        expected |= {"clusters": 8 * BUDGET, "summaries": len(list(trial.consumer.summaries()))}
        alerts = (ROOT / "deploy" / "alerts.yaml").read_text()

        def one_scrape_shows_it_all():
            metrics = cluster.metrics()
            return (
                all(metrics.get(prefix + name) == count for name, count in expected.items())
                and all(metrics.get(prefix + name, 0) > 0 for name in ("merges", "state_bytes"))
                and set(re.findall(r"flink_taskmanager_\w+", alerts)) <= metrics.keys()
            )

        wait_for(one_scrape_shows_it_all, 60)

        # These events are in a checkpoint, but still held, when their TaskManager dies.
        trial.burst()
        job.settle()
        job.kill_task_manager()
        trial.verify()

        trial.burst()
        (tmp_path / "candidate.toml").write_text("[model]\nmax_clusters = 2")  # of three personas
        config.write_text(
            re.sub("password_file.*", 'password_env = "ISCA_PASSWORD"', config.read_text())
        )
        job.rescale("--shadow", tmp_path / "candidate.toml", parallelism=3)
        trial.burst()
        trial.verify()
        compared = flink_isca(
            "compare", trial.output, "--config", config, "--json", env=environment
        )
        assert json.loads(compared.stdout)["verdict"] == "worse"

        pages = ["", "/plan", "/config", "/jobmanager/config", "/exceptions"]
        shown = [json.dumps(cluster.get(f"/jobs/{job.job}{page}")) for page in pages]
        assert "learn" in shown[1]
        for output in ("summaries", "rejected", "shadow"):
            shown += [line.decode() for line in trial.consumer.lines(output) if line]
        wrong = environment | {"ISCA_PASSWORD": "wrong"}
        refused = flink_isca("consume", trial.output, "--config", config, env=wrong, check=False)
        assert "the password of 'isca'" in refused.stderr

    logs = [*tmp_path.glob("*.log"), *tmp_path.glob("*.out"), *tmp_path.glob("state/**/_metadata")]
    assert len(logs) > 5
    for text in [*shown, *(log.read_text(errors="replace") for log in logs)]:
        assert PASSWORD not in text
