"""A declared set of numbers and arrays in one block of memory, for Python and for kernels.

numba passes a tuple of arrays by value, seven words for each, and unpacks every array at each call
from Python. A block is passed as one pointer. It starts with a head that holds the numbers and the
offset of each array, and `state.name` reads the same on both sides.
"""

import ctypes
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numba.np.arrayobj import (
    getitem_array_tuple,
    getitem_arraynd_intp,
    populate_array,
    setitem_array,
)

from flink_isca.compiled.vectors import intrinsic

Array = np.ndarray[Any, Any]

_CACHE_LINE = 64
_WORD = ir.IntType(64)


def frozen(array: Array) -> Array:
    """numba compiles apart for read-only arrays, so every input is made to look like one."""
    array = np.ascontiguousarray(array).view()
    array.setflags(False)  # `write`, which takes longer by name
    return array


class Table(NamedTuple):
    """Annotates an array. A dimension is a number, or the name of one in the head."""

    dtype: Any
    shape: tuple[int | str, ...]


class Block:
    """Subclasses annotate their numbers as `int` or `float`, and their arrays with a `Table`."""

    head_type: ClassVar[np.dtype[np.void]]
    tables: ClassVar[dict[str, Table]]
    constants: ClassVar[frozenset[str]] = frozenset()  # the numbers that no kernel writes

    def __init__(self, memory: Array) -> None:
        self.memory = memory
        head = memory.data[: self.head_type.itemsize]
        self._integers, self._floats = head.cast("q"), head.cast("d")

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        cls.tables = {
            name: hint.__metadata__[0]
            for name, hint in hints.items()
            if hasattr(hint, "__metadata__")
        }
        numbers = {name: hint for name, hint in hints.items() if hint in (int, float)}
        numbers |= {f"{name}_at": int for name in cls.tables}
        cls.head_type = np.dtype(list(numbers.items()))
        for word, (name, kind) in enumerate(numbers.items()):
            setattr(cls, name, _number(word, kind is int))
        for name, table in cls.tables.items():
            setattr(cls, name, _array(name, table, list(numbers)))

    @classmethod
    def plan(cls, numbers: Mapping[str, float]) -> tuple[Array, int]:
        """The head of a block with these numbers, and the size of the whole."""
        head = np.zeros(1, cls.head_type)
        for name, value in numbers.items():
            head[name] = value
        size = head.nbytes
        for name, table in cls.tables.items():
            head[f"{name}_at"] = size = size + -size % _CACHE_LINE
            shape = [numbers[n] if isinstance(n, str) else n for n in table.shape]
            size += int(np.prod(shape)) * np.dtype(table.dtype).itemsize
        return head.view(np.uint8), size

    @classmethod
    def allocate(cls, start: Array, size: int) -> Self:
        """A block that begins with the bytes `start`, and is zero after them."""
        memory = (np.zeros if len(start) < size else np.empty)(size + _CACHE_LINE, np.uint8)
        skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % _CACHE_LINE  # type: ignore[arg-type]
        memory[skip : skip + len(start)] = start
        return cls(memory[skip : skip + size])

    def offset_of(self, table: str) -> int:
        return getattr(self, f"{table}_at")

    def copy(self) -> Self:
        return self.allocate(self.memory, len(self.memory))


def _number(word: int, is_whole: bool) -> property:
    def write(block: Block, value: Any) -> None:
        (block._integers if is_whole else block._floats)[word] = value

    if is_whole:
        return property(lambda block: block._integers[word], write)
    return property(lambda block: block._floats[word], write)


def _array(name: str, table: Table, words: list[str]) -> property:
    """`words` are the names of the numbers in the head."""
    dtype, start = np.dtype(table.dtype), words.index(f"{name}_at")
    sides = [(words.index(n), 0) if isinstance(n, str) else (0, n) for n in table.shape]

    def read(block: Block) -> Array:
        head = block._integers
        shape = [fixed or head[word] for word, fixed in sides]
        return np.ndarray(shape, dtype, block.memory, head[start])

    return property(read)


class _BlockType(types.Type):
    def __init__(self, block: type[Block]) -> None:
        self.block = block
        super().__init__(block.__name__)


register_model(_BlockType)(models.OpaqueModel)


class _TableType(types.Array):
    """Its indices may not count from the end, since allowing for that slows a hot loop."""

    def copy(self, *changes: Any, **named: Any) -> Any:
        plain = super().copy(*changes, **named)
        return _TableType(plain.dtype, plain.ndim, plain.layout, not plain.mutable)


register_model(_TableType)(models.ArrayModel)
lower_cast(_TableType, types.Array)(lambda _, __, ___, ____, array: array)


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.Tuple([_unsigned(each) for each in index.types])
    return types.uintp if index == types.intp else index


def _with_unsigned_index(access: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, index, *rest = signature.args
        return access(
            context, builder, signature.return_type(table, _unsigned(index), *rest), values
        )

    return generate


for _index, _get in ((types.Integer, getitem_arraynd_intp), (types.BaseTuple, getitem_array_tuple)):
    lower_builtin(operator.getitem, _TableType, _index)(_with_unsigned_index(_get))
    lower_builtin(operator.setitem, _TableType, _index, types.Any)(
        _with_unsigned_index(setitem_array)
    )


def opener(block: type[Block]) -> Callable[[Array], Any]:
    """The function with which a kernel turns `block.memory` back into the block."""

    @intrinsic
    def open_block(_: Any, memory: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return context.make_array(memory)(context, builder, values[0]).data

        return _BlockType(block)(memory), generate

    return open_block


def _member_type(kind: _BlockType, name: str) -> Any:
    if table := kind.block.tables.get(name):
        return _TableType(from_dtype(np.dtype(table.dtype)), len(table.shape), "C")
    return from_dtype(kind.block.head_type[name])


@infer_getattr
class _Members(AttributeTemplate):
    key = _BlockType

    def generic_resolve(self, kind: _BlockType, name: str) -> Any:  # type: ignore[override]
        return _member_type(kind, name)


def _slot(context: Any, builder: Any, kind: Any, block: Any, name: str) -> Any:
    address = builder.gep(block, [_WORD(kind.block.head_type.fields[name][1])], inbounds=True)
    return builder.bitcast(address, context.get_data_type(_member_type(kind, name)).as_pointer())


@lower_getattr_generic(_BlockType)
def _read(context: Any, builder: Any, kind: Any, block: Any, name: str) -> Any:
    def constant(number: int | str) -> Any:
        if isinstance(number, int):
            return _WORD(number)
        value = builder.load(_slot(context, builder, kind, block, number))
        # LLVM may then keep it in a register across stores, and decide a branch on it only once.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if name in kind.block.constants:
        return constant(name)
    if name not in kind.block.tables:
        return builder.load(_slot(context, builder, kind, block, name))

    table = kind.block.tables[name]
    shape = [constant(number) for number in table.shape]
    strides = [_WORD(np.dtype(table.dtype).itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(_member_type(kind, name))(context, builder)
    data = builder.gep(block, [constant(f"{name}_at")], inbounds=True)
    populate_array(array, builder.bitcast(data, array.data.type), shape, strides, strides[-1], None)
    return array._getvalue()


@lower_setattr_generic(_BlockType)
def _write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, _member_type(kind, name))
    builder.store(value, _slot(context, builder, kind, values[0], name))
