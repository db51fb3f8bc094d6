"""A replay from start to end: read once, play every variant, and compare."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from flink_isca import inputs
from flink_isca.alerts import AlertRecord
from flink_isca.consumer import Consumer
from flink_isca.declare import Duration
from flink_isca.decode.events import Events, gathered
from flink_isca.decode.origin import Decoded, Origin
from flink_isca.decode.records import RecordReader
from flink_isca.errors import InputError, SettingsError
from flink_isca.fading import report_fading
from flink_isca.fields import Field
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.kafka.topic import Topic
from flink_isca.offline import collecting_seldom
from flink_isca.order.record_clock import by_record_clock
from flink_isca.order.watch import SilenceWatch
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.published import published_fields
from flink_isca.replay.alerts import add_alerts
from flink_isca.replay.assess import assess
from flink_isca.replay.candidates import Candidate
from flink_isca.replay.entities import EntityTrial, assess_entities
from flink_isca.replay.feed import Feed
from flink_isca.replay.incidents import read_incidents
from flink_isca.replay.ordering import in_order
from flink_isca.replay.outputs import OWN_SCALE
from flink_isca.replay.result import Comparison
from flink_isca.replay.trial import Trial
from flink_isca.replay.verdict import conclude
from flink_isca.replay.verify import Verifier
from flink_isca.settings import Settings

if TYPE_CHECKING:
    from flink_isca.kafka.reader import TopicReader

log = logging.getLogger(__name__)

_ABOUT_PLACES = (
    " Check --from and --to. They go by Kafka's own timestamps, and not by the field of --time."
)


@dataclass(frozen=True)
class Request:
    source: Topic | Path
    candidates: Sequence[Candidate] = ()
    outcome: str | None = None
    start: str | None = None  # a place in a topic
    end: str | None = None
    verify: str | Path | None = None  # where the live job published
    incidents: Path | None = None


@collecting_seldom()
def replay(
    request: Request, live: Settings, show: Callable[[float, int], None] | None = None
) -> Comparison:
    """`show` is given the share that is done and the number of events so far."""
    if request.incidents and not (live.input.time or isinstance(request.source, Topic)):
        raise SettingsError("--incidents needs the time of each event. Name its field with --time.")
    incidents = read_incidents(request.incidents, live) if request.incidents else None
    with contextlib.ExitStack() as stack:
        published = Consumer(request.verify, live.kafka) if request.verify else None
        known = _published_fields(published, live) if published else []
        reading: _File | _Topic
        if isinstance(request.source, Topic):
            reading = _Topic(request.source, request, live, known, stack)
        else:
            reading = _File(request.source, request, live, known)
        live = reading.live
        candidates = [_beside(candidate, live, reading.source) for candidate in request.candidates]
        feed = Feed([live, *(candidate.settings for candidate in candidates)], request.outcome)
        operators = [KeyOperator(_hushed(settings)) for settings in feed.variants]
        verifier = Verifier(published, _hushed(live)) if published else None

        trial_of, assessed = (
            (EntityTrial, assess_entities) if live.entity.field else (Trial, assess)
        )
        trials: dict[str, Any] = {}
        watches = [SilenceWatch(settings) for settings in feed.variants]
        alerts: list[list[AlertRecord]] = [[] for _ in watches]
        for batch in gathered(reading.events(feed, show or (lambda *_: None))):
            for variant, watch in enumerate(watches):
                alerts[variant] += watch.on_events(feed.events_of(variant, batch))
            for key, events in batch.by_key():
                if key not in trials:
                    trials[key] = trial_of(key, feed, operators)
                trials[key].on_events(events)
                if verifier:
                    verifier.on_events(key, feed.events_of(0, events))
    if not feed.tally.accepted:
        hint = _ABOUT_PLACES if request.start or request.end else ""
        raise InputError(f"There are no events to replay: {feed.tally}{hint}")
    log.info("%s", feed.tally)
    variants, personas = assessed(feed, ["live", *(own.name for own in candidates)], trials)
    if request.outcome and personas[0].outcome is None and variants[0].measures.outcome is None:
        raise InputError(
            f"The outcome {request.outcome!r} must be a number, or true and false, and must vary."
        )
    for variant, watch in enumerate(watches):
        alerts[variant] += watch.on_end()
        alerts[variant] += (alert for own in trials.values() for alert in own.alerts[variant])
    add_alerts(variants, alerts, incidents)
    if isinstance(reading, _File) and not live.entity.field:
        summaries = [key.summary for key in variants[0].keys if key.summary]
        report_fading(summaries, live, feed.tally.weight)
    return conclude(
        variants,
        personas,
        verifier.finish(read_to_end=request.end is None) if verifier else None,
        events=feed.tally.accepted,
        scale=OWN_SCALE if live.entity.field else str(next(iter(trials.values())).scale),
        outcome=request.outcome,
    )


class _File:
    def __init__(
        self, path: Path, request: Request, live: Settings, known: Sequence[Field]
    ) -> None:
        if request.start or request.end:
            raise SettingsError("--from and --to are places in a topic. A file is read whole.")
        self.source = FileInput(path, live.file, live.input)
        self.live = inputs.settle_file(self.source, live, _outcome(request), known)

    def events(self, feed: Feed, show: Callable[[float, int], None]) -> Iterator[Events]:
        if any(variant.input != self.live.input or variant.rules for variant in feed.variants):
            inputs.checked_sample(self.source, feed.fields)
        decoded = (feed.decode(*batch).events for batch in self.source.batches(feed.fields))
        for events in read_ahead(decoded):
            show(self.source.done, feed.tally.accepted)
            yield events


class _Topic:
    """Reads as no group, so it commits nothing, and it has no producer."""

    def __init__(
        self,
        topic: Topic,
        request: Request,
        live: Settings,
        known: Sequence[Field],
        stack: contextlib.ExitStack,
    ) -> None:
        from flink_isca.kafka.reader import open_topic  # a file's replay should not wait for it

        self.source = stack.enter_context(open_topic(topic, live.kafka))
        self._request = request
        self.live = inputs.settle_topic(self.source, live, _outcome(request), known)

    def events(self, feed: Feed, show: Callable[[float, int], None]) -> Iterator[Events]:
        reader = self.source
        starts = reader.offsets_at(self._request.start or "earliest")
        ends = reader.offsets_at(self._request.end or "latest")
        # Every record is handled twice: read, and then played.
        work = 2 * sum(max(ends[partition] - starts[partition], 0) for partition in ends)

        from flink_isca.kafka.records import columns_of

        formats = RecordReader(self.live.input)

        def decoded() -> Iterator[tuple[Decoded, Origin]]:
            for records in filter(None, reader.batches(starts, ends)):
                columns, origin = columns_of(reader, records, feed.fields, formats)
                yield feed.decode(columns, origin), origin
                show(feed.tally.accepted / work, feed.tally.accepted)

        played = 0
        for events in in_order(by_record_clock(decoded(), self.live.order.delay)):
            played += len(events)
            show((feed.tally.accepted + played) / work, feed.tally.accepted)
            yield events


def _beside(candidate: Candidate, live: Settings, source: "FileInput | TopicReader") -> Candidate:
    settled = Candidate(candidate.name, inputs.settle_candidate(source, live, candidate.settings))
    settled.check_beside(live)
    return settled


def _published_fields(published: Consumer, live: Settings) -> list[Field]:
    """The kinds that the job settled, which its input's first records may no longer give."""
    place = published.place
    return published_fields(place, live.kafka) if isinstance(place, Topic) or place.is_dir() else []


def _hushed(settings: Settings) -> Settings:
    """Only the final messages are kept, and the clusters do not depend on the others."""
    spacing = max(settings.trigger.events_per_cluster, 2000)
    rare = {"events_per_cluster": spacing, "history_interval": Duration.parse("off")}
    return replace(settings, trigger=replace(settings.trigger, **rare))


def _outcome(request: Request) -> list[str]:
    return [request.outcome] if request.outcome else []
