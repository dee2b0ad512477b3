"""Times that some runs never reached, and what can still be said of them.

A column of times is null for such a run. Beside it, a column of the same name that ends in
`_at_least` says how long the run was watched.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

AT_LEAST = "_at_least"
TIMES = ("consensus_game", "recovery_games", "recovery_time")
CLOCKS = ("game", "time", "games_per_agent")
"""The times of `time_to`. In other frames these names are ordinary columns, and never null."""
MANY_REACHED, MANY_RUNS = 40, 400
"""From either number on, counting both samples, the log-rank statistic is near enough normal."""
DEALS = 3999


def is_time(frame: pl.DataFrame, metric: str) -> bool:
    """Whether a null in this column means that the run never got there."""
    if metric + AT_LEAST in frame.columns or metric in TIMES:
        return True
    return metric in CLOCKS and "status" not in frame.columns and frame[metric].has_nulls()


def bounds(frame: pl.DataFrame, metric: str) -> pl.Expr:
    """`#bound`: the least that each censored time can be. It is 0 if the frame has lost it."""
    least = pl.lit(0 if is_time(frame, metric) else None)
    if metric + AT_LEAST in frame.columns:
        least = pl.col(metric + AT_LEAST)
    return pl.when(pl.col(metric).is_null()).then(least).cast(pl.Float64).alias("#bound")


@lru_cache(maxsize=8)
def _deals(size: int, runs: int) -> NDArray[np.int64]:
    """The ways to choose so many of the runs: all, or `DEALS` of them. Conditions share them."""
    if math.comb(runs, size) <= DEALS:
        return np.array(list(combinations(range(runs), size)))
    generator = np.random.default_rng(0)
    return np.array([generator.permutation(runs)[:size] for _ in range(DEALS)])


@dataclass(frozen=True)
class Times:
    """A sample of times: those `reached`, and the lower bounds of the `unreached`."""

    reached: NDArray[np.float64]
    unreached: NDArray[np.float64]

    @classmethod
    def of(cls, values: Sequence[float | None], bounds: Sequence[float | None]) -> "Times":
        """The sample in two columns with nulls."""
        return cls(*(np.array([x for x in side if x is not None]) for side in (values, bounds)))

    @property
    def censored(self) -> int:
        """How many runs never got there."""
        return len(self.unreached)

    def mean_at_least(self) -> float:
        """The mean if every censored run had got there just as it ended."""
        times = np.concatenate([self.reached, self.unreached])
        return float(times.mean()) if len(times) else math.nan

    def median(self) -> float:
        """Kaplan and Meier's median, or NaN if too few runs got there to tell."""
        if not len(self.reached) or (self.unreached == 0).any():
            return math.nan
        if not self.censored:
            return float(np.median(self.reached))
        # SciPy's `ecdf` takes fifty times as long, which tells with thousands of conditions.
        times, bounds = np.sort(self.reached), np.sort(self.unreached)
        at_risk = np.arange(len(times), 0, -1) + len(bounds) - np.searchsorted(bounds, times)
        survival = np.cumprod(1 - 1 / at_risk)
        reaches, passes = (times[survival < 0.5 + slack] for slack in (1e-9, -1e-9))
        if not len(reaches):
            return math.nan
        # Where exactly half are left for a while, take the middle, as the ordinary median does.
        return float((reaches[0] + passes[0]) / 2 if len(passes) else reaches[0])

    def log_rank(self, other: "Times") -> float:
        """The p-value of the log-rank test that both samples have one distribution.

        Its usual normal law finds too much in few runs. There, the runs are dealt to the two
        samples anew, in every way or in many, and the statistic is ranked among those deals.
        """
        reached = np.sort(np.concatenate([self.reached, other.reached]))
        unreached = np.concatenate([self.unreached, other.unreached])
        if (unreached == 0).any() or not len(reached):
            return math.nan
        watched = np.sort(np.concatenate([reached, unreached]))
        if len(reached) >= MANY_REACHED or len(watched) >= MANY_RUNS:
            from scipy.stats import logrank

            with np.errstate(invalid="ignore", divide="ignore"):
                return float(logrank(self._for_scipy(), other._for_scipy()).pvalue)
        at_risk = len(watched) - np.searchsorted(watched, reached)
        hazard = np.concatenate([[0], np.cumsum(1 / at_risk)])

        def scores(times: Times) -> NDArray[np.float64]:
            """For each run, whether it got there, less how often it was expected to by then."""
            ends = np.concatenate([times.reached, times.unreached])
            got_there = np.arange(len(ends)) < len(times.reached)
            return np.asarray(got_there - hazard[np.searchsorted(reached, ends, "right")])

        if len(watched) < 4:
            return 1.0
        own = scores(self)
        deals = _deals(len(own), len(watched))
        totals = np.concatenate([own, scores(other)])[deals].sum(axis=1)
        as_far = min((totals <= own.sum() + 1e-12).sum(), (totals >= own.sum() - 1e-12).sum())
        # Among deals drawn at random, the real one counts too.
        drawn = len(deals) < math.comb(len(watched), len(own))
        return min(2 * float(as_far + drawn) / (len(deals) + drawn), 1.0)

    def _for_scipy(self) -> Any:
        from scipy.stats import CensoredData

        return CensoredData(uncensored=self.reached, right=self.unreached)


def with_consensus(runs: pl.DataFrame, metrics: list[str]) -> pl.DataFrame:
    """Add `consensus`, whether each run reached it, if it is among the metrics."""
    if "consensus" not in metrics or "consensus" in runs or "consensus_game" not in runs:
        return runs
    watched = pl.coalesce(f"^consensus_game({AT_LEAST})?$").is_not_null()
    return runs.with_columns(
        consensus=pl.when(watched).then(pl.col("consensus_game").is_not_null())
    )
