"""Compiling inner loops with numba.

`loop` marks a function that Python calls, and `compiled` one that a loop calls. numba is slow to
import, so neither imports it before a loop is first run.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from sim.core import code_cache

Function = TypeVar("Function", bound=Callable[..., Any])


def loop(*, reorder: bool = False, strided: bool = False) -> Callable[[Function], Function]:
    """Have a function compiled, or loaded from the disk, when Python first calls it.

    It takes the types of its first arguments. Later calls must pass arrays of the same types, since
    checking them would take longer than a short block of games. With `strided`, an array that is
    not inside a tuple may have any strides. Another loop can call it too.
    """

    def decorate(function: Function) -> Function:
        versions: dict[tuple[type, ...], Any] = {}

        @wraps(called(function))
        def call(*arguments: Any) -> Any:
            # A whole number in one call must not round a fraction in the next.
            classes = tuple(map(type, arguments))
            if classes not in versions:
                kinds = [_kind_of(argument, strided) for argument in arguments]
                versions[classes] = entry(function, *kinds, reorder=reorder)
            return versions[classes](*arguments)

        return cast(Function, call)

    return decorate


def compiled(function: Function) -> Function:
    """Have a function compiled into the loops that call it. For Python it stays as it is."""
    vars(function)["numba_options"] = {"forceinline": True}
    return function


def called(function: Function) -> Function:
    """Like `compiled`, for a function that may be too long, or too rare, to be worth inlining."""
    vars(function)["numba_options"] = {"forceinline": False}
    return function


@cache
def entry(function: Callable[..., Any], *kinds: Any, reorder: bool = False) -> Any:
    """Return a function compiled for exactly these numba types, which nothing checks at a call.

    `reorder` lets long sums be vectorised. Their bits are then fixed only within this one entry.
    """
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}} if reorder else {}
    return kept(function, kinds, **options)[0]


def kept(
    function: Callable[..., Any],
    kinds: tuple[Any, ...],
    version: str | None = "",
    prepare: Callable[[], Any] = lambda: None,
    **options: Any,
) -> tuple[Any, Any]:
    """Load a function from the disk, or compile it and leave it there.

    It is compiled anew after a change in its module or one that this imports, or in `version`,
    which stands for any other code that it calls. With None it stays off the disk. `prepare` runs
    before compiling. Its result is stored too, and returned after the function.
    """
    from sim.core import numba_internals as numba

    def build() -> tuple[Any, Any]:
        code_cache.announce()
        notes = prepare()
        return numba.compile_for(function, kinds, **options), notes

    if version is None:
        code, notes = build()
        return code.entry_point, notes
    sources = code_cache.sources_checksum(function.__module__, __name__, numba.__name__)
    name = f"{function.__module__}.{function.__qualname__}"
    key = f"{name} {kinds} {sorted(options)} {version} {sources} {numba.target()}"
    with code_cache.slot(key) as slot:
        if slot.content is None:
            code, notes = build()
            slot.content = numba.dump(code, notes)
            if slot.content is None:
                code_cache.announce_unkept()
        else:
            code, notes = numba.load(slot.content)
    return code.entry_point, notes


def given(kind: Any, dimensions: int = 1) -> Any:
    """Return the type of an array that comes from the engine: read-only, with any strides."""
    from numba import types

    return types.Array(kind, dimensions, "A", readonly=True)


def _kind_of(argument: Any, strided: bool) -> Any:
    from numba import typeof

    kind = typeof(argument)
    is_array = isinstance(argument, np.ndarray)
    return kind.copy(layout="A", readonly=False) if strided and is_array else kind
