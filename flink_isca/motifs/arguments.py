"""Checks of what is passed to `series_motifs` and `graph_motifs`."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from flink_isca.errors import InputError, SettingsError

MOST_MOTIFS = 100


def check_range(name: str, given: Any, low: float, high: float) -> None:
    """Whole bounds ask for a whole number."""
    is_whole = isinstance(low, int)
    if not isinstance(given, Integral if is_whole else Real) or not low <= float(given) <= high:
        number = "a whole number" if is_whole else "a number"
        raise SettingsError(f"Expected {name} as {number} from {low:,} to {high:,}, got {given!r}")


def seeded(seed: int) -> np.random.Generator:
    check_range("seed", seed, 0, 2**32 - 1)
    return np.random.default_rng(seed)


def plain_list(given: Any) -> list[Any]:
    """With Python's own numbers and text for NumPy's, which JSON would refuse."""
    return [item.item() if isinstance(item, np.generic) else item for item in given]


def column_list(table: Any) -> list[Any]:
    """The names in a data frame or in a dict of columns. Anything else has none."""
    return list(table if isinstance(table, dict) else getattr(table, "columns", ()))


def column(table: Any, name: Any) -> Any:
    if name not in (names := column_list(table)):
        came = f"the columns {names}" if names else type(table).__name__
        raise InputError(f"Expected a table with the column {name!r}, got {came}")
    return table[name]
