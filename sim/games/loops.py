"""The compiled loops of this package, each compiled or loaded from the cache at its first call."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


class _Loops:
    """Looks a loop up by name. numba is slow to import, so it waits until a game is played.

    A loop keeps the types of its first call and does not check them again, which would take longer
    than a short block: callers pass C-contiguous arrays of the annotated types.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            from numba import typeof

            from learning.jit.compilation import entry

            function = getattr(import_module(self._module), name)
            loop: Callable[..., Any] = entry(function, *map(typeof, arguments))
            setattr(self, name, loop)
            return loop(*arguments)

        return first_call


filling, ordering = _Loops("sim.games.filling"), _Loops("sim.games.ordering")
