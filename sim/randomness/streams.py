"""Generators by name, and each game's own rows of numbers."""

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
        self._waits = -1, np.empty(0)

    def within(self, scope: str) -> "Streams":
        """A separate set of streams, such as those of one evaluation."""
        return Streams(self.seed, f"{self.scope}{scope}/")

    def generator(self, name: str, *index: int) -> np.random.Generator:
        """A new generator, which is the same whenever the name and index are."""
        # The same seed as the digest read as one integer, which NumPy would take long to split.
        words = np.frombuffer(self._digest(name, *index)[::-1], "<u4")
        return np.random.Generator(np.random.PCG64(words))

    def key(self, name: str) -> int:
        """A key for `learning.draws`."""
        return int.from_bytes(self._digest(name)) >> 65

    def _digest(self, name: str, *index: int) -> bytes:
        text = repr((self.seed, self.scope, name, *map(int, index))).encode()
        return hashlib.blake2b(text, digest_size=16).digest()

    def encounters(self, first: int, games: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Three numbers for each of these games of one page, and the logarithm for its wait."""
        page, start = divmod(first, PAGE_GAMES)
        draws, waits = self._page("encounters", page, PAGE_GAMES, 3), self._waits[1]
        if self._waits[0] != page:
            waits = np.subtract(1.0, draws[:, 0], out=waits if len(waits) else None)
            self._waits = page, np.log(waits, out=waits)
        return draws[start : start + games], waits[start : start + games]

    def uniforms(self, name: str, first: int, games: int, width: int) -> NDArray[np.float64]:
        """One row of numbers in [0, 1) for each of these games.

        Games draw from numbered pages, so a game's row is the same however it is asked for. The
        next call for this name may overwrite the result.
        """
        rows = min(max(PAGE_NUMBERS // width, 1), PAGE_GAMES)
        number, start = divmod(first, rows)
        if start + games <= rows:
            return self._page(name, number, rows, width)[start : start + games]
        whole, done = np.empty((games, width)), 0
        while done < games:
            part = self._page(name, number, rows, width)[start : start + games - done]
            whole[done : done + len(part)] = part
            number, start, done = number + 1, 0, done + len(part)
        return whole

    def _page(self, name: str, number: int, rows: int, width: int) -> NDArray[np.float64]:
        """Drawn over the last page of this name: fresh memory would cost more than the numbers."""
        held, page = self._pages.get((name, width)) or (-1, np.empty((rows, width)))
        if held != number:
            self.generator(name, number).random(out=page)
            self._pages[name, width] = number, page
        return page
