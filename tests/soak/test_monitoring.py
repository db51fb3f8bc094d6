"""Prometheus scrapes a job on a cluster. Each rule fires in its own fault, and in no other."""

import contextlib
import functools
import json
import random
import re
import subprocess
import threading
import time
from collections import Counter

import confluent_kafka
import pytest
from cluster import Cluster
from kafka import TopicPartition
from manifests import DEPLOY
from soak.prometheus import RULES, SPEED, Prometheus
from support import FEATURES, PLAIN, Record, blob_events, send, wait_for
from trial import OnCluster, Trial

from flink_isca import Consumer
from flink_isca.java.jars import jars
from flink_isca.java.process import find_java, free_port
from flink_isca.kafka import client
from flink_isca.kafka.topic import Topic

pytestmark = pytest.mark.flink

OWN = "flink_taskmanager_job_task_operator_isca_"
FIVE_MINUTES = 300 / SPEED
FAULTS = {}  # by the rule that each must fire


class Scene(contextlib.ExitStack):
    """The live job of deploy/jobs.yaml by name, with events that keep coming."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.chance = folder, random.Random(0)
        self.trial = trial = self.enter_context(Trial(folder))
        live = Topic(trial.output.servers, "summaries")
        trial.arguments[trial.arguments.index(trial.output)] = live
        trial.output, trial.consumer, trial.partitions = live, Consumer(live), 2
        trial.arguments += ["--set", "model.max_radius=0.5"]
        trial.start()
        self._port, reporter = free_port(), "metrics.reporter.prom"
        factory = "org.apache.flink.metrics.prometheus.PrometheusReporterFactory"
        options = {f"{reporter}.factory.class": factory, f"{reporter}.port": self._port}
        self.cluster = self.enter_context(Cluster(folder, options=options)).start()
        self.job = OnCluster(trial, self.cluster, self.chance)
        self.spoil, self.flowing, self._over = Record, threading.Lock(), threading.Event()
        (feeder := threading.Thread(target=self._feed)).start()
        self.callback(feeder.join)
        self.callback(self._over.set)
        wait_for(trial.learned, 240)

    def prometheus(self):
        return Prometheus(self.folder, [self._port, *self.cluster.task_managers])

    def event(self, **changes):
        return blob_events(1, first_time=time.time())[0] | changes

    def restart(self):
        """By the death of a worker."""

        def restarts():
            answer = self.cluster.get(f"/jobs/{self.job.job}/metrics?get=numRestarts")
            return int(answer[0]["value"]) if answer else 0

        before = restarts()
        self.job.kill_worker()
        wait_for(lambda: restarts() > before)
        self.job.settle()

    def _feed(self):
        while not self._over.wait(1):
            with self.flowing:
                events = blob_events(
                    60, seed=self.chance.getrandbits(32), first_time=time.time(), step=0
                )
                send(self.trial.source, map(self.spoil, events))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with Scene(tmp_path_factory.mktemp("monitoring")) as scene:
        yield scene


def fault_for(rule):
    """Declares a generator that starts Prometheus, causes the fault, yields, and mends it."""
    return lambda cause: FAULTS.setdefault(rule, contextlib.contextmanager(cause))


@fault_for("IscaRejectingRecords")
def a_tenth_of_the_records_are_bad(scene, watch):
    watch()
    scene.spoil = lambda event: Record(b"bad" if scene.chance.random() < 0.1 else event)
    yield
    scene.spoil = Record


@fault_for("IscaBudgetTooSmall")
def the_events_scatter(scene, watch):
    watch()

    def scattered(event):
        return Record(event | {name: scene.chance.uniform(-30, 30) for name in FEATURES})

    scene.spoil = scattered
    yield
    scene.spoil = Record


@fault_for("IscaStrayEventTimes")
def a_device_has_a_wrong_clock(scene, watch):
    prometheus = watch()
    send(scene.trial.source, [Record(scene.event(at=time.time() + 20 * 3600))])
    yield
    assert prometheus.value(f"sum({OWN}stray_times)") == 1


@fault_for("IscaStrayRecordTimes")
def a_producer_has_a_wrong_clock(scene, watch):
    prometheus = watch()
    send(scene.trial.source, [Record(scene.event(), 0, int(time.time() + 3000) * 1000)])
    yield
    assert prometheus.value(f"sum({OWN}stray_record_times)") == 1


@fault_for("IscaLateRecords")
def a_partition_that_was_given_up_on_gets_old_records(scene, watch):
    watch()
    before = int(time.time() - 60) * 1000
    send(scene.trial.source, [Record(scene.event(), 1, before) for _ in range(20)])
    yield


@fault_for("IscaNotCheckpointing")
def a_worker_hangs(scene, watch):
    watch()
    # The stages share it, and it has the name of the last to open.
    worker = next(p for p, _ in scene.cluster.workers() if p.name().startswith("python:"))
    worker.suspend()
    yield
    worker.resume()
    scene.job.settle()


@fault_for("IscaRestarting")
def workers_keep_dying(scene, watch):
    watch()
    for _ in range(3):
        scene.restart()
    yield


@fault_for("IscaInputLost")
def the_broker_deletes_records_while_the_job_is_stopped(scene, watch):
    source = scene.trial.source
    with scene.flowing, client.admin(source, PLAIN) as admin:
        for _ in range(2):
            scene.job.settle()
        savepoint = scene.cluster.stop(scene.job.job)
        send(source, [Record(scene.event()) for _ in range(123)])
        admin.delete_records({TopicPartition(source.name, 0): -1})
    scene.job.job = scene.cluster.submit(*scene.job.arguments, savepoint=savepoint)
    prometheus = watch()  # so its first scrape may already show the loss
    yield
    assert prometheus.value(f"sum({OWN}input_lost)") == 123
    assert prometheus.value(f'sum({OWN}partition_lost_records{{partition="0"}})') == 123
    assert prometheus.value(f'sum({OWN}type_alerts_raised{{type="input_lost"}})') == 1
    scene.job.rescale(parallelism=1)


@fault_for("IscaSummariesMayBeLost")
def an_outage_outlasts_the_transaction(scene, watch):
    scene.job.rescale("--set", "kafka.transaction_timeout=60s", parallelism=1)
    scene.job.settle()
    watch()
    scene.restart()  # So short a timeout leaves no time for any outage.
    yield
    scene.job.rescale(parallelism=1)


@fault_for("IscaFallingBehind")
def a_flood_meets_a_quota(scene, watch):
    watch()
    source = scene.trial.source
    broker = [find_java(), "-cp", ":".join(map(str, jars("broker"))), "kafka.admin.ConfigCommand"]
    quota = ["--alter", "--add-config", "consumer_byte_rate=20000", "--entity-type", "clients"]
    quota += ["--entity-default", "--bootstrap-server", source.servers]
    subprocess.run([*broker, *quota], check=True, capture_output=True)
    options = {"bootstrap.servers": source.servers, "compression.type": "lz4"}
    producer = confluent_kafka.Producer(options)
    with scene.flowing:
        record = json.dumps(scene.event())
        for _ in range(120):
            for _ in range(50_000):
                producer.produce(source.name, record)
            producer.flush()
    yield


@fault_for("IscaJobMissing")
def the_live_job_ends_beside_its_shadow(scene, watch):
    prometheus = watch()
    source, output = scene.trial.source, scene.trial.output
    shadow = [output.beside("shadow") if word == output else word for word in scene.trial.arguments]
    scene.cluster.flink("cancel", scene.job.job)
    with client.admin(source, PLAIN) as admin:
        admin.delete_records({TopicPartition(source.name, 0): -1})
    scene.cluster.submit(*shadow)
    yield
    assert prometheus.query('flink_jobmanager_job_numRestarts{job_name=~".*shadow"}')


def test_every_rule_has_a_fault():
    assert FAULTS.keys() == {rule["alert"] for rule in RULES}


def test_a_restore_fires_nothing_even_with_no_input_after_it(scene):
    with scene.prometheus() as prometheus, scene.flowing:
        scene.restart()
        time.sleep(FIVE_MINUTES)
        assert prometheus.fired() | prometheus.active() == set()


def test_the_metrics_count_the_alerts_that_were_published(scene):
    before = len(list(scene.trial.consumer.alerts()))
    with scene.prometheus() as prometheus:

        def counts():
            names = f'{{__name__=~"{OWN}type_alerts_.*"}}'
            found = Counter()
            for series in prometheus.query(names):
                state = series["metric"]["__name__"].rpartition("_")[2]
                found[series["metric"]["type"], state] += int(series["value"][1])
            return found

        def published():
            alerts = list(scene.trial.consumer.alerts())[before:]
            return Counter((alert.type, alert.state) for alert in alerts)

        start = wait_for(counts)
        with scene.flowing:
            usual = blob_events(20_000, ["eu"], first_time=time.time(), step=0)
            send(scene.trial.source, [*map(Record, usual), *[Record(usual[0] | {"a": 25})] * 300])
        wait_for(lambda: (alerts := published()) and counts() - start == alerts)


def test_each_query_of_the_dashboard_finds_the_job(scene):
    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    (choice,) = (v["query"] for v in dashboard["templating"]["list"] if v["name"] == "job")
    series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", choice).groups()
    with scene.prometheus() as prometheus:
        (job,) = {found["metric"][label] for found in prometheus.query(series)}
        queries = {
            (panel["title"], target["legendFormat"]): target["expr"]
            .replace("$job", job)
            .replace("$__rate_interval", "1m")
            for panel in dashboard["panels"]
            for target in panel["targets"]
        }
        time.sleep(20)
        values = {name: prometheus.value(query) for name, query in queries.items()}
    assert [name for name, value in values.items() if value is None] == []
    assert values["Keys and clusters", "keys"] == 3
    assert values["Events a second", "accepted"] > values["Events a second", "rejected"] == 0
    assert values["Checkpoints a minute", "completed"] > 0


@pytest.mark.parametrize("rule", FAULTS)
def test_a_rule_fires_in_its_own_fault_alone(scene, rule):
    with contextlib.ExitStack() as stack:
        watch = functools.cache(lambda: stack.enter_context(scene.prometheus()))
        stack.enter_context(FAULTS[rule](scene, watch))
        prometheus = watch()
        wait_for(lambda: rule in prometheus.fired(), 240)
        time.sleep(6)
        assert prometheus.fired() | prometheus.active() == {rule}
