"""Put a topic's events in the job's order, by a merge sort that keeps its runs on disk.

A reader that merged the partitions as they come would need record times that only rise.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from flink_isca.decode.events import Events

RUN_BYTES = 64 << 20
_BLOCKS_IN_RUN = 128  # the merge holds one block of each run


def in_order(batches: Iterable[Events], run_bytes: int = RUN_BYTES) -> Iterator[Events]:
    """By position. Events with the same one, which share a partition, keep their order."""
    with tempfile.TemporaryFile(prefix="flink-isca-") as scratch:
        runs = [_stored(run, scratch) for run in _sorted_runs(batches, run_bytes)]
        scratch.flush()
        yield from _merged(runs)


def _sorted_runs(batches: Iterable[Events], run_bytes: int) -> Iterator[Events]:
    held, size = [], 0
    for events in filter(len, batches):
        held.append(events)
        if (size := size + events.table.nbytes) >= run_bytes:
            yield _sorted(held)
            held, size = [], 0
    if held:
        yield _sorted(held)


def _sorted(batches: list[Events]) -> Events:
    events = Events.join(batches)
    return events.take(np.argsort(events.positions, kind="stable"))


def _stored(run: Events, scratch: IO[bytes]) -> Iterator[Events]:
    """Write the run now, and return what reads it back block by block."""
    places, size = [], -(-len(run) // _BLOCKS_IN_RUN)
    for start in range(0, len(run), size):
        data = run.cut(slice(start, start + size)).to_bytes()
        places.append((len(data), scratch.tell()))
        scratch.write(data)
    return (Events.from_bytes(os.pread(scratch.fileno(), *place)) for place in places)


def _merged(runs: list[Iterator[Events]]) -> Iterator[Events]:
    heads = {number: next(run) for number, run in enumerate(runs)}
    while heads:
        # Nothing unread comes before the end of the block that ends first.
        limit, first = min((int(head.positions[-1]), number) for number, head in heads.items())
        due = []
        for number, head in heads.items():
            count = head.positions.searchsorted(limit, "right" if number <= first else "left")
            if count:
                due.append(head.cut(slice(count)))
                heads[number] = head.cut(slice(count, None))
        yield _sorted(due)
        if (following := next(runs[first], None)) is None:
            del heads[first]
        else:
            heads[first] = following
