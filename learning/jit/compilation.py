"""Compilation of inner loops, and its cache on disk."""

import hashlib
import inspect
import logging
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba import types

from learning.jit.numba_internals import WITHOUT_RUNTIME, Locator, event, load_without_compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# There is no fastmath, so a function gives the same bits wherever it is inlined.
# It frees the GIL, so that another thread can end a process whose step never returns.
OPTIONS = {**WITHOUT_RUNTIME, "error_model": "numpy", "no_cfunc_wrapper": True, "nogil": True}
JIT = Path(__file__).parent
SHARED_SOURCES = [JIT.parent / f"{name}.py" for name in ("draws", "turn", "open_games", "lists")]
SHARED_SOURCES += (JIT.parents[1] / "topology" / "basics").glob("*.py")


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined there."""
    inner = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, inner(function))


def pasted(function: Function) -> Function:
    """Like `compiled`, for a few lines that numba copies into the caller. That compiles faster."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def called(function: Function) -> Function:
    """Like `compiled`, for a long function that is seldom needed, and so not worth inlining."""
    inner = numba.njit(forceinline=False, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, inner(function))


def entry(
    function: Function,
    *arguments: Any,
    reorder: bool = False,
    package: Path | None = None,
    allocates: bool = False,
) -> Function:
    """Compile a function for Python to call with arguments of exactly these numba types.

    The result skips numba's dispatch on types, which would take longer than a step of a game.
    `reorder` lets long sums be vectorised. Their bits are then fixed only within this one entry.
    It is kept on disk until a source file changes in `package`, by default the function's own.
    It `allocates` if it calls functions that were compiled with numba's runtime.
    """
    return cast(Function, _compile(function, arguments, reorder, package, allocates))


@cache
def unkept_entry(function: Callable[..., Any], *arguments: Any) -> Any:
    """Like `entry`, for users' code, which is kept only for the life of the process."""
    return numba.njit(**OPTIONS)(function).compile(arguments)


def given(kind: Any, dimensions: int = 1) -> Any:
    """Return the type of an array that comes from the engine: read-only, with any strides."""
    return types.Array(kind, dimensions, "A", readonly=True)


@cache
def _compile(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    reorder: bool,
    package: Path | None,
    allocates: bool,
) -> Any:
    source = Path(inspect.getfile(function))
    options = {"fastmath": {"reassoc", "contract"} if reorder else False, **OPTIONS}
    root = _cache_folder(package or source.parent)
    if root is None:
        with event.install_listener("numba:compile", _Announcer()):
            return numba.njit(**options)(function).compile(arguments)
    digest = hashlib.sha256(f"{function.__module__} {arguments} {reorder}".encode()).hexdigest()[
        :16
    ]
    folder = root / f"{function.__name__}-{digest}"
    record = folder.with_suffix(".sha256")
    # Of several workers that start at once, one compiles and the others read its result.
    with FileLock(folder.with_suffix(".lock")):
        # numba would run whatever it finds, and damaged machine code ends the process.
        if not record.is_file() or record.read_bytes() != _checksum(folder):
            shutil.rmtree(folder, ignore_errors=True)
        config = numba.config
        usual = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR = str(folder)
        config.CACHE_LOCATOR_CLASSES = f"{Locator.__module__}.{Locator.__name__}"
        try:
            dispatcher = numba.njit(cache=True, **options)(function)
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = usual
        load_without_compiler(dispatcher, allocates)
        with event.install_listener("numba:compile", _Announcer()):
            result = dispatcher.compile(arguments)
        if dispatcher.stats.cache_misses:
            record.write_bytes(_checksum(folder))
    return result


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*.nb[ic]")):
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest().encode()


@cache
def _cache_folder(package: Path) -> Path | None:
    """Return a writable folder named after all the sources that a package can compile.

    numba checks only the file of the cached function, and would miss a change in its callees.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted({*package.glob("*.py"), *JIT.glob("*.py"), *SHARED_SOURCES}):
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
    kept = _cache_folder(JIT) is not None
    logging.getLogger("koinesim").warning(
        "Compiling the learner, which takes under a minute. %s",
        "Later runs skip this."
        if kept
        else "Set NUMBA_CACHE_DIR to a writable folder, and later runs will skip this.",
    )
