"""The CPU time and the state that one key costs, in the logic that all commands share.

python benchmarks/key_cost.py FILE FEATURE,FEATURE,... [EVENTS_A_SECOND]

FILE is Parquet or CSV. A key's events are its next rows, by default 50 a second. In the job's
benchmark of 10,000 keys, each has 0.1 a second. Each figure is the best of three runs.
"""

import collections
import contextlib
import gc
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import time_method

from flink_isca.cli.analyze import analyze
from flink_isca.decode.events import Events
from flink_isca.flink.worker import tune_process
from flink_isca.insight.review import Reviews
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.summarizer import Summarizer
from flink_isca.settings import load

LIVES = {3: 3000, 30: 500, 1200: 100}  # the events of a key, and the keys
GROWN_EVENTS = 1_000_000


def events_of(rows, first, count, rate):
    values = rows.take(range(first, first + count), axis=0, mode="wrap")
    table = np.column_stack([np.zeros(count), 1.7e9 + np.arange(count) / rate, np.ones(count)])
    return Events(["key"], np.zeros(count, np.int32), np.hstack([table, values]), None)


def live(key, events, settings):
    """A key's whole life, with a second visit after 1,000 events. Gives its last line and state."""
    summarizer = Summarizer(key, settings)
    for message in summarizer.on_events(events):
        message.to_json()
    if len(events) > 1000:
        summarizer = Summarizer.from_bytes(key, summarizer.to_bytes(), settings)
    lines = [message.to_json() for message in summarizer.on_timer(Timer("end"))]
    return lines[-1], summarizer.to_bytes()


def best_of_three(work, *arguments):
    seconds = []
    for _ in range(3):
        start = time.thread_time()
        result = work(*arguments)
        seconds.append(time.thread_time() - start)
    return min(seconds), result


def live_all(keys, settings):
    return [live(f"key {number}", events, settings) for number, events in enumerate(keys)]


def analyzed(lines, *options):
    """Seconds for each key."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(discard()):
        (file := Path(folder, "summaries.jsonl")).write_text("\n".join(lines))
        run = lambda: analyze.main([str(file), *options], standalone_mode=False)  # noqa: E731
        return best_of_three(run)[0] / len(lines)


def discard():
    return io.TextIOWrapper(io.BytesIO())


def grown(rows, rate, settings):
    """Microseconds for each event of one long stream, by what they are spent on."""
    seconds = collections.Counter()
    time_method(Reviews, "run", seconds, "reviews")
    time_method(Summarizer, "_publish", seconds, "messages")
    time_method(Summary, "to_json", seconds, "their JSON")
    events, start = events_of(rows, 0, GROWN_EVENTS, rate), time.thread_time()
    for message in Summarizer("key", settings).on_events(events):
        message.to_json()
    seconds["all"] = time.thread_time() - start
    return {part: 1e6 * own / GROWN_EVENTS for part, own in seconds.items()}


def main(file, features, rate=50.0):
    tune_process()
    is_csv = file.endswith(".csv")
    table = pl.scan_csv(file, infer_schema_length=None) if is_csv else pl.scan_parquet(file)
    rows = table.select(features).head(GROWN_EVENTS).collect().to_numpy().astype(float)
    settings = load(overrides={"input.features": features})
    live("warm-up", events_of(rows, 0, 30_000, rate), settings)
    gc.freeze()
    print("events  us a key  state bytes  analyze ms  with --json  with -k 5")
    for count, keys in LIVES.items():
        every = [events_of(rows, key * count, count, rate) for key in range(keys)]
        seconds, ends = best_of_three(live_all, every, settings)
        lines, states = zip(*ends, strict=True)
        with contextlib.redirect_stderr(discard()):
            costs = [analyzed(lines[:200], *given) for given in ((), ["--json"], ["-k", "5"])]
        own = f"{count:6} {1e6 * seconds / keys:9,.0f} {np.mean(list(map(len, states))):12,.0f}"
        print(own, *(f"{1e3 * cost:11.2f}" for cost in costs), flush=True)
    parts = grown(rows, rate, settings).items()
    print("A grown key, in us an event:", ", ".join(f"{part} {own:.3f}" for part, own in parts))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2].split(","), *map(float, sys.argv[3:]))
