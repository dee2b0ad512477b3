"""Curves of rates, inventory and observed measures, from games in order and in bounded memory."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.errors import InputError
from sim.metrics.inventory import (
    QUORUM,
    SILENCE,
    Changes,
    InventoryWindows,
    is_quorum,
    said_in,
    turns_in,
)
from sim.metrics.log import CHUNK, Columns, LogReader, read, scored
from sim.metrics.outcomes import COUNTS, RATES, WindowCounts
from sim.metrics.settled import Onward, expected_counts, speaking_rates, stored_onward

__all__ = ["COUNTS", "METRICS", "RATES", "By", "check_size", "grid", "stored_curves", "trace"]

By = str
"""What curves go by: a player, or a column of the agents."""
PLAYERS = ("agent", "speaker", "listener")
OTHER_SIDE = {"speaker": "listener", "listener": "speaker"}
METRICS = (*RATES, "inventory", "inventory_agents")
"""The columns that all curves have after `game` and `time`. The learner's gauges follow."""
PLAYED = "#played"
"""A column of curves by group: the share of the window's games that count for the group."""
OBSERVED = "observed."
"""What stands before a measure's name in the table of runs."""
MAX_POINTS = 10_000_000
PARTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
"""How many steps may replace one that is wider than the window. The last bounds the memory."""
MAX_WAITING = 2**20
"""The most games that `follow` collects before it updates small inventories."""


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


class Groups(NamedTuple):
    """The groups that each get a curve."""

    by: By
    names: pl.DataFrame
    of_agent: Integers

    @classmethod
    def of(cls, agents: pl.DataFrame, by: By) -> "Groups":
        """Each agent by itself, or those who agree on a column."""
        if by in PLAYERS:
            return cls(by, agents.select(pl.col("label").alias(by)), np.arange(agents.height))
        first_member = agents.select(pl.min("agent").over(by)).to_series()
        members, numbers = np.unique(first_member, return_inverse=True)
        return cls(by, agents[members].select(by), numbers)


