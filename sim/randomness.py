"""Named streams of random numbers, all derived from a seed."""

import hashlib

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
        self._pages: dict[tuple[str, int], tuple[int, NDArray[np.float64]]] = {}
        self._encounters = -1, np.empty(0), np.empty(0)

    def within(self, scope: str) -> "Streams":
        """A separate set of streams, such as those of one evaluation."""
        return Streams(self.seed, f"{self.scope}{scope}/")

    def generator(self, name: str, *index: int) -> np.random.Generator:
        """A new generator, which is the same whenever the name and index are."""
        return np.random.default_rng(self._number(name, *index))

    def key(self, name: str) -> int:
        """A key for `learning.draws`."""
        return self._number(name) >> 65

    def _number(self, name: str, *index: int) -> int:
        text = repr((self.seed, self.scope, name, *map(int, index))).encode()
        return int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())

    def encounters(self, first: int, games: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Three numbers for each of these games of one page, and the logarithm for its wait."""
        page, start = divmod(first, PAGE_GAMES)
        if self._encounters[0] != page:
            draws = self.uniforms("encounters", page * PAGE_GAMES, PAGE_GAMES, 3)
            self._encounters = page, draws, np.log(1.0 - draws[:, 0])
        _, draws, waits = self._encounters
        return draws[start : start + games], waits[start : start + games]

    def uniforms(self, name: str, first: int, games: int, width: int) -> NDArray[np.float64]:
        """One row of numbers in [0, 1) for each of these games.

        Games draw from numbered pages, so a game's row is the same however it is asked for.
        """
        rows = min(max(PAGE_NUMBERS // width, 1), PAGE_GAMES)
        number, start = divmod(first, rows)
        if start + games <= rows:
            return self._page(name, number, rows, width)[start : start + games]
        numbers = range(number, (first + games - 1) // rows + 1)
        pages = [self._page(name, n, rows, width) for n in numbers]
        pages[-1] = pages[-1][: first + games - numbers[-1] * rows]
        return np.concatenate([pages[0][start:], *pages[1:]])

    def _page(self, name: str, number: int, rows: int, width: int) -> NDArray[np.float64]:
        cached = self._pages.get((name, width))
        if cached is None or cached[0] != number:
            page = self.generator(name, number).random((rows, width))
            cached = self._pages[name, width] = number, page
        return cached[1]
