"""What all compiled code builds on: numba's cache, vectors and blocks of state."""

from flink_isca.compiled.compiler import jit

__all__ = ["jit"]
