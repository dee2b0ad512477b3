"""Eight numbers that compiled code handles as one, in SIMD registers where there are some.

Lanes are float32, or float64 if loaded from such an array or combined with such lanes. A plain
number stands for eight of itself. Every operation is exactly rounded, lane by lane, so the result
does not depend on the processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from learning.jit.addresses import WORD, Function, emit_whole_numbers, emitted
from sim.core.arrays import CACHE_LINE
from sim.core.numba_internals import cgutils

Lanes = Any
WIDTH = 8
FARTHEST = 100.0
"""`halved` is 0 from here on. Times the smallest weight, its results stay normal numbers."""

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_FETCHED = 192
# Adding this leaves the nearest integer in the low bits of a float32.
_ROUNDER = 1.5 * 2**23
# 2^f on [-0.5, 0.5], highest power first, to a relative error of 2e-7.
_POLYNOMIAL = (1.32647273e-3, 9.67151299e-3, 5.55073358e-2, 2.40222424e-1, 6.93147004e-1, 1.0)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, number: Any) -> None:
        super().__init__(f"Lanes({number})")
        self.number = number


_SINGLE, _DOUBLE = _LanesType(types.float32), _LanesType(types.float64)
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, _DOUBLES if kind == _DOUBLE else _FLOATS
    )
)


def _widest(*kinds: Any) -> Any:
    return _DOUBLE if _DOUBLE in kinds else _SINGLE


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _INTS(order))


def _convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    vector = context.get_value_type(wanted)
    if isinstance(kind, _LanesType):
        return (builder.fpext if wanted == _DOUBLE else builder.fptrunc)(value, vector)
    number = context.cast(builder, value, kind, wanted.number)
    return _shuffle(builder, builder.insert_element(vector(None), number, _INT(0)), [0] * WIDTH)


def _lowering(emit: Function, precision: Any = None) -> Function:
    """Adapt a function of a builder and vectors, which it is given in one precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = precision or _widest(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *pair, wanted) for pair in pairs))

    return lower


def _unary(emit: Function, result: Any = _SINGLE) -> Any:
    """Define an operation in single precision."""
    return intrinsic(lambda _, a: (result(a), _lowering(emit, _SINGLE)))


def _binary(emit: Function, result: Any = None) -> Any:
    return intrinsic(lambda _, a, b: ((result or _widest(a, b))(a, b), _lowering(emit)))


def _arithmetic(function: Any, emit: Function) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _widest(a, b) if isinstance(a, _LanesType) or isinstance(b, _LanesType) else None

    type_callable(function)(lambda _: typer)
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(_lowering(emit))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fma", a, b, c)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _below(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a.type(1.0), a.type(0.0))


def _at_least(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, WORD)


def _fold(builder: Any, vector: Any, combine: Function) -> Any:
    for distance in (4, 2, 1):
        partners = _shuffle(builder, vector, [lane ^ distance for lane in range(WIDTH)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, _INT(0))


def _halved(builder: Any, times: Any) -> Any:
    rounded = builder.fsub(_FLOATS(_ROUNDER), times)
    fraction = builder.fsub(builder.fsub(_FLOATS(_ROUNDER), rounded), times)
    value = _FLOATS(_POLYNOMIAL[0])
    for coefficient in _POLYNOMIAL[1:]:
        value = _fma(builder, value, fraction, _FLOATS(coefficient))
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    value = builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered("<", times, _FLOATS(FARTHEST)), value, _FLOATS(0.0))


def _roughly_halved(builder: Any, times: Any) -> Any:
    # Read as a float32, a falling integer is a chord between each power of two and the next.
    bits = _fma(builder, times, _FLOATS(-(2.0**23)), _FLOATS(127 * 2.0**23))
    bits = _larger(builder, bits, _FLOATS((127 - FARTHEST) * 2**23))
    return builder.bitcast(builder.fptosi(bits, _INTS), _FLOATS)


_arithmetic(operator.add, ir.IRBuilder.fadd)
_arithmetic(operator.sub, ir.IRBuilder.fsub)
_arithmetic(operator.mul, ir.IRBuilder.fmul)
_arithmetic(operator.truediv, ir.IRBuilder.fdiv)

