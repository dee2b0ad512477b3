"""Lengthening the arrays of a state, and checking those that come from a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Spare(bytearray):
    """The memory of an array that `extended` made, with room for as many rows again."""


def extended(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Return the array with these rows added. Repeated calls cost only what they add.

    The result may share its memory with `array`, which must not be extended a second time.

        state["word"] = extended(state["word"], np.full(newcomers, NO_WORD))
    """
    if array.dtype.hasobject or not array.size:
        return np.concatenate([array, rows], dtype=array.dtype, casting="unsafe")
    shape = (len(array) + len(rows), *array.shape[1:])
    needed = array.nbytes // len(array) * shape[0]
    spare: Any = array.base
    if isinstance(spare, _Spare) and len(spare) >= needed:
        longer: NDArray[Any] = np.ndarray(shape, array.dtype, spare)
    else:
        longer = np.ndarray(shape, array.dtype, _Spare(2 * needed))
        longer[: len(array)] = array
    longer[len(array) :] = rows
    return longer


def stored(
    arrays: Mapping[str, Any],
    name: str,
    kind: str,
    shape: tuple[int | None, ...],
    least: float = -np.inf,
    most: float = np.inf,
) -> NDArray[Any]:
    """Return a saved array, or raise `ValueError` unless it is as expected.

    `kind` is "i" for integers or "f" for floats. None in `shape` stands for any length.
    """
    if name not in arrays:
        raise ValueError(f"the learner's saved state lacks {name!r}")
    array = np.asarray(arrays[name])
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if array.dtype.kind != kind or not fits:
        raise ValueError(
            f"{name!r} in the learner's saved state has the wrong type or shape: "
            f"{array.dtype} {array.shape}"
        )
    if array.size:
        low, high = array.min(), array.max()
        if not (least <= low and high <= most and np.isfinite([low, high]).all()):
            raise ValueError(f"{name!r} in the learner's saved state has a value out of range")
    return array
