"""Generated streams of a few clear groups, and the messages that they give."""

import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.summarizer import Summarizer
from flink_isca.settings import load

FEATURES = ["dwell", "pages", "basket"]
CENTERS = np.array([[40.0, 4, 10], [300, 10, 140], [150, 30, 20], [10, 70, 300]])
SPREAD = np.array([8, 1, 4])
START = 1.8e9


def visits(count, shares=(5, 3, 2, 0), seed=0):
    random = np.random.default_rng([seed, count])
    centers = random.choice(CENTERS, count, p=np.divide(shares, sum(shares)))
    return centers + SPREAD * random.normal(size=centers.shape)


def events_of(values, times=None, ids=None):
    """Ten a second, unless `times` gives their seconds."""
    count = len(values)
    times = np.arange(count) / 10 if times is None else times
    table = np.column_stack([np.zeros(count), START + times, np.ones(count), values])
    return Events(["shop"], np.zeros(count, np.int32), table, ids)


def settings_of(features=FEATURES, **sections):
    return load(overrides={"input": {"features": features}} | sections)


def everything(values, times=None, *, key="shop", ids=None, features=FEATURES, **sections):
    summarizer = Summarizer(key, settings_of(features, **sections))
    events = events_of(values, times, ids)
    return [*summarizer.on_events(events), *summarizer.on_timer(Timer("end"))]


def messages(values, times=None, **options):
    """All but the records of the alerts output."""
    sent = everything(values, times, **options)
    return [message for message in sent if not isinstance(message, AlertRecord)]


def records(sent):
    return [message for message in sent if isinstance(message, AlertRecord)]


def raised(run):
    summaries = (message for message in run if isinstance(message, Summary))
    return [alert for summary in summaries for alert in summary.alerts if alert.seq == summary.seq]


def segment_near(summary, center):
    return min(summary.segments, key=lambda segment: np.abs(segment.center - center).sum())
