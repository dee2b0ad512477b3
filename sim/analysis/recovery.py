"""How far a run falls behind its control after an event, and when it is back for good."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.analysis.comparisons import Control, split_control
from sim.analysis.intervals import Floats
from sim.analysis.run_folder import Absent, Count, RunFolder
from sim.analysis.selection import Selection, require_columns
from sim.errors import InputError, suggest
from sim.metrics.curves import RATES, grid

FALSE_DIPS = 0.001
"""About how often noise alone may pass for a dip, over all the stretches that are looked at."""
FALSE_PEAKS = 0.01
"""How often noise alone may pass for a deeper part of a dip in the window after the event."""
MAX_POINTS = 10_000
"""The most points over a run's games at which its curve is traced again for a dip."""
RESOLUTION = 3
"""A stretch resolves the tolerance if that is this many standard errors of its mean gap."""
COLUMNS = {
    "paired": pl.Boolean,
    "event": pl.String,
    "event_game": pl.Int64,
    "event_time": pl.Float64,
    "tolerance": pl.Float64,
    "dip": pl.Float64,
    "lowest": pl.Float64,
    "dip_time": pl.Float64,
    "recovered": pl.Boolean,
    "recovery_games": pl.Int64,
    "recovery_time": pl.Float64,
    "final_gap": pl.Float64,
    "final_window": pl.Int64,
    "recovery_games_at_least": pl.Int64,
    "recovery_time_at_least": pl.Float64,
}


def recovery(
    selection: Selection,
    control: Control,
    metric: str,
    event: str | None,
    tolerance: float,
    window: Count,
    every: Count,
) -> pl.DataFrame:
    """The dip and recovery of each treated run after its own firing, against its control."""
    if not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance is {tolerance}: give a number from 0, such as 0.01.")
    usable = selection.usable()
    names = pl.DataFrame() if usable.names is None else usable.names.with_row_index("run")
    treated, controls, pairing = split_control(names, control, selection.keys)
    partners = controls.select(*pairing, partner="run")
    pairs = treated.join(partners, on=pairing, how="left", nulls_equal=True, maintain_order="left")
    rows = []
    for own, partner in pairs.select("run", "partner").iter_rows():
        run = usable.runs[own]
        other = None if partner is None else usable.runs[partner]
        row: dict[str, object] = {"paired": other is not None, "tolerance": tolerance}
        if fired := _first_firing(run, other, event):
            name, game, time = fired
            row |= {"event": name, "event_game": game, "event_time": time}
            if other is not None:
                step = _spacing(run, other, game, window) if every is None else every
                curves = run.curves(window, every=step), other.curves(window, every=step)
                if gaps := Gaps.between(*curves, metric, game, time, run.window_or(window)):
                    row |= verdict(gaps, tolerance + 1e-9)  # 0.95 - 0.94 is a little over 0.01.
        rows.append(row)
    found = pl.DataFrame(rows, schema=COLUMNS)
    if found["event"].null_count() == found.height:
        known = usable.gather(RunFolder.perturbations)["name"].unique(maintain_order=True)
        if event is None:
            raise Absent("No run has an event that its control lacks, so there is no dip.")
        raise Absent(f"No run but the control has the event {event!r}. {suggest(event, known)}")
    return treated.drop("run").hstack(found)


def _first_firing(
    run: RunFolder, control: RunFolder | None, name: str | None
) -> tuple[str, int, float] | None:
    events = run.perturbations().filter(pl.col("phase") == "start")
    if name is not None:
        events = events.filter(pl.col("name") == name)
    elif control is not None:
        # An event that both runs had, such as one of the burn-in, is not what sets them apart.
        shared = control.perturbations()
        own = events.join(shared, on=["name", "game"], how="anti", maintain_order="left")
        # With more events planned than the control and none of its own, its trigger never fired.
        planned = [len(one.record["scenario"].get("events", ())) for one in (run, control)]
        events = own if own.height or planned[0] > planned[1] else events
    return events.select("name", "game", "time").row(0) if events.height else None


