"""The gap between a run's curve and its control's, and how much of it chance explains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import scipy
from numpy.typing import ArrayLike

from sim.analysis.comparing.intervals import floats
from sim.core.arrays import Floats, Integers
from sim.metrics.curves import PLAYED, RATES

FALSE_DIPS = 0.001
"""About how often noise alone may pass for a dip, over all the stretches that are looked at."""
FALSE_PEAKS = 0.01
"""How often noise alone may pass for a deeper part of a dip in the window after the event."""
RESOLUTION = 3
"""A stretch resolves the tolerance if that is this many standard errors of its mean gap."""


@dataclass(frozen=True)
class Gaps:
    """The control's curve minus the run's at each point after the event, with their noise."""

    games: Floats
    """Since the event."""
    times: Floats
    """Since the event."""
    values: Floats
    """The run's own."""
    gaps: Floats
    weights: Floats
    """The games that each point adds to those of the points before it."""
    variances: Floats
    """Of the gap, for one game."""
    drift: Floats
    """The variance of the gap between two histories that part by chance. No mean shrinks it."""
    window: int
    flawless: bool
    """Whether the control's rate stays at 0 or at 1, as it does after consensus."""

    @classmethod
    def between(
        cls,
        curves: pl.DataFrame,
        control: pl.DataFrame,
        metric: str,
        game: int,
        time: float,
        window: int,
        peers: Sequence[pl.DataFrame] = (),
    ) -> "Gaps | None":
        """Compare at equal times, since an event that removes agents also slows the games.

        `peers` are the curves of the controls of the other seeds.
        """
        control = control.drop_nulls(metric)
        covered = pl.col("time") <= pl.lit(control["time"].max(), pl.Float64)
        after = curves.drop_nulls(metric).filter(pl.col("game") > game, covered)
        if after.is_empty():
            return None
        games, times, values = floats(after, "game", "time", metric)
        theirs = np.interp(times, control["time"], control[metric])
        # Runs that play at one pace meet point for point, even where points share a time.
        same = after.join(control, on=["game", "time"], how="left", maintain_order="left")
        theirs = same[f"{metric}_right"].cast(pl.Float64).fill_null(pl.Series(theirs)).to_numpy()
        gaps, variances = theirs - values, _noise(after, control, metric, theirs, window)
        weights = np.minimum(np.diff(games, prepend=game), window)
        # Stretches that double in length, since chance parts two histories little by little.
        stretches = np.log2(1 + (games - game) / window).astype(int)
        drift = _drift([control, *peers], metric, time, times, stretches, variances / 2 / window)
        flawless = metric in RATES and bool((theirs == 0).all() or (theirs == 1).all())
        since = games - game, times - time
        return cls(*since, values, gaps, weights, variances, drift, window, flawless)

    def mean(self, values: Floats, first: ArrayLike, stop: ArrayLike) -> Floats:
        """The mean of `values` over the points from `first` up to `stop`."""
        return self._sum(values, first, stop) / self._sum(np.ones(len(values)), first, stop)

    def error(self, first: ArrayLike, stop: ArrayLike) -> Floats:
        """The standard error of the mean gap over those points."""
        drift = np.maximum(self.mean(self.drift, first, stop), 0)
        return np.sqrt(self.counting_error(first, stop) ** 2 + drift)

    def counting_error(self, first: ArrayLike, stop: ArrayLike) -> Floats:
        """The part of that error which more games would remove."""
        games = np.maximum(self._sum(np.ones(len(self.gaps)), first, stop), self.window)
        return np.sqrt(np.maximum(self.mean(self.variances, first, stop), 0) / games)

    def _sum(self, values: Floats, first: ArrayLike, stop: ArrayLike) -> Floats:
        running = np.concatenate([[0], np.cumsum(values * self.weights)])
        return np.asarray(running[np.asarray(stop, int)] - running[np.asarray(first, int)])

    def clearest_excess(self, level: float, start: int) -> tuple[int, int] | None:
        """The stretch from `start` on that is most surely above `level`, if any surely is."""
        first, stop = self._stretches(start)
        margin = -scipy.special.ndtri(FALSE_DIPS / len(self.gaps)) * self.error(first, stop)
        surely = np.round(self.mean(self.gaps, first, stop) - margin, 10)
        best = int(surely.argmax())
        return (int(first[best]), int(stop[best])) if surely[best] > level else None

    def bottom(self, dip: tuple[int, int]) -> tuple[int, int]:
        """The deepest stretch that stands out from the stretch `dip`, or else `dip` itself.

        A long, shallow tail can be surer than the short drop before it, and would hide its depth.
        """
        first, stop = self._stretches(0)
        # A drop is expected right after the event. One of the many later windows must be surer.
        windows = np.maximum(self.games[first] / self.window, 1)
        margin = -scipy.special.ndtri(FALSE_PEAKS / windows**2) * self.counting_error(first, stop)
        depths = self.mean(self.gaps, first, stop)
        stands_out = np.round(depths - margin - self.mean(self.gaps, *dip), 10) > 0
        deeper = np.flatnonzero(stands_out & (depths > RESOLUTION * self.error(first, stop)))
        if not len(deeper):
            return dip
        best = deeper[depths[deeper].argmax()]
        return int(first[best]), int(stop[best])

    def _stretches(self, start: int) -> tuple[Integers, Integers]:
        """Where stretches of many lengths begin and stop, from the point `start` on."""
        count = len(self.gaps)
        lengths = np.unique(np.geomspace(1, count - start, 24).round().astype(int))
        first = np.concatenate([np.arange(start, count - length + 1) for length in lengths])
        return first, first + np.repeat(lengths, count - start - lengths + 1)


