"""Look at many bytes in one step. The data must have `WIDTH` bytes of padding behind it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from flink_isca.compiled.steps import inlined
from flink_isca.compiled.vectors import intrinsic

WIDTH = 32

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, WIDTH)


@inlined
def word_at(data: np.ndarray, at: int) -> np.uint64:
    """Eight bytes, the first of them lowest."""
    return _load_word(_address(data, at))


@inlined
def equal_run(data: np.ndarray, first: int, second: int) -> int:
    """How many bytes are the same from two places on, up to `WIDTH`."""
    return _equal_run(_address(data, first), _address(data, second))


@inlined
def plain_run(data: np.ndarray, at: int) -> int:
    """How many bytes come before a quote, a backslash or a control character, up to `WIDTH`."""
    return _plain_run(_address(data, at))


@inlined
def ascii_run(data: np.ndarray, at: int) -> int:
    """How many bytes come before one that is not ASCII, up to `WIDTH`."""
    return _ascii_run(_address(data, at))


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        return builder.cttz(words[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@inlined
def _address(data: np.ndarray, at: int) -> np.uint64:
    return data.ctypes.data + np.uint64(at)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _first(builder: Any, found: Any) -> Any:
    bits = builder.zext(builder.bitcast(found, ir.IntType(WIDTH)), _WORD)
    return builder.cttz(builder.or_(bits, _WORD(1 << WIDTH)), ir.IntType(1)(1))


@intrinsic
def _load_word(_: Any, address: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, at: _load(builder, at[0], _WORD)


@intrinsic
def _equal_run(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        runs = (_load(builder, address, _BYTES) for address in addresses)
        return _first(builder, builder.icmp_unsigned("!=", *runs))

    return types.int64(types.uint64, types.uint64), generate


@intrinsic
def _ascii_run(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        run = _load(builder, addresses[0], _BYTES)
        return _first(builder, builder.icmp_signed("<", run, _BYTES(None)))

    return types.int64(types.uint64), generate


@intrinsic
def _plain_run(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        run = _load(builder, addresses[0], _BYTES)
        quote, backslash, control = (
            builder.icmp_unsigned(sign, run, _BYTES([ord(byte)] * WIDTH))
            for sign, byte in (("==", '"'), ("==", "\\"), ("<", " "))
        )
        return _first(builder, builder.or_(builder.or_(quote, backslash), control))

    return types.int64(types.uint64), generate
