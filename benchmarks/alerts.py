"""How well alerts find known incidents in real data, and how often they are false.

python benchmarks/alerts.py DATA [metrics | floods | calm | rhythm | cost]...

DATA has metrics/nab.parquet, metrics/nab_incidents.csv and streams/*.parquet.
"""

import collections
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.publish.summarizer import Summarizer
from flink_isca.replay.incidents import read_incidents, score
from flink_isca.settings import load

DAY = 86400
FLOOD_LABEL, FLOOD_ROWS, NEAR_START = 18, 1000, 2000
NO_MESSAGES = {"trigger.history_interval": "off", "trigger.events_per_cluster": 1e6}


def raised(values, times=None, key="all", sensitivity=1.0):
    count = len(values)
    features = [f"feature_{column}" for column in range(values.shape[1])]
    settings = load(
        overrides={"input.features": features, "insight.sensitivity": sensitivity} | NO_MESSAGES
    )
    times = np.full(count, np.nan) if times is None else times
    table = np.column_stack([np.zeros(count), times, np.ones(count), values])
    sent = Summarizer(key, settings).on_events(
        Events([key], np.zeros(count, np.int32), table, None)
    )
    return [each for each in sent if isinstance(each, AlertRecord) and each.state == "raised"]


def range_rule(values, times, key):
    """A value a tenth of the range outside that of the last week, at most once in six hours."""
    frame = pl.DataFrame({"at": times.astype(np.int64), "value": values[:, 0]})
    frame = frame.with_columns(pl.col("at").cum_max())
    week = {"by": "at", "window_size": f"{7 * DAY}i", "closed": "left"}
    low, high = pl.col("value").rolling_min_by(**week), pl.col("value").rolling_max_by(**week)
    is_out = ~pl.col("value").is_between(low - (high - low) / 10, high + (high - low) / 10)
    last = -np.inf
    for at in frame.filter(is_out, pl.col("at") >= times[0] + DAY)["at"]:
        if at - last >= DAY / 4:
            last, moment = at, datetime.fromtimestamp(at, UTC)
            yield AlertRecord(id=f"{key}/{at}", key=key, type="anomaly", time=moment, text="")


def metrics(data):
    """Every third series, by name, was kept from the tuning."""
    rows = pl.read_parquet(data / "metrics/nab.parquet")
    incidents = read_incidents(data / "metrics/nab_incidents.csv")
    names = sorted(rows["series"].unique())
    parts = {"all": names, "tuning": set(names) - set(names[2::3]), "kept": names[2::3]}
    rules = {
        f"sensitivity {level}": lambda *given, level=level: raised(*given, sensitivity=level)
        for level in (1.0, 0.5, 2.0)
    }
    print("rule             series  caught    false  median hours into the incident")
    for rule, run in (rules | {"range rule": range_rule}).items():
        alerts = []
        for (name,), own in rows.partition_by("series", as_dict=True).items():
            times = own["timestamp"].dt.epoch("s").to_numpy().astype(float)
            alerts += run(own.select("value").to_numpy(), times, name)
        for part, keys in parts.items():
            found = score(
                [alert for alert in alerts if alert.key in keys],
                [incident for incident in incidents if incident.key in keys],
            )
            print(
                f"{rule:16} {part:7} {found.caught:2} of {found.incidents:2}  {found.false:5}  "
                f"{found.delay / 3600:.1f}"
            )


def floods(data):
    rows = pl.read_parquet(data / "streams/kddcup99.parquet")
    runs = rows.with_row_index().group_by(pl.col("label").rle_id().alias("run"), "label")
    runs = runs.agg(pl.col("index").min(), pl.len()).filter(label=FLOOD_LABEL).sort("index")
    alerts = raised(rows.drop("label").to_numpy())
    print("flood at    rows  alerted after  as")
    for start, length in runs.filter(pl.col("len") > FLOOD_ROWS).select("index", "len").rows():
        near = [alert for alert in alerts if 0 < alert.events - start <= NEAR_START]
        delay, kind = (near[0].events - start, near[0].type) if near else ("never", "")
        print(f"{start:8}  {length:6}  {delay:>13}  {kind}")
    print(len(alerts), "alerts in all:", dict(collections.Counter(each.type for each in alerts)))


def calm(data):
    """Streams with no known incident, with the spacing of their rows where that is known."""
    print("stream           rows    days  alerts")
    spacings = {"occupancy": 60, "electricity": 1800}
    for name in "occupancy", "electricity", "online_shoppers", "shuttle", "letter", "covertype":
        values = pl.read_parquet(data / f"streams/{name}.parquet").drop("label").to_numpy()
        for spacing in {None: 0, spacings.get(name): 0}:
            times = spacing and 1.7e9 + spacing * np.arange(len(values))
            kinds = collections.Counter(alert.type for alert in raised(values, times))
            days = f"{spacing * len(values) / DAY:.0f}" if spacing else "-"
            print(f"{name:15} {len(values):6,}  {days:>4}  {kinds.total():6}  {dict(kinds)}")


def shop(random, per_day, is_gone):
    """Five weeks of a day group, a night group and a weekend group. The clocks change on day 17."""
    days = np.sort(random.uniform(0, 35, 35 * per_day))
    local = days + (days > 17) / 24
    is_day, is_weekend = (local % 1 > 8.5 / 24) & (local % 1 < 19 / 24), local % 7 >= 5
    odds = [3 + 0 * days, 4 * (is_day & ~is_weekend), 2 - is_day, 3 * is_weekend]
    odds[1] = odds[1] * ~(bool(is_gone) & (days > 23.5) & (days < 24))
    bounds = np.cumsum(odds, axis=0) / np.sum(odds, axis=0)
    centers = np.array([[40, 4, 10], [300, 10, 140], [150, 30, 20], [10, 70, 300]])
    values = centers[(random.random(len(days)) > bounds).sum(axis=0)]
    return values + [8, 1, 4] * random.normal(size=values.shape), days * DAY + 19_000 * DAY


def rhythm(_):
    """No public data has a clean rhythm with a known loss, so this one is generated."""
    print("events a day  false in weeks 3 to 5, by seed  hours to find the day group gone at noon")
    for per_day in 288, 5000, 20_000:
        false, delays = [], []
        for seed in range(3):
            days = [
                [each.time.timestamp() / DAY - 19_000 for each in raised(*stream)]
                for stream in (shop(np.random.default_rng(seed), per_day, gone) for gone in (0, 1))
            ]
            false.append(sum(day > 14 for day in days[0]))
            delays += [f"{24 * (day - 23.5):.1f}" for day in days[1] if 23.5 < day < 24][:1] or [
                "-"
            ]
        print(f"{per_day:12,}  {false!s:30}  {', '.join(delays)}")


def cost(_):
    """Without messages. With no sensitivity, the detectors do not run."""
    random = np.random.default_rng(0)
    print("seconds apart  CPU microseconds an event without alerts, and with")
    for spacing, count in (0.016, 400_000), (17, 100_000), (300, 50_000):
        values = random.choice(random.normal(0, 5, (30, 8)), count) + random.normal(size=(count, 8))
        best = {}
        for sensitivity in (0, 1) * 3:
            start = time.process_time()
            raised(values, 1.7e9 + spacing * np.arange(count), sensitivity=sensitivity)
            best[sensitivity] = min(best.get(sensitivity, np.inf), time.process_time() - start)
        print(f"{spacing:13}  {1e6 * best[0] / count:.2f}  {1e6 * best[1] / count:.2f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (metrics, floods, calm, rhythm, cost)}
    for name in sys.argv[2:] or studies:
        studies[name](Path(sys.argv[1]))
