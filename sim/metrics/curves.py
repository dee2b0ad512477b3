"""Success, coherence and inventory as a run goes on, in one pass and bounded memory."""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError, suggest
from sim.metrics.inventory import Integers, InventoryWindows
from sim.metrics.log import CHUNK, LogReader, read

By = Literal["agent", "speaker", "listener", "community"]
GROUPINGS = ("agent", "speaker", "listener", "community")
MAX_POINTS = 10_000_000
COUNTS = {
    "played": pl.len(),
    "won": (pl.col("outcome") == "success").sum(),
    "dropped": (pl.col("outcome") == "lost").sum(),
    "judged": pl.col("coherent").count(),
    "agreed": pl.col("coherent").sum(),
}


def share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """`part / whole`, or null where the whole is zero."""
    return pl.when(whole > 0).then(part / whole)


RATES = {
    "success": share(pl.col("won"), pl.col("played") - pl.col("dropped")),
    "coherence": share(pl.col("agreed"), pl.col("judged")),
    "lost": share(pl.col("dropped"), pl.col("played")),
}


def grid(games: int, every: int | None = None) -> Integers:
    """The numbers of games after which a curve has a point. The last is `games` itself.

    The default spacing widens as the run goes on and depends on nothing else, so that seeds,
    conditions, forks and extensions share their points.
    """
    if every is not None:
        stages = [np.arange(every, games, every)]
    else:
        stages, start = [], 0
        for step in (10**power for power in range(1, 13)):
            stop = step * (200 if step < 1000 else 2000)
            stages.append(np.arange(start + step, min(stop + 1, games), step))
            start = stop
    return np.concatenate([*stages, np.array([games] if games else [], np.int64)])


