"""Rates, inventory and observed measures through a run's log, in one pass and bounded memory."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.errors import InputError
from sim.metrics.builder import By, CurveBuilder, Groups
from sim.metrics.inventory import QUORUM, SILENCE, InventoryWindows, said_in
from sim.metrics.log import CHUNK, LogReader, read, scored
from sim.metrics.outcomes import COUNTS, RATES
from sim.metrics.settled import Onward, stored_onward

__all__ = ["COUNTS", "METRICS", "RATES", "By", "check_size", "grid", "stored_curves", "trace"]

PLAYERS = ("agent", "speaker", "listener")
METRICS = (*RATES, "inventory", "inventory_agents")
"""The columns that all curves have after `game` and `time`. The learner's gauges follow."""
MAX_POINTS = 10_000_000
PARTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
"""How many steps may replace one that is wider than the window. The last bounds the memory."""
OBSERVED = "observed."
"""What stands before a measure's name in the table of runs."""


def grid(games: int, every: int | None = None, window: float = inf) -> Integers:
    """The numbers of games after which a curve has a point. The last is `games` itself.

    The default spacing widens as the run goes on, but not beyond `window`, so that no game falls
    between two points. Seeds, conditions, forks and extensions share their points.
    """
    if every is not None:
        stages = [np.arange(every, games, every)]
    else:
        stages, start = [], 0
        for widest in (10**power for power in range(1, 13)):
            stop = widest * (200 if widest < 1000 else 2000)
            steps = [widest // parts for parts in PARTS if widest % parts == 0]
            step = next((step for step in steps if step <= window), steps[-1])
            stages.append(np.arange(start + step, min(stop + 1, games), step))
            start = stop
    return np.concatenate([*stages, np.array([games] if games else [], np.int64)])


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
    until: int | None = None,
    onward: Onward | None = None,
) -> pl.DataFrame:
    """A run's curves: one row per point, and per group if there are groups.

    For a run that ended as settled, `until` continues them up to that game, as playing on would.
    A log without a folder needs to be told how it goes `onward`.
    """
    if by is not None:
        log.require_whole(f"A curve by {by}")
    if every is not None:
        log.require_whole("Choosing `every`")
    log.require_windows(window, inventory_window)
    agents, end = agents.sort("agent"), max(until or 0, log.end) if log.end else 0
    groups = None if by is None else _groups(agents, by)
    if every is None:
        # Long after a run has settled, there is nothing between the points to miss.
        close = grid(min(end, max(log.end + 2 * window, 2000 * window)), window=window)
        points = np.union1d(close[:-1], grid(end))
    else:
        check_size(end // every)
        points = grid(end, every)
    check_size((groups.names.height if groups else 1) * len(points))
    inventories = InventoryWindows(inventory_window, agents.height, log.last_uses())
    followed = _ever_full(log, inventories) if CHUNK < log.end == end else None
    builder = CurveBuilder(
        points[points >= log.start], window, log.gauges, inventories, log.start, groups
    )
    names = scored(log.replies) + ["listener"] * bool(groups and not log.replies)
    for first, games in log.arrays(names, log.start - window):
        builder.count(first, games)
        if first >= log.start:
            speakers, words, *replied = said_in(games)
            if followed is not None:
                words = np.where(followed[speakers], words, SILENCE)
            builder.follow(speakers, words, *replied)
    curves = builder.curves(agents, (onward or stored_onward(log)) if end > log.end else None)
    return pl.concat([stored_curves(log, agents), curves]) if log.start else curves


def _ever_full(log: LogReader, inventories: InventoryWindows) -> NDArray[np.bool_] | None:
    """Whose window ever fills, or None for everyone's. In a huge population, few need following."""
    turns = inventories.turns.copy()
    for _, speakers in log.turns_backwards():
        turns += np.bincount(speakers, minlength=len(turns))
        if turns.min() >= inventories.window:
            return None
    return turns >= inventories.window


def stored_curves(log: LogReader, agents: pl.DataFrame) -> pl.DataFrame:
    """The points that a folder without a log holds for the games before `log.start`."""
    points = pl.Series(grid(log.start, window=int(log.condensed_with.get("window", 1)))[:-1])
    curves = read(log.folder / "curves.parquet").filter(pl.col("game").is_in(points.implode()))
    if "inventory_agents" in curves.columns:
        return curves
    # Format 1 gave the inventory of however few agents. The turns that each has had since tell
    # about when they were a quorum.
    window = int(log.condensed_with["inventory_window"])
    inventories = InventoryWindows(window, agents.height, log.last_uses())
    founders = agents.filter(pl.col("role").ne_missing("listener"), pl.col("joined_game") == 0)
    stay = founders["left_game"].fill_null(log.start).clip(1, log.start).to_numpy()
    rates = inventories.turns[founders["agent"].to_numpy()] / stay
    rate = np.percentile(rates, 100 - QUORUM, method="higher")
    inventory = pl.when(pl.col("game") * rate >= window).then("inventory")
    return curves.with_columns(inventory, inventory_agents=pl.lit(None, pl.Int64)).select(
        "game", "time", *METRICS, *log.gauges
    )


def _groups(agents: pl.DataFrame, by: By) -> Groups:
    if by in PLAYERS:
        return Groups(by, agents.select(pl.col("label").alias(by)), np.arange(agents.height))
    names = agents.select(by).unique(maintain_order=True)
    numbered = agents.join(
        names.with_row_index("#group"), on=by, nulls_equal=True, maintain_order="left"
    )
    return Groups(by, names, numbered["#group"].to_numpy().astype(np.int64))


def with_measures(
    curves: pl.DataFrame, records: pl.DataFrame, agents: pl.DataFrame, by: str | None = None
) -> pl.DataFrame:
    """Add a column for each measure, with its value as last recorded.

    `records` are a run's stored observations, which end with its final values. Those alone make no
    curve. With `by`, a column of `agents` or a word for a single agent, each group has its mean.
    """
    games = records["game"].unique().sort().to_numpy()
    if len(games) < 2:
        return curves
    points = curves["game"].to_numpy()
    last = games[(games.searchsorted(points, "right") - 1).clip(0)]
    # Once recording has ceased, the last record says nothing of the games that follow.
    fresh = 2 * np.diff(games[:-1]).max(initial=0) if len(games) > 2 or games[0] else np.inf
    known = (last <= points) & ((points - last <= fresh) | (last == games[-1]))
    keys = pl.DataFrame({"game": np.where(known, last, -1)})
    records = records.unique(["game", "name", "agent"], keep="last", maintain_order=True)
    for (name,), own in records.group_by("name", maintain_order=True):
        at, values = keys, own.filter(pl.col("agent").is_null())
        if by and (each := own.drop_nulls("agent")).height:
            groups = agents["label" if by in PLAYERS else by]
            at = keys.with_columns(group=curves[by])
            values = each.group_by("game", group=groups.gather(each["agent"])).agg(pl.mean("value"))
        found = at.join(values, on=at.columns, how="left", nulls_equal=True, maintain_order="left")
        curves = curves.with_columns(found["value"].alias(name))
    return curves


def main_measures(runs: pl.DataFrame | Mapping[str, Any]) -> list[str]:
    """The measures that learners want shown first, from a table of runs or one run's summary."""
    texts = np.ravel(runs["main_measures"]) if "main_measures" in runs else ()
    names = (name for text in dict.fromkeys(texts) if text for name in text.split(", "))
    return list(dict.fromkeys(names))
