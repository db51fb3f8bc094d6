"""What a lane is told about time, and how the silence of the input is measured."""

from typing import NamedTuple

END_OF_TIME = 2**63 - 1
TICK = 1.0  # seconds between the beats that reach every lane, events or none

_START_GRACE = 10.0  # seconds for the stages upstream to start


class Clock(NamedTuple):
    now: float  # wall time in seconds
    watermark: int  # no record is expected at or before this record time, in ms
    silence: float = 0.0  # seconds since the input last gave a sign of life


class Listener:
    """Counts only the time during which it was listening, so that a stall is not a silence."""

    def __init__(self, now: float, rivals: bool = False) -> None:
        """`rivals` says that several subtasks feed this one.

        While a Python worker starts, Flink can report its input idle ahead of the records that wait
        for it. So another's watermark counts only once all have had time to start.
        """
        self._last = Clock(now, 0, -_START_GRACE)
        self._doubt = _START_GRACE / 2 if rivals else 0.0
        self._begun = False

    def observe(self, now: float, watermark: int, heard_records: bool) -> Clock:
        last = self._last
        listened = min(max(now - last.now, 0), 1.5 * TICK)
        alive = heard_records or watermark > max(last.watermark, 0)
        self._last = Clock(now, watermark, 0.0 if alive else last.silence + listened)
        self._doubt -= listened * self._begun
        self._begun |= alive
        return self._last._replace(watermark=0) if self._doubt > 0 else self._last
