"""What a key's summarizer is handed at one visit."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from flink_isca.decode.events import Events
from flink_isca.decode.rejected import Rejected

Occasion = Literal["check", "idle", "end", "silence", "resumed"]

NO_KEY = ""  # rejected records travel under this, which no event can have
_BLOCK_BYTES = 4 << 20
_REJECTS_TOGETHER = 64


class Block(msgspec.Struct, tag=True, array_like=True):
    """Events to learn, in order: the bytes of `Events`."""

    data: memoryview


class Timer(msgspec.Struct, tag=True, array_like=True):
    """A visit without events, for something that only the passing of time can tell."""

    occasion: Occasion
    record_time: int = 0  # for "silence": how far the topic has come, in ms


class Rejects(msgspec.Struct, tag=True, array_like=True):
    """Records on their way to the rejected output."""

    records: list[Rejected]


Delivery = Block | Timer | Rejects

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Delivery).decode


def blocks_of(events: Events) -> Iterator[Block]:
    most = max(1, _BLOCK_BYTES // events.table[0].nbytes)
    for start in range(0, len(events), most):
        yield Block(memoryview(events.cut(slice(start, start + most)).to_bytes()))


def rejects_of(records: list[Rejected]) -> Iterator[Rejects]:
    for start in range(0, len(records), _REJECTS_TOGETHER):
        yield Rejects(records[start : start + _REJECTS_TOGETHER])
