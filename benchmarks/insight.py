"""What labels, health and segments cost, and how steady the segments are, on generated streams.

python benchmarks/insight.py cost | segments
"""

import collections
import sys
import time

import numpy as np
from timing import time_method

from flink_isca.decode.events import Events
from flink_isca.insight.observer import Observer
from flink_isca.model.summary import Summary
from flink_isca.publish.summarizer import Summarizer
from flink_isca.publish.warm_up import warm_up
from flink_isca.settings import load

RATE = 50  # events a second
SEEDS = range(100, 110)


def groups(random, count, shares, width, centers=None):
    """Round groups of deviation 1, at least 8 apart."""
    if centers is None:
        centers = places(len(shares), width)
    which = random.choice(len(shares), count, p=np.divide(shares, sum(shares)))
    return centers[which] + random.normal(size=(count, width))


def places(count, width):
    random = np.random.default_rng([count, width])
    while True:
        centers = random.uniform(0, 12 * count ** (1 / width) + 4, (count, width))
        gaps = np.linalg.norm(centers[:, None] - centers, axis=2) + 8 * np.eye(count)
        if gaps.min() >= 8:
            return centers


def messages(values, times=None, **overrides):
    features = [f"feature_{column}" for column in range(values.shape[1])]
    summarizer = Summarizer("key", load(overrides={"input.features": features} | overrides))
    times = np.arange(len(values)) / RATE if times is None else times
    table = np.column_stack([np.zeros(len(values)), 1.8e9 + times, np.ones(len(values)), values])
    sent = summarizer.on_events(Events(["key"], np.zeros(len(values), np.int32), table, None))
    return (message for message in sent if isinstance(message, Summary))


def cost():
    seconds = collections.Counter()
    warm_up()
    for name in (names := ("_review", "check", "note", "annotate")):
        time_method(Observer, name, seconds, name)
    print("CPU seconds per million events")
    print("clusters  features    events  reviews  other checks  counting  messages  all of the key")
    for budget, width, count in (
        (200, 8, 1000),
        (5, 8, 300_000),
        (200, 8, 300_000),
        (2000, 8, 600_000),
        (200, 128, 100_000),
        (200, 1536, 50_000),
    ):
        seconds.clear()
        values = groups(np.random.default_rng(0), count, [5, 3, 2], width)
        start = time.process_time()
        collections.deque(messages(values, **{"model.max_clusters": budget}), maxlen=0)
        whole = 1e6 * (time.process_time() - start) / count
        reviews, checks, notes, told = (1e6 * seconds[name] / count for name in names)
        print(
            f"{budget:8}  {width:8}  {count:8,}  {reviews:7.2f}  {checks - reviews:12.2f}  "
            f"{notes:8.2f}  {told:8.2f}  {whole:14.2f}"
        )


def segments():
    print("shares               features  right at the end  messages with the final ids")
    for shares in [1, 1], [5, 3, 2], [90, 7, 3], [1] * 5, [1] * 8:
        for width in 2, 8, 64:
            right, steady, total = 0, 0, 0
            for seed in SEEDS:
                run = list(messages(groups(np.random.default_rng(seed), 20_000, shares, width)))
                ids = [[segment.id for segment in summary.segments] for summary in run]
                right += len(ids[-1]) == len(shares)
                steady, total = steady + ids.count(ids[-1]), total + len(ids)
            print(f"{shares!s:24} {width:4}  {right:10} of {len(SEEDS)}  {steady / total:.1%}")


if __name__ == "__main__":
    for study in sys.argv[1:]:
        {run.__name__: run for run in (cost, segments)}[study]()
