"""When a rate truly passed a level: without the lag of a window, and not by a lucky one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sim.core.arrays import Floats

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
        from scipy.special import rel_entr

        trials, hits = self.trials[start:], self.hits[start:]
        excess = np.round(hits - level * trials, 4)
        record = np.diff(np.minimum.accumulate(excess), prepend=np.inf) < 0
        lowest = np.maximum.accumulate(np.where(record, np.arange(len(excess)), 0))
        since = trials - trials[lowest]
        rate = np.clip((hits - hits[lowest]) / np.maximum(since, 1e-9), min(level, 1), 1)
        short = np.clip(level - MARGIN, 1e-12, 1 - 1e-12)
        # The log of the likelihood ratio, against a bar that rises with the points looked at.
        evidence = since * (rel_entr(rate, short) + rel_entr(1 - rate, 1 - short))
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
