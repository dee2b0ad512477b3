"""The numba types of the arrays that the neural learner's loops take."""

from typing import Any

from numba import types

INPUTS = types.int16[:, :, ::1]
INT32S, INT64S, FLOAT64S = types.int32[::1], types.int64[::1], types.float64[::1]


def floats(dimensions: int) -> Any:
    """The type of a C-contiguous float32 array."""
    return types.Array(types.float32, dimensions, "C")
