"""What a lane is told about time: the watermark, the input's silence, and the sink's commits."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from flink_isca.order.settings import OrderSettings

END_OF_TIME = 2**63 - 1
TICK = 1.0  # seconds between the beats that reach every lane, events or none

_START_GRACE = 5.0  # seconds for the stages upstream to start
_IDLE_MARGIN = 1.5  # seconds, so that each partition is given up on before the input as a whole
_SETTLING = 60.0  # seconds after a checkpoint is due, when its messages count as committed


class Clock(NamedTuple):
    now: float  # wall time in seconds
    watermark: int  # no record is expected at or before this record time, in ms
    silence: float = 0.0  # seconds since the input last gave a sign of life
    saving: bool = False  # What a lane holds after this is stored, and may wait for a checkpoint.
    full: bool = False  # The next stage has been given enough for now.

    def is_idle(self, settings: OrderSettings) -> bool:
        return self.silence >= settings.idle + _IDLE_MARGIN


class Listener:
    """Counts only the time during which it was listening, so that a stall is not a silence."""

    def __init__(self, now: float) -> None:
        self._last = Clock(now, 0, -_START_GRACE)

    def observe(self, now: float, watermark: int, heard_records: bool) -> Clock:
        last = self._last
        alive = heard_records or watermark > max(last.watermark, 0)
        silence = 0.0 if alive else last.silence + min(max(now - last.now, 0), 1.5 * TICK)
        self._last = Clock(now, watermark, silence)
        return self._last


@dataclass(frozen=True)
class Commits:
    """When messages count as committed, and when as possibly lost. All are wall times."""

    timeout: float = math.inf  # after which the broker discards a transaction
    interval: float = 0  # between commits
    certain_until: float = 0  # what was sent before this is known to be committed
    republish_before: float = 0  # the output has lost the summaries of state older than this

    @property
    def settling(self) -> float:
        return _SETTLING + self.interval

    def doubted(self, sent_at: float, restored_at: float) -> bool:
        # The rest is for the transaction's age when its state was saved, and for a commit that may
        # wait for the broker long after the restore.
        return restored_at - sent_at > self.timeout / 2 - _SETTLING

    def frozen(self, since: float, now: float) -> bool:
        """A process that was only suspended has no restore to tell it of an outage."""
        return now - since > self.timeout / 4
