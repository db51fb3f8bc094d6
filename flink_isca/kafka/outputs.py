"""Make a job's output topics ready, and refuse what they could not carry."""

import bisect
import contextlib
import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from kafka.admin import ConfigResource
from kafka.errors import AuthorizationError, TopicAlreadyExistsError
from kafka.protocol.api_key import ApiKey

from flink_isca.errors import SettingsError, SetupError
from flink_isca.kafka import client
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.messages import Output, largest_message
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

LARGEST_MESSAGE = 30 << 20  # under the memory of Kafka's producer
_DEFAULT_LIMIT = 1 << 20
_REPLICAS = "default.replication.factor"


def prepare(
    topic: Topic, outputs: Mapping[Output, Settings], kafka: KafkaSettings
) -> tuple[str, str]:
    """Create the missing topics. Returns the ids of the cluster and of the summaries' topic."""
    for output, settings in outputs.items():
        _check_fit(output, settings, LARGEST_MESSAGE, None)
    with client.admin(topic, kafka) as admin:
        _check_version(admin, topic)
        client.patiently(_check_timeout, admin, kafka)
        existing = set(admin.list_topics())
        for output, settings in outputs.items():
            name = topic.beside(output).name
            if name not in existing:
                _create(admin, name, output, largest_message(output, settings))
            elif limit := _setting(admin, "topic", name, "max.message.bytes"):
                _check_fit(output, settings, int(limit), name)
        topic_id = admin.describe_topics([topic.name])[0]["topic_id"]
        return admin.describe_cluster()["cluster_id"], str(topic_id)


def _create(admin: Any, name: str, output: Output, size: int) -> None:
    configs = {"max.message.bytes": str(max(size, _DEFAULT_LIMIT))}
    if output in ("summaries", "shadow"):
        # A day of history for reports, and after that each key's newest for ever.
        configs |= {"cleanup.policy": "compact", "min.compaction.lag.ms": str(86_400_000)}
    elif output == "entities":
        configs["cleanup.policy"] = "compact"
    elif output == "alerts":
        configs["retention.ms"] = "-1"  # a reader finds those in force from their history
    shape = {"num_partitions": 1 if output == "alerts" else -1, "replication_factor": -1}
    # Kafka's own default is one replica, with which one broker's fault would stop the job.
    brokers = len(admin.describe_cluster()["brokers"])
    if brokers > 1 and client.patiently(_of_broker, admin, _REPLICAS) in (None, "1"):
        shape["replication_factor"] = min(brokers, 3)
        configs["min.insync.replicas"] = str(min(brokers, 3) - 1)
    with contextlib.suppress(TopicAlreadyExistsError):
        admin.create_topics({name: shape | {"configs": configs}}, wait_for_metadata=True)


def _check_fit(output: Output, settings: Settings, limit: int, name: str | None) -> None:
    if (size := largest_message(output, settings)) <= limit:
        return

    def size_with(budget: int) -> int:
        model = msgspec.structs.replace(settings.model, max_clusters=budget)
        return largest_message(output, msgspec.structs.replace(settings, model=model))

    budgets = range(len(settings.model.anchors) + 1, settings.model.max_clusters)
    fitting = budgets[: bisect.bisect_right(budgets, limit, key=size_with)]
    cures = [f"set model.max_clusters to {fitting[-1]} or less"] if fitting else []
    if name:
        cures.append(f"raise the topic's max.message.bytes to {size}")
    raise SettingsError(
        f"A message may take {size:,} bytes, and {f'the topic {name}' if name else 'Kafka'} takes "
        f"{limit:,}. To fit, {', or '.join(cures) or 'use fewer features'}."
    )


def _check_version(admin: Any, topic: Topic) -> None:
    if ApiKey.ListTransactions not in admin.api_versions():
        raise SetupError(
            f"The broker at {topic.servers} cannot list transactions, which Kafka can from 3.0 on. "
            "The job needs that to publish each message once. Use a newer broker, or a folder."
        )


def _check_timeout(admin: Any, settings: KafkaSettings) -> None:
    longest = _of_broker(admin, "transaction.max.timeout.ms")
    if longest and settings.transaction_timeout * 1000 > int(longest):
        raise SettingsError(
            f"kafka.transaction_timeout is {settings.transaction_timeout}, and the broker allows "
            f"at most {int(longest) // 1000}s. Lower it, or raise transaction.max.timeout.ms."
        )


def _of_broker(admin: Any, setting: str) -> str | None:
    brokers = admin.describe_cluster()["brokers"]
    broker = next(each["broker_id"] for each in brokers if not each.get("is_fenced"))
    return _setting(admin, "broker", str(broker), setting)


def _setting(admin: Any, kind: str, name: str, setting: str) -> str | None:
    """None where this user may not look."""
    with contextlib.suppress(AuthorizationError, KeyError):
        found = admin.describe_configs([ConfigResource(kind, name, [setting])], config_filter="all")
        return found[kind][name][setting]["value"]
    log.warning("Cannot check %s of the %s %s without DescribeConfigs on it.", setting, kind, name)
    return None
