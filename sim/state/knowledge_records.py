"""The lexicons and concepts that `Record(knowledge=True)` stores in the run folder."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.folder import replacing

TABLES = ("lexicons", "concepts")
ROWS_AT_ONCE = 250_000
"""Records wait until they have this many rows, since a file for each would slow the run."""


class KnowledgeRecords:
    """The records so far. Their rows go to `knowledge/<part>-<table>.parquet`."""

    def __init__(self) -> None:
        self.games: list[int] = []
        """The game of each record."""
        self.words = np.empty(0, np.int32)
        """The words in the written parts, which need a form even if nobody says or keeps them."""
        self._parts = self._rows = 0
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._folder = Path()

    def add(
        self,
        game: int,
        agents: NDArray[Any],
        groups: Iterable[dict[str, pl.DataFrame]],
        folder: Path,
    ) -> None:
        """Take a record of these agents, given as the learner's tables for each group of them."""
        self._folder = folder / "knowledge"
        covered = {"agent": agents, "record": np.full(len(agents), len(self.games))}
        self._waiting["agents"].append(
            pl.DataFrame({k: v.astype(np.int32) for k, v in covered.items()})
        )
        for tables in groups:
            for name in tables.keys() & TABLES:
                record = np.full(tables[name].height, len(self.games), np.int32)
                self._waiting[name].append(tables[name].hstack([pl.Series("record", record)]))
                self._rows += len(record)
            if self._rows >= ROWS_AT_ONCE:
                self.write()
        self.games.append(game)

    def write(self) -> None:
        """Write the rows that are waiting as one more part."""
        for name, tables in self._waiting.items():
            table = pl.concat(tables, how="diagonal_relaxed")
            with replacing(self._folder / f"{self._parts:06d}-{name}.parquet") as draft:
                # Compressing would save a third of the space, and take twice the time.
                table.write_parquet(draft, compression="uncompressed", statistics=False)
            if name == "lexicons" and "word" in table.columns:
                self.words = np.union1d(self.words, table["word"].unique().cast(pl.Int32))
        self._parts, self._rows = self._parts + bool(self._waiting), 0
        self._waiting.clear()

    def save(self) -> dict[str, Any]:
        """Write what is waiting, and return the rest for a checkpoint."""
        self.write()
        return {"games": np.array(self.games, np.int64), "words": self.words, "parts": self._parts}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        self.games, self.words = saved["games"].tolist(), saved["words"]
        self._parts = int(saved["parts"])
