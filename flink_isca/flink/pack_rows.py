"""The first stage in a user's own pipeline: a vectorised function over a table's rows.

A scalar function must answer every row, so the first row carries every lane's batch and the
others are null. Flink finishes the batch before it takes a checkpoint, so nothing here is state.
"""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyflink.table import DataTypes, Expression, ScalarFunction
from pyflink.table.udf import udf

from flink_isca.decode.columns import FrameColumns
from flink_isca.decode.origin import Origin
from flink_isca.flink.pack import Packer
from flink_isca.publish.key_operator import KeyOperator


class PackRows(ScalarFunction):
    """A table's rows: the columns `names`, or one column of JSON, then perhaps the row time."""

    def __init__(self, operator: KeyOperator, names: Sequence[str] | None, timed: bool) -> None:
        self.packer, self.names, self.timed = Packer(operator), names, timed

    def of(self, *columns: Expression) -> Expression:
        """An array of batches, or null."""
        batches = DataTypes.ARRAY(DataTypes.BYTES())
        return udf(self, result_type=batches, func_type="pandas", name="pack")(*columns)

    def eval(self, *series: pd.Series) -> pd.Series:
        series = tuple(map(_without_zone, series))
        now, rows = time.time(), len(series[0])
        times = _milliseconds(series[-1]) if self.timed else np.full(rows, int(now * 1000))
        origin = Origin(lambda row: {"record_time": int(times[row])}, now, times)
        if self.names is None:
            batches = self.packer.of_records(series[0], origin)
        else:
            frame = pl.from_pandas(pd.DataFrame(dict(zip(self.names, series, strict=False))))
            batches = self.packer.of_columns(FrameColumns(frame, self.packer.fields), origin)
        return pd.Series([batches] + [None] * (rows - 1), dtype=object)


def _without_zone(column: pd.Series) -> pd.Series:
    """PyFlink labels UTC times with the session's zone, without converting them."""
    return column.dt.tz_localize(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column


def _milliseconds(times: pd.Series) -> np.ndarray:
    return pa.array(times).cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).to_numpy()
