"""Files, read and decoded into one ordered file of deliveries.

Flink's own file source gives neither line numbers nor an order among files.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from flink_isca.stream import delivery
from flink_isca.stream.batch import Decoded
from flink_isca.stream.delivery import NO_KEY, Delivery, Prompt, blocks_of, rejects_of
from flink_isca.stream.events import Events

_GATHERED_BYTES = 128 << 20  # so that many keys are still visited with many events each


def write_spool(batches: Iterable[Decoded], spool: Path) -> None:
    unfinished = spool.with_suffix(".partial")
    with unfinished.open("wb") as lines:
        for key, contents in _deliveries(batches):
            lines.write(msgspec.json.encode({"key": key, "data": delivery.encode(contents)}))
            lines.write(b"\n")
    unfinished.replace(spool)


def _deliveries(batches: Iterable[Decoded]) -> Iterator[tuple[str, Delivery]]:
    keys: dict[str, None] = {}
    gathered: list[Events] = []

    def flush() -> Iterator[tuple[str, Delivery]]:
        for key, own in Events.join(gathered).by_key() if gathered else ():
            keys[key] = None
            yield from ((key, block) for block in blocks_of(own))
        gathered.clear()

    for decoded in batches:
        yield from ((NO_KEY, rejects) for rejects in rejects_of(decoded.rejected))
        gathered.append(decoded.events)
        if sum(events.table.nbytes for events in gathered) >= _GATHERED_BYTES:
            yield from flush()
    yield from flush()
    yield from ((key, Prompt("end")) for key in keys)
