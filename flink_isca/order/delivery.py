"""What a key's summarizer is handed at one time."""

import collections
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from typing import Any, Literal, Self

import lz4.block
import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.decode.rejected import KEPT_BYTES, Cause, Rejected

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


class Rejects(msgspec.Struct, tag="Lines", array_like=True):
    """Records on their way to the rejected output. No later stage has to look at each."""

    compressed: bytes  # since each byte is copied dozens of times on the way
    causes: dict[Cause, int]
    offsets: dict[int, int]  # the least in each partition

    @classmethod
    def of(cls, records: list[Rejected]) -> Self:
        """Each partition's records are in order."""
        places = (record.position for record in reversed(records))
        offsets: Any = {at["partition"]: at["offset"] for at in places if "offset" in at}
        causes = collections.Counter(map(attrgetter("cause"), records))
        lines = memoryview(msgspec.json.Encoder().encode_lines(records))[:-1]
        return cls(lz4.block.compress(lines), causes, offsets)

    @property
    def lines(self) -> bytes:
        """A message on each."""
        return lz4.block.decompress(self.compressed)


class _ReleasedRejects(msgspec.Struct, tag="Rejects", array_like=True):
    """As release 0.1.0 wrote them in a spool."""

    records: list[Rejected]


class InputAlert(msgspec.Struct, tag=True, array_like=True):
    """An alert that no key's summarizer raises, on its way to the alerts output."""

    alert: AlertRecord


Delivery = EventBlock | Timer | Rejects | InputAlert
Deliveries = list[tuple[str, Delivery]]  # each with its key

encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Delivery | _ReleasedRejects).decode


def decode(data: bytes) -> Delivery:
    found = _decode(data)
    return Rejects.of(found.records) if isinstance(found, _ReleasedRejects) else found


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
    largest = min(max(map(attrgetter("size"), records), default=0), KEPT_BYTES)
    most = min(_REJECTS_TOGETHER, _REJECTS_BYTES // max(largest, 1))
    for start in range(0, len(records), most):
        yield Rejects.of(records[start : start + most])
