"""What a key's summarizer is handed at one time."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Literal

import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.decode.rejected import KEPT_BYTES, Rejected

Occasion = Literal["check", "idle", "end", "silence", "resumed"]

NO_KEY = ""  # what concerns no key travels under this, which no event can have
_REJECTS_TOGETHER, _REJECTS_BYTES = 512, 256 << 10


# A file job's spool holds these, so their tags and the order of their fields stay as they are.
class EventBlock(msgspec.Struct, tag="Block", array_like=True):
    """Events to learn, in order: the bytes of `Events`."""

    data: memoryview
    is_new: bool = False  # The key has no state yet, so none need be read.
    then: Occasion | None = None  # a timer that follows the events


class Timer(msgspec.Struct, tag=True, array_like=True):
    """Something that only the passing of time can tell."""

    occasion: Occasion
    record_time: int = 0  # for "silence": how far the topic has come, in ms


class Rejects(msgspec.Struct, tag=True, array_like=True):
    """Records on their way to the rejected output."""

    records: list[Rejected]


class InputAlert(msgspec.Struct, tag=True, array_like=True):
    """An alert that no key's summarizer raises, on its way to the alerts output."""

    alert: AlertRecord


Delivery = EventBlock | Timer | Rejects | InputAlert
Deliveries = list[tuple[str, Delivery]]  # each with its key

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Delivery).decode


def joined(due: Deliveries) -> Deliveries:
    """A key's deliveries come together, so that its state is fetched and stored only once."""
    together: Deliveries = []
    last_key, block = None, None
    for key, delivery in sorted(due, key=itemgetter(0)):
        is_plain = isinstance(delivery, Timer) and delivery.occasion != "silence"
        if is_plain and block and key == last_key:
            block.then, block = delivery.occasion, None  # type: ignore[union-attr]
        else:
            together.append((key, delivery))
            last_key, block = key, delivery if isinstance(delivery, EventBlock) else None
    return together


def steps_of(delivery: EventBlock | Timer) -> list[Events | Timer]:
    """What to hand the key's summarizer, in turn."""
    if isinstance(delivery, Timer):
        return [delivery]
    events = Events.from_bytes(delivery.data)
    return [events, Timer(delivery.then)] if delivery.then else [events]


def rejects_of(records: list[Rejected]) -> Iterator[Rejects]:
    largest = min(max((record.size for record in records), default=0), KEPT_BYTES)
    most = min(_REJECTS_TOGETHER, _REJECTS_BYTES // max(largest, 1))
    for start in range(0, len(records), most):
        yield Rejects(records[start : start + most])
