"""The model: settings, learning, summaries and bytes.

`Model` and `warm_up` are loaded on first use, so that the settings can be read without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flink_isca.model.core import Model, warm_up

__all__ = ["Model", "warm_up"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("flink_isca.model.core"), name)
