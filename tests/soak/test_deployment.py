"""The manifests in deploy/, through the operator's upgrades and a JobManager's failovers."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
from soak.application import LAST_STATE, PATIENCE, install
from soak.brokers import PASSWORD
from soak.deployment import REGIONS, Deployment
from support import PLAIN, Background, failure, flink_isca, listening, wait_for
from webhook import Receiver

from flink_isca.java.process import LOOPBACK, free_port
from flink_isca.kafka import outputs
from flink_isca.kafka.topic import Topic
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load

pytestmark = pytest.mark.flink


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as deployment:
        deployment.start().job["parallelism"] = 1
        yield deployment


def go_on(deployment):
    deployment.burst()
    deployment.flink.await_checkpoint()
    deployment.burst()


def parallelism(flink):
    return max(
        vertex["parallelism"] for vertex in flink.wait_for(lambda: flink.ask(""))["vertices"]
    )


def test_upgrades_and_failovers_do_not_show(deployment):
    flink, brokers = deployment.flink, deployment.brokers
    flink.deploy()
    go_on(deployment)
    deployment.await_output()
    assert flink.workers()
    assert set().union(*map(listening, flink.processes(""))) == {LOOPBACK}

    # An upgrade by savepoint, which the operator deletes later on.
    savepoint = flink.stop_with_savepoint()
    assert savepoint.startswith("s3://")
    deployment.job["args"] += ["--savepoint", "s3://isca/of-the-first-start"]
    flink.deploy(savepoint)
    go_on(deployment)
    deployment.store.delete(savepoint)

    # The command runs again while no broker answers, and with settings that it could not read.
    settings = deployment.config.read_text()
    deployment.config.write_text("[half of an edit")
    with brokers.frozen():
        flink.kill(flink.leader())
        flink.wait_for(
            lambda: (
                "Python Process Exited"
                in flink.log(flink.leader()).partition("Flink has recovered the job")[2]
            )
        )
    deployment.config.write_text(settings)
    go_on(deployment)

    # A last-state upgrade. It begins in an outage, and one broker stays down to the end.
    brokers.await_replicas()
    assert flink.suspend() == LAST_STATE
    deployment.job["parallelism"] = 2
    with brokers.frozen():
        flink.deploy(LAST_STATE)
        flink.wait_for(lambda: "Trying again." in flink.log("jobmanager"))
    brokers.await_replicas()
    brokers.kill(1)
    go_on(deployment)
    assert parallelism(flink) == 2

    for _ in range(6):
        deployment.burst()
    reader = deployment.output, "--config", deployment.reader_config
    with Background("serve", *reader, "--port", port := free_port()) as serve:

        def api(path):
            with (
                contextlib.suppress(OSError),
                urlopen(f"http://{LOOPBACK}:{port}/api/{path}") as page,
            ):
                return json.load(page)

        serve.wait_for(lambda: len(api("keys") or ()) == len(REGIONS) and api("alerts"), PATIENCE)
        serve.wait_for(lambda: api("status")["state"] == "live" and not api("status")["notices"])
    shown = [str(flink.ask(page)) for page in ("/plan", "/config", "/jobmanager/config")]
    assert deployment.verify()["alert records"]
    assert not flink.crashes["jobmanager"]
    assert not any(PASSWORD in text for text in [*shown, flink.log("")])

    # A second bounded run has the first one's offsets to delete.
    deployment.burst()
    latest = deployment.run_undisturbed().latest()
    assert sum(summary.events for summary in latest.values()) == deployment.sent

    reader = *reader, "--bounded"
    lines = flink_isca("consume", *reader, "--json").stdout.splitlines()
    assert len(lines) == len(list(deployment.consumer().summaries()))
    with Receiver() as hook:
        flink_isca("notify", *reader, "--webhook", hook.url)
        in_force = {(each.id, each.state) for each in deployment.consumer().alerts_in_force()}
        assert set(hook.seen) == in_force


def test_a_savepoint_of_flink_2_2_resumes_on_2_3(deployment):
    flink = deployment.flink
    deployment.add_options("--entity", "customer")
    flink.deploy()
    go_on(deployment)
    deployment.await_output()
    savepoint = flink.stop_with_savepoint()

    flink.home = install(deployment.folder / "flink-2.3", os.environ["FLINK_ISCA_PYTHON_2_3"])
    flink.deployment["spec"]["flinkVersion"] = "v2_3"
    flink.deploy(savepoint)
    go_on(deployment)
    assert re.search(r"Version: 2\.3\.", flink.log("taskmanager"))
    assert set().union(*map(listening, flink.processes(""))) == {LOOPBACK}
    flink.kill(flink.leader())
    go_on(deployment)
    flink.deploy(flink.suspend())
    go_on(deployment)
    assert all(deployment.verify().values())
    assert not flink.crashes["jobmanager"]


def test_the_brokers_refuse_what_the_manifests_do_not_grant(deployment):
    def refusal(*arguments, edit=("", "")):
        (config := deployment.folder / "edited.toml").write_text(
            re.sub(*edit, deployment.config.read_text())
        )
        return failure(*arguments, "--config", config, timeout=PATIENCE)

    consume = "consume", deployment.output, "--bounded"
    to_encrypted = ["openssl", "pkcs8", "-topk8", "-passout", f"pass:{PASSWORD}"]
    identity = Path(deployment.kafka.identity_file)
    plain = identity.read_bytes()
    certificate = plain[plain.index(b"-----BEGIN CERTIFICATE") :]
    identity.write_bytes(subprocess.check_output(to_encrypted, input=plain) + certificate)
    unlock = f"kafka.properties.ssl.key.password=${{dir:{identity.parent}:password}}"
    flink_isca(*consume, "--config", deployment.config, "--set", unlock)
    identity.write_bytes(plain)
    assert "No Kafka broker answered" in refusal(*consume, edit=("identity_file.*", ""))
    assert "the password of 'nobody'" in refusal(*consume, edit=('"isca"', '"nobody"'))
    run = "run", deployment.source, "--set", f"input.registry={deployment.registry.url}"
    other = Topic(deployment.brokers.servers, "other")
    assert "denied access" in refusal(*run, "--output", other)


def test_a_topic_that_the_job_creates_outlasts_a_broker(deployment):
    """The brokers' own default is one replica."""
    deployment.brokers.kill(2)
    with deployment.brokers.admin() as admin:
        wait_for(lambda: any(each["is_fenced"] for each in admin.describe_cluster()["brokers"]))
    settings = load(overrides={"input.features": "a,b"})
    outputs.prepare(Topic(deployment.brokers.inside, "new"), KeyOperator(settings).outputs, PLAIN)
    with deployment.brokers.admin() as admin:
        created = admin.describe_topics(["new", "new.rejected", "new.alerts"])
    assert [len(topic["partitions"][0]["replica_nodes"]) for topic in created] == [3, 3, 3]
