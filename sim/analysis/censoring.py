"""Times that some runs never reached, and what can still be said of them.

A column of times is null for such a run. Beside it, a column of the same name that ends in
`_at_least` says how long the run was watched.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

AT_LEAST = "_at_least"
TIMES = ("consensus_game", "recovery_games", "recovery_time")
CLOCKS = ("game", "time", "games_per_agent")
"""The times of `time_to`. In other frames these names are ordinary columns, and never null."""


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
        from scipy.stats import ecdf

        survival = ecdf(self._for_scipy()).sf
        reaches, passes = (
            survival.quantiles[survival.probabilities < 0.5 + slack] for slack in (1e-9, -1e-9)
        )
        if not len(reaches):
            return math.nan
        # Where exactly half are left for a while, take the middle, as the ordinary median does.
        return float((reaches[0] + passes[0]) / 2 if len(passes) else reaches[0])

    def log_rank(self, other: "Times") -> float:
        """The p-value of the log-rank test that both samples have one distribution."""
        from scipy.stats import logrank

        unknown = (self.unreached == 0).any() or (other.unreached == 0).any()
        if unknown or not len(self.reached) + len(other.reached):
            return math.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(logrank(self._for_scipy(), other._for_scipy()).pvalue)

    def _for_scipy(self) -> Any:
        from scipy.stats import CensoredData

        return CensoredData(uncensored=self.reached, right=self.unreached)
