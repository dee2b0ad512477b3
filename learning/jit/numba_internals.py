"""Every private part of numba that we use. pyproject.toml bounds numba to the tested version.

The public way to call a function counts references to each array that it is given, which would
take longer than a step of a game. Writing SIMD instructions needs numba's helpers for LLVM, and
compiling a class as it is written needs a pass over numba's intermediate code.
"""

from typing import Any

from numba.core import cgutils, event, ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.caching import UserProvidedCacheLocator
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import NumbaError, TypingError, UnsupportedBytecodeError
from numba.core.imputils import lower_getattr_generic
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.runtime import rtsys
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.core.untyped_passes import InlineClosureLikes

WITHOUT_RUNTIME = {"_nrt": False}
"""The option under which nothing can allocate, and no array is reference counted."""
WITH_RUNTIME = {"_nrt": True}
"""Needed by a function that allocates, since it would inherit the option of its caller."""


class Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps a function's cache in one place, wherever its source file lies."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return "code"


def load_without_compiler(dispatcher: Any, allocates: bool) -> None:
    """Have a cached function load before numba's compiler is set up.

    Setting it up imports SciPy and all of numba's library, and takes half a second. A function that
    `allocates`, or calls one that may, still needs the runtime.
    """
    cache = dispatcher._cache

    def load(signature: Any, context: Any) -> Any:
        if allocates:
            rtsys.initialize(context)
        with cache._guard_against_spurious_io_errors():
            return cache._load_overload(signature, context)

    cache.load_overload = load


__all__ = [
    "WITHOUT_RUNTIME",
    "WITH_RUNTIME",
    "AttributeTemplate",
    "CompilerBase",
    "DefaultPassBuilder",
    "FunctionPass",
    "InlineClosureLikes",
    "NumbaError",
    "TypingError",
    "UnsupportedBytecodeError",
    "build_definitions",
    "cgutils",
    "compute_cfg_from_blocks",
    "event",
    "get_definition",
    "guard",
    "infer_getattr",
    "ir",
    "lower_getattr_generic",
    "register_pass",
]
