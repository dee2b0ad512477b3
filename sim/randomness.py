"""Generators by name, and each game's own rows of numbers."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# These fix what every game draws: changing them changes the result of every seed.
PAGE_NUMBERS = 2**17
PAGE_GAMES = 2**14

ROWS_AHEAD = 512
"""A page is drawn up to this far ahead, so that a short block finds its numbers ready."""


@dataclass(slots=True)
class _Page:
    """A page of numbers, of which only the first rows may have been `drawn` yet."""

    number: int
    random: np.random.Generator
    rows: NDArray[np.float64]
    drawn: int = 0


class Streams:
    """What one name draws depends on the seed and on nothing that any other name draws."""

    def __init__(self, seed: int, scope: str = "") -> None:
        self.seed = seed
        self.scope = scope
        self._pages: dict[tuple[str, int], _Page] = {}

    def within(self, scope: str) -> "Streams":
        """A separate set of streams, such as those of one evaluation."""
        return Streams(self.seed, f"{self.scope}{scope}/")

    def generator(self, name: str, *index: int) -> np.random.Generator:
        """A new generator, which is the same whenever the name and index are."""
        # The same seed as the digest read as one integer, which NumPy would take long to split.
        words = np.frombuffer(self._digest(name, *index)[::-1], "<u4")
        return np.random.Generator(np.random.PCG64(words))

    def key(self, name: str) -> int:
        """A key for `sim.core.draws`."""
        return int.from_bytes(self._digest(name)) >> 65

    def _digest(self, name: str, *index: int) -> bytes:
        text = repr((self.seed, self.scope, name, *map(int, index))).encode()
        return hashlib.blake2b(text, digest_size=16).digest()

    def encounters(self, first: int, games: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Three numbers for each of these games of one page, and the logarithm for its wait."""
        draws = self.uniforms("encounters", first, games, 3)
        waits = 1.0 - draws[:, 0]
        return draws, np.log(waits, out=waits)

    def uniforms(self, name: str, first: int, games: int, width: int) -> NDArray[np.float64]:
        """One row of numbers in [0, 1) for each of these games.

        Games draw from numbered pages, so a game's row is the same however it is asked for. The
        next call for this name may overwrite the result.
        """
        rows = min(max(PAGE_NUMBERS // width, 1), PAGE_GAMES)
        number, start = divmod(first, rows)
        if start + games <= rows:
            return self._rows(name, number, rows, width, start, games)
        whole, done = np.empty((games, width)), 0
        while done < games:
            part = self._rows(name, number, rows, width, start, games - done)
            whole[done : done + len(part)] = part
            number, start, done = number + 1, 0, done + len(part)
        return whole

    def _rows(
        self, name: str, number: int, rows: int, width: int, start: int, count: int
    ) -> NDArray[np.float64]:
        """Drawn over the last page of this name: fresh memory would cost more than the numbers."""
        page, end = self._pages.get((name, width)), min(start + count, rows)
        if page is None or page.number != number:
            memory = page.rows if page else np.empty((rows, width))
            page = self._pages[name, width] = _Page(number, self.generator(name, number), memory)
        if page.drawn < end:
            ahead = max(end, page.drawn + min(page.drawn, ROWS_AHEAD))
            page.random.random(out=page.rows[page.drawn : ahead])
            page.drawn = ahead
        return page.rows[start:end]
