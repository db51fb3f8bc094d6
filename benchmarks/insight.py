"""What labels, health, segments and alerts cost, and how well they work, on generated streams.

python benchmarks/insight.py cost | segments | calm | delay | report
"""

import collections
import statistics
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np

from flink_isca.decode.events import Events
from flink_isca.insight.observer import Observer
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
    return summarizer.on_events(Events(["key"], np.zeros(len(values), np.int32), table, None))


def cost():
    seconds = collections.Counter()

    def time_it(name):
        method = getattr(Observer, name)

        def timed(*arguments):
            start = time.process_time()
            result = method(*arguments)
            seconds[name] += time.process_time() - start
            return result

        setattr(Observer, name, timed)

    warm_up()
    for name in (names := ("_review", "check", "note", "annotate")):
        time_it(name)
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


def calm():
    count = 100_000
    day = np.arange(count) / RATE
    night = np.cumsum(np.where(np.arange(count) < count / 2, 1, 50) / RATE)
    anchor = {"model.anchors": [{"name": "a", "center": places(3, 4)[2].tolist()}]}
    streams = {
        "three groups": (lambda random: groups(random, count, [5, 3, 2], 8), day, {}),
        "rare groups": (lambda random: groups(random, count, [90, 6, 3, 1, 0.2], 3), day, {}),
        "one mass": (lambda random: random.normal(size=(count, 2)), day, {}),
        "even spread": (lambda random: random.random((count, 3)), day, {}),
        "heavy tails": (lambda random: random.lognormal(0, 1.5, (count, 4)), day, {}),
        "whole numbers": (lambda random: random.poisson([0.1, 1, 4], (count, 3)), day, {}),
        "a 50th at night": (lambda random: groups(random, count, [5, 3, 2], 4), night, anchor),
    }
    print("stream           messages  false alerts  clusters red  bursting  segments red")
    for name, (draw, times, overrides) in streams.items():
        seen, alerts = collections.Counter(), collections.Counter()
        for seed in SEEDS:
            for summary in messages(draw(np.random.default_rng(seed)), times, **overrides):
                alerts.update(alert.type for alert in summary.alerts if alert.seq == summary.seq)
                seen.update(
                    messages=1, clusters=len(summary.clusters), segments=len(summary.segments)
                )
                for cluster in summary.clusters:
                    seen.update([cluster.health.status, cluster.health.activity])
                seen["red segments"] += sum(s.health.status == "red" for s in summary.segments)
        print(
            f"{name:16} {seen['messages']:8}  {alerts.total():12}  "
            f"{seen['red'] / seen['clusters']:12.1%}  {seen['bursting'] / seen['clusters']:8.2%}  "
            f"{seen['red segments'] / seen['segments']:12.1%}",
            *alerts.items(),
        )


def delay():
    centers = places(4, 8)
    anchor = {"model.anchors": [{"name": "a", "center": centers[2].tolist()}]}
    changes = {
        "30% to 15%": ("share_halved", [50, 20, 30, 0], [61, 24, 15, 0], {}),
        "5% to 2.5%": ("share_halved", [65, 30, 5, 0], [66.7, 30.8, 2.5, 0], {}),
        "30% to 0": ("share_halved", [50, 20, 30, 0], [50, 20, 0, 0], {}),
        "30% to 24%": ("share_halved", [50, 20, 30, 0], [54, 22, 24, 0], {}),
        "new, 10%": ("new_group", [50, 20, 30, 0], [45, 18, 27, 10], {}),
        "new, 0.5%": ("new_group", [50, 20, 30, 0], [50, 20, 30, 0.5], {}),
        "anchor of 10%": ("anchor_quiet", [60, 30, 10, 0], [60, 30, 0, 0], anchor),
    }
    print("change         alerted  median delay in events  longest  alerts raised")
    for name, (kind, before, after, overrides) in changes.items():
        delays, raised = [], collections.Counter()
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            start = int(random.integers(20_000, 60_000))
            parts = (start, before), (30_000, after)
            values = np.vstack([groups(random, *part, 8, centers) for part in parts])
            run = messages(values, **overrides)
            alerts = [a for summary in run for a in summary.alerts if a.seq == summary.seq]
            raised.update(alert.type for alert in alerts)
            delays += [alert.events - start for alert in alerts if alert.type == kind][:1]
        figures = f"{statistics.median(delays):22,.0f}  {max(delays):7,}" if delays else ""
        print(f"{name:14} {len(delays):2} of {len(SEEDS)} {figures}", *raised.items())


def report():
    from flink_isca.cli import main

    values = groups(np.random.default_rng(0), 300_000, [5, 3, 2], 8)
    run = list(messages(values))
    for keys in 1, 100, 10_000:
        with tempfile.TemporaryDirectory() as folder:
            (part := Path(folder, "summaries", "part.jsonl")).parent.mkdir()
            with part.open("w") as lines:
                for number in range(10_000):
                    seq, moment = (
                        number // keys + 1,
                        run[0].time + (run[1].time - run[0].time) * number,
                    )
                    stamp = {"key": str(number % keys), "seq": seq, "time": moment}
                    print(
                        msgspec.structs.replace(run[number % len(run)], **stamp).to_json(),
                        file=lines,
                    )
            page, start = Path(folder, "report.html"), time.perf_counter()
            main(["report", folder, "--output", str(page)], standalone_mode=False)
            print(
                f"10,000 messages ({part.stat().st_size / 1e6:.0f} MB) of {keys} keys: "
                f"{time.perf_counter() - start:.1f} s, {page.stat().st_size / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    for study in sys.argv[1:]:
        {run.__name__: run for run in (cost, segments, calm, delay, report)}[study]()
