"""Every private part of numba that we use. pyproject.toml bounds numba to the tested version.

The public way to call a function counts references to each array that it is given, which would
take longer than a step of a game. Writing SIMD instructions needs numba's helpers for LLVM.
"""

from numba.core import cgutils, event

WITHOUT_RUNTIME = {"_nrt": False}
"""The option under which nothing can allocate, and no array is reference counted."""

__all__ = ["WITHOUT_RUNTIME", "cgutils", "event"]