class CurveBuilder:
    """Builds the curves from `log.start` on, out of the log's chunks."""

    def __init__(
        self,
        log: LogReader,
        agents: pl.DataFrame,
        window: int,
        inventory_window: int,
        by: By | None = None,
        every: int | None = None,
    ) -> None:
        log.require_windows(window, inventory_window)
        self.log, self.agents, self.by, self.window = log, agents.sort("agent"), by, window
        self.names, self.group = _groups(self.agents, by)
        groups = max(self.names.height, 1)
        check_size(groups * (log.end // every if every else len(grid(log.end))))
        points = grid(log.end, every)
        self.points = points[points > log.start]
        # A window's counts are the difference of two running totals, so no games are carried.
        self.marks = np.union1d(self.points, np.maximum(self.points - window, 0))
        self.counts = {name: np.zeros((groups, len(self.marks)), np.int64) for name in COUNTS}
        # The spare column takes what happens after the last point.
        self.words, self.full = np.zeros((2, groups, len(self.points) + 1), np.int64)
        self.readings = [pl.DataFrame(schema=log.schema).select("game", "time", *log.gauges)]
        self.columns = ["speaker", "listener", "word", "outcome", "coherent"]
        self.columns += self.readings[0].columns
        self.inventories = InventoryWindows(inventory_window, agents.height, log.last_uses())
        self.followed = np.ones(agents.height, np.bool_)
        self._tally(np.arange(agents.height), np.zeros(agents.height, np.int64), +1)
        if log.start and len(self.points):
            self._count(log.kept().filter(pl.col("game") < log.start))

    def skip_unfilled(self) -> None:
        """Stop following the agents whose windows never fill: nearly all, in a huge population."""
        turns = self.inventories.turns.copy()
        for games in self.log.pieces(["speaker"]):
            turns += np.bincount(games["speaker"].to_numpy(), minlength=len(turns))
            if turns.min() >= self.inventories.window:
                break
        self.followed = turns >= self.inventories.window

    def feed(self, games: pl.DataFrame) -> None:
        """Count the next games of the log."""
        if games.is_empty():
            return
        self._count(games)
        turns = games.select("game", "speaker", "word")
        turns = turns.filter(self.followed[turns["speaker"].to_numpy()])
        changes = self.inventories.advance(turns)
        at = (
            self.group[turns["speaker"].to_numpy()[changes.row]],
            np.searchsorted(self.points, turns["game"].to_numpy()[changes.row], side="right"),
        )
        np.add.at(self.words, at, changes.words)
        np.add.at(self.full, at, changes.filled)
        numbers = games["game"].to_numpy()
        inside = self.points[(self.points > numbers[0]) & (self.points <= numbers[-1] + 1)]
        self.readings.append(games.select(self.readings[0].columns)[inside - 1 - numbers[0]])

    def _count(self, games: pl.DataFrame) -> None:
        marks = np.searchsorted(self.marks, games["game"].to_numpy(), side="right")
        outcomes = games.select("outcome", "coherent", mark=pl.Series(marks))
        if self.by is None:
            sides = outcomes.with_columns(group=pl.lit(0))
        else:
            speaker, listener = (
                outcomes.with_columns(group=self.group[games[side].to_numpy()])
                for side in ("speaker", "listener")
            )
            sides = listener if self.by == "listener" else speaker
            if self.by in ("agent", "community"):
                sides = pl.concat([speaker, listener.filter(listener["group"] != speaker["group"])])
        totals = sides.group_by("group", "mark").agg(**COUNTS)
        at = (totals["group"].to_numpy(), totals["mark"].to_numpy())
        for name, counts in self.counts.items():
            counts[at] += totals[name].to_numpy()

    def _tally(self, agents: Integers, points: Integers, sign: int) -> None:
        """Add these agents' inventories to the averages, or take them out, from these points on."""
        full = self.inventories.turns[agents] >= self.inventories.window
        at = (self.group[agents[full]], points[full])
        np.add.at(self.words, at, sign * self.inventories.sizes[agents[full]])
        np.add.at(self.full, at, sign)

    def finish(self) -> pl.DataFrame:
        """The curves, with those that a condensed folder holds for the games before."""
        gone = self.agents.drop_nulls("left_game")
        after = np.searchsorted(self.points, gone["left_game"].to_numpy(), side="right")
        self._tally(gone["agent"].to_numpy().astype(np.int64), after, -1)
        ends = np.searchsorted(self.marks, self.points)
        starts = np.searchsorted(self.marks, np.maximum(self.points - self.window, 0))
        totals = {}
        for name, counts in self.counts.items():
            running = counts.cumsum(axis=1)
            totals[name] = (running[:, ends] - running[:, starts]).ravel()
        for name, counts in (("words", self.words), ("full", self.full)):
            totals[name] = counts.cumsum(axis=1)[:, :-1].ravel()
        metrics = pl.DataFrame(totals).select(
            **RATES, inventory=share(pl.col("words"), pl.col("full"))
        )
        readings = pl.concat(self.readings).with_columns(pl.col("game") + 1)
        if self.by is not None:
            readings = self.names.join(readings, how="cross", maintain_order="left_right")
        gauges = self.log.gauges
        curves = readings.drop(gauges).hstack(metrics).hstack(readings.select(gauges))
        if not self.log.start:
            return curves
        earlier = read(self.log.folder / "curves.parquet").filter(
            pl.col("game") <= self.log.start, pl.col("game").is_in(grid(self.log.end).tolist())
        )
        return pl.concat([earlier, curves])


def _groups(agents: pl.DataFrame, by: By | None) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """The name of each group, and each agent's group."""
    if by is None:
        return pl.DataFrame(), np.zeros(agents.height, np.int64)
    if by not in GROUPINGS:
        raise InputError(f"Curves cannot go by {by!r}. {suggest(str(by), GROUPINGS)}")
    if by != "community":
        return agents.select(pl.col("label").alias(by)), np.arange(agents.height)
    if agents["community"].null_count() == agents.height:
        raise InputError("This run has no communities. Use by='agent', or give its topology some.")
    names = agents.select("community").unique(maintain_order=True)
    numbered = agents.join(
        names.with_row_index("group"), on="community", nulls_equal=True, maintain_order="left"
    )
    return names, numbered["group"].to_numpy().astype(np.int64)


def check_size(points: int) -> None:
    """Refuse curves with more points than memory can be expected to hold."""
    if points > MAX_POINTS:
        raise InputError(
            f"These curves would have {points:,} points, and the limit is {MAX_POINTS:,}. "
            "Space them further apart with `every`."
        )


def trace(
    log: LogReader,
    agents: pl.DataFrame,
    window: int,
    inventory_window: int,
    by: By | None = None,
    every: int | None = None,
) -> pl.DataFrame:
    """A run's curves: one row per point, and per group if there are groups."""
    if by is not None:
        log.require_whole(f"A curve by {by}")
    if every is not None:
        log.require_whole("Choosing `every`")
    builder = CurveBuilder(log, agents, window, inventory_window, by, every)
    if log.end > CHUNK:
        builder.skip_unfilled()
    for games in log.chunks(builder.columns, builder.inventories):
        builder.feed(games)
    return builder.finish()
