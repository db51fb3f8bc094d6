"""The job's work on a file, in one process."""

import contextlib
import gc
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

import lz4.block
import msgspec
from msgspec.structs import replace

from flink_isca.declare import Duration
from flink_isca.decode.events import Events, gathered
from flink_isca.errors import InputError
from flink_isca.fading import Fading
from flink_isca.files.reader import FileInput
from flink_isca.files.source import folded
from flink_isca.inputs import Tally, decode_file
from flink_isca.model.summary import Summary
from flink_isca.publish.key_operator import MOST_LIVE_KEYS, KeyOperator
from flink_isca.publish.messages import Message, Output
from flink_isca.settings import Settings

log = logging.getLogger(__name__)


def summarize_file(
    file: FileInput,
    settings: Settings,
    write: Callable[[Message], object] | None = None,
    show: Callable[[float, int], None] | None = None,
) -> Iterator[Summary]:
    """Learn the whole file. Each key's final summary is then made as it is taken, in order of key.

    `write` is given every message on the way.
    """
    if not write:  # Nobody would see the history. No cluster, segment or alert depends on it.
        trigger = replace(settings.trigger, history_interval=Duration.parse("off"))
        settings = replace(settings, trigger=trigger)
    operator, tally, newest = KeyOperator(settings), Tally(), _Newest()
    write = write or _discard

    def accepted() -> Iterator[Events]:
        for decoded in decode_file(file, operator.variants, tally):
            for record in decoded.rejected:
                write(record)
            if show:
                show(file.done, tally.accepted)
            yield decoded.events

    def finals() -> Iterator[Summary]:
        fading, keys = Fading(), []
        for summary in newest.merged(summaries_in(operator.on_end())):
            fading.add(summary)
            keys.append(summary.key)
            yield summary
        _report_lookalikes(keys)
        fading.report(settings, tally.weight)

    def summaries_in(messages: Iterable[tuple[Output, Message]]) -> Iterator[Summary]:
        for _, message in messages:
            write(message)
            if isinstance(message, Summary):
                yield message

    for events in gathered(accepted()):
        for summary in summaries_in(operator.on_events(events)):
            newest.add(summary)
    if not tally.accepted:
        raise InputError(str(tally))
    log.info("%s", tally)
    if tally.causes and write is _discard:
        log.info("With --output DIR the rejected records are kept, each with its reason.")
    return finals()


def _discard(message: Message) -> None:
    pass


class _Newest:
    """Each key's newest summary, which is its final one if the end has nothing to add."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary | bytes] = {}

    def add(self, summary: Summary) -> None:
        is_roomy = len(self._summaries) < MOST_LIVE_KEYS
        packed = summary if is_roomy else lz4.block.compress(msgspec.msgpack.encode(summary))
        self._summaries[summary.key] = packed

    def merged(self, later: Iterable[Summary]) -> Iterator[Summary]:
        """With these, which are in order of key, in place of those that they follow."""
        waiting = sorted(self._summaries, reverse=True)
        for key, own in itertools.groupby(later, attrgetter("key")):
            while waiting and waiting[-1] <= key:
                if (other := waiting.pop()) != key:
                    yield self._taken(other)
            self._summaries.pop(key, None)
            yield list(own)[-1]
        yield from map(self._taken, reversed(waiting))

    def _taken(self, key: str) -> Summary:
        if isinstance(own := self._summaries.pop(key), Summary):
            return own
        return msgspec.msgpack.decode(lz4.block.decompress(own), type=Summary)


@contextlib.contextmanager
def collecting_seldom() -> Iterator[None]:
    """A summary is a thousand lists and no cycle. Those that pile up would be searched in vain."""
    before = gc.get_threshold()
    gc.set_threshold(200_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _report_lookalikes(keys: Iterable[str]) -> None:
    """Keys are exact, as on a topic, but in a file that was typed "eu" and "EU " may be one."""
    seen: dict[str, str] = {}
    for key in keys:
        if not key[-1].isdigit() and (other := seen.setdefault(folded(key), key)) != key:
            log.warning("The keys %a and %a look alike, but each has its own summary.", other, key)
            return