def _drift(
    controls: Sequence[pl.DataFrame],
    metric: str,
    start: float,
    times: Floats,
    stretches: Integers,
    variances: Floats,
) -> Floats:
    """The variance of the gap at `times` between two runs that were the same until `start`.

    It is twice that between the seeds' controls, without what set them apart before `start`, and
    without the noise of counting, which has these `variances` in one window.
    """
    known = (curves.drop_nulls(metric) for curves in controls)
    lines = [np.array(floats(curves, "time", metric)) for curves in known if curves.height]
    drift, freedom, earlier = np.zeros(len(times)), len(lines) - 1, 0.0
    for stretch in np.unique(stretches):
        inside = stretches == stretch
        now, spread = times[inside], 0.0
        if freedom:
            before = np.linspace(start - min(now[-1] - start, start / 4), start, 50)
            levels = np.array([np.interp(now, *line) for line in lines])
            changes = levels - [[np.interp(before, *line).mean()] for line in lines]
            counting, windows = variances[inside].mean(), 2.0**stretch
            # Seeds may wander about each other, or lie a little apart all the while.
            spread = max(
                min(_excess(values, counting, windows) for values in (levels, changes)),
                min(_excess(v.mean(axis=1), counting / windows, 1) for v in (levels, changes)),
            )
            # A few seeds may lie close together by luck.
            spread *= (scipy.special.stdtrit(freedom, 0.9) / scipy.special.ndtri(0.9)) ** 2
        if freedom < 2 and metric not in RATES:
            # Too few to tell. Chance may then do about as much as the control did by itself.
            moved = np.ptp(np.interp([start, *times[stretches <= stretch]], *lines[0]))
            spread = max(spread, (moved / 4) ** 2)
        # The run may be the last to get where the controls have just arrived.
        drift[inside], earlier = 2 * max(spread, earlier, 0), spread
    return drift


def _excess(values: Floats, counting: float, samples: float) -> float:
    """The variance between rows, less what counting may give it in so many samples of each."""
    luck = RESOLUTION * np.sqrt(2 / ((len(values) - 1) * samples))
    return float(values.var(axis=0, ddof=1).mean() - counting * (1 + luck))


def _noise(
    after: pl.DataFrame, control: pl.DataFrame, metric: str, theirs: Floats, window: int
) -> Floats:
    """The variance of each gap for one game: that of counting, or more if the curves scatter."""
    control = control.filter(pl.col("game") >= window)
    (games, values), (at, rates) = (floats(own, "game", metric) for own in (after, control))
    straight = len(rates) > 2 and np.allclose(np.diff(rates, 2), 0) and 0 < rates.mean() < 1
    if metric not in RATES or straight:  # Neither has the noise of counting.
        return np.zeros(len(games))
    gaps, variances = theirs - values, 2 * _variances((theirs + values) / 2, after, metric, window)
    # Between windows, the gap also bends with the event's effect, and the control with what both
    # runs share, such as learning or the time of day. Noise is in both.
    slow = min(
        _dispersion(games, gaps, variances, window),
        _dispersion(at, rates, _variances(rates, control, metric, window), window),
    )
    # Even a short run has many points whose windows overlap.
    steps = np.diff(games)
    close = (steps[1:] == steps[:-1]) & (2 * steps[1:] <= window)
    expected = 4 * steps[1:] * variances[1:-1] / window**2
    return variances * max(slow, excess_scatter(np.diff(gaps, 2)[close], expected[close]))


def _variances(rates: Floats, curves: pl.DataFrame, metric: str, window: int) -> Floats:
    """The variance of these rates for one game, if games were independent."""
    heard = 1 - curves["lost"].to_numpy() * (metric != "lost")
    if PLAYED in curves.columns:  # A group plays only some of the games, and is that much noisier.
        heard = heard * curves[PLAYED].to_numpy()
    return np.asarray(rates * (1 - rates) / np.maximum(heard, 1 / window))


