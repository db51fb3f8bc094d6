"""The job's work on a file, in one process."""

import contextlib
import gc
import logging
from collections.abc import Callable, Collection, Iterable, Iterator

from flink_isca.decode.events import Events, gathered
from flink_isca.errors import InputError
from flink_isca.files.reader import FileInput
from flink_isca.files.source import folded
from flink_isca.inputs import Tally, decode_file
from flink_isca.model.summary import Summary
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import Message
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.5


def summarize_file(
    file: FileInput,
    settings: Settings,
    write: Callable[[Message], object] | None = None,
    show: Callable[[float, int], None] | None = None,
) -> dict[str, Summary]:
    """Each key's final summary, in order of key. `write` is given every message on the way."""
    operator, tally = KeyOperator(settings), Tally()
    newest: dict[str, Summary] = {}

    def emit(messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, Summary):
                newest[message.key] = message
            if write:
                write(message)

    def accepted() -> Iterator[Events]:
        for decoded in decode_file(file, operator.variants, tally):
            emit(decoded.rejected)
            if show:
                show(file.done, tally.accepted)
            yield decoded.events

    for events in gathered(accepted()):
        emit(message for _, message in operator.on_events(events))
    with _collector_paused():
        emit(message for _, message in operator.on_end())
    if not tally.accepted:
        raise InputError(str(tally))
    log.info("%s", tally)
    if tally.causes and not write:
        log.info("With --output DIR the rejected records are kept, each with its reason.")
    _report_lookalikes(newest)
    report_fading(newest.values(), settings, tally.weight)
    return dict(sorted(newest.items()))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A summary is a thousand lists and no cycle. Those that pile up would be searched in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _report_lookalikes(keys: Iterable[str]) -> None:
    """Keys are exact, as on a topic, but in a file that was typed "eu" and "EU " may be one."""
    seen: dict[str, str] = {}
    for key in keys:
        if not key[-1].isdigit() and (other := seen.setdefault(folded(key), key)) != key:
            log.warning("The keys %a and %a look alike, but each has its own summary.", other, key)
            return


def report_fading(summaries: Collection[Summary], settings: Settings, weight: float) -> None:
    """Say how much of a file the final summaries have forgotten. `weight` is what was learned."""
    if settings.input.time is None or settings.entity.field or not weight:
        return
    expired = sum(s.expired_size for s in summaries) / (sum(s.events for s in summaries) or 1)
    heaviest = (max(s.clusters, key=lambda c: c.share) for s in summaries if s.clusters)
    left = sum(cluster.weight / cluster.share for cluster in heaviest if cluster.share) / weight
    if max(expired, 1 - left) >= _NOTABLE_SHARE:
        log.info(
            "By the last event, %s of the events had expired and %s of their weight had decayed. "
            "To summarise all of time, add --set model.half_life=off "
            "--set model.max_cluster_age=off",
            f"{expired:.1%}",
            f"{max(0, 1 - left):.1%}",
        )
