"""An empty batch for every lane at each tick.

Timers would do, but PyFlink can leave the newest out of a checkpoint, and a lane that then stayed
quiet would never publish what it holds. This module imports little, so its worker stays small.
"""

from collections.abc import Iterator, Sequence

from pyflink.common import Row
from pyflink.datastream import FlatMapFunction


class Ticks(FlatMapFunction):
    def __init__(self, lanes: Sequence[int]) -> None:
        self.lanes = lanes

    def flat_map(self, _: object) -> Iterator[Row]:
        return (Row(lane, b"") for lane in self.lanes)
