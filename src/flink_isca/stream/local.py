"""The stream logic for many keys in one process, for input that is in order already."""

from collections.abc import Iterable, Iterator

from flink_isca.insight.observer import Observer
from flink_isca.stream.delivery import Prompt
from flink_isca.stream.events import Events
from flink_isca.stream.messages import Message
from flink_isca.stream.settings import StreamSettings
from flink_isca.stream.summarizer import Summarizer

_EVENTS_PER_VISIT = 2048  # at which a visit to a key costs little beside its learning
_EVENTS_PER_CALL = 512  # a kernel holds the interpreter, which a thread that reads ahead needs too
_GATHERED_BYTES = 64 << 20


class LocalStream:
    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.summarizers: dict[str, Summarizer] = {}

    def on_events(self, events: Events) -> Iterator[Message]:
        for key, block in events.by_key():
            yield from self._summarizer(key).on_events(block)

    def on_events_unwatched(self, events: Events) -> None:
        """Give a file's events to the models alone, for a caller that wants only the end.

        The clusters are the same. What is known from earlier messages, such as drift, is dropped.
        """
        for key, block in events.by_key():
            summarizer = self._summarizer(key)
            for start in range(0, len(block), _EVENTS_PER_CALL):
                run = block.cut(slice(start, start + _EVENTS_PER_CALL))
                summarizer.model.learn(run.values, run.times, run.weights, run.ids)
            summarizer.progress.heard, summarizer.progress.observer = 0, Observer()

    def on_end(self) -> Iterator[Message]:
        for summarizer in self.summarizers.values():
            yield from summarizer.on_prompt(Prompt("end"))

    def _summarizer(self, key: str) -> Summarizer:
        if key not in self.summarizers:
            self.summarizers[key] = Summarizer(key, self.settings)
        return self.summarizers[key]


def gathered(batches: Iterable[Events]) -> Iterator[Events]:
    """The same events, in batches that grow with the number of keys."""
    held: list[Events] = []
    count = 0
    for events in filter(len, batches):
        held.append(events)
        count += len(events)
        most = _GATHERED_BYTES // events.table[0].nbytes
        if count >= min(_EVENTS_PER_VISIT * len(events.keys), most):
            events = Events.join(held) if len(held) > 1 else events
            held, count = [], 0
            yield events
    if held:
        yield Events.join(held)