single = _unary(lambda _, a: a)
"""Float32 lanes, from a number or from other lanes."""
magnitude = _unary(lambda builder, a: _call(builder, "fabs", a))
root = _unary(lambda builder, a: _call(builder, "sqrt", a))
halved = _unary(_halved)
"""2^-x for x from 0, and exactly 0 from `FARTHEST` to infinity."""
roughly_halved = _unary(_roughly_halved)
"""2^-min(x, FARTHEST) for x from 0, too high by up to 6.2%, in a third of the time."""
multiply_add = intrinsic(lambda _, a, b, c: (_SINGLE(a, b, c), _lowering(_fma, _SINGLE)))
"""a * b + c, rounded once."""
larger = _binary(_larger)
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
below = _binary(_below)
"""1 where a < b, and else 0."""
at_least = _binary(_at_least, types.int64)
"""One bit per lane, the first lowest: whether a >= b there."""
first = _unary(lambda builder, a: builder.extract_element(a, _INT(0)), types.float32)
rest = _unary(lambda builder, a: builder.insert_element(a, ir.FloatType()(0.0), _INT(0)))
"""The lanes, with 0 in the first."""
largest = _unary(lambda builder, a: _fold(builder, a, _larger), types.float32)
total = _unary(lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd), types.float32)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, span: int) -> Any:
    """Point at `array[index]`. With bounds checks on, check all `span` items from there."""
    array, checked = context.make_array(kind)(context, builder, array), context.enable_boundscheck
    last = [*index[:-1], builder.add(index[-1], WORD(span - 1))]
    cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=checked)
    item = cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=checked)
    vector = context.get_value_type(_LanesType(kind.dtype))
    return item if span == 1 else builder.bitcast(item, vector.as_pointer())


def _indexed(context: Any, builder: Any, signature: Any, values: Any, span: int = WIDTH) -> Any:
    """`_address` of a function's first two arguments: an array and a tuple of indices."""
    index = emit_whole_numbers(context, builder, values[1], signature.args[1])
    return _address(context, builder, signature.args[0], values[0], index, span)


@emitted(lambda _, bits: types.int64(types.int64))
def lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return builder.cttz(values[0], cgutils.true_bit)


@emitted(lambda _, array, index: _LanesType(array.dtype)(array, index))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return eight items along the last axis, which must be contiguous, from a tuple of indices."""
    return builder.load(_indexed(context, builder, signature, values), align=4)


@emitted(lambda _, array, index, lanes: types.void(array, index, lanes))
def store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """The reverse of `load`."""
    array, _, lanes = signature.args
    vector = _convert(context, builder, values[2], lanes, _LanesType(array.dtype))
    builder.store(vector, _indexed(context, builder, signature, values), align=4)


@emitted(lambda _, array, index, offsets: _SINGLE(array, index, offsets))
def pick(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the items that lie these whole numbers further along the last axis than the index."""
    *row, start = emit_whole_numbers(context, builder, values[1], signature.args[1])
    steps, picked = builder.fptosi(values[2], _INTS), _FLOATS(None)
    for lane in map(_INT, range(WIDTH)):
        place = builder.add(start, builder.sext(builder.extract_element(steps, lane), WORD))
        item = _address(context, builder, signature.args[0], values[0], [*row, place], 1)
        picked = builder.insert_element(picked, builder.load(item), lane)
    return picked


@emitted(lambda _, source, target, row, column: types.void(source, target, types.intp, types.intp))
def transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Copy the eight by eight items from `source[row, column]` to `target[column, row]`."""

    def lines(array: int, down: Any, across: Any) -> list[Any]:
        indices = ([builder.add(down, WORD(line)), across] for line in range(WIDTH))
        kind = signature.args[array]
        return [_address(context, builder, kind, values[array], index, WIDTH) for index in indices]

    rows = [builder.load(line, align=4) for line in lines(0, *values[2:])]
    for block in (4, 2, 1):  # Swap ever smaller blocks across the diagonal.
        upper = _INTS([lane + WIDTH - block if lane & block else lane for lane in range(WIDTH)])
        lower = _INTS([lane + WIDTH if lane & block else lane + block for lane in range(WIDTH)])
        rows = [
            builder.shuffle_vector(rows[n & ~block], rows[n | block], lower if n & block else upper)
            for n in range(WIDTH)
        ]
    for row, line in zip(rows, lines(1, values[3], values[2]), strict=True):
        builder.store(row, line, align=4)


@emitted(lambda _, array, index: types.void(array, index))
def prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Start to fetch an item and what follows it from memory, and do not wait for them."""
    start = builder.bitcast(_indexed(context, builder, signature, values, 1), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, all_caches, data = _INT(0), _INT(3), _INT(1)
    for offset in range(0, _FETCHED, CACHE_LINE):
        line = builder.gep(start, [_INT(offset)], source_etype=ir.IntType(8))
        builder.call(function, [line, for_reading, all_caches, data])


def padded(length: int) -> int:
    """Round up to whole lanes."""
    return max(1, -(-length // WIDTH)) * WIDTH
