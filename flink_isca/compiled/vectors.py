"""Eight numbers that the CPU handles as one value.

LLVM vectorises a sum or a search for the least only under fast-math, which gives up NaN and a
fixed order of additions. The model needs both, so its hot loops name their vectors. `Vector` take
`+ - * /`, comparisons and `&`, with each other or with a number. They exist only in compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

VECTOR = 8
# A tile is a run of eight vectors, which are its rows.
TILE = VECTOR * VECTOR

Vector = Any
# numba's own annotation shows the typing function, whose arguments are not those of a call.
intrinsic: Any = extending.intrinsic
_INDEX = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int = VECTOR) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: VectorType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _instruction(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """What `intrinsic` expects, for `emit(builder, *values)`. Numbers are spread over the lanes."""
    lanes = next(kind for kind in reversed(operands) if isinstance(kind, VectorType))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, VectorType)
            else _spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
            for value, kind in zip(values, operands, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*operands), generate


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _spread(builder: Any, number: Any, count: int = VECTOR) -> Any:
    empty = ir.VectorType(number.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, _INDEX(0)), [0] * count)


def _halve(builder: Any, vector: Any, combine: Callable[[Any, Any], Any], count: int) -> Any:
    while (half := vector.type.count // 2) >= count:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = combine(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
    return vector


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    return builder.extract_element(_halve(builder, vector, combine, 1), _INDEX(0))


def _call(builder: Any, operation: str, lanes: VectorType, *operands: Any) -> Any:
    name = f"llvm.{operation}.v{lanes.count}f{lanes.dtype.bitwidth}"
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: VectorType) -> Any:
    kind, index_kind = signature.args[:2]
    index, kinds = [values[1]], [index_kind]
    if isinstance(index_kind, types.BaseTuple):
        index, kinds = cgutils.unpack_tuple(builder, values[1]), list(signature.args[1])
    index = [context.cast(builder, *pair, types.intp) for pair in zip(index, kinds, strict=True)]
    array = context.make_array(kind)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values, signature.return_type)
    return builder.load(address, align=1)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The eight elements from `array[index]` on."""
    return VectorType(array.dtype)(array, index), _load


