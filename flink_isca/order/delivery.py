"""What a key's summarizer is handed at one time."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.decode.rejected import KEPT_BYTES, Rejected

Occasion = Literal["check", "idle", "end", "silence", "resumed"]

NO_KEY = ""  # what concerns no key travels under this, which no event can have
_BLOCK_BYTES = 4 << 20
_REJECTS_TOGETHER, _REJECTS_BYTES = 64, 256 << 10


# A file job's spool holds these, so their tags and the order of their fields stay as they are.
class EventBlock(msgspec.Struct, tag="Block", array_like=True):
    """Events to learn, in order: the bytes of `Events`."""

    data: memoryview


class Timer(msgspec.Struct, tag=True, array_like=True):
    """Something that only the passing of time can tell."""

    occasion: Occasion
    record_time: int = 0  # for "silence": how far the topic has come, in ms


class Rejects(msgspec.Struct, tag=True, array_like=True):
    """Records on their way to the rejected output."""

    records: list[Rejected]


class InputAlert(msgspec.Struct, tag=True, array_like=True):
    """An alert about the whole input, on its way to the alerts output."""

    alert: AlertRecord


Delivery = EventBlock | Timer | Rejects | InputAlert

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Delivery).decode


def blocks_of(events: Events) -> Iterator[EventBlock]:
    most = max(1, _BLOCK_BYTES // events.table[0].nbytes)
    for start in range(0, len(events), most):
        yield EventBlock(memoryview(events.cut(slice(start, start + most)).to_bytes()))


def rejects_of(records: list[Rejected]) -> Iterator[Rejects]:
    largest = min(max((record.size for record in records), default=0), KEPT_BYTES)
    most = min(_REJECTS_TOGETHER, _REJECTS_BYTES // max(largest, 1))
    for start in range(0, len(records), most):
        yield Rejects(records[start : start + most])
