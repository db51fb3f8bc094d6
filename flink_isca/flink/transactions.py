"""Keep Kafka's sink from losing a transaction unnoticed, or from waiting for one for ever.

The broker aborts a transaction that outlasts its timeout. The sink then only logs that the commit
failed, and goes on, while the lanes learn of an outage only by being restored. So a transaction
gets a quarter of the timeout until its checkpoint, half for the checkpoint and a quarter for the
commit, and any longer wait restarts the job.
"""

import contextlib
import logging

import msgspec
from pyflink.java_gateway import get_gateway

from flink_isca.errors import SettingsError
from flink_isca.kafka import client
from flink_isca.kafka.lease import TRANSACTIONAL_ID, transactional_ids
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

# A restored sink tries its commit this often, whatever `sink.committer.retries` says.
_ATTEMPTS = 11
# Seconds. All attempts together still fit in the minute that a restored key_timers allows on top.
_LEAST_BLOCK = 5.0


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


def resumable(snapshot: str, output: Topic, kafka: KafkaSettings) -> str:
    """The snapshot, or a twin without the sink's state if the broker has forgotten its commits.

    A restored sink repeats its last commit. Once the broker has dropped the id, as it does after a
    week, that fails at every restart.
    """
    java = get_gateway().jvm
    flink = java.org.apache.flink
    storage = flink.runtime.state.filesystem.AbstractFsCheckpointStorageAccess
    location = storage.resolveCheckpointPointer(snapshot)
    with contextlib.closing(location.getMetadataHandle().openInputStream()) as file:
        stored = file.readAllBytes()
    # State as small as the sink's lies in the metadata itself.
    if not (pending := {found[0] for found in TRANSACTIONAL_ID.finditer(stored.decode("latin-1"))}):
        return snapshot
    with client.admin(output, kafka) as admin:
        if pending & set(transactional_ids(admin)):
            return snapshot

    log.info("The broker no longer knows the snapshot's last commit, so that is not repeated.")
    checkpoints = flink.runtime.checkpoint.Checkpoints
    metadata = checkpoints.loadCheckpointMetadata(
        java.java.io.DataInputStream(java.java.io.ByteArrayInputStream(stored)),
        java.Thread.currentThread().getContextClassLoader(),
        snapshot,
    )
    states = metadata.getOperatorStates()
    for state in list(states):
        if state.getOperatorUid().orElse("").endswith("isca-sink"):
            states.remove(state)
    # In the same folder, since a savepoint names its files relative to that.
    twin = flink.core.fs.Path(location.getExclusiveCheckpointDir(), "_metadata-without-sink")
    overwrite = flink.core.fs.FileSystem.WriteMode.OVERWRITE
    with contextlib.closing(twin.getFileSystem().create(twin, overwrite)) as file:
        checkpoints.storeCheckpointMetadata(metadata, file)
    return twin.toString()
