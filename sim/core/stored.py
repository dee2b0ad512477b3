"""Checks on what a checkpoint holds, so that an edited one cannot reach compiled code."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def checked(
    array: Any,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    lowest: float = -math.inf,
    highest: float = math.inf,
) -> NDArray[Any]:
    """Return a copy of a stored array, or raise `ValueError`. None in `shape` is any length."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype:
        raise ValueError(f"the stored {name} must be an array of {np.dtype(dtype)}")
    _check(array, name, shape, lowest, highest)
    return array.copy()


def stored(
    arrays: Mapping[str, Any],
    name: str,
    kind: str,
    shape: tuple[int | None, ...],
    lowest: float = -math.inf,
    highest: float = math.inf,
) -> NDArray[Any]:
    """Return one of a learner's saved arrays, or raise `ValueError` as `checked` does.

    `kind` is "i" for integers, "f" for finite floats or "U" for text, of any width.
    """
    if name not in arrays:
        raise ValueError(f"the learner's saved state lacks {name!r}")
    array, title = np.asarray(arrays[name]), f"{name!r} of the learner"
    if array.dtype.kind != kind:
        raise ValueError(f"the stored {title} has the wrong type: {array.dtype}")
    _check(array, title, shape, lowest, highest)
    if kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"the stored {title} must be finite")
    return array


def checked_count(count: Any, name: str) -> int:
    """Return a stored whole number that is not negative, or raise `ValueError`."""
    if not isinstance(count, int) or not 0 <= count < 2**62:
        raise ValueError(f"the stored {name} must be a whole number from 0, not {count!r}")
    return count


def _check(
    array: NDArray[Any], name: str, shape: tuple[int | None, ...], lowest: float, highest: float
) -> None:
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"the stored {name} must have the shape {shape}, not {array.shape}")
    bounded = array.size and (lowest, highest) != (-math.inf, math.inf)
    if bounded and not lowest <= array.min() <= array.max() <= highest:
        raise ValueError(f"the stored {name} must lie between {lowest} and {highest}")
