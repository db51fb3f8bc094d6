"""The first stage: decode many records at a time, and split them by lane."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

from pyflink.datastream import ProcessFunction, RuntimeContext

from flink_isca.decode.columns import Columns
from flink_isca.decode.origin import Origin
from flink_isca.decode.records import RecordReader
from flink_isca.decode.settings import KAFKA_KEY
from flink_isca.flink.wire import Wire, keyed_row, read_records
from flink_isca.flink.worker import settle_worker
from flink_isca.order.batches import pack
from flink_isca.publish.key_operator import KeyOperator

_BATCH_BYTES = 12 << 20
_TABLE_BYTES = 64 << 20


class Packer:
    def __init__(self, operator: KeyOperator) -> None:
        self._variants, self._order = operator.variants, operator.live.order
        self._reader, self.fields = RecordReader(operator.live.input), operator.variants.fields

    def of_records(self, records: Any, origin: Origin) -> list[bytes]:
        return self.of_columns(*self._reader.read(records, origin, self.fields))

    def of_columns(self, columns: Columns, origin: Origin) -> list[bytes]:
        """A batch for each lane in turn, one for the watch lane, and then the rejected records."""
        decoded = self._variants.decode(columns, origin)
        return pack(decoded, origin, self._order.lanes, self._order.delay)


class PackRecords(ProcessFunction):
    """Kafka's records. A bundle's end sends on what has gathered, so nothing here is state."""

    def __init__(self, operator: KeyOperator, topic: str, shuffle_keys: Sequence[int]) -> None:
        self.packer, self.topic, self.shuffle_keys = Packer(operator), topic, shuffle_keys
        self.with_key = operator.live.input.key == KAFKA_KEY
        self.rows = batch_rows(operator)

    def open(self, _: RuntimeContext) -> None:
        settle_worker("pack")
        self._chunks: list[bytes] = []
        self._wire = Wire(on_end=self._send, on_rows=self._gather)

    def process_element(self, *_: object) -> None:
        raise NotImplementedError("The wire takes the rows.")

    def _gather(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        if sum(map(len, self._chunks)) >= _BATCH_BYTES:
            self._send()

    def _send(self) -> None:
        if not self._chunks:
            return
        values, keys, *places = read_records(self._chunks, self.with_key)
        self._chunks.clear()
        for start in range(0, len(values), self.rows):
            rows = slice(start, start + self.rows)
            times, partitions, offsets = (place[rows] for place in places)
            own_keys = None if keys is None else keys[rows]
            origin = Origin.in_topic(self.topic, time.time(), times, partitions, offsets, own_keys)
            batches = self.packer.of_records(values[rows], origin)
            # Rejected records follow the lanes' batches, and go to the first lane.
            lanes = itertools.chain(self.shuffle_keys, itertools.repeat(self.shuffle_keys[0]))
            self._wire.write(b"".join(map(keyed_row, lanes, batches)))


def batch_rows(operator: KeyOperator) -> int:
    """A short record may still leave out thousands of features, each of which takes its 8 bytes."""
    return _TABLE_BYTES // (8 * operator.variants.width)
