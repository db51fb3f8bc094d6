"""Files, read and decoded into one ordered file of deliveries.

Flink's own file source gives neither line numbers nor an order among files.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from flink_isca.decode.events import Events, gathered
from flink_isca.decode.origin import Decoded
from flink_isca.order import delivery
from flink_isca.order.delivery import NO_KEY, Delivery, Timer, blocks_of, rejects_of


def write_spool(batches: Iterable[Decoded], spool: Path) -> None:
    unfinished = spool.with_suffix(".partial")
    with unfinished.open("wb") as lines:

        def write(key: str, deliveries: Iterable[Delivery]) -> None:
            for contents in deliveries:
                lines.write(msgspec.json.encode({"key": key, "data": delivery.encode(contents)}))
                lines.write(b"\n")

        def accepted() -> Iterator[Events]:
            for decoded in batches:
                write(NO_KEY, rejects_of(decoded.rejected))
                yield decoded.events

        keys: dict[str, None] = {}
        for events in gathered(accepted()):
            for key, own in events.by_key():
                keys[key] = None
                write(key, blocks_of(own))
        for key in keys:
            write(key, [Timer("end")])
    unfinished.replace(spool)
