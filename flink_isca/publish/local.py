"""The stream logic for many keys in one process, for input that is in order already."""

from collections.abc import Iterable, Iterator

from flink_isca.decode.events import Events
from flink_isca.order.delivery import Timer
from flink_isca.publish.messages import Message
from flink_isca.publish.summarizer import Summarizer
from flink_isca.settings import Settings

_EVENTS_PER_VISIT = 2048  # at which a visit to a key costs little beside its learning
_GATHERED_BYTES = 64 << 20


class LocalStream:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.summarizers: dict[str, Summarizer] = {}

    def on_events(self, events: Events) -> Iterator[Message]:
        for key, block in events.by_key():
            if key not in self.summarizers:
                self.summarizers[key] = Summarizer(key, self.settings)
            yield from self.summarizers[key].on_events(block)

    def on_end(self) -> Iterator[Message]:
        """Each key's last message. Its model is let go at once, which makes room for the next."""
        for key in list(self.summarizers):
            yield from self.summarizers.pop(key).on_timer(Timer("end"))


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
