"""All of deploy/ at work: secured brokers, S3, a schema registry, and the job as an application."""

import collections
import contextlib
import json
import tomllib

import msgspec
import numpy as np
from confluent_kafka import Producer
from manifests import manifests
from registry import LocalRegistry, record
from soak.application import PATIENCE, Application, install
from soak.brokers import Brokers, issue_secrets
from soak.object_store import BUCKET, ObjectStore
from support import assert_each_seq_once, flink_isca

from flink_isca import Consumer
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic

FEATURES = "dwell_s", "pages", "cart_rate", "basket_eur"
REGIONS = "eu", "us", "jp", "br"
_PERSONAS = np.array([[45, 4, 0.05, 8], [320, 11, 0.7, 140], [180, 28, 0.2, 25], [6, 60, 0.01, 1]])
_CUSTOMERS, _BURST, _DAY = 60, 1200, 86400


class Deployment(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._options = folder, []
        self.bursts = self.sent = 0

    def start(self):
        secrets = issue_secrets(self.folder / "secrets", "broker", "client")
        self.registry = self.enter_context(LocalRegistry())
        self.store = self.enter_context(ObjectStore(self.folder / "s3")).start()
        self.brokers = self.enter_context(Brokers(self.folder / "kafka", secrets)).start()
        self.source = Topic(self.brokers.servers, "events")
        self.output = Topic(self.brokers.servers, "summaries")

        config_map, live, _ = manifests("ConfigMap", "FlinkDeployment")
        settings = config_map["data"]["job.toml"].replace("/etc/isca-secrets", str(secrets))
        settings += f'identity_file = "{secrets / "client.pem"}"\n'
        self.config, self.reader_config = self.folder / "job.toml", self.folder / "reader.toml"
        self.config.write_text(settings)
        self.reader_config.write_text(settings.replace('"isca"', '"isca-reader"'))
        self.kafka = KafkaSettings(**tomllib.loads(settings)["kafka"])
        text = json.dumps(live).replace("kafka-kafka-bootstrap:9093", self.brokers.servers)
        text = text.replace("/etc/isca/job.toml", str(self.config))
        live = json.loads(text.replace("file:///state", "/state").replace('"/state', f'"{BUCKET}'))
        live["spec"]["flinkConfiguration"] |= self.store.flink_options
        self.job = live["spec"]["job"]
        self.add_options("--set", f"input.registry={self.registry.url}")

        home = install(self.folder / "flink")
        self.flink = Application(self.folder / "pods", live, home, self.store.environment)
        self.enter_context(self.flink).restart_zookeeper()
        self.brokers.await_replicas()
        for manifest in manifests("KafkaTopic", "KafkaUser"):
            self.brokers.apply(manifest)
        self.store.await_bucket()
        self._producer = Producer(
            {"bootstrap.servers": self.brokers.inside, "enable.idempotence": True, "log_level": 0}
            | {"topic.metadata.refresh.interval.ms": 5000, "sticky.partitioning.linger.ms": 0}
        )
        self._fields = {"region": "string", "customer": "long", "at": "double"}
        self._fields |= dict.fromkeys(FEATURES, "double")
        self.evolve_schema()
        return self

    def add_options(self, *options):
        """For the job, and for the undisturbed run."""
        self._options += options
        self.job["args"] += options

    def evolve_schema(self):
        """Later events are written with a schema that the job has not seen."""
        self._fields[f"unused_{len(self._fields)}"] = "null"
        self._write = self.registry.avro(record("Visit", **self._fields))
        self.burst()

    def burst(self):
        """A day of visits, and one unreadable record. A persona and a region come and go."""
        random, day = np.random.default_rng(self.bursts), self.bursts
        customers = random.integers(_CUSTOMERS, size=_BURST)
        personas = customers % (4 if day % 8 >= 4 else 3)
        values = _PERSONAS[personas] * random.normal(1, 0.05, (_BURST, len(FEATURES)))
        times = 1.6e9 + _DAY * (day + np.sort(random.random(_BURST)))
        regions = random.choice(REGIONS[: -1 if day % 6 == 5 else None], _BURST)
        failed = []

        def send(value):
            self._producer.produce("events", value, on_delivery=lambda e, _: e and failed.append(e))

        for row in zip(regions.tolist(), customers.tolist(), times, *values.T, strict=True):
            event = dict(zip(("region", "customer", "at", *FEATURES), row, strict=True))
            send(self._write(dict.fromkeys(self._fields) | event))
        send(b"unreadable %d" % day)
        assert (self._producer.flush(PATIENCE), failed) == (0, [])
        self.bursts, self.sent = self.bursts + 1, self.sent + _BURST

    def consumer(self, name="summaries"):
        return Consumer(Topic(self.brokers.inside, name))

    def await_output(self):
        """Wait until the summaries tell of every event. None may tell of more."""
        newest = {}
        with contextlib.closing(self.consumer().lines("summaries", follow=True)) as lines:

            def learned():
                for summary in map(json.loads, iter(lines.__next__, None)):
                    newest[summary["key"]] = summary["events"]
                return sum(newest.values()) >= self.sent

            self.flink.wait_for(learned)
        assert sum(newest.values()) == self.sent

    def run_undisturbed(self):
        """The same job on one machine, as the same Kafka user, up to the topic's present end."""
        output = Topic(self.brokers.servers, "summaries.shadow")
        arguments = "run", self.source, "--output", output, "--config", self.config, *self._options
        flink_isca(
            *arguments, "--bounded", "--checkpoints", self.folder / "state", timeout=PATIENCE
        )
        return self.consumer(output.name)

    def verify(self):
        """End the job, and compare all that it published with an undisturbed run's."""
        self.await_output()
        self.flink.stop_with_savepoint(drain=True)
        got, wanted = self.consumer(), self.run_undisturbed()
        summaries, alerts = list(got.summaries()), list(got.alerts())
        assert_each_seq_once(summaries)
        rejected = [each.where for each in got.rejected()]
        assert len(rejected) == len(set(rejected)) == self.bursts
        assert _steps(summaries) == _steps(wanted.summaries())
        assert _newest(got) == _newest(wanted)
        assert _by_key(alerts) == _by_key(wanted.alerts())
        assert len({(alert.id, alert.state) for alert in alerts}) == len(alerts)
        assert _segments(got) == _segments(wanted)
        return {
            "events": self.sent,
            "summaries": len(summaries),
            "steps": len(_steps(summaries)),
            "alert records": len(alerts),
            "entities": len(_segments(got)),
            "rejected": len(rejected),
        }


def _bits(summary):
    """The wall clock prompts some messages. They take a number, and tell the changes so far."""
    untimed = {"seq": 0, "reason": "", "changes": [], "changes_dropped": 0, "segment_changes": []}
    return msgspec.to_builtins(summary) | untimed


def _steps(summaries):
    steps = (summary for summary in summaries if summary.reason == "step")
    return list(map(_bits, sorted(steps, key=lambda summary: summary.key)))


def _newest(consumer):
    return {key: _bits(summary) for key, summary in consumer.latest().items()}


def _segments(consumer):
    return {name: (each.segment, each.label) for name, each in consumer.entities().items()}


def _by_key(alerts):
    found = collections.defaultdict(list)
    for alert in alerts:
        if alert.key or alert.type != "silent":  # that one goes by the wall clock
            found[alert.key].append(alert)
    return found
