"""What a lane is told about time, and how the silence of the input is measured."""

from typing import NamedTuple

END_OF_TIME = 2**63 - 1
TICK = 1.0  # seconds between the beats that reach every lane, events or none

_START_GRACE = 5.0  # seconds for the stages upstream to start


class Clock(NamedTuple):
    now: float  # wall time in seconds
    watermark: int  # no record is expected at or before this record time, in ms
    silence: float = 0.0  # seconds since the input last gave a sign of life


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
