"""The curves of a run that keeps no log, built as its games arrive."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.core.arrays import Integers
from sim.errors import InputError
from sim.folder import replacing, write_table
from sim.metrics.curves import CurveBuilder, grid, stored_curves
from sim.metrics.inventory import SILENCE, InventoryWindows, said_in
from sim.metrics.log import USES, Columns, LogReader, as_frame, scored
from sim.metrics.outcomes import RATES
from sim.metrics.settled import PACE_GAMES

SO_FAR = ".rates.parquet"
"""The file in which a run without a log shows its rates to live pages, until it ends."""


class RunningCurves:
    """Holds the default curves so far, and what is needed to continue them.

    That is the last games, for the next windows, and each agent's last use of each word.
    `agents` returns the table of `agents.parquet` as it stands. By the time `save` or `write`
    returns, `on_words` has been told of every word that was said.
    """

    def __init__(
        self,
        gauges: Sequence[str],
        window: int,
        inventory_window: int,
        agents: Callable[[], pl.DataFrame],
        on_words: Callable[[Integers], None] | None = None,
    ) -> None:
        self._gauges, self._window, self._inventory_window = gauges, window, inventory_window
        self._keep, self._agents, self._on_words = max(window, PACE_GAMES), agents, on_words
        self._begin(0, [], None)

    @property
    def end(self) -> int:
        """The number of games taken in."""
        return self._builder.end

    def _begin(self, start: int, earlier: list[pl.DataFrame], uses: pl.DataFrame | None) -> None:
        """Stand at game `start`, after the `earlier` points. The last games must follow."""
        inventories = InventoryWindows(self._inventory_window, 0, uses, on_words=self._on_words)
        self._builder = CurveBuilder(grid(0), self._window, self._gauges, inventories, start)
        self._earlier, self._horizon, self._recent = earlier, start, list[Columns]()

    def _build_up_to(self, horizon: int) -> None:
        """Put the points so far aside, and go on with those from now to the `horizon`."""
        end, inventories = self.end, self._builder.inventories()
        self._earlier, self._horizon = [self._curves()], horizon
        points = grid(horizon, window=self._window)
        points = points[points >= end]
        self._builder = CurveBuilder(points, self._window, self._gauges, inventories, end)
        if games := self._last_games():
            self._builder.count(end - len(games["time"]), games)

    def add(self, first: int, games: Columns) -> None:
        """Take in the games numbered from `first`. The arrays may be reused after the call."""
        if first != self.end:
            raise InputError(
                f"The run goes on at game {first:,}, but its curves stand at game "
                f"{self.end:,}: its checkpoint or its log is damaged."
            )
        if (end := first + len(games["time"])) >= self._horizon:
            self._build_up_to(4 * end + 1)
        self._builder.count(first, games)
        self._builder.follow(*said_in(games))
        names = scored("reply" in games)
        self._recent.append({name: games[name][-self._keep :].copy() for name in names})
        while sum(len(later["time"]) for later in self._recent[1:]) >= self._keep:
            del self._recent[0]

    def take_over(self, log: LogReader) -> None:
        """Catch up with a folder: a parent's log, or what format 1 condensed."""
        earlier = [stored_curves(log, self._agents())] if log.start else []
        self._begin(log.start, earlier, log.last_uses())
        for first, games in log.arrays(scored(log.replies)):
            if first < log.start:
                self._recent.append(games)
            elif log.parts:  # Else they were open at the checkpoint, and are played again.
                self.add(first, games)

    def _last_games(self) -> Columns:
        return {
            name: np.concatenate([games[name] for games in self._recent])[-self._keep :]
            for name in (self._recent[0] if self._recent else ())
        }

    def _curves(self) -> pl.DataFrame:
        """The points before the last game's. That one is made again from the last games."""
        curves = pl.concat([*self._earlier, self._builder.curves(self._agents())])
        return curves.filter(pl.col("game") < self.end)

    def rates(self) -> pl.DataFrame:
        """`game` and the rates at each point so far. This is far cheaper than all the curves."""
        return pl.concat([*(c["game", *RATES] for c in self._earlier), self._builder.rates()])

    def save(self) -> dict[str, Any]:
        """Everything, as arrays for a checkpoint. There must have been a game."""
        curves, uses = self._curves(), self._builder.inventories().last_uses()
        return {
            "end": self.end,
            "points": {column.name: column.cast(pl.Float64).to_numpy() for column in curves},
            "games": self._last_games(),
            "uses": {column.name: column.fill_null(SILENCE).to_numpy() for column in uses},
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from what `save` returned."""
        schema = self._curves().schema
        points = pl.DataFrame(saved["points"], nan_to_null=True).select(schema.names()).cast(schema)
        uses = pl.DataFrame(saved["uses"], USES)
        if not uses["speaker"].is_between(0, self._agents().height - 1).all():
            raise InputError("The checkpoint is damaged: its curves name agents who never were.")
        self._begin(saved["end"], [points], uses)
        self._recent.append(saved["games"])

    def write(self, folder: Path) -> None:
        """Write `curves.parquet` and `recent.parquet`, which stand in for the log."""
        self._build_up_to(self.end)
        curves = pl.concat([*self._earlier, self._builder.curves(self._agents())])
        write_table(folder / "curves.parquet", curves)
        games = self._last_games()
        last_games = as_frame(self.end - len(games["time"]), games, self._gauges)
        recent = pl.concat([last_games, self._builder.inventories().last_uses()], how="diagonal")
        metadata = {
            "before_game": str(self.end),
            "window": str(self._window),
            "inventory_window": str(self._inventory_window),
        }
        with replacing(folder / "recent.parquet") as draft, draft.open("wb") as file:
            recent.write_parquet(file, metadata=metadata)
