"""Compiling the neural learner's loops when they are first called."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from numba import types

from learning.jit.compilation import entry

Function = TypeVar("Function", bound=Callable[..., Any])

INPUTS = types.int16[:, :, ::1]
INT32S, INT64S, FLOAT64S = types.int32[::1], types.int64[::1], types.float64[::1]


def floats(dimensions: int) -> Any:
    """The type of a C-contiguous float32 array."""
    return types.Array(types.float32, dimensions, "C")


def loop(*kinds: Any, reorder: bool = False) -> Callable[[Function], Function]:
    """Make a function an `entry` for these types, which nothing checks at a call."""

    def decorate(function: Function) -> Function:
        compiled = cache(lambda: entry(function, *kinds, reorder=reorder))
        return cast(Function, wraps(function)(lambda *arguments: compiled()(*arguments)))

    return decorate
