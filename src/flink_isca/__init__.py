"""A small, current, readable summary of an endless event stream."""

from flink_isca.errors import IscaError

__all__ = ["IscaError"]
