"""The agents' inventories while a run goes on, for a stopping rule that watches them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.metrics.inventory import SILENCE, InventoryWindows

USES = {"speaker": pl.Int32, "word": pl.Int32, "turn": pl.Int64}


class LiveInventory:
    """Follows inventories as the analysis does, so that the rule and the summary agree."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._uses = pl.DataFrame(schema=USES)
        self.games = 0
        """How many games it has taken in."""

    def _inventories(self, agents: int) -> InventoryWindows:
        return InventoryWindows(self._window, agents, self._uses)

    def take(self, games: pl.DataFrame) -> None:
        speakers = np.append(self._uses["speaker"].to_numpy(), games["speaker"].to_numpy())
        inventories = self._inventories(int(speakers.max()) + 1)
        inventories.advance(games)
        self._uses = inventories.last_uses()
        self.games += len(games)

    def mean(self, counted: NDArray[np.bool_]) -> float | None:
        """Over those of the counted agents whose window is full."""
        inventories = self._inventories(len(counted))
        sizes = inventories.sizes[counted & (inventories.turns >= self._window)]
        return float(sizes.mean()) if len(sizes) else None

    def save(self) -> dict[str, Any]:
        uses = {column.name: column.fill_null(SILENCE).to_numpy() for column in self._uses}
        return {"games": self.games, "uses": uses}

    def restore(self, saved: dict[str, Any]) -> None:
        self.games, self._uses = saved["games"], pl.DataFrame(saved["uses"])