def _dispersion(games: Floats, curve: Floats, variances: Floats, window: int) -> float:
    """How many times more a curve scatters than independent games would make it."""
    apart = np.unique(games // window, return_index=True)[1]
    return excess_scatter(np.diff(curve[apart], 2), 6 * variances[apart][1:-1] / window)


def excess_scatter(bends: Floats, expected: Floats) -> float:
    """The variance of a curve's second differences as a multiple of that expected, from 1."""
    if not len(bends):
        return 1.0
    # A median ignores a few sharp bends. That of a squared standard normal is 0.455.
    return max(float(np.median(bends**2 / np.maximum(expected, 1e-15))) / 0.455, 1.0)


def verdict(gaps: Gaps, tolerance: float) -> dict[str, Any]:
    """The dip and the recovery, as columns of the frame."""
    count = len(gaps.gaps)
    errors = gaps.counting_error(np.arange(count), count)
    resolving = np.flatnonzero(RESOLUTION * errors <= tolerance)
    # The final stretch resolves the tolerance, and is at least a tenth of all since the event.
    resolved = bool(len(resolving)) or not gaps.gaps.any()
    tenth = np.searchsorted(gaps.games, 0.9 * gaps.games[-1], side="right")
    last = int(min(resolving[-1], tenth)) if len(resolving) else count // 2
    clearest = gaps.clearest_excess(0, 0)
    if clearest is None and gaps.flawless:
        # A control with no exception in n games has a rate of them below about 3 / n.
        exact = replace(gaps, variances=np.minimum(gaps.variances, 2 * 3 / gaps.games[-1]))
        clearest = exact.clearest_excess(0, 0)
    if clearest and last < (back := _way_back(gaps, tolerance, clearest[0])) < tenth:
        since = gaps.mean(gaps.gaps, back, count) + RESOLUTION * gaps.error(back, count)
        if since < gaps.mean(gaps.gaps, last, count):
            # So long a final stretch would reach into a dip that is over.
            last, resolved = back, False
    final_gap = float(gaps.mean(gaps.gaps, last, count))
    chance = RESOLUTION * np.sqrt(max(float(gaps.mean(gaps.drift, last, count)), 0))
    behind = resolved and final_gap > max(tolerance, chance)
    # A gap that chance may explain is neither a recovery nor the lack of one.
    unclear = tolerance < final_gap <= chance
    deepest = gaps.bottom(clearest) if clearest else (last, count) if behind else None
    first, stop = deepest or (last, count)
    dip = float(gaps.mean(gaps.gaps, first, stop)) if deepest else 0.0
    starts = np.arange(count - (stop - first) + 1)
    levels = gaps.mean(gaps.values, starts, starts + stop - first)
    found: dict[str, Any] = {
        "dip": None if unclear and not deepest else dip,
        "lowest": float(levels.min()),
        "highest": float(levels.max()),
        "dip_games": int(gaps.games[(first + stop - 1) // 2]) if deepest else None,
        "dip_time": float(gaps.times[(first + stop - 1) // 2]) if deepest else None,
        "final_gap": final_gap,
        "final_window": int(max(gaps.weights[last:].sum(), gaps.window)),
    }
    games, time, lasts = 0, 0.0, True
    if dip > tolerance or behind:
        back = _way_back(gaps, tolerance, max(first, clearest[0]) if clearest else first)
        lasts = back <= last and gaps.games[-1] - gaps.games[back] >= gaps.window
        if lasts and behind:  # It was back for a while, and is not at the end.
            back = _way_back(gaps, tolerance, last)
        back = min(back, count - 1)
        games, time = int(gaps.games[back]), float(gaps.times[back])
    if resolved and lasts and not behind and not unclear:
        return found | {"recovered": True, "recovery_games": games, "recovery_time": time}
    ends = np.arange(last, count)
    at_least = gaps.mean(gaps.gaps, ends, count) - RESOLUTION * gaps.error(ends, count)
    return found | {
        "recovered": False if games and (behind or at_least.max() > tolerance) else None,
        "recovery_games_at_least": games,
        "recovery_time_at_least": time,
    }


def _way_back(gaps: Gaps, tolerance: float, start: int) -> int:
    """The point from which the gap stays within the tolerance, or the number of points.

    The running sum of the gap's excess peaks there: no stretch that begins at that point is above
    the tolerance on average. A later relapse starts the search again.
    """
    while True:
        excess = np.cumsum(((gaps.gaps - tolerance) * gaps.weights)[start:])
        back = start + int(excess.argmax()) + 1
        if back == len(gaps.gaps) or not (relapse := gaps.clearest_excess(tolerance, back)):
            return back
        start = relapse[0]
