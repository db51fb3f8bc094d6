"""The stream logic for many keys in one process, for input that is in order already."""

from collections.abc import Iterator

from flink_isca.stream.delivery import Prompt
from flink_isca.stream.events import Events
from flink_isca.stream.messages import Message
from flink_isca.stream.settings import StreamSettings
from flink_isca.stream.summarizer import Summarizer


class LocalStream:
    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.summarizers: dict[str, Summarizer] = {}

    def on_events(self, events: Events) -> Iterator[Message]:
        for key, block in events.by_key():
            if key not in self.summarizers:
                self.summarizers[key] = Summarizer(key, self.settings)
            yield from self.summarizers[key].on_events(block)

    def on_end(self) -> Iterator[Message]:
        for summarizer in self.summarizers.values():
            yield from summarizer.on_prompt(Prompt("end"))
