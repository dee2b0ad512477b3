"""Appending to arrays at a cost that does not depend on their length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class SpareRoom:
    """Keeps unused rows behind named arrays. The rows that an array had never move or change."""

    def __init__(self) -> None:
        self._stores: dict[str, NDArray[Any]] = {}

    def append(self, name: str, array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        """Return `array` followed by `rows`, to be passed as `array` the next time."""
        size = len(array)
        longer = self.lengthen(name, array, size + len(rows))
        longer[size:] = rows
        return longer

    def lengthen(self, name: str, array: NDArray[Any], size: int) -> NDArray[Any]:
        """As `append`, with as many rows of zeros as make it this long."""
        store = self._stores.get(name)
        if store is None or array.base is not store or size > len(store):
            store = np.zeros((size + size // 2, *array.shape[1:]), array.dtype)
            store[: len(array)] = array
            self._stores[name] = store
        return store[:size]
