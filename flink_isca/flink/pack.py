"""The first stage: vectorised functions that take a batch of records and split it by lane.

A scalar function must answer every row, so the first row carries every lane's batch and the
others are null. Flink finishes the batch before it takes a checkpoint, so nothing here is state.
"""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyflink.table import DataTypes, Expression, FunctionContext, ScalarFunction
from pyflink.table.udf import udf

from flink_isca.decode.columns import Columns, FrameColumns
from flink_isca.decode.origin import Origin
from flink_isca.decode.records import RecordReader
from flink_isca.flink.arrow import keep_batches_in_arrow
from flink_isca.flink.worker import settle_worker
from flink_isca.order.batches import pack
from flink_isca.publish.key_operator import KeyOperator

_BATCHES = pa.list_(pa.binary())


class _Pack(ScalarFunction):
    def __init__(self, operator: KeyOperator) -> None:
        self.variants, self.order = operator.variants, operator.live.order
        self.reader = RecordReader(operator.live.input)

    def of(self, *columns: Expression) -> Expression:
        """An array of batches, or null."""
        batches = DataTypes.ARRAY(DataTypes.BYTES())
        return udf(self, result_type=batches, func_type="pandas", name="pack")(*columns)

    def _answer(self, columns: Columns, origin: Origin, rows: int) -> pa.Array:
        decoded = self.variants.decode(columns, origin)
        first = pa.array([pack(decoded, origin, self.order.lanes, self.order.delay)], _BATCHES)
        return pa.concat_arrays([first, pa.nulls(rows - 1, _BATCHES)])


class PackRecords(_Pack):
    """Kafka's records."""

    def __init__(self, operator: KeyOperator, topic: str) -> None:
        super().__init__(operator)
        self.topic = topic

    def open(self, _: FunctionContext) -> None:
        settle_worker("pack")
        keep_batches_in_arrow()

    def eval(
        self,
        values: pd.Series,
        times: pd.Series,
        partitions: pd.Series,
        offsets: pd.Series,
        keys: pd.Series | None = None,
    ) -> pd.Series:
        rows = len(values)
        if partitions.hasnans:  # the rows that pad a large record
            real = partitions.notna().to_numpy()
            if not real.any():
                return pd.Series(pd.arrays.ArrowExtensionArray(pa.nulls(rows, _BATCHES)))
            values, times, partitions, offsets = (
                column[real] for column in (values, times, partitions, offsets)
            )
            keys = None if keys is None else keys[real]
        places = _milliseconds(times), partitions.to_numpy(), offsets.to_numpy()
        own_keys = None if keys is None else pa.array(keys)
        origin = Origin.in_topic(self.topic, time.time(), *places, own_keys)
        answer = self._answer(*self.reader.read(values, origin, self.variants.fields), rows)
        return pd.Series(pd.arrays.ArrowExtensionArray(answer))


class PackRows(_Pack):
    """A table's rows: the columns `names`, or one column of JSON, then perhaps the row time."""

    def __init__(self, operator: KeyOperator, names: Sequence[str] | None, timed: bool) -> None:
        super().__init__(operator)
        self.names, self.timed = names, timed

    def eval(self, *columns: pd.Series) -> pd.Series:
        columns = tuple(map(_without_zone, columns))
        now, rows, fields = time.time(), len(columns[0]), self.variants.fields
        times = _milliseconds(columns[-1]) if self.timed else np.full(rows, int(now * 1000))
        origin = Origin(lambda row: {"record_time": int(times[row])}, now, times)
        if self.names is None:
            answer = self._answer(*self.reader.read(columns[0], origin, fields), rows)
        else:
            frame = pl.from_pandas(pd.DataFrame(dict(zip(self.names, columns, strict=False))))
            answer = self._answer(FrameColumns(frame, fields), origin, rows)
        return pd.Series(answer.to_pylist(), dtype=object)


def _without_zone(column: pd.Series) -> pd.Series:
    """PyFlink labels UTC times with the session's zone, without converting them."""
    return column.dt.tz_localize(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column


def _milliseconds(times: pd.Series) -> np.ndarray:
    return pa.array(times).cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).to_numpy()
