"""The usual types of array: growing, aligning and searching them, and checking stored ones."""

from collections.abc import Mapping
from math import inf, prod
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Integers = NDArray[np.int64]
Ids = NDArray[np.int32]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Shape = tuple[int | None, ...]
"""The shape that a stored array must have. None is any length."""

CACHE_LINE = 64


class _Spare(bytearray):
    """The memory behind a lengthened array. Past that array's end, it holds zeros."""

    __slots__ = ("longest",)
    longest: ref[NDArray[Any]]
    """The one array that may grow into the rest."""


def lengthened(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Return the array with rows of zeros added, up to this length. See `extended`."""
    whole: Any = array.base
    spare = getattr(whole, "base", None)
    if type(spare) is not _Spare or spare.longest() is not array or size > len(whole):
        shape = (2 * size, *array.shape[1:])
        spare = _Spare(prod(shape) * array.itemsize)
        whole = np.ndarray(shape, array.dtype, spare)
        whole[: len(array)] = array
    longer: NDArray[Any] = whole[:size]
    spare.longest = ref(longer)
    return longer


def extended(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Return the array with these rows added. Repeated calls cost only what they add.

    The result may share its memory with `array`, so use it in that array's place.

        state["word"] = extended(state["word"], np.full(newcomers, NO_WORD))
    """
    if array.dtype.hasobject:
        return np.concatenate([array, rows], dtype=array.dtype, casting="unsafe")
    size = len(array)
    longer = lengthened(array, size + len(rows))
    longer[size:] = rows
    return longer


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return zeros that start on a cache line. Loops can take twice as long on other rows."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % CACHE_LINE)


def copied(array: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return a copy of the array, in the corner of zeros of this shape."""
    larger = zeros(shape, dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return the array with at least this many rows. It grows by half, so as to grow seldom."""
    if rows <= len(array):
        return array
    return copied(array, (max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)


def search(ordered: Indices, wanted: Indices) -> tuple[Integers, Mask]:
    """Return where each wanted number is or belongs in a sorted array, and whether it is there."""
    rows = ordered.searchsorted(wanted)
    if not len(ordered):
        return rows, np.zeros(len(wanted), np.bool_)
    return rows, np.equal(ordered.take(rows, mode="clip"), wanted)


def checked(
    array: Any, name: str, dtype: DTypeLike, shape: Shape, low: float = -inf, high: float = inf
) -> NDArray[Any]:
    """Return a copy of a checkpoint's array. An edited one must not reach compiled code."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype:
        raise ValueError(f"the stored {name} must be an array of {np.dtype(dtype)}")
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"the stored {name} must have the shape {shape}, not {array.shape}")
    bounded = array.size and (low, high) != (-inf, inf)
    if bounded and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"the stored {name} must lie between {low} and {high}")
    return array.copy()


def stored(
    arrays: Mapping[str, Any], name: str, kind: str, shape: Shape, *bounds: float
) -> NDArray[Any]:
    """Return one of a learner's saved arrays, `checked` for its lowest and highest `bounds`.

    `kind` is "i" for integers, "f" for finite floats or "U" for text, of any width.
    """
    if name not in arrays:
        raise ValueError(f"the learner's saved state lacks {name!r}")
    array, title = np.asarray(arrays[name]), f"{name!r} of the learner"
    if array.dtype.kind != kind:
        raise ValueError(f"the stored {title} has the wrong type: {array.dtype}")
    if kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"the stored {title} must be finite")
    return checked(array, title, array.dtype, shape, *bounds)


def checked_count(count: Any, name: str) -> int:
    """Return a stored whole number that is not negative, or raise `ValueError`."""
    if not isinstance(count, int) or not 0 <= count < 2**62:
        raise ValueError(f"the stored {name} must be a whole number from 0, not {count!r}")
    return count
