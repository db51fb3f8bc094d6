"""The lease on an output topic. The broker is all that two jobs with one output have in common."""

import contextlib
import re
from collections.abc import Set
from typing import Any

import msgspec
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import AuthorizationError, NoError

from flink_isca.errors import SetupError
from flink_isca.kafka import client

# The sink's prefix, then a subtask and a place in its pool.
TRANSACTIONAL_ID = re.compile(r"flink-isca\.(?P<output>[\w.-]+)\.[0-9a-f]+-\d+-\d+", re.ASCII)


class Lease(msgspec.Struct, frozen=True):
    """What a job notes before it starts."""

    output: str
    topics: frozenset[str]  # or the one folder
    state: str  # where the job keeps it, and for an embedded job on which machine
    interval: float  # between checkpoints
    time: float

    @classmethod
    def from_json(cls, text: str | bytes) -> "Lease | None":
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=cls)
        return None


class BrokerLeases:
    """Each is the note on an offset in its output, so that it goes when the topic does."""

    def __init__(self, admin: Any) -> None:
        self._admin = admin

    def read(self, output: str) -> Lease | None:
        with contextlib.suppress(AuthorizationError, KeyError):
            offset = client.group_offsets(self._admin, _group(output))[TopicPartition(output, 0)]
            return Lease.from_json(offset.metadata or "")
        return None

    def write(self, lease: Lease) -> None:
        place = TopicPartition(lease.output, 0)
        offsets = {place: OffsetAndMetadata(0, msgspec.json.encode(lease).decode())}

        def commit() -> None:
            error = self._admin.alter_group_offsets(_group(lease.output), offsets)[place]
            if error is not NoError:
                raise error()

        try:
            client.patiently(commit)
        except AuthorizationError:
            raise SetupError(
                f"This Kafka user may not use the group {_group(lease.output)}, which keeps a "
                "second job off the output. Grant it Read on that group."
            ) from None

    def heartbeats(self, output: str) -> Set[object]:
        """The producer and epoch of the job's transactional ids. A checkpoint renews one."""
        names = (each.transactional_id for each in transactions(self._admin))
        matches = map(TRANSACTIONAL_ID.fullmatch, names)
        ids = [match[0] for match in matches if match and match["output"] == output]
        described = client.patiently(self._admin.describe_transactions, ids) if ids else {}
        # The broker raises the epoch too, when it aborts what a dead job left open.
        return {
            (each.producer_id, each.producer_epoch)
            for each in described.values()
            if each.state in ("Empty", "Ongoing")
        }


def transactions(admin: Any) -> list[Any]:
    listed = client.patiently(admin.list_transactions)
    return [each for at_broker in listed.values() for each in at_broker]


def _group(output: str) -> str:
    """Not the job's own group, in which an offset in the output would look like lag."""
    return f"flink-isca.{output}.claim"
