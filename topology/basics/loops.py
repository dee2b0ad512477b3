"""The society's inner loops, which are plain functions until the engine hands over a compiler."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Compiler = Callable[..., Any]
"""Compiles a function for given numba types, as `compiler(function, *types)`."""

_unregistered: list[Callable[..., Any]] = []


def inner(function: Function) -> Function:
    """Mark a function that loops call, so that it is compiled with them."""
    _unregistered.append(function)
    return function


class Loops:
    """Runs a loop, as `loops(function, *arguments)`. Compiled or not, it gives the same bits.

    A loop is compiled for the types of its first arguments, and later ones are not checked.
    Arrays may have any strides, but those inside a tuple must be contiguous.
    """

    def __init__(self) -> None:
        self.compiler: Compiler | None = None
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if function not in self._compiled:
            if self.compiler is None:
                return function(*arguments)
            self._compiled[function] = self.compiler(function, *_types(arguments))
        return self._compiled[function](*arguments)


def _types(arguments: tuple[Any, ...]) -> list[Any]:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(_unregistered.pop())
    return [
        numba.typeof(argument).copy(layout="A", readonly=False)
        if isinstance(argument, np.ndarray)
        else numba.typeof(argument)
        for argument in arguments
    ]
