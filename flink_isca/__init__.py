"""A small, current, readable summary of an endless event stream."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flink_isca.errors import IscaError

if TYPE_CHECKING:
    from flink_isca.consumer import Consumer
    from flink_isca.estimator import ISCA

__all__ = ["ISCA", "Consumer", "IscaError"]

# Loaded on first use, so that the command line starts without numba.
_LAZY = {"ISCA": "flink_isca.estimator", "Consumer": "flink_isca.consumer"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
