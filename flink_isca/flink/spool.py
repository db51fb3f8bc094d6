"""Files, read and decoded into one ordered file of deliveries.

Flink's own file source gives neither line numbers nor an order among files.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from flink_isca.decode.origin import Decoded
from flink_isca.order import delivery
from flink_isca.order.delivery import NO_KEY, Delivery, EventBlock, Timer, rejects_of
from flink_isca.order.held import HeldBlocks, Room
from flink_isca.order.key_table import KeyTable
from flink_isca.order.lane import alert_deliveries
from flink_isca.order.watch import SilenceWatch
from flink_isca.settings import Settings

_EVENTS_PER_KEY = 2048  # at which fetching a key's state costs little beside its learning
_GATHERED_BYTES = 192 << 20


def write_spool(batches: Iterable[Decoded], settings: Settings, spool: Path) -> None:
    unfinished = spool.with_suffix(".partial")
    with unfinished.open("wb") as lines:
        for key, contents in _deliveries(batches, settings):
            lines.write(msgspec.json.encode({"key": key, "data": delivery.encode(contents)}))
            lines.write(b"\n")
    unfinished.replace(spool)


def _deliveries(batches: Iterable[Decoded], settings: Settings) -> Iterator[tuple[str, Delivery]]:
    table, watch = KeyTable(np.dtype([("known", "?")])), SilenceWatch(settings)
    held, events = HeldBlocks(table, Room(), lambda _: None, ()), 0
    for decoded in batches:
        yield from ((NO_KEY, rejects) for rejects in rejects_of(decoded.rejected))
        yield from alert_deliveries(watch.on_events(decoded.events))
        if len(decoded.events):
            if events > _EVENTS_PER_KEY * held.keys or held.size > _GATHERED_BYTES:
                events = 0
                yield from _released(held, table)
            held.add(decoded.events.to_bytes())
            events += len(decoded.events)
    yield from alert_deliveries(watch.on_end())
    ended = np.flatnonzero(table.pins[: len(table.keys)] == 0)
    yield from ((key, Timer("end")) for key in table.keys_at(ended))
    blocks = itertools.chain(_released(held, table), [(NO_KEY, None)])
    for (key, block), (next_key, _) in itertools.pairwise(blocks):
        assert block
        block.then = None if key == next_key else "end"
        yield key, block


def _released(held: HeldBlocks, table: KeyTable) -> Iterator[tuple[str, EventBlock]]:
    if ready := held.ready(0):
        release, ends = held.release(ready, 0).by_key()
        slots, known = release.slots[release.order[ends - 1]], table.rows["known"]
        yield from release.deliveries(ends, ~known[slots], table)
        known[slots] = True
