"""The stream logic for many keys in one process, for input that is in order already."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from flink_isca.stream.delivery import Prompt
from flink_isca.stream.events import Events
from flink_isca.stream.messages import Message
from flink_isca.stream.settings import StreamSettings
from flink_isca.stream.summarizer import Summarizer

_EVENTS_PER_VISIT = 2048  # at which a visit to a key costs little beside its learning
_GATHERED_BYTES = 64 << 20
_HUSHED_EVENTS_PER_CLUSTER = 2000


class LocalStream:
    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.summarizers: dict[str, Summarizer] = {}

    def on_events(self, events: Events) -> Iterator[Message]:
        for key, block in events.by_key():
            if key not in self.summarizers:
                self.summarizers[key] = Summarizer(key, self.settings)
            yield from self.summarizers[key].on_events(block)

    def hush(self) -> None:
        """Publish for drift or to refresh only rarely. The clusters do not depend on it."""
        self.settings = hushed(self.settings)
        for summarizer in self.summarizers.values():
            summarizer.settings = self.settings

    def on_end(self) -> Iterator[Message]:
        for summarizer in self.summarizers.values():
            yield from summarizer.on_prompt(Prompt("end"))


def hushed(settings: StreamSettings) -> StreamSettings:
    spacing = max(settings.trigger.events_per_cluster, _HUSHED_EVENTS_PER_CLUSTER)
    return replace(settings, trigger=replace(settings.trigger, events_per_cluster=spacing))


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
