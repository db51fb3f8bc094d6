"""Compiled functions over arrays."""

from flink_isca.kernels.compiler import jit

__all__ = ["jit"]
