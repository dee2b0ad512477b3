"""Compilation of the learners' inner loops, and its cache."""

import hashlib
import inspect
import logging
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba import types

from learning.game import Block, Played
from learning.jit.numba_internals import WITHOUT_RUNTIME, event

Function = TypeVar("Function", bound=Callable[..., Any])

# There is no fastmath, so a function gives the same bits wherever it is inlined.
OPTIONS = {**WITHOUT_RUNTIME, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined there."""
    inner = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, inner(function))


def entry(function: Function, *arguments: Any, reorder: bool = False) -> Function:
    """Compile a function for Python to call with arguments of exactly these numba types.

    The result skips numba's dispatch on types, which would take longer than a step of a game.
    `reorder` lets long sums be vectorised. Their bits are then fixed only within this one entry.
    """
    return cast(Function, _compile(function, arguments, reorder))


@cache
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], reorder: bool) -> Any:
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        fastmath = {"reassoc", "contract"} if reorder else False
        dispatcher = numba.njit(cache=folder is not None, fastmath=fastmath, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual
    # Of several workers that start at once, one compiles and the others read its result.
    lock = FileLock(folder / f"{function.__name__}.lock") if folder else nullcontext()
    with lock, event.install_listener("numba:compile", _Announcer()):
        return dispatcher.compile(arguments)


def given(kind: Any, dimensions: int = 1) -> Any:
    """Return the type of an array that comes from the engine: read-only, with any strides."""
    return types.Array(kind, dimensions, "A", readonly=True)


BLOCK = types.NamedTuple(
    [
        types.int64,
        *[given(types.int32)] * 2,
        *[given(types.boolean)] * 2,
        *[given(types.int32)] * 3,
        *[given(types.float32, 3)] * 2,
        *[given(types.boolean, 2)] * 2,
        given(types.float64, 2),
    ],
    Block,
)
PLAYED = types.NamedTuple(
    [types.int32[:], types.uint8[:], types.int8[:], types.int32[:, :]], Played
)


@cache
def _cache_folder(package: Path) -> Path | None:
    """Return a writable folder named after all the sources that a learner can compile.

    numba checks only the file of the cached function, and would miss a change in its callees.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    shared = Path(__file__).parent
    for source in sorted({*package.glob("*.py"), *shared.glob("*.py"), shared.parent / "game.py"}):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("koinesim")
    folder = Path(root, f"{package.name}-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait. numba calls it only when the cache has no answer."""

    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


@cache
def _announce() -> None:
    kept = _cache_folder(Path(__file__).parent) is not None
    logging.getLogger("koinesim").warning(
        "Compiling the learner, which takes under a minute. %s",
        "Later runs skip this."
        if kept
        else "Set NUMBA_CACHE_DIR to a writable folder, and later runs will skip this.",
    )