class CurveBuilder:
    """The curves at these `points`, for a run whose `inventories` stand as at game `start`.

    `count` must see all games from a window before the first point, and `follow` all from `start`.
    """

    def __init__(
        self,
        points: Integers,
        window: int,
        gauges: Sequence[str],
        inventories: InventoryWindows,
        start: int = 0,
        groups: Groups | None = None,
    ) -> None:
        self._points, self._window, self._gauges, self._groups = points, window, gauges, groups
        self._inventories = inventories
        self.end = start
        """The number of games that `follow` has seen."""
        self._waiting: list[Sequence[NDArray[Any]]] = []
        self._followed = start
        size = groups.names.height if groups else 1
        self._counts = WindowCounts(points, window, size)
        # In each of these arrays, the spare last place takes what comes after the last point.
        self._times = np.zeros(len(points) + 1)
        self._readings = np.zeros((len(points) + 1, len(gauges)), np.int32)
        self._inventory_steps = np.zeros((2, size, len(points) + 1), np.int64)
        everyone = np.arange(len(inventories.turns))
        self._note(self._inventory_steps, self._held(everyone, +1), np.full_like(everyone, -1))

    def count(self, first: int, games: Columns) -> None:
        """Take in `time`, `outcome`, `coherent` and `gauges`, and with groups the players."""
        if not (length := len(games["outcome"])):
            return
        if groups := self._groups:
            sides = [groups.by] if groups.by in OTHER_SIDE else OTHER_SIDE
            self._counts.add_by_group(first, games, [groups.of_agent[games[s]] for s in sides])
        else:
            self._counts.add(first, games)
        low, high = np.searchsorted(self._points, [first, first + length], side="right")
        at = np.append(np.arange(low, high), -1)
        rows = np.append(self._points[low:high] - 1 - first, -1)
        self._times[at], self._readings[at] = games["time"][rows], games["gauges"][rows]

    def follow(self, *said: NDArray[Any]) -> None:
        """Take in what was `said_in` the next games. The arrays may be reused after the call."""
        self.end += len(said[0])
        # An update costs as much as the inventories hold, so games are collected for it.
        held = max(len(self._inventories), len(self._inventories.turns))
        waits = self.end - self._followed < max(min(4 * held, MAX_WAITING), held)
        self._waiting.append([column.copy() for column in said] if waits else said)
        if not waits:
            self.inventories()

    def inventories(self) -> InventoryWindows:
        """The inventories after all the games so far."""
        if waiting := self._waiting:
            games = map(np.concatenate, zip(*waiting, strict=True)) if waiting[1:] else waiting[0]
            changes, rows = self._inventories.take(*games)
            self._note(self._inventory_steps, changes, self._followed + rows)
            self._waiting, self._followed = [], self.end
        return self._inventories

    def _cells(self, agents: Integers, games: NDArray[Any]) -> tuple[Integers, Integers]:
        """Each agent's group, and the first point that comes after its game."""
        group = self._groups.of_agent[agents] if self._groups else np.zeros_like(agents)
        return group, np.searchsorted(self._points, games, side="right")

    def _note(self, steps: Integers, changes: Changes, games: NDArray[Any]) -> None:
        """Add to the sums of words and of full windows, from the points after these games on."""
        cells = self._cells(changes.agent, games)
        np.add.at(steps[0], cells, changes.words)
        np.add.at(steps[1], cells, changes.filled)

    def _held(self, agents: Integers, sign: int) -> Changes:
        """The changes that add these agents' inventories to the sums, or take them out."""
        turns, sizes = self._inventories.turns[agents], self._inventories.sizes()[agents]
        full = sign * (turns >= self._inventories.window).astype(np.int64)
        return Changes(agents, turns, full * sizes, full)

    def rates(self) -> pl.DataFrame:
        """`game` and the rates up to the last game, where there are no groups."""
        return self._counts.rates(self._points[self._points <= self.end])

    def curves(self, agents: pl.DataFrame, onward: Onward | None = None) -> pl.DataFrame:
        """The curves up to the last game, or with `onward` at every point, which is then final.

        `agents` has a row for each id, in order, with `role`, `joined_game` and `left_game`.
        """
        self.inventories().make_room(agents.height)
        points = self._points if onward else self._points[self._points <= self.end]
        counts: NDArray[Any] = self._counts.windows(len(points))
        times, readings = self._times[: len(points)].copy(), self._readings[: len(points)].copy()
        if onward:
            further = np.maximum(points - self.end, 0)
            times[further > 0] = self._times[-1] + onward.pace * further[further > 0]
            readings[further > 0] = self._readings[-1]
            counts = counts + self._expected(agents, onward, np.minimum(further, self._window))
        words, full, speakers = self._inventory_sums(agents, onward)[..., : len(points)]
        inventory = np.where(is_quorum(full, speakers), words / np.maximum(full, 1), np.nan)
        metrics = pl.DataFrame(dict(zip(COUNTS, map(np.ravel, counts), strict=True))).select(
            **RATES,
            inventory=pl.Series(inventory.ravel(), nan_to_null=True),
            inventory_agents=pl.Series(full.ravel()),
        )
        gauges = dict(zip(self._gauges, readings.T, strict=True))
        moments = pl.DataFrame({"game": points, "time": times} | gauges)
        if self._groups:
            shares = counts[0] / np.minimum(points, self._window)
            metrics = metrics.with_columns(pl.Series(PLAYED, shares.ravel()))
            moments = self._groups.names.join(moments, how="cross", maintain_order="left_right")
        return moments.drop(gauges).hstack(metrics).hstack(moments.select(list(gauges)))

    def _inventory_sums(self, agents: pl.DataFrame, onward: Onward | None) -> Integers:
        """Words in full windows, full windows and present speakers, shape (3, groups, points)."""
        steps = np.concatenate([self._inventory_steps, np.zeros_like(self._inventory_steps[:1])])
        joined = agents["joined_game"].fill_null(0).to_numpy()
        left = agents["left_game"].fill_null(-1).to_numpy()
        speaks = agents["role"].ne_missing("listener").to_numpy()
        gone = np.flatnonzero(left >= 0)
        self._note(steps, self._held(gone, -1), left[gone])
        for who, games, sign in (speaks, joined, +1), (speaks & (left >= 0), left, -1):
            np.add.at(steps[2], self._cells(np.flatnonzero(who), games[who]), sign)
        if onward and onward.word is not None:
            staying, turns = np.flatnonzero(speaks & (left < 0)), self._inventories.turns
            rates = np.zeros(agents.height)
            rates[staying] = speaking_rates(turns[staying], self.end - joined[staying])
            changes = self._inventories.repeat(staying, onward.word)
            waits = (changes.turn - turns[changes.agent]) / rates[changes.agent]
            self._note(steps, changes, self.end - 1 + np.ceil(waits))
        sums: Integers = steps.cumsum(axis=2)
        return sums

    def _expected(self, agents: pl.DataFrame, onward: Onward, games: Integers) -> NDArray[Any]:
        """The counts that so many more games would add, shape (counts, groups, points)."""
        share, judged = np.ones(1), np.full(1, onward.judged)
        if groups := self._groups:
            played, _, dropped, ever_judged, _ = self._counts.totals()
            other = OTHER_SIDE.get(groups.by, "")
            plays = agents["left_game"].is_null() & agents["role"].ne_missing(other)
            members = np.flatnonzero(plays.to_numpy())
            since = np.full(len(played), np.inf)
            joined = agents["joined_game"].fill_null(0).to_numpy()
            np.minimum.at(since, groups.of_agent[members], joined[members])
            share = np.where(since < np.inf, (played + 1) / np.maximum(self.end - since + 1, 1), 0)
            judged = np.where((ever_judged > 0) | (played == dropped), onward.judged, 0)
        return np.stack(expected_counts(onward, games, judged[:, None], share[:, None]))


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
    groups = None if by is None else Groups.of(agents, by)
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
    for _, games in log.arrays(log.with_replies(["speaker"]), log.start):
        turns += turns_in(games, len(turns))
        if turns.min() >= inventories.window:
            return None
    return turns >= inventories.window


def inventories_after(log: LogReader, window: int, agents: int, since: int = 0) -> InventoryWindows:
    """The inventories at the end of a log, as its games from `since` on leave them."""
    inventories = InventoryWindows(window, agents, log.last_uses())
    follower = CurveBuilder(np.empty(0, np.int64), 1, (), inventories)
    for _, games in log.arrays(log.with_replies(["speaker", "word"]), max(since, log.start)):
        follower.follow(*said_in(games))
    return follower.inventories()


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