@intrinsic(prefer_literal=True)
def load_run(_: Any, array: Any, index: Any, count: Any) -> Any:
    """A greater, constant number of elements, which LLVM keeps in several registers."""
    return VectorType(array.dtype, count.literal_value)(array, index, count), _load


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, but of at most `count` float64 elements. The other lanes are 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, signature.return_type)
        places = ir.VectorType(values[2].type, VECTOR)(list(range(VECTOR)))
        mask = builder.icmp_signed("<", places, _spread(builder, values[2]))
        operands = [address, _INDEX(1), mask, ir.VectorType(ir.DoubleType(), VECTOR)(None)]
        kind = ir.FunctionType(operands[-1].type, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{VECTOR}f64.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return VectorType(types.float64)(array, index, types.intp), generate


@intrinsic(prefer_literal=True)
def section(_: Any, run: Any, number: Any) -> Any:
    """The lanes of a run from `8 * number` on, where that is a constant."""
    order = [VECTOR * number.literal_value + lane for lane in range(VECTOR)]
    return VectorType(run.dtype)(run, number), lambda _, b, __, v: _shuffle(b, v[0], order)


@intrinsic
def as_rows(_: Any, lanes: Any) -> Any:
    """A tile in which every row is this vector."""
    order = [lane % VECTOR for lane in range(TILE)]
    return VectorType(lanes.dtype, TILE)(lanes), lambda _, b, __, v: _shuffle(b, v[0], order)


@intrinsic
def as_columns(_: Any, lanes: Any) -> Any:
    """A tile in which every column is this vector."""
    order = [lane // VECTOR for lane in range(TILE)]
    return VectorType(lanes.dtype, TILE)(lanes), lambda _, b, __, v: _shuffle(b, v[0], order)


@intrinsic
def column_totals(_: Any, tile: Any) -> Any:
    """The sum of a tile's rows."""
    return _instruction(VectorType(tile.dtype), (tile,), lambda b, v: _halve(b, v, b.fadd, VECTOR))


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    """A constant number of float32 zeros."""
    vector = ir.VectorType(ir.FloatType(), count.literal_value)(None)
    return VectorType(types.float32, count.literal_value)(count), lambda *_: vector


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Overwrite the elements from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return types.void(array, index, VectorType(array.dtype, lanes.count)), generate


@intrinsic
def transpose(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the tile from `source[row, column]` on to `target[column, row]`, rows as columns."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def address(kind: Any, array: Any, first: Any, step: int, at: Any) -> Any:
            index = cgutils.pack_array(builder, [builder.add(first, first.type(step)), at])
            signature = types.void(kind, types.UniTuple(types.intp, 2))
            return _address(context, builder, signature, (array, index), VectorType(kind.dtype))

        read, top, left, written = values
        rows = [builder.load(address(source, read, top, n, left), align=1) for n in range(VECTOR)]
        # Interleaving the two halves three times turns eight rows into columns.
        for _ in range(3):
            rows = [
                builder.shuffle_vector(low, high, ir.VectorType(_INDEX, VECTOR)(order))
                for low, high in zip(rows[:4], rows[4:], strict=True)
                for order in ([0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15])
            ]
        for step, vector in enumerate(rows):
            builder.store(vector, address(target, written, left, step, top), align=1)

    return types.void(source, types.intp, types.intp, target), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Have the CPU fetch `array[index]` into its cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, VectorType(types.float64))
        operands = [address, _INDEX(0), _INDEX(3), _INDEX(1)]  # to read, to keep, as data
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands
        )

    return types.void(array, index), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return VectorType(number)(number), lambda _, builder, __, values: _spread(builder, values[0])


@intrinsic
def ramp(_: Any) -> Any:
    """0, 1, ... 7 as float32, which counts exactly up to 16 million."""
    numbers = ir.VectorType(ir.FloatType(), VECTOR)([float(n) for n in range(VECTOR)])
    return VectorType(types.float32)(), lambda *_: numbers


@intrinsic
def narrow(_: Any, lanes: Any) -> Any:
    """float64 to float32."""
    target = ir.VectorType(ir.FloatType(), lanes.count)
    return _instruction(
        VectorType(types.float32, lanes.count), (lanes,), lambda b, v: b.fptrunc(v, target)
    )


@intrinsic
def widen(_: Any, lanes: Any) -> Any:
    """float32 to float64."""
    target = ir.VectorType(ir.DoubleType(), VECTOR)
    return _instruction(VectorType(types.float64), (lanes,), lambda b, v: b.fpext(v, target))


@intrinsic
def add_square(_: Any, sums: Any, lanes: Any) -> Any:
    """`sums + lanes * lanes`, in one instruction where the CPU has it."""
    return _instruction(sums, (sums, lanes), lambda b, s, v: _call(b, "fmuladd", sums, v, v, s))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Like `np.where`."""
    result = chosen if isinstance(chosen, VectorType) else otherwise
    return _instruction(result, (mask, chosen, otherwise), lambda b, *values: b.select(*values))


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""
    return _instruction(lanes.dtype, (lanes,), lambda b, vector: _fold(b, vector, b.fadd))


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    """The smallest lane. None may be NaN."""

    def emit(builder: Any, vector: Any) -> Any:
        return _fold(
            builder, vector, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y)
        )

    return _instruction(lanes.dtype, (lanes,), emit)


@intrinsic
def every(_: Any, mask: Any) -> Any:
    """Whether a comparison holds in all lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, ir.IntType(VECTOR))
        return builder.icmp_unsigned("==", bits, bits.type(-1))

    return _instruction(types.boolean, (mask,), emit)


@intrinsic
def count_true(_: Any, mask: Any) -> Any:
    """In how many lanes a comparison holds."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, ir.IntType(VECTOR))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return _instruction(types.int64, (mask,), emit)


@intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    """Like `abs`."""
    return _instruction(lanes, (lanes,), lambda b, vector: _call(b, "fabs", lanes, vector))


@intrinsic
def first_true(_: Any, mask: Any) -> Any:
    """The first lane in which a comparison holds, or else the last lane."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.zext(builder.bitcast(vector, ir.IntType(VECTOR)), ir.IntType(64))
        return builder.cttz(builder.or_(bits, bits.type(1 << (VECTOR - 1))), cgutils.true_bit)

    return _instruction(types.int64, (mask,), emit)


@intrinsic
def pick(_: Any, lanes: Any, lane: Any) -> Any:
    """The number in one lane."""
    return lanes.dtype(lanes, lane), lambda _, builder, __, values: builder.extract_element(*values)


def _define(function: Any, emit: Callable[..., Any], dtype: Any = None) -> None:
    """Give an operator its meaning for lanes."""

    @type_callable(function)
    def infer(_: Any) -> Any:
        def result_of(left: Any, right: Any) -> Any:
            lanes = [kind for kind in (left, right) if isinstance(kind, VectorType)]
            return VectorType(dtype or lanes[0].dtype, lanes[0].count) if lanes else None

        return result_of

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, lower = _instruction(signature.return_type, signature.args, emit)
        return lower(context, builder, signature, values)

    for operands in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(function, *operands)(generate)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.lt, _comparison("<"), types.boolean)
_define(operator.le, _comparison("<="), types.boolean)
_define(operator.gt, _comparison(">"), types.boolean)
_define(operator.eq, _comparison("=="), types.boolean)
