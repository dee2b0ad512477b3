"""Counting how games ended, in the window before each point of a curve."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.folder import OUTCOMES
from sim.metrics.log import UNRECORDED, Columns

SUCCESS, LOST = (OUTCOMES.categories.to_list().index(name) for name in ("success", "lost"))
COUNTS = {
    "played": pl.col("outcome").count(),
    "won": (pl.col("outcome") == "success").sum(),
    "dropped": (pl.col("outcome") == "lost").sum(),
    "judged": pl.col("coherent").count(),
    "agreed": pl.col("coherent").sum(),
}
"""What the rates are made of, as aggregations of a frame of games."""


def fractions(played: Any, won: Any, dropped: Any, judged: Any, agreed: Any) -> dict[str, Any]:
    """Each rate as a part and a whole, from the `COUNTS` as numbers or as expressions."""
    return {
        "success": (won, played - dropped),
        "coherence": (agreed, judged),
        "lost": (dropped, played),
    }


RATES: dict[str, pl.Expr] = {
    name: pl.when(whole > 0).then(part / whole)
    for name, (part, whole) in fractions(*map(pl.col, COUNTS)).items()
}


def flags(games: Columns) -> list[NDArray[np.bool_]]:
    """For each of `COUNTS`, which of these games it counts."""
    outcome, coherent = games["outcome"], games["coherent"]
    known = outcome != UNRECORDED
    return [known, outcome == SUCCESS, outcome == LOST, coherent >= 0, coherent > 0]


def counted(games: Columns) -> list[int]:
    """The `COUNTS` of these games."""
    return [int(np.count_nonzero(flag)) for flag in flags(games)]


def rates(counts: Iterable[float]) -> dict[str, float | None]:
    """The `RATES`, from the `COUNTS` as numbers."""
    shares = fractions(*counts).items()
    return {name: part / whole if whole > 0 else None for name, (part, whole) in shares}


class WindowCounts:
    """A window's counts are the difference of two running totals, so no games are carried."""

    def __init__(self, points: Integers, window: int, groups: int) -> None:
        starts = np.maximum(points - window, 0)
        self._marks = np.union1d(points, starts)
        self._starts, self._ends = np.searchsorted(self._marks, [starts, points])
        # The games between two marks. The spare column takes those after the last.
        self._between = np.zeros((len(COUNTS), groups, len(self._marks) + 1), np.int64)

    def add(self, first: int, games: Columns) -> None:
        """Count the games numbered from `first`, where there are no groups."""
        low, edges = self._edges(first, len(games["outcome"]))
        for counts, flag in zip(self._between, flags(games), strict=True):
            # The spare place stands for the games after the last mark, if there are none.
            sums = np.add.reduceat(np.append(flag, False), edges[:-1], dtype=np.int32)
            counts[0, low : low + len(sums)] += sums

    def add_by_group(self, first: int, games: Columns, sides: list[Integers]) -> None:
        """Count each game once for every group that one of the `sides` names."""
        low, edges = self._edges(first, len(games["outcome"]))
        marks = np.repeat(np.arange(low, low + len(edges) - 1), np.diff(edges))
        for number, group in enumerate(sides):
            cells = group * self._between.shape[2] + marks
            new = group != sides[0] if number else True
            for counts, flag in zip(self._between, flags(games), strict=True):
                np.add.at(counts.reshape(-1), cells, (flag & new).astype(np.int64))

    def _edges(self, first: int, games: int) -> tuple[int, Integers]:
        """The column of the first game, and the rows at which these games pass a mark."""
        low, high = np.searchsorted(self._marks, [first, first + games], side="right")
        return int(low), np.concatenate([[0], self._marks[low:high] - first, [games]])

    def totals(self) -> Integers:
        """All that was counted, shape (counts, groups)."""
        totals: Integers = self._between.sum(axis=2)
        return totals

    def windows(self, points: int) -> Integers:
        """The counts in the windows of the first so many points, shape (counts, groups, points)."""
        running = self._between.cumsum(axis=2)
        counts: Integers = running[..., self._ends[:points]] - running[..., self._starts[:points]]
        return counts

    def rates(self, points: Integers) -> pl.DataFrame:
        """`game` and the rates at these first points, where there are no groups."""
        counts = dict(zip(COUNTS, self.windows(len(points))[:, 0], strict=True))
        return pl.DataFrame(counts).select(game=pl.Series(points), **RATES)
