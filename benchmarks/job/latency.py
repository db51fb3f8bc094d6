"""From a new group's events entering Kafka to the first committed summary that shows it."""

import contextlib
import itertools
import subprocess
import threading
import time

import numpy as np
from meter import FLINK_ISCA
from traffic import Shape, create, send

from flink_isca import Consumer

_WARM_UP, _SECONDS, _GRACE = 25, 60, 15
_GROUP_EVENTS, _GROUPS_PER_SECOND, _TICKS_PER_SECOND = 30, 2, 10


def latencies(source, output, checkpoints, rate):
    """Seconds for each group, or infinity for one that never showed."""
    shape = Shape(100_000)
    lines = next(shape.chunks()).splitlines()
    producer, born, shown = create(source), {}, {}
    create(output)
    # The same events come round again and again, so the record's time serves as the event's.
    options = ["--key", "key", *shape.options[-2:], "--checkpoints", checkpoints]
    job = subprocess.Popen([*FLINK_ISCA, "run", str(source), "--output", str(output), *options])
    over = threading.Event()
    watcher = threading.Thread(target=_watch, args=(output, born, shown, over))
    with contextlib.ExitStack() as stack:
        stack.callback(job.wait), stack.callback(job.terminate)
        send(producer, source, lines[:1000])
        next(Consumer(output).summaries(follow=True))
        watcher.start()
        stack.callback(watcher.join), stack.callback(over.set)
        _load(producer, source, itertools.cycle(lines), rate, born)
        producer.flush()
    return [shown.get(group, np.inf) - sent for group, sent in born.items()]


def _load(producer, source, lines, rate, born):
    random, began = np.random.default_rng(1), time.monotonic()
    corners = iter(random.permutation(list(itertools.product([-18.0, 18.0], repeat=8))))
    for tick in range((_WARM_UP + _SECONDS + _GRACE) * _TICKS_PER_SECOND):
        time.sleep(max(0, began + tick / _TICKS_PER_SECOND - time.monotonic()))
        send(producer, source, itertools.islice(lines, int(rate / _TICKS_PER_SECOND)))
        measuring = 0 <= tick / _TICKS_PER_SECOND - _WARM_UP < _SECONDS
        if measuring and not tick % (_TICKS_PER_SECOND // _GROUPS_PER_SECOND):
            key, center = f"k{len(born) % 16}", next(corners)
            values = center + random.normal(size=(_GROUP_EVENTS, 8))
            group = Shape(0, keys=1).encode(random, 0, values).replace(b'"k0"', f'"{key}"'.encode())
            born[key, tuple(center)] = time.monotonic()
            send(producer, source, group.splitlines())


def _watch(output, born, shown, over):
    for summary in Consumer(output).updates(follow=True):
        if over.is_set():
            return
        for key, center in born.keys() - shown.keys() if summary else ():
            if key == summary.key:
                centers = np.array([cluster.center for cluster in summary.clusters])
                if np.abs(centers - center).max(axis=1).min() < 4:
                    shown[key, center] = time.monotonic()
