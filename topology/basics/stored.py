"""Checks on what a checkpoint holds, so that an edited one cannot reach compiled code."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def checked(
    stored: Any,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    lowest: float = -math.inf,
    highest: float = math.inf,
) -> NDArray[Any]:
    """Return a copy of a stored array, or raise `ValueError`. None in `shape` is any length."""
    if not isinstance(stored, np.ndarray) or stored.dtype != dtype:
        raise ValueError(f"the stored {name} must be an array of {np.dtype(dtype)}")
    if stored.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, stored.shape, strict=True)
    ):
        raise ValueError(f"the stored {name} must have the shape {shape}, not {stored.shape}")
    bounded = stored.size and (lowest, highest) != (-math.inf, math.inf)
    if bounded and not lowest <= stored.min() <= stored.max() <= highest:
        raise ValueError(f"the stored {name} must lie between {lowest} and {highest}")
    return stored.copy()


def checked_count(stored: Any, name: str) -> int:
    """Return a stored whole number that is not negative, or raise `ValueError`."""
    if not isinstance(stored, int) or not 0 <= stored < 2**62:
        raise ValueError(f"the stored {name} must be a whole number from 0, not {stored!r}")
    return stored
