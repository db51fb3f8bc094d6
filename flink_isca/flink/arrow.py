"""Let a vectorised function see PyFlink's Arrow batches as they are.

PyFlink would make a Python object of every record on the way in, and test every row for null on
the way out, which together cost more than parsing the JSON.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa


def keep_batches_in_arrow() -> None:
    """This changes every vectorised function in the worker, so it must be the only one there."""
    from pyflink.fn_execution.coders import coder_impl

    coder_impl.arrow_to_pandas, coder_impl.pandas_to_arrow = _to_pandas, _to_arrow


def _to_pandas(_zone: Any, _types: Any, batches: Sequence[pa.RecordBatch]) -> list[pd.Series]:
    columns = pa.Table.from_batches(batches).columns
    return [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in columns]


def _to_arrow(schema: pa.Schema, _zone: Any, _types: Any, columns: Sequence[pd.Series]) -> Any:
    return pa.record_batch([pa.array(column) for column in columns], schema=schema)
