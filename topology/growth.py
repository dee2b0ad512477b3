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
        store, size = self._stores.get(name), len(array)
        end = size + len(rows)
        if store is None or array.base is not store or end > len(store):
            store = np.zeros((end + end // 2, *array.shape[1:]), array.dtype)
            store[:size] = array
            self._stores[name] = store
        store[size:end] = rows
        return store[:end]
