"""One job at a time writes to an output, wherever each keeps its state.

Two would share transactional ids and abort each other's messages. The broker is all that they have
in common, so a job leaves a claim there before it starts. A claim says only whom to suspect.
Whether that job still runs shows in its transactional ids, since each checkpoint renews one.
"""

import contextlib
import logging
import re
import time
from collections.abc import Collection
from typing import Any

import msgspec
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import AuthorizationError, NoError

from flink_isca.errors import SetupError
from flink_isca.kafka import client
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.messages import Output

log = logging.getLogger(__name__)

# The sink's prefix, then a subtask and a place in its pool.
TRANSACTIONAL_ID = re.compile(r"flink-isca\.(?P<output>[\w.-]+)\.[0-9a-f]+-\d+-\d+", re.ASCII)

_START_SECONDS = 60.0  # from a claim to its job's first transaction
_POLL_SECONDS = 0.25


class Claim(msgspec.Struct, frozen=True):
    output: str
    topics: frozenset[str]
    state: str  # where the job keeps it
    interval: float  # between checkpoints
    time: float


def quiet_after(interval: float) -> float:
    """The seconds without a checkpoint after which a job is taken to have ended."""
    return 5 + 2 * interval


def lease_output(
    output: Topic,
    outputs: Collection[Output],
    settings: KafkaSettings,
    state: str,
    interval: float,
    own_until: float,
) -> None:
    """Refuse while another job writes to one of these topics.

    The caller knows that jobs which were started on `state` up to `own_until` have ended.
    """
    topics = frozenset(output.beside(each).name for each in outputs)
    with client.admin(output, settings) as admin:
        # One job's shadow topic may be another's output.
        names = {*topics, output.name.rpartition(".")[0] or output.name}
        found = {name: _read(admin, name) for name in names}
        # The broker drops a claim after a week, though its job may run on.
        if found[output.name] is None and _epochs(admin, output.name):
            found[output.name] = Claim(output.name, topics, "another folder", interval, 0)
        for earlier in filter(None, found.values()):
            own = earlier.state == state and earlier.time <= own_until
            if earlier.topics & topics and not own and _is_running(admin, earlier):
                raise _taken(earlier, topics)
        claim = Claim(output.name, topics, state, interval, time.time())
        try:
            _write(admin, claim)
        except AuthorizationError:
            log.warning(
                "This user may not use the group %s, so a job that starts on this output at the "
                "same moment would go unnoticed.",
                _group(output.name),
            )
            return
        # Of two jobs that found the output free at one moment, the last to write keeps it.
        time.sleep(_POLL_SECONDS)
        if (last := _read(admin, output.name)) and last != claim:
            raise _taken(last, topics)


def transactional_ids(admin: Any) -> list[str]:
    listed = client.patiently(admin.list_transactions)
    return [each.transactional_id for at_broker in listed.values() for each in at_broker]


def _is_running(admin: Any, job: Claim) -> bool:
    starting = min(job.time + _START_SECONDS - time.time(), _START_SECONDS)
    patience = max(starting, quiet_after(job.interval))
    log.info("Watching for up to %.0f s whether another job writes to %s.", patience, job.output)
    before, deadline = _epochs(admin, job.output), time.monotonic() + patience
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if _epochs(admin, job.output) - before or _read(admin, job.output) not in (job, None):
            return True
    return False


def _epochs(admin: Any, output: str) -> set[tuple[int, int]]:
    """The producer and epoch of each transactional id of the job with this output."""
    matches = map(TRANSACTIONAL_ID.fullmatch, transactional_ids(admin))
    ids = [match[0] for match in matches if match and match["output"] == output]
    described = client.patiently(admin.describe_transactions, ids) if ids else {}
    # The broker raises the epoch too, when it aborts what a dead job left open.
    return {
        (each.producer_id, each.producer_epoch)
        for each in described.values()
        if each.state in ("Empty", "Ongoing")
    }


def _group(output: str) -> str:
    """Not the job's own group, in which an offset in the output would look like lag."""
    return f"flink-isca.{output}.claim"


def _read(admin: Any, output: str) -> Claim | None:
    with contextlib.suppress(AuthorizationError, KeyError, msgspec.DecodeError):
        offset = client.group_offsets(admin, _group(output))[TopicPartition(output, 0)]
        return msgspec.json.decode(offset.metadata or "", type=Claim)
    return None


def _write(admin: Any, claim: Claim) -> None:
    """As the note on an offset in the output, so that it goes when the topic does."""
    place = TopicPartition(claim.output, 0)
    offsets = {place: OffsetAndMetadata(0, msgspec.json.encode(claim).decode())}

    def commit() -> None:
        error = admin.alter_group_offsets(_group(claim.output), offsets)[place]
        if error is not NoError:
            raise error()

    client.patiently(commit)


def _taken(other: Claim, topics: frozenset[str]) -> SetupError:
    return SetupError(
        f"Another job is writing to {min(other.topics & topics)}, with its state in {other.state}. "
        "Stop it first, or choose another --output."
    )