def _spacing(run: RunFolder, control: RunFolder, game: int, window: Count) -> int | None:
    """Games between points, if the usual ones lie so far apart by then that they miss a dip."""
    if not (run.keeps_log and control.keeps_log):
        return None
    played = max(one.summary()["games"] for one in (run, control))
    step = max(run.window_or(window) // 10, played // MAX_POINTS, 10)
    usual = np.diff(grid(game + run.window_or(window)), prepend=0).max()
    return step if step < usual else None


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
    window: int

    @classmethod
    def between(
        cls,
        curves: pl.DataFrame,
        control: pl.DataFrame,
        metric: str,
        game: int,
        time: float,
        window: int,
    ) -> "Gaps | None":
        """Compare at equal times, since an event that removes agents also slows the games."""
        require_columns(curves, [metric])
        control = control.drop_nulls(metric)
        if control.is_empty():
            return None
        after = curves.drop_nulls(metric).filter(
            pl.col("game") > game, pl.col("time") <= control["time"].max()
        )
        if after.is_empty():
            return None
        games, times, values = (
            after[name].cast(pl.Float64).to_numpy() for name in ("game", "time", metric)
        )
        theirs = np.interp(times, control["time"], control[metric])
        # Runs that play at one pace meet point for point, even where points share a time.
        same = after.join(control, on=["game", "time"], how="left", maintain_order="left")
        theirs = same[f"{metric}_right"].cast(pl.Float64).fill_null(pl.Series(theirs)).to_numpy()
        gaps, variances = theirs - values, np.zeros(len(games))
        if _is_noisy(control, metric, window):
            variances = 2 * _variances((theirs + values) / 2, after, metric, window)
            alone = control.filter(pl.col("game") >= window)
            at, rates = (alone[name].cast(pl.Float64).to_numpy() for name in ("game", metric))
            # Between windows, the gap also bends with the event's effect, and the control with
            # what both runs share, such as learning or the time of day. Noise is in both.
            slow = min(
                _dispersion(games, gaps, variances, window),
                _dispersion(at, rates, _variances(rates, alone, metric, window), window),
            )
            variances *= max(slow, _quick_dispersion(games, gaps, variances, window))
        weights = np.minimum(np.diff(games, prepend=game), window)
        return cls(games - game, times - time, values, gaps, weights, variances, window)

    def mean(self, values: Floats, first: ArrayLike, stop: ArrayLike) -> Floats:
        """The mean of `values` over the points from `first` up to `stop`."""
        return self._sum(values, first, stop) / self._sum(np.ones(len(values)), first, stop)

    def error(self, first: ArrayLike, stop: ArrayLike) -> Floats:
        """The standard error of the mean gap over those points."""
        games = np.maximum(self._sum(np.ones(len(self.gaps)), first, stop), self.window)
        return np.sqrt(np.maximum(self.mean(self.variances, first, stop), 0) / games)

    def _sum(self, values: Floats, first: ArrayLike, stop: ArrayLike) -> Floats:
        running = np.concatenate([[0], np.cumsum(values * self.weights)])
        return np.asarray(running[np.asarray(stop, int)] - running[np.asarray(first, int)])

    def clearest_excess(self, level: float, start: int) -> tuple[int, int] | None:
        """The stretch from `start` on that is most surely above `level`, if any surely is."""
        from scipy.special import ndtri

        first, stop = self._stretches(start)
        margin = -ndtri(FALSE_DIPS / len(self.gaps)) * self.error(first, stop)
        surely = np.round(self.mean(self.gaps, first, stop) - margin, 10)
        best = int(surely.argmax())
        return (int(first[best]), int(stop[best])) if surely[best] > level else None

    def bottom(self, dip: tuple[int, int]) -> tuple[int, int]:
        """The deepest stretch that stands out from the stretch `dip`, or else `dip` itself.

        A long, shallow tail can be surer than the short drop before it, and would hide its depth.
        """
        from scipy.special import ndtri

        first, stop = self._stretches(0)
        # A drop is expected right after the event. One of the many later windows must be surer.
        windows = np.maximum(self.games[first] / self.window, 1)
        margin = -ndtri(FALSE_PEAKS / windows**2) * self.error(first, stop)
        depths = self.mean(self.gaps, first, stop)
        deeper = np.flatnonzero(np.round(depths - margin - self.mean(self.gaps, *dip), 10) > 0)
        if not len(deeper):
            return dip
        best = deeper[depths[deeper].argmax()]
        return int(first[best]), int(stop[best])

    def _stretches(self, start: int) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
        """Where stretches of many lengths begin and stop, from the point `start` on."""
        count = len(self.gaps)
        lengths = np.unique(np.geomspace(1, count - start, 24).round().astype(int))
        first = np.concatenate([np.arange(start, count - length + 1) for length in lengths])
        return first, first + np.repeat(lengths, count - start - lengths + 1)


def _is_noisy(control: pl.DataFrame, metric: str, window: int) -> bool:
    """Only a rate has the noise of counting, and not one that follows a straight line."""
    values = control.filter(pl.col("game") >= window)[metric].cast(pl.Float64).to_numpy()
    straight = len(values) > 2 and np.allclose(np.diff(values, 2), 0) and 0 < values.mean() < 1
    return metric in RATES and not straight


def _variances(rates: Floats, curves: pl.DataFrame, metric: str, window: int) -> Floats:
    """The variance of these rates for one game, if games were independent."""
    heard = 1 - curves["lost"].to_numpy() * (metric != "lost")
    return np.asarray(rates * (1 - rates) / np.maximum(heard, 1 / window))


def _dispersion(games: Floats, curve: Floats, variances: Floats, window: int) -> float:
    """How many times more a curve scatters than independent games would make it."""
    apart = np.unique(games // window, return_index=True)[1]
    return _excess_scatter(np.diff(curve[apart], 2), 6 * variances[apart][1:-1] / window)


def _quick_dispersion(games: Floats, curve: Floats, variances: Floats, window: int) -> float:
    """The same between points whose windows overlap, of which even a short run has many."""
    steps = np.diff(games)
    close = (steps[1:] == steps[:-1]) & (2 * steps[1:] <= window)
    expected = 4 * steps[1:] * variances[1:-1] / window**2
    return _excess_scatter(np.diff(curve, 2)[close], expected[close])


def _excess_scatter(bends: Floats, expected: Floats) -> float:
    """The variance of a curve's second differences as a multiple of that expected, from 1."""
    if not len(bends):
        return 1.0
    # A median ignores a few sharp bends. That of a squared standard normal is 0.455.
    return max(float(np.median(bends**2 / np.maximum(expected, 1e-15))) / 0.455, 1.0)


def verdict(gaps: Gaps, tolerance: float) -> dict[str, object]:
    """The dip and the recovery, as columns of the frame."""
    count = len(gaps.gaps)
    resolving = np.flatnonzero(RESOLUTION * gaps.error(np.arange(count), count) <= tolerance)
    # The final stretch resolves the tolerance, and is at least a tenth of all since the event.
    resolved = bool(len(resolving)) or not gaps.gaps.any()
    tenth = np.searchsorted(gaps.games, 0.9 * gaps.games[-1], side="right")
    last = int(min(resolving[-1], tenth)) if len(resolving) else count // 2
    final_gap = float(gaps.mean(gaps.gaps, last, count))
    behind = resolved and final_gap > tolerance
    clearest = gaps.clearest_excess(0, 0)
    deepest = gaps.bottom(clearest) if clearest else (last, count) if behind else None
    first, stop = deepest or (last, count)
    dip = float(gaps.mean(gaps.gaps, first, stop)) if deepest else 0.0
    starts = np.arange(count - (stop - first) + 1)
    found: dict[str, object] = {
        "dip": dip,
        "lowest": float(gaps.mean(gaps.values, starts, starts + stop - first).min()),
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
    if resolved and lasts and not behind:
        return found | {"recovered": True, "recovery_games": games, "recovery_time": time}
    return found | {
        "recovered": False if games else None,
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
