"""The job on Flink."""

from flink_isca.flink import worker  # first, since numba cannot be imported in a worker without it

__all__ = ["worker"]
