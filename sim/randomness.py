"""Named streams of random numbers, all derived from a seed."""

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

# These fix what every game draws: changing them changes the result of every seed.
PAGE_NUMBERS = 2**17
PAGE_GAMES = 2**14


class Streams:
    """What one name draws depends on the seed and on nothing that any other name draws."""

    def __init__(self, seed: int, scope: str = "") -> None:
        self.seed = seed
        self.scope = scope
        self._last: dict[tuple[str, tuple[int, ...]], tuple[int, NDArray[Any]]] = {}

    def within(self, scope: str) -> "Streams":
        """A separate set of streams, such as those of one evaluation."""
        return Streams(self.seed, f"{self.scope}{scope}/")

    def generator(self, name: str, *index: int) -> np.random.Generator:
        """A new generator, which is the same whenever the name and index are."""
        key = repr((self.seed, self.scope, name, *map(int, index))).encode()
        return np.random.default_rng(int.from_bytes(hashlib.blake2b(key, digest_size=16).digest()))

    def uniforms(self, name: str, first: int, games: int, width: int) -> NDArray[np.float64]:
        """One row of numbers in [0, 1) for each of these games."""
        return self._rows(name, first, games, (width,))

    def normals(
        self, name: str, first: int, games: int, shape: tuple[int, ...]
    ) -> NDArray[np.float32]:
        """An array of standard normal numbers for each of these games."""
        return self._rows(name, first, games, shape, normal=True)

    def _rows(
        self, name: str, first: int, games: int, shape: tuple[int, ...], normal: bool = False
    ) -> NDArray[Any]:
        """Games draw from numbered pages, so a game's row is the same however it is asked for."""
        rows = min(max(PAGE_NUMBERS // max(math.prod(shape), 1), 1), PAGE_GAMES)
        pieces = []
        for number in range(first // rows, (first + games - 1) // rows + 1):
            cached, page = self._last.get((name, shape), (-1, np.empty(0)))
            if cached != number:
                random = self.generator(name, number)
                size = (rows, *shape)
                page = random.standard_normal(size, np.float32) if normal else random.random(size)
                self._last[name, shape] = number, page
            start = number * rows
            pieces.append(page[max(first - start, 0) : first + games - start])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
