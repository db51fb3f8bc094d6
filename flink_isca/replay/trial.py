"""One key under every variant: each run of events is scored, and only then learned.

Runs end at counts that are fixed in advance, so the figures do not depend on batches.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from flink_isca.alerts import AlertRecord
from flink_isca.decode.events import Events
from flink_isca.model import Model
from flink_isca.model.summary import Summary
from flink_isca.model.view import Clusters
from flink_isca.order.delivery import Timer
from flink_isca.publish.key_operator import InMemory, KeyOperator
from flink_isca.replay.feed import Feed
from flink_isca.replay.matching import Placement
from flink_isca.replay.sample import FEW_EVENTS, Sample
from flink_isca.replay.scores import Scores, Separation
from flink_isca.settings import Settings

_SHORTEST_RUN, _LONGEST_RUN = 16, 512
_MOST_PERIODS = 100
_COVERING_RADII = 2.0


@dataclass(frozen=True)
class Period:
    scores: Scores
    # At its end:
    events: int
    time: datetime | None
    clusters: list[int]
    state_bytes: list[int]


class KeyReplay:
    """One key under every variant, and what each has published for it."""

    def __init__(self, key: str, feed: Feed, operators: Sequence[KeyOperator]) -> None:
        """There is an operator for each variant, which all keys share."""
        self._key, self._feed, self._operators = key, feed, operators
        self.summaries: list[Summary | None] = [None] * len(operators)  # the last of each
        self.alerts: list[list[AlertRecord]] = [[] for _ in operators]

    def _deliver(self, variant: int, given: Events | Timer) -> None:
        for _, message in self._operators[variant].deliver(self._key, given):
            if isinstance(message, Summary):
                self.summaries[variant] = message
            elif isinstance(message, AlertRecord):
                self.alerts[variant].append(message)


class Trial(KeyReplay):
    def __init__(self, key: str, feed: Feed, operators: Sequence[KeyOperator]) -> None:
        super().__init__(key, feed, operators)
        self.scale = copy.copy(feed.scale)
        self.separation = Separation(len(operators))
        self.sample = Sample()
        self.periods: list[Period] = []  # those that have been scaled, and in the end all
        self.events, self.weights = 0, np.zeros(len(operators))
        self._unscaled: list[Period] = []
        self._period_events, self._compress_at = 1, 0
        self._open: Scores | None = None
        self._waiting: list[Events] = []
        self.received = 0  # events, those that wait included
        self.state_bytes: list[int] = []  # at the end

    @property
    def models(self) -> list[Model]:
        return [operator.summarizer(self._key).model for operator in self._operators]

    def on_events(self, events: Events) -> None:
        self.received += len(events)
        if self.received >= FEW_EVENTS:
            events, self._waiting = self._play_runs(Events.join([*self._waiting, events])), []
        self._waiting.append(events.take(np.arange(len(events))))  # a copy frees the batch

    def on_end(self, briefly: bool) -> None:
        """Briefly, the last third of the events is scored, as one period. The models then go."""
        events = Events.join(self._waiting) if self._waiting[1:] else self._waiting[0]
        self._waiting = []
        if not briefly:
            events = self._play_runs(events)
        elif len(events) > (first := max(2 * len(events) // 3, _SHORTEST_RUN)):
            self._period_events = FEW_EVENTS
            self._play(events.cut(slice(first)))
            events = events.cut(slice(first, None))
        if events:
            self._play(events)
        for variant in range(len(self._operators)):
            self._deliver(variant, Timer("end"))
        self.state_bytes = self._state_bytes()
        self._close_period(self.state_bytes)
        self._scale_periods()
        self.separation.close_block()
        for states, _ in self._states():
            states.release(self._key)

    def _states(self) -> Iterator[tuple[InMemory, Settings]]:
        for operator in self._operators:
            assert isinstance(operator.states, InMemory)
            yield operator.states, operator.live

    def _state_bytes(self) -> list[int]:
        return [len(model.to_bytes()) for model in self.models]

    def _play_runs(self, events: Events) -> Events:
        """Returns those that are too few for a run."""
        start = 0
        while len(events) - start >= (size := self._run_length()):
            self._play(events.cut(slice(start, start := start + size)))
        return events.cut(slice(start, None))

    def _run_length(self) -> int:
        return min(max(self.events // 8, _SHORTEST_RUN), _LONGEST_RUN)

    def _play(self, events: Events) -> None:
        if not self.events:  # Every run reads the models, so they are never turned into bytes.
            for states, settings in self._states():
                states.hold(self._key, settings)
        if len(rows := self._feed.accepted_by_all(events)):
            self._score(rows)
        for variant in range(len(self._operators)):
            if own := self._feed.events_of(variant, events):
                self._deliver(variant, own)
        self.events += len(events)
        if self._open and self._open.events >= self._period_events:
            self._close_period(self._state_bytes())

    def _score(self, rows: np.ndarray) -> None:
        feed, scale = self._feed, self.scale
        self.sample.add(rows)
        self.weights += feed.weights_of(rows).sum(axis=0)
        if not self.events:
            return  # no variant has anything yet
        if self._open is None and self.events >= self._compress_at:
            self._review_compression()
        values = scale.count_values(feed.values_of(0, rows))
        squares, covered, places, clusters = [], [], [], []
        for variant, model in enumerate(self.models):
            published = model.published
            own, centers = feed.columns_of(variant, rows, published), published.centers
            placement = Placement.of(published, own)
            if placement.places.min() < 0:
                centers = np.vstack([centers, self._mean(variant, published)])
            squares.append(scale.squares(published.fields, own, centers, placement.places))
            covered.append(np.count_nonzero(placement.reaches <= _COVERING_RADII))
            places.append(placement.places)
            clusters.append(np.append(published.ids, -1)[placement.places])
        scores = Scores.of(values, np.array(squares), np.array(covered), np.array(places))
        self._open = self._open + scores if self._open else scores
        if feed.outcome:
            self.separation.add(np.array(clusters), feed.outcomes_of(rows))

    def _mean(self, variant: int, clusters: Clusters) -> np.ndarray:
        """With no cluster to offer, a variant is as good as the plain mean."""
        space = self.scale.space_for(clusters)
        rows = space.compressed(self._feed.columns_of(variant, self.sample.rows, clusters))
        return space.expanded(np.ma.masked_invalid(rows).mean(axis=0).filled(0))

    def _review_compression(self) -> None:
        """Squares under one compression cannot be scaled with those under the next."""
        self._compress_at = 2 * self.events
        knees = self.scale.knees_for(self._feed.values_of(0, self.sample.rows))
        if np.any(knees != self.scale.knees):
            if self._unscaled:
                self._scale_periods()
            self.scale.knees = knees

    def _scale_periods(self) -> None:
        if self.sample.seen:
            self.scale.measure(self._feed.values_of(0, self.sample.rows))
        units = self.scale.units
        self.periods += [replace(own, scores=own.scores.scaled(units)) for own in self._unscaled]
        self._unscaled = []

    def _close_period(self, state_bytes: list[int]) -> None:
        if self._open is None:
            return
        models = self.models
        clock = max(model.clock for model in models)
        time = datetime.fromtimestamp(clock, UTC) if np.isfinite(clock) else None
        clusters = [len(model.published.ids) for model in models]
        self._unscaled.append(Period(self._open, self.events, time, clusters, state_bytes))
        self._open = None
        if len(self.periods) + len(self._unscaled) > _MOST_PERIODS:
            self._period_events = 2 * self.events // _MOST_PERIODS
            self.periods = _widened(self.periods, self._period_events)
            self._unscaled = _widened(self._unscaled, self._period_events)


def _widened(periods: list[Period], events: int) -> list[Period]:
    wide = periods[:1]
    for period in periods[1:]:
        if wide[-1].scores.events < events:
            period = replace(period, scores=wide.pop().scores + period.scores)
        wide.append(period)
    return wide
