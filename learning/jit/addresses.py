"""Arrays and numbers that compiled code finds at an address.

An array made here belongs to nobody, so passing it around counts no references. Whoever gives out
an address keeps its memory alive.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, extending, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numpy.typing import NDArray

from sim.core.numba_internals import cgutils, value_of

WORD = ir.IntType(64)
WORD_BYTES = 8
HINT = "koinesim: "
"""Marks our own sentence among numba's many, in the message of a failed compilation."""

Decorator = Callable[..., Callable[[Callable[..., Any]], Callable[..., Any]]]
# numba's own decorators, typed. Strict ones would want each lambda annotated like its overload.
overload: Decorator = partial(extending.overload, strict=False)
overload_method: Decorator = partial(extending.overload_method, strict=False)
overload_attribute: Decorator = partial(extending.overload_attribute, strict=False)
lower_builtin: Decorator = extending.lower_builtin
# Conversions in compiled code. Unsigned indices spare numba its test for negative ones.
index: Any = np.uint64
wide: Any = np.int64


class AddressType(types.Type):  # type: ignore[misc]
    """The base of the types that Python passes as one whole number."""


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, WORD)


def register(kind: type[AddressType]) -> None:
    """Tell numba that values of this type are addresses."""
    register_model(kind)(_Model)
    unbox(kind)(lambda _, number, c: NativeValue(c.pyapi.long_as_longlong(number)))


def emitted(
    typer: Callable[..., Any], literal: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits machine code callable from compiled code.

    `typer` takes numba's typing context and the types of the arguments, and returns the signature.
    With `literal`, the types of constants have their values.
    """
    define = intrinsic(prefer_literal=literal)
    return lambda emit: define(wraps(typer)(lambda *kinds: (typer(*kinds), emit)))


def by_types(choose: Callable[..., Any]) -> Any:
    """Make a function for compiled code from one that returns its body, given the types."""
    return overload(choose)(choose)


def attach(
    kind: Any, name: str, function: Any, how: Decorator = overload_method, /, **options: Any
) -> None:
    """Compile a function, as it is written, as a method or an attribute of a numba type."""
    # numba reads the parameters from what chooses the function.
    how(kind, name, jit_options=options)(wraps(function, updated=())(lambda *_, **__: function))


def refusal(reason: str, place: Any = None) -> Exception:
    """Return the error that refuses a user's line. Typing knows its `place` without being told."""
    error: Exception = TypingError(HINT + reason, loc=place)
    return error


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's first item."""
    return array.ctypes.data


def word_pointer(builder: Any, address: Any, place: Any = 0) -> Any:
    """Emit a pointer to the 64-bit word that lies `place` words after an address."""
    place = WORD(place) if isinstance(place, int) else place
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [place])


def emit_fixed(builder: Any, address: Any, place: Any) -> Any:
    """Emit the load of a word that stays the same while compiled code runs, and so is read once."""
    word = builder.load(word_pointer(builder, address, place))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def emit_array(
    context: Any, builder: Any, kind: Any, address: Any, shape: Sequence[Any], strides: Any = None
) -> Any:
    """Emit an array of a numba type. Without `strides` it is C-contiguous."""
    array = context.make_array(kind)(context, builder)
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    if strides is None:
        strides = [itemsize] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = builder.mul(strides[axis], shape[axis])
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(
        array, data=data, shape=list(shape), strides=strides, itemsize=itemsize, meminfo=None
    )
    return value_of(array)


def _number(address: Any) -> Any:
    return address if isinstance(address, AddressType) else types.int64


def _type_array_at(_: Any, address: Any, shape: Any, kind: Any) -> Any:
    array = kind.instance_type
    return array(_number(address), types.UniTuple(types.int64, array.ndim), kind)


@emitted(_type_array_at)
def array_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the C-contiguous array of this shape and numba type that lies at an address."""
    lengths = cgutils.unpack_tuple(builder, values[1])
    return emit_array(context, builder, signature.return_type, values[0], lengths)


@emitted(lambda _, address, place: types.int64(_number(address), types.int64))
def peek(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the whole number that lies `place` words after an address."""
    return builder.load(word_pointer(builder, *values))


@emitted(lambda _, address, place: types.int64(_number(address), types.int64))
def peek_fixed(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Like `peek`, for a number that stays the same while compiled code runs."""
    return emit_fixed(builder, *values)


@emitted(lambda _, address, place, value: types.void(_number(address), types.int64, types.int64))
def poke(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """The reverse of `peek`."""
    builder.store(values[2], word_pointer(builder, *values[:2]))


@emitted(lambda _, array: types.int64(array))
def start_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """`address_of` in compiled code."""
    return builder.ptrtoint(
        context.make_array(*signature.args)(context, builder, *values).data, WORD
    )


def _type_known_as(_: Any, value: Any, kind: Any) -> Any:
    wanted = kind.instance_type
    return wanted(types.int64 if isinstance(wanted, AddressType) else wanted, kind)


@emitted(_type_known_as)
def known_as(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a number as the address of a numba type, or an optional value as that type."""
    if context.enable_nrt:
        context.nrt.incref(builder, signature.return_type, values[0])
    return values[0]


def emit_struct(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the value of a type whose members are just the arguments."""
    return cgutils.make_anonymous_struct(builder, values)
