"""The agents' inventories while a run goes on, for a rule that watches them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.metrics.inventory import SILENCE, InventoryWindows


class LiveInventory:
    """Follows inventories as the analysis does, so that a rule and the summary agree."""

    def __init__(self, window: int, games: int) -> None:
        self._windows = InventoryWindows(window)
        self.games = games
        """The next game to take in."""

    def take(self, speakers: NDArray[np.int32], words: NDArray[np.int32]) -> None:
        """Take in the next games."""
        self._windows.take(speakers, words)
        self.games += len(speakers)

    def mean(self, speakers: NDArray[np.bool_]) -> float | None:
        """The inventory of the population, whose present speakers are marked."""
        return self._windows.mean(speakers)

    def save(self) -> dict[str, Any]:
        uses = {c.name: c.fill_null(SILENCE).to_numpy() for c in self._windows.last_uses()}
        return {"games": self.games, "uses": uses}

    def restore(self, saved: dict[str, Any]) -> None:
        self.games = saved["games"]
        self._windows = InventoryWindows(self._windows.window, 0, pl.DataFrame(saved["uses"]))
