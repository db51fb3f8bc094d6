"""Compile, or load, the kernels that put events in order and watch for silence."""

import numpy as np

from flink_isca.decode.block_merge import MergedBlocks
from flink_isca.decode.events import Events
from flink_isca.decode.words import Words, code_of
from flink_isca.order import record_clock
from flink_isca.order.watch import SilenceWatch
from flink_isca.settings import Settings


def warm_up_order() -> None:
    record_clock.warm_up()
    table, words = np.array([[1, 1, 1, code_of("")]]), Words((3,), {code_of(""): ""})
    events = Events(["key"], np.zeros(1, np.int32), table, None, words=words)
    list(MergedBlocks([events.to_bytes()]).cut(np.arange(1), np.array([1])))
    watch = SilenceWatch(Settings())
    watch.on_events(events)
    watch.on_end()
