"""Teaching numba new types and functions, and reaching arrays by their address.

An array made here belongs to nobody, so passing it around counts no references. Whoever gives out
an address keeps its memory alive.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import TypingError, extending, types
from numba.extending import intrinsic, make_attribute_wrapper, models, register_model
from numpy.typing import NDArray

from sim.core.numba_internals import cgutils, value_of

WORD, WORD_BYTES = ir.IntType(64), 8
HINT = "koinesim: "
"""Marks our own sentence among numba's many, in the message of a failed compilation."""

Function = Callable[..., Any]
Decorator = Callable[..., Callable[[Function], Any]]
# numba's own decorators, typed. Strict ones would want each lambda annotated like its overload.
overload: Decorator = partial(extending.overload, strict=False)
overload_method: Decorator = partial(extending.overload_method, strict=False)
overload_attribute: Decorator = partial(extending.overload_attribute, strict=False)
lower_builtin: Decorator = extending.lower_builtin
# Conversions in compiled code. Unsigned indices spare numba its test for negative ones.
index: Any = np.uint64
wide: Any = np.int64


def emitted(typer: Function, literal: bool = False) -> Callable[[Function], Any]:
    """Make a function that emits machine code callable from compiled code.

    `typer` takes numba's typing context and the types of the arguments, and returns the signature.
    With `literal`, the types of constants have their values.
    """
    define = intrinsic(prefer_literal=literal)
    return lambda emit: define(wraps(typer)(lambda *kinds: (typer(*kinds), emit)))


def by_types(choose: Function) -> Any:
    """Make a function for compiled code from one that returns its body, given the types."""
    return overload(choose)(choose)


def attach(kind: Any, name: Any, function: Any, how: Any = overload_method, **options: Any) -> None:
    """Compile a function, as it is written, as a method or an attribute of a numba type.

    In place of a name there may be an operation, such as `len`.
    """

    # numba reads the parameters from what chooses the function.
    @wraps(function, updated=())
    def choose(own: Any, *_: Any, **__: Any) -> Any:
        return function if isinstance(own, kind) else None

    define = partial(how, kind) if isinstance(name, str) else overload
    define(name, jit_options=options)(choose)


def define_length(kind: type, length: Function) -> None:
    """Let the values of a numba type have a length, and be true unless it is 0."""
    attach(kind, len, length)
    attach(kind, bool, lambda own: len(own) > 0)
    attach(kind, operator.not_, lambda own: len(own) == 0)


def define_struct(kind: type, names: Iterable[str] = ()) -> None:
    """Let the values of a numba type consist of its `members`, and have these as attributes."""
    register_model(kind)(lambda manager, own: models.StructModel(manager, own, own.members.items()))
    for name in names:
        make_attribute_wrapper(kind, name, name)


def emit_struct(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the value of a type whose members are just the arguments."""
    return cgutils.make_anonymous_struct(builder, values)


def refusal(reason: str, place: Any = None) -> Any:
    """Return the error that refuses a user's line. Typing knows its `place` without being told."""
    return TypingError(HINT + reason, loc=place)


def _type_whole(_: Any, number: Any) -> Any:
    if not isinstance(number, types.Integer):
        raise refusal(f"a list or turn.neighbours takes a whole number here, not {number}")
    return types.int64(types.int64)


whole = emitted(_type_whole)(lambda context, builder, signature, values: values[0])
"""Like `wide`, for a user's index. Anything but a whole number is refused."""


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's first item."""
    return array.ctypes.data


@emitted(lambda _, array: types.int64(array))
def start_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """`address_of` in compiled code."""
    array = context.make_array(*signature.args)(context, builder, *values)
    return builder.ptrtoint(array.data, WORD)


def word_pointer(builder: Any, address: Any, place: int) -> Any:
    """Emit a pointer to the 64-bit word that lies `place` words after an address."""
    return builder.gep(builder.inttoptr(address, WORD.as_pointer()), [WORD(place)])


def emit_array(
    context: Any, builder: Any, kind: Any, address: Any, shape: list[Any], strides: Any = None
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
        array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return value_of(array)


@emitted(lambda _, address, shape, kind: kind.instance_type(types.int64, shape, kind))
def array_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the C-contiguous array of this shape and numba type that lies at an address."""
    lengths = emit_whole_numbers(context, builder, values[1], signature.args[1])
    return emit_array(context, builder, signature.return_type, values[0], lengths)


def emit_whole_numbers(context: Any, builder: Any, numbers: Any, kinds: Any) -> list[Any]:
    """Emit each number of a tuple as an int64."""
    pairs = zip(cgutils.unpack_tuple(builder, numbers, len(kinds)), kinds, strict=True)
    return [context.cast(builder, number, kind, types.int64) for number, kind in pairs]
