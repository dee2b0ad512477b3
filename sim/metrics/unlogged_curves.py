"""The curves of a run that keeps no log, built as its games arrive."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.core.arrays import Integers
from sim.errors import InputError
from sim.folder import replacing, write_table
from sim.metrics.builder import CurveBuilder
from sim.metrics.curves import grid, stored_curves
from sim.metrics.inventory import SILENCE, USES, InventoryWindows, said_in
from sim.metrics.log import Columns, LogReader, as_frame, scored
from sim.metrics.outcomes import RATES
from sim.metrics.settled import PACE_GAMES

SO_FAR = ".rates.parquet"
"""The file in which a run without a log shows its rates to live pages, until it ends."""


class RunningCurves:
    """Holds the default curves so far, and what is needed to continue them.

    That is the last games, for the next windows, and each agent's last use of each word.
    By the time `save` or `write` returns, `on_words` has been told of every word that was said.
    """

    def __init__(
        self,
        gauges: Sequence[str],
        window: int,
        inventory_window: int,
        on_words: Callable[[Integers], None] | None = None,
    ) -> None:
        self._gauges, self._window, self._inventory_window = gauges, window, inventory_window
        self._keep, self._on_words = max(window, PACE_GAMES), on_words
        self._begin(0, None, None)

    @property
    def end(self) -> int:
        """The number of games taken in."""
        return self._builder.end

    def _begin(self, start: int, earlier: pl.DataFrame | None, uses: pl.DataFrame | None) -> None:
        """Go on from game `start`, after the points before it. The last games must follow."""
        self._earlier = [] if earlier is None else [earlier]
        inventories = InventoryWindows(
            self._inventory_window, last_uses=uses, on_words=self._on_words
        )
        self._horizon = start - 1
        self._builder = CurveBuilder(
            self._points_past(start), self._window, self._gauges, inventories, start
        )
        self._recent: deque[tuple[int, Columns]] = deque()

    def _points_past(self, game: int) -> Integers:
        """The points that the builder lacks, to well beyond this game."""
        points = grid(2 * (game + self._window) + 100, window=self._window)[:-1]
        points, self._horizon = points[points > self._horizon], int(points[-1])
        return points

    def add(self, first: int, games: Columns) -> None:
        """Take in the games numbered from `first`. The arrays may be reused after the call."""
        if first != self.end:
            raise InputError(
                f"The run goes on at game {first:,}, but its curves stand at game "
                f"{self.end:,}: its checkpoint or its log is damaged."
            )
        self._count(first, games)
        self._builder.follow(*said_in(games))

    def _count(self, first: int, games: Columns) -> None:
        end = first + len(games["time"])
        if end + self._window >= self._horizon:
            self._builder.extend(self._points_past(end))
        self._builder.count(first, games)
        last = {name: games[name][-self._keep :].copy() for name in scored("reply" in games)}
        self._recent.append((end - len(last["time"]), last))
        while len(self._recent) > 1 and self._recent[1][0] <= end - self._keep:
            self._recent.popleft()

    def take_over(self, log: LogReader, agents: pl.DataFrame) -> None:
        """Catch up with a folder: a parent's log, or what format 1 condensed."""
        self._begin(log.start, stored_curves(log, agents) if log.start else None, log.last_uses())
        for first, games in log.arrays(scored(log.replies)):
            if first < log.start:
                self._count(first, games)
            elif log.parts:  # Else they were open at the checkpoint, and are played again.
                self.add(first, games)

    def _last_games(self) -> Columns:
        chunks = [games for _, games in self._recent]
        return {
            name: np.concatenate([c[name] for c in chunks])[-self._keep :] for name in chunks[0]
        }

    def _curves(self, agents: pl.DataFrame) -> pl.DataFrame:
        """The points before the last game's. That one is made again from the last games."""
        curves = pl.concat([*self._earlier, self._builder.curves(agents)])
        return curves.filter(pl.col("game") < self.end)

    def rates(self) -> pl.DataFrame:
        """`game` and the rates at each point so far. This is far cheaper than all the curves."""
        return pl.concat(
            [*(c.select("game", *RATES) for c in self._earlier), self._builder.rates()]
        )

    def save(self, agents: pl.DataFrame) -> dict[str, Any]:
        """Everything, as arrays for a checkpoint. There must have been a game."""
        curves, uses = self._curves(agents), self._builder.inventories().last_uses()
        return {
            "end": self.end,
            "points": {column.name: column.cast(pl.Float64).to_numpy() for column in curves},
            "games": dict(self._last_games()),
            "uses": {column.name: column.fill_null(SILENCE).to_numpy() for column in uses},
        }

    def restore(self, saved: dict[str, Any], agents: pl.DataFrame) -> None:
        """Go on from what `save` returned."""
        schema = self._builder.curves(agents).schema
        points = pl.DataFrame(saved["points"], nan_to_null=True).select(schema.names()).cast(schema)
        uses = pl.DataFrame(saved["uses"], USES)
        if not uses["speaker"].is_between(0, agents.height - 1).all():
            raise InputError("The checkpoint is damaged: its curves name agents who never were.")
        self._begin(saved["end"], points, uses)
        self._count(saved["end"] - len(saved["games"]["time"]), saved["games"])

    def write(self, folder: Path, agents: pl.DataFrame) -> None:
        """Write `curves.parquet` and `recent.parquet`, which stand in for the log."""
        end, inventories, games = self.end, self._builder.inventories(), self._last_games()
        first = end - len(games["time"])
        last = CurveBuilder(grid(end)[-1:], self._window, self._gauges, inventories, end)
        last.count(first, games)
        write_table(folder / "curves.parquet", self._curves(agents).vstack(last.curves(agents)))
        recent = [as_frame(first, games, self._gauges), inventories.last_uses()]
        metadata = {
            "before_game": str(end),
            "window": str(self._window),
            "inventory_window": str(self._inventory_window),
        }
        with replacing(folder / "recent.parquet") as draft, draft.open("wb") as file:
            pl.concat(recent, how="diagonal").write_parquet(file, metadata=metadata)
