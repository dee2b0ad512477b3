"""Eight float32 numbers that compiled code handles as one, in a SIMD register where there is one.

Every operation is exactly rounded, lane by lane, so all processors give the same bits.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
WIDTH = 8
FARTHEST = 100.0
"""`halved` is 0 from here on. Times the smallest weight, its results stay normal numbers."""

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
# Adding this leaves the nearest integer in the low bits of a float32.
_ROUNDER = 1.5 * 2**23
# 2^f on [-0.5, 0.5], highest power first, to a relative error of 2e-7.
_POLYNOMIAL = (1.32647273e-3, 9.67151299e-3, 5.55073358e-2, 2.40222424e-1, 6.93147004e-1, 1.0)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTS, order))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _shuffle(builder, builder.insert_element(_FLOATS(None), number, _INT(0)), [0] * WIDTH)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, vectors)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function of a builder and vectors. A plain number stands for eight of itself."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return lower


def _unary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, a: (result(a), _lowering(emit)))


def _binary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, a, b: (result(a, b), _lowering(emit)))


def _arithmetic(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for pair in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *pair)(lower)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    for distance in (4, 2, 1):
        partners = _shuffle(builder, vector, [lane ^ distance for lane in range(WIDTH)])
        vector = combine(builder, vector, partners)
    return builder.extract_element(vector, _INT(0))


def _at_least(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _halved(builder: Any, times: Any) -> Any:
    rounded = builder.fsub(_FLOATS(_ROUNDER), times)
    fraction = builder.fsub(builder.fsub(_FLOATS(_ROUNDER), rounded), times)
    value = _FLOATS(_POLYNOMIAL[0])
    for coefficient in _POLYNOMIAL[1:]:
        value = _call(builder, "fma", value, fraction, _FLOATS(coefficient))
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    value = builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered("<", times, _FLOATS(FARTHEST)), value, _FLOATS(0.0))


every = _unary(lambda _, a: a)
"""The same number in every lane."""
magnitude = _unary(lambda builder, a: _call(builder, "fabs", a))
root = _unary(lambda builder, a: _call(builder, "sqrt", a))
halved = _unary(_halved)
"""2^-x for x from 0, and exactly 0 from `FARTHEST` to infinity."""
larger = _binary(_larger)
at_least = _binary(_at_least, types.int64)
"""One bit per lane, the first lowest: whether a >= b there."""
first = _unary(lambda builder, a: builder.extract_element(a, _INT(0)), types.float32)
rest = _unary(lambda builder, a: builder.insert_element(a, ir.FloatType()(0.0), _INT(0)))
"""The lanes, with 0 in the first."""
largest = _unary(lambda builder, a: _fold(builder, a, _larger), types.float32)
total = _unary(lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd), types.float32)


def _address(context: Any, builder: Any, signature: Any, values: Any, span: int) -> Any:
    """Point at `array[index]`. With bounds checks on, check all `span` items from there."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, value, was, types.intp) for value, was in pairs]
    last = [*index[:-1], builder.add(index[-1], index[-1].type(span - 1))]
    checked = context.enable_boundscheck
    cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=checked)
    return cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=checked)


def _holds_lanes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _load(_: Any, array: Any, index: Any) -> Any:
    """Return eight items along the last axis, from a tuple of indices."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, WIDTH)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4, typ=_FLOATS)

    return (_LANES(array, index), lower) if _holds_lanes(array) else None


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write eight items along the last axis, from a tuple of indices."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, WIDTH)
        builder.store(values[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return (types.void(array, index, lanes), lower) if _holds_lanes(array) else None


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch an item from memory, and do not wait for it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, 1)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, all_caches, data = _INT(0), _INT(3), _INT(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, all_caches, data])

    return types.void(array, index), lower


load, store, prefetch = intrinsic(_load), intrinsic(_store), intrinsic(_prefetch)


def padded(length: int) -> int:
    """Round up to whole lanes."""
    return max(1, -(-length // WIDTH)) * WIDTH
