"""How long it takes to reach a threshold.

A rate counts from when it truly passed it: without the lag of a window, and not by a lucky one.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from sim.analysis.reading.run_folder import Count, RunFolder, Tracing
from sim.analysis.reading.selection import AT_LEAST
from sim.core.arrays import Floats
from sim.errors import InputError
from sim.metrics.curves import RATES

MARGIN = 0.005
"""A rate has reached a level once the games rule out that it is this far short of it."""
FALSE_CROSSINGS = 0.01
"""About how often they may rule that out by luck."""


class Tally(NamedTuple):
    """Running totals at game 0 and at each point of a curve."""

    games: Floats
    trials: Floats
    """The games that count for the rate."""
    hits: Floats

    @classmethod
    def of(cls, curves: pl.DataFrame, metric: str, window: int) -> "Tally":
        """Recover the totals from a curve: each is that of one window earlier, plus its window."""
        games = np.append(0.0, curves["game"].to_numpy())
        counted = pl.col("game").clip(0, window) * (1 - pl.col("lost") * (metric != "lost"))
        counts = curves.select(
            trials=pl.when(pl.col(metric).is_not_null()).then(counted),
            hits=counted * pl.col(metric),
        ).fill_null(0)
        starts = np.minimum(games[1:] - window, games[:-1])
        earlier = np.interp(starts, games, np.arange(len(games))).tolist()
        totals = np.zeros((len(games), 2))
        for row, (back, added) in enumerate(zip(earlier, counts.to_numpy(), strict=True), 1):
            whole, part = int(back), back % 1
            totals[row] = (1 - part) * totals[whole] + part * totals[whole + 1] + added
        return cls(games, totals[:, 0], totals[:, 1])

    def opposite(self) -> "Tally":
        """The tally of the misses."""
        return self._replace(hits=self.trials - self.hits)

    def rise(self, level: float, start: int) -> tuple[bool, int]:
        """Whether the rate surely rose to `level` from the total `start` on, and at which total.

        The hits in excess of the level shrink until then and grow after, so the rise is at their
        lowest. Without a sure rise, that is the earliest at which one may have begun.
        """
        trials, hits = self.trials[start:], self.hits[start:]
        excess = np.round(hits - level * trials, 4)
        record = np.diff(np.minimum.accumulate(excess), prepend=np.inf) < 0
        lowest = np.maximum.accumulate(np.where(record, np.arange(len(excess)), 0))
        since = trials - trials[lowest]
        rate = np.clip((hits - hits[lowest]) / np.maximum(since, 1e-9), min(level, 1), 1)
        short = np.clip(level - MARGIN, 1e-12, 1 - 1e-12)
        # The log of the likelihood ratio, against a bar that rises with the points looked at.
        evidence = since * scipy.special.rel_entr([rate, 1 - rate], [[short], [1 - short]]).sum(0)
        sure = np.flatnonzero(evidence > np.log(np.arange(1, len(excess) + 1) / FALSE_CROSSINGS))
        return len(sure) > 0, start + int(lowest[sure[0] if len(sure) else -1])

    def lasting_rise(self, level: float, hold: int, final: bool) -> tuple[bool, int]:
        """The same for a rise with no sure fall for `hold` games, as a row of the curve.

        `final` says that every game after the last would be a hit.
        """
        start = 0
        while True:
            rose, at = self.rise(level, start)
            fell, start = self.opposite().rise(1 - level + MARGIN, at)
            if not (rose and fell and at < start and self.games[start] - self.games[at] < hold):
                lasted = self.games[-1] - self.games[at] >= hold
                return final or bool(rose and lasted), max(at - 1, 0)


def time_to(
    run: RunFolder,
    threshold: float,
    metric: str = "success",
    *,
    below: bool = False,
    window: Count = None,
    every: Count = None,
    hold: int | str = 0,
) -> pl.DataFrame:
    """When each run first reached a threshold, if ever.

    For a rate, this is when the chance of each game passed it, with no lag and no lucky streak.

    Args:
        threshold: The value to reach. For a rate, a fraction.
        metric: A column of `curves()`.
        below: Look for a fall to the threshold, and not a rise.
        window: Take the first point at which the mean over so many games is past it instead.
        every: As for `curves`.
        hold: How many games the metric must then stay past the threshold.

    >>> results.means("game", frame=results.time_to(0.9))
    """
    if not math.isfinite(threshold) or (metric in RATES and not 0 <= threshold <= 1):
        raise InputError(f"threshold is {threshold}: give a number, and for a rate a fraction.")
    curves, games = run.curves(Tracing(window, every=every)), run.count(hold, "hold", least=0)
    run.require_curve(metric, curves.columns)
    if metric in RATES and window is None and curves.height:
        tally = Tally.of(curves, metric, run.window)
        final = run.settled and metric != "lost" and not below
        tally, level = (tally.opposite(), 1 - threshold) if below else (tally, threshold)
        reached, row = tally.lasting_rise(level, games, final)
    else:
        past = (pl.col(metric) <= threshold) if below else (pl.col(metric) >= threshold)
        if metric in RATES:
            past &= pl.col("game") >= run.window_or(window)  # A few lucky first games do not count.
        reached, row = _first_streak(curves, past, games)
    moment = curves.slice(row, 1).select(pl.col("game", "time").sum())
    return moment.with_columns(games_per_agent=pl.col("game") / run.founders).select(
        pl.lit(reached).alias("reached"),
        pl.when(reached).then(pl.all()),
        pl.lit(curves["game"].max() or 0, pl.Int64).alias("games_played"),
        pl.when(not reached).then(pl.all()).name.suffix(AT_LEAST),
    )


def _first_streak(curves: pl.DataFrame, past: pl.Expr, hold: int) -> tuple[bool, int]:
    """Whether the points are ever `past` for `hold` games, and from which row at the earliest."""
    streaks = curves.with_row_index().with_columns(past=past.fill_null(False))
    end = pl.col("game").max().over(pl.col("past").rle_id())
    lasted = end - pl.col("game") >= hold
    # The last streak may yet last, so the answer may be as early as its start.
    found = streaks.with_columns(lasted=lasted).filter("past", lasted | (end == pl.max("game")))
    return found.select("lasted", "index").row(0) if found.height else (False, -1)
