"""Named streams of random numbers, all derived from a seed, and each game's own rows of them."""

import hashlib
from dataclasses import dataclass

import numpy as np

from sim.core.arrays import Floats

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
    rows: Floats
    drawn: int = 0


class Streams:
    """What one name draws depends on the seed and on nothing that any other name draws."""

    def __init__(self, seed: int, scope: str = "") -> None:
        self.seed, self.scope = seed, scope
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

    def encounters(self, first: int, games: int) -> tuple[Floats, Floats]:
        """Three numbers for each of these games of one page, and the logarithm for its wait."""
        draws = self.uniforms("encounters", first, games, 3)
        waits = 1.0 - draws[:, 0]
        return draws, np.log(waits, out=waits)

    def uniforms(self, name: str, first: int, games: int, width: int) -> Floats:
        """One row of numbers in [0, 1) for each of these games.

        Games draw from numbered pages, so a game's row is the same however it is asked for. The
        next call for this name may overwrite the result.
        """
        part = self._in_page(name, first, games, width)
        if len(part) == games:
            return part
        whole, done = np.empty((games, width)), 0
        while done < games:
            part = self._in_page(name, first + done, games - done, width)
            whole[done : done + len(part)] = part
            done += len(part)
        return whole

    def _in_page(self, name: str, first: int, count: int, width: int) -> Floats:
        """Drawn over the last page of this name: fresh memory would cost more than the numbers."""
        rows = min(max(PAGE_NUMBERS // width, 1), PAGE_GAMES)
        number, start = divmod(first, rows)
        page, end = self._pages.get((name, width)), min(start + count, rows)
        if page is None or page.number != number:
            memory = page.rows if page else np.empty((rows, width))
            page = self._pages[name, width] = _Page(number, self.generator(name, number), memory)
        if page.drawn < end:
            ahead = max(end, page.drawn + min(page.drawn, ROWS_AHEAD))
            page.random.random(out=page.rows[page.drawn : ahead])
            page.drawn = ahead
        return page.rows[start:end]
