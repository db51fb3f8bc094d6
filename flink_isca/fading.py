"""How much of a file its final summaries have forgotten."""

import logging
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from flink_isca.model.summary import Head, Summary
from flink_isca.publish.messages import read_update
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.5


class _Weight(msgspec.Struct, gc=False):
    weight: float
    share: float


class Remains(Head, kw_only=True):
    """Enough of a summary to tell what has faded. A million whole ones take 10 GB."""

    events: int
    expired_size: int = 0
    clusters: list[_Weight]


def newest_remains(lines: Iterable[bytes | None]) -> list[Remains]:
    """Of each key in a summaries output, without the keys that have been forgotten."""
    updates = (read_update(line, Remains) for line in lines if line)
    newest = {update.key: update for update in updates}
    return [update for update in newest.values() if isinstance(update, Remains)]


def report_fading(
    summaries: Iterable[Summary | Remains], settings: Settings, weight: float
) -> None:
    """Say how much of a file the final summaries have forgotten. `weight` is what was learned."""
    fading = Fading()
    for summary in summaries:
        fading.add(summary)
    fading.report(settings, weight)


class Fading:
    def __init__(self) -> None:
        self._events, self._expired, self._weight = 0, 0, 0.0

    def add(self, summary: Summary | Remains) -> None:
        self._events += summary.events
        self._expired += summary.expired_size
        heaviest = max(summary.clusters, key=attrgetter("share"), default=None)
        if heaviest and heaviest.share:
            self._weight += heaviest.weight / heaviest.share

    def report(self, settings: Settings, weight: float) -> None:
        if settings.input.time is None or settings.entity.field or not weight:
            return
        expired, decayed = self._expired / (self._events or 1), max(0, 1 - self._weight / weight)
        if max(expired, decayed) >= _NOTABLE_SHARE:
            log.info(
                "By the last event, %s of the events had expired and %s of their weight had "
                "decayed. To summarise all of time, add --set model.half_life=off "
                "--set model.max_cluster_age=off",
                f"{expired:.1%}",
                f"{decayed:.1%}",
            )
