"""From a new group's events entering Kafka to the first committed summary that shows it."""

import contextlib
import itertools
import re
import subprocess
import tempfile
import threading
import time

import numpy as np
from meter import FLINK_ISCA
from traffic import Shape, create, send

from flink_isca import Consumer
from flink_isca.flink.rest import JobApi

_WARM_UP, _SECONDS, _GRACE = 20, 55, 8
_GROUP_EVENTS, _GROUPS_PER_SECOND, _TICKS_PER_SECOND = 30, 2, 10


def observe(source, output, checkpoints, rate, keys, earlier=None):
    """The seconds of each group, or infinity if it never showed, and those of the last checkpoints.

    `earlier` is a shape whose events a run of its own learns first.
    """
    shape = Shape(100_000, keys=keys)
    lines = next(shape.chunks()).splitlines()
    producer, born, shown = create(source), {}, {}
    create(output)
    # The same events come round again and again, so the record's time serves as the event's.
    options = ["--key", "key", *shape.options[-2:], "--checkpoints", checkpoints]
    command = [*FLINK_ISCA, "run", str(source), "--output", str(output), *options]
    send(producer, source, earlier.records() if earlier else lines[:1000])
    producer.flush()
    subprocess.run([*command, "--bounded"], check=True, stderr=subprocess.DEVNULL)
    over, caught_up = threading.Event(), threading.Event()
    watcher = threading.Thread(target=_watch, args=(output, born, shown, over, caught_up))
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("a+"))
        job = subprocess.Popen(command, stderr=log)
        stack.callback(job.wait), stack.callback(job.terminate)
        send(producer, source, [re.sub(rb'"k\d+"', b'"ready"', lines[0])])
        watcher.start()
        stack.callback(watcher.join), stack.callback(over.set)
        caught_up.wait()
        _load(producer, source, itertools.cycle(lines), rate, keys, born)
        producer.flush()
        log.seek(0)
        running = re.search(r"job (\w+) at http://(\S+)", log.read())
        history = JobApi(running[2], running[1]).get("/checkpoints")["history"]
    durations = [
        own["end_to_end_duration"] / 1000 for own in history if own["status"] == "COMPLETED"
    ]
    return [shown.get(group, np.inf) - sent for group, sent in born.items()], durations


def _load(producer, source, lines, rate, keys, born):
    random, began = np.random.default_rng(1), time.monotonic()
    corners = iter(random.permutation(list(itertools.product([-18.0, 18.0], repeat=8))))
    for tick in range((_WARM_UP + _SECONDS + _GRACE) * _TICKS_PER_SECOND):
        time.sleep(max(0, began + tick / _TICKS_PER_SECOND - time.monotonic()))
        send(producer, source, itertools.islice(lines, int(rate / _TICKS_PER_SECOND)))
        measuring = 0 <= tick / _TICKS_PER_SECOND - _WARM_UP < _SECONDS
        if measuring and not tick % (_TICKS_PER_SECOND // _GROUPS_PER_SECOND):
            key, center = f"k{len(born) % keys}", next(corners)
            values = center + random.normal(size=(_GROUP_EVENTS, 8))
            group = Shape(0, keys=1).encode(random, 0, values).replace(b'"k0"', f'"{key}"'.encode())
            born[key, tuple(center)] = time.monotonic()
            send(producer, source, group.splitlines())


def _watch(output, born, shown, over, caught_up):
    for summary in Consumer(output).updates(follow=True):
        if over.is_set():
            return
        if summary and summary.key == "ready":
            caught_up.set()
        for key, center in born.keys() - shown.keys() if summary else ():
            if key == summary.key:
                centers = np.array([cluster.center for cluster in summary.clusters])
                if np.abs(centers - center).max(axis=1).min() < 4:
                    shown[key, center] = time.monotonic()
