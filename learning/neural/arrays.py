"""Arrays that start on a cache line, and that grow."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Like NumPy's. The layers' loops take up to twice as long on rows that straddle lines."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % CACHE_LINE)


def copied(array: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return a copy of the array, in the corner of zeros of this shape."""
    larger = zeros(shape, dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def enlarged(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The same, or the array itself if it has that shape."""
    return array if array.shape == shape else copied(array, shape, array.dtype)


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return the array with at least this many rows. It grows by half, so as to grow seldom."""
    if rows <= len(array):
        return array
    return enlarged(array, (max(rows, len(array) * 3 // 2), *array.shape[1:]))
