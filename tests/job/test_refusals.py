"""What cannot work is refused with one clear message, before any job starts."""

import psutil
import pytest
from commands import refusal
from kafka import KafkaAdminClient
from kafka.protocol.api_key import ApiKey
from support import EVENT_OPTIONS, Record, blob_events, failure, send

from flink_isca.java.process import free_port
from flink_isca.kafka import client


@pytest.fixture(scope="module")
def source(topic):
    address = topic()
    send(address, [Record(event | {"user_id": 7}) for event in blob_events(5)])
    return address


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.max_cluster=5", "Did you mean model.max_clusters?"),
        ("model.max_clusters=0", "model.max_clusters: Expected int >= 1, got 0"),
        ("model.half_life=soon", "got 'soon'"),
        ("max_radius=1", "Did you mean model.max_radius?"),
        ("nonsense", "Expected section.name=value"),
        ("kafka.properties.ssl.key.password=hunter2", "would put a secret in the job's plan"),
        ("kafka.mechanism=OAUTHBEARER", "'SCRAM-SHA-512', got 'OAUTHBEARER'"),
        ("kafka.properties.sasl.mechanism=OAUTHBEARER", "OAUTHBEARER is not supported"),
        ("kafka.properties.sasl.mechanism=AWS_MSK_IAM", "AWS_MSK_IAM is not supported"),
        ("kafka.properties.security.protocol=SSL", "Set only security"),
        ("kafka.properties.auto.offset.reset=latest", "choose a first start with --from"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    assert message in refusal("run", "in.jsonl", "--output", "out", "--set", setting)


def test_an_unreachable_broker_is_named_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_CONNECT_MS", 500)
    address = f"kafka://127.0.0.1:{free_port()}/events"
    message = refusal("run", address, "--output", tmp_path)
    assert "No Kafka broker answered" in message
    assert "ECONNREFUSED" in message


def test_a_missing_topic_is_named_and_not_created(topic, tmp_path):
    missing = topic(0)
    assert f"has no topic '{missing.name}'" in refusal("run", missing, "--output", tmp_path)
    assert f"has no topic '{missing.name}'" in refusal("consume", missing)


def test_a_topic_without_features_gets_a_suggestion(source, tmp_path):
    assert refusal("run", source, "--output", tmp_path).endswith("--features a,b,c\n")


def test_missing_java_is_named(source, tmp_path, monkeypatch):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", "")
    assert "no Java" in refusal("run", source, "--output", tmp_path, *EVENT_OPTIONS)


def test_a_jvm_that_cannot_start_says_why(source, tmp_path):
    run = ["run", source, "--output", tmp_path, *EVENT_OPTIONS]
    message = failure(*run, "--set", "flink.env.java.opts.all=-Xmx1nonsense")
    assert "Flink did not start" in message
    assert "Invalid maximum heap size" in message


def test_a_refusal_leaves_no_process_behind(topic, tmp_path):
    before = psutil.Process().children(recursive=True)
    assert "has no topic" in refusal("run", topic(0), "--output", tmp_path)
    assert psutil.Process().children(recursive=True) == before


def test_a_message_that_could_not_fit_is_refused_with_a_budget_that_would(source, topic):
    features = ",".join(f"f{number}" for number in range(256))
    message = refusal("run", source, "--output", topic(), "--features", features)
    assert "set model.max_clusters to" in message
    assert "max.message.bytes" in message


def test_a_transaction_timeout_above_the_brokers_is_refused(source, topic):
    run = ["run", source, "--output", topic(0), *EVENT_OPTIONS]
    assert "allows at most 900s" in refusal(*run, "--set", "kafka.transaction_timeout=1h")


def test_a_broker_that_cannot_list_transactions_is_refused(source, topic, monkeypatch):
    """Kafka 2.8 lacks that request, the only one that is looked for."""
    offered = KafkaAdminClient.api_versions
    old = {ApiKey.ListTransactions}
    monkeypatch.setattr(KafkaAdminClient, "api_versions", lambda admin: offered(admin).keys() - old)
    assert "from 3.0 on" in refusal("run", source, "--output", topic(0), *EVENT_OPTIONS)


def test_a_checkpoint_interval_that_a_transaction_would_not_outlast_is_refused(source, topic):
    run = ["run", source, "--output", topic(0), *EVENT_OPTIONS]
    assert "at most a quarter" in refusal(*run, "--set", "job.checkpoint_interval=20m")


def test_a_start_without_state_onto_summaries_is_refused(source, topic):
    output = topic()
    send(output, [Record(b"{}", key=b"eu")])
    assert "--force" in failure("run", source, "--output", output, *EVENT_OPTIONS)


def test_a_read_only_disk_is_named(source, disk):
    output = disk("ro") / "out"
    message = refusal("run", source, "--output", output, *EVENT_OPTIONS)
    assert f"Cannot write to {output}" in message
    assert "Read-only file system. Make it writable" in message


def test_a_job_may_not_read_its_own_output(source):
    assert "both the input and an output" in refusal("run", source, "--output", source)
