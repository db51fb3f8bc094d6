"""One key under every variant: each run of events is scored, and only then learned.

Runs end at counts that are fixed in advance, so the figures do not depend on batches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from flink_isca.decode.events import Events
from flink_isca.model import Model
from flink_isca.model.summary import Summary
from flink_isca.order.delivery import Timer
from flink_isca.publish.messages import Message
from flink_isca.publish.summarizer import Summarizer
from flink_isca.replay.common_scale import CommonScale
from flink_isca.replay.feed import Feed
from flink_isca.replay.matching import Placement
from flink_isca.replay.scores import Scores, Separation
from flink_isca.settings import Settings

_SHORTEST_RUN, _LONGEST_RUN = 16, 512
_MOST_PERIODS = 100
_SAMPLE_EVENTS, _SAMPLE_VALUES = 16_384, 1 << 18  # the most of either
_COVERING_RADII = 2.0


@dataclass(frozen=True)
class Period:
    scores: Scores
    # At its end:
    events: int
    time: datetime | None
    clusters: list[int]
    state_bytes: list[int]


class Trial:
    def __init__(self, key: str, feed: Feed, variants: Sequence[Settings]) -> None:
        self._feed = feed
        self._summarizers = [Summarizer(key, settings) for settings in variants]
        self.scale = CommonScale(feed.variants, feed.shared_features)
        self.separation = Separation(len(variants))
        self.sample = Sample()
        self.summaries: list[Summary | None] = [None] * len(variants)
        self.periods: list[Period] = []
        self.events = 0
        self._period_events = 1
        self._open: Scores | None = None
        self._waiting: Events | None = None

    @property
    def models(self) -> list[Model]:
        return [summarizer.model for summarizer in self._summarizers]

    def on_events(self, events: Events) -> None:
        if self._waiting is not None:
            events = Events.join([self._waiting, events])
        start = 0
        while len(events) - start >= (size := self._run_length()):
            self._play(events.cut(slice(start, start := start + size)))
        self._waiting = events.take(np.arange(start, len(events)))  # a copy frees the batch

    def on_end(self) -> None:
        if self._waiting:
            self._play(self._waiting)
        for variant, summarizer in enumerate(self._summarizers):
            self._keep_summary(variant, summarizer.on_timer(Timer("end")))
        self._close_period()
        self.separation.close_block()

    def state_bytes(self) -> list[int]:
        return [len(model.to_bytes()) for model in self.models]

    def _run_length(self) -> int:
        return min(max(self.events // 8, _SHORTEST_RUN), _LONGEST_RUN)

    def _play(self, events: Events) -> None:
        if len(rows := self._feed.accepted_by_all(events)):
            self._score(rows)
        for variant, summarizer in enumerate(self._summarizers):
            if own := self._feed.events_of(variant, events):
                self._keep_summary(variant, summarizer.on_events(own))
        self.events += len(events)
        if self._open and self._open.events >= self._period_events:
            self._close_period()

    def _score(self, rows: np.ndarray) -> None:
        feed, scale = self._feed, self.scale
        points = scale.points(0, feed.values_of(0, rows))
        values = int(scale.add(points).sum())
        self.sample.add(rows)
        if not self.events:
            return  # no variant has anything yet
        squares, covered, places, clusters = [], [], [], []
        for variant, model in enumerate(self.models):
            published = model.published
            placement = Placement.of(model, published, feed.values_of(variant, rows))
            # Place -1: with no cluster to offer, a variant is as good as the plain mean.
            centers = np.vstack([scale.points(variant, published.centers), scale.mean])
            squares.append(np.fmax((points - centers[placement.places]) ** 2, 0).sum(axis=0))
            covered.append(np.count_nonzero(placement.reaches <= _COVERING_RADII))
            places.append(placement.places)
            clusters.append(np.append(published.ids, -1)[placement.places])
        scores = Scores.of(values, np.array(squares), np.array(covered), np.array(places))
        self._open = self._open + scores if self._open else scores
        if feed.outcome:
            self.separation.add(np.array(clusters), feed.outcomes_of(rows))

    def _keep_summary(self, variant: int, messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, Summary):
                self.summaries[variant] = message

    def _close_period(self) -> None:
        if self._open is None:
            return
        clock = max(model.clock for model in self.models)
        time = datetime.fromtimestamp(clock, UTC) if np.isfinite(clock) else None
        clusters = [len(model.published.ids) for model in self.models]
        self.periods.append(Period(self._open, self.events, time, clusters, self.state_bytes()))
        self._open = None
        if len(self.periods) > _MOST_PERIODS:
            self._period_events = 2 * self.events // _MOST_PERIODS
            self.periods = _widened(self.periods, self._period_events)


def _widened(periods: Sequence[Period], events: int) -> list[Period]:
    wide = [periods[0]]
    for period in periods[1:]:
        if wide[-1].scores.events < events:
            period = replace(period, scores=wide.pop().scores + period.scores)
        wide.append(period)
    return wide


class Sample:
    """An even sample of all the rows so far: those that drew the lowest lots."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._count, self._bar = 0, 1.0

    @property
    def rows(self) -> np.ndarray | None:
        return np.concatenate([rows for rows, _ in self._parts]) if self._parts else None

    def add(self, rows: np.ndarray) -> None:
        lots = self._random.random(len(rows))
        if (drawn := lots < self._bar).any():
            self._parts.append((rows[drawn], lots[drawn]))
            self._count += int(drawn.sum())
        if self._count > min(_SAMPLE_EVENTS, _SAMPLE_VALUES // rows.shape[1]):
            rows, lots = map(np.concatenate, zip(*self._parts, strict=True))
            self._bar *= 0.75
            kept = lots < self._bar
            self._parts, self._count = [(rows[kept], lots[kept])], int(kept.sum())
