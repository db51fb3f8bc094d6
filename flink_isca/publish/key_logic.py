"""What the summarizers of events and of entities have in common."""

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from flink_isca.decode.events import Events, record_time_at
from flink_isca.order.silence import KeyClock
from flink_isca.publish.messages import Message
from flink_isca.settings import Settings


class _Clocked(Protocol):
    clock: KeyClock


State = TypeVar("State", bound=_Clocked)


class KeyLogic(Generic[State]):
    key: str
    settings: Settings
    state: State

    def on_events(self, events: Events) -> Iterator[Message]:
        """Take this key's next events, which are sorted by position."""
        positions = events.positions
        runs = self.state.clock.runs(positions, self.settings)
        for run in runs:
            yield from self._pass_time(record_time_at(int(positions[run.start])))
            self.state.clock.note(positions[run])
            yield from self._add(events.cut(run) if runs[1:] else events)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing to store: the key is new, or has been forgotten."""
        return self.state.clock.heard is None

    def _pass_time(self, record_time: int) -> Iterator[Message]:
        """Act on the silence up to this time, which may replace `state`."""
        raise NotImplementedError

    def _add(self, events: Events) -> Iterator[Message]:
        """Take events with no long silence between them."""
        raise NotImplementedError
