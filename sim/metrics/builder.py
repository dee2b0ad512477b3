"""Building curves out of games that arrive in order, from the engine or from a log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.metrics.inventory import Changes, InventoryWindows, mean_inventory
from sim.metrics.log import Columns
from sim.metrics.outcomes import COUNTS, RATES, WindowCounts
from sim.metrics.settled import Onward, expected_counts, speaking_rates

By = str
"""What curves go by: a player, or a column of the agents."""
PLAYED = "#played"
"""A column of curves by group: the share of the window's games that count for the group."""
MAX_WAITING = 2**20
"""The most games that `follow` collects before it updates small inventories."""


class Groups(NamedTuple):
    """The groups that each get a curve."""

    by: By
    names: pl.DataFrame
    of_agent: Integers

    @property
    def sides(self) -> list[str]:
        """The players for whose groups a game counts."""
        return [self.by] if self.by in ("speaker", "listener") else ["speaker", "listener"]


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

    def extend(self, later: Integers) -> None:
        """Add points after the last. No game of their windows may have been seen yet."""
        self._points, more = np.append(self._points, later), (0, len(later))
        self._counts.extend(self._points)
        self._times = np.pad(self._times, more)
        self._readings = np.pad(self._readings, [more, (0, 0)])
        self._inventory_steps = np.pad(self._inventory_steps, [(0, 0), (0, 0), more])

    def count(self, first: int, games: Columns) -> None:
        """Take in `time`, `outcome`, `coherent` and `gauges`, and with groups the players."""
        if not (length := len(games["outcome"])):
            return
        if groups := self._groups:
            sides = [groups.of_agent[games[side]] for side in groups.sides]
            self._counts.add_by_group(first, games, sides)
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
            changes, turns = self._inventories.take(*games)
            rows = turns.rows(changes.agent, changes.turn)
            self._note(self._inventory_steps, changes, self._followed + rows)
            self._waiting, self._followed = [], self.end
        return self._inventories

    def _group(self, agents: Integers) -> Integers:
        return self._groups.of_agent[agents] if self._groups else np.zeros_like(agents)

    def _cells(self, agents: Integers, games: NDArray[Any]) -> tuple[Integers, Integers]:
        """Each agent's group, and the first point that comes after its game."""
        return self._group(agents), np.searchsorted(self._points, games, side="right")

    def _note(self, steps: Integers, changes: Changes, games: NDArray[Any]) -> None:
        """Add to the sums of words and of full windows, from the points after these games on."""
        cells = self._cells(changes.agent, games)
        np.add.at(steps[0], cells, changes.words)
        np.add.at(steps[1], cells, changes.filled)

    def _held(self, agents: Integers, sign: int) -> Changes:
        """The changes that add these agents' inventories to the sums, or take them out."""
        turns, sizes = self._inventories.turns[agents], self._inventories.sizes[agents]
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
        metrics = pl.DataFrame(dict(zip(COUNTS, map(np.ravel, counts), strict=True))).select(
            **RATES,
            inventory=pl.Series(mean_inventory(words, full, speakers).ravel(), nan_to_null=True),
            inventory_agents=pl.Series(full.ravel()),
        )
        if self._groups:
            shares = counts[0] / np.minimum(points, self._window)
            metrics = metrics.with_columns(pl.Series(PLAYED, shares.ravel()))
        gauges = dict(zip(self._gauges, readings.T, strict=True))
        moments = pl.DataFrame({"game": points, "time": times} | gauges)
        if self._groups:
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
            other = {"speaker": "listener", "listener": "speaker"}.get(groups.by, "")
            plays = agents["left_game"].is_null() & agents["role"].ne_missing(other)
            members = np.flatnonzero(plays.to_numpy())
            since = np.full(len(played), np.inf)
            joined = agents["joined_game"].fill_null(0).to_numpy()
            np.minimum.at(since, groups.of_agent[members], joined[members])
            share = np.where(since < np.inf, (played + 1) / np.maximum(self.end - since + 1, 1), 0)
            judged = np.where((ever_judged > 0) | (played == dropped), onward.judged, 0)
        return np.stack(expected_counts(onward, games, judged[:, None], share[:, None]))
