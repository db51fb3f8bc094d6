"""Keep Kafka's sink from losing a transaction unnoticed, or from waiting for one for ever.

The broker aborts a transaction that outlasts its timeout. The sink then only logs that the commit
failed, and goes on, while the lanes learn of an outage only by being restored. So a transaction
gets a quarter of the timeout until its checkpoint, half for the checkpoint and a quarter for the
commit, and any longer wait restarts the job.
"""

import logging
import re

import msgspec

from flink_isca.errors import SettingsError
from flink_isca.flink.checkpoints import Metadata
from flink_isca.kafka import client
from flink_isca.kafka.lease import TRANSACTIONAL_ID, transactions
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

# A restored sink tries its commit this often, whatever `sink.committer.retries` says.
_ATTEMPTS = 11
# Seconds. All attempts together still fit in the minute that a restored lane allows on top.
_LEAST_BLOCK = 5.0
# How the connector stores a commit that is due: its serializer's version, the length of the rest,
# an epoch, a producer id and a transactional id. State this small lies in the metadata itself. The
# classes that could read it are not loaded before the job is.
_COMMIT = re.compile(
    rf"\0\0\0\x01\0\0.{{4}}(?P<producer>.{{8}})..(?P<id>{TRANSACTIONAL_ID.pattern})".encode(),
    re.DOTALL,
)


def check_interval(settings: Settings) -> None:
    interval, timeout = settings.job.checkpoint_interval, settings.kafka.transaction_timeout
    if interval > timeout / 4:
        raise SettingsError(
            f"job.checkpoint_interval is {interval}, and may be at most a quarter of "
            f"kafka.transaction_timeout, which is {timeout}. Output could expire before its commit."
        )


def flink_options(settings: Settings) -> dict[str, str]:
    timeout = settings.kafka.transaction_timeout
    return {"execution.checkpointing.timeout": f"{int(timeout / 2 * 1000)}ms"}


def for_sink(kafka: KafkaSettings) -> KafkaSettings:
    commit = kafka.transaction_timeout / 4
    seconds = min(commit, max(commit / _ATTEMPTS, _LEAST_BLOCK))
    block = {"max.block.ms": str(int(seconds * 1000))}
    return msgspec.structs.replace(kafka, properties=block | kafka.properties)


def resumable(metadata: Metadata, output: Topic, kafka: KafkaSettings) -> str:
    """The checkpoint, or a twin without the sink's state if the broker has forgotten its commits.

    A restored sink repeats its last commits. That fails at every restart once the broker has
    dropped a transactional id, as after a week, or has given it another producer id, as it does
    after 32,767 transactions. A new uid for the sink would be simpler, but Flink would then have to
    pass over all unmatched state.
    """
    due = commits_in(metadata.data)
    with client.admin(output, kafka) as admin:
        known = {(each.transactional_id, each.producer_id): each for each in transactions(admin)}
    if due <= known.keys() or any(
        known[commit].state == "Ongoing" for commit in due & known.keys()
    ):
        return metadata.path
    log.info("The broker no longer knows the checkpoint's last commit, so that is not repeated.")
    return metadata.twin_without("isca-sink", "_metadata-without-sink")


def commits_in(metadata: bytes) -> set[tuple[str, int]]:
    """The transactional id and producer id of each commit that a restored sink would repeat."""
    found = _COMMIT.finditer(metadata)
    return {(commit["id"].decode(), int.from_bytes(commit["producer"])) for commit in found}
