"""A rate before an event, at its lowest and afterwards, in one run that has no control."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.comparing.gaps import RESOLUTION, Gaps, excess_scatter
from sim.core.arrays import Floats

MIN_GAMES, ENOUGH_GAMES = 20, 100
"""Fewer games than the first give no level. A window with fewer than the second is widened."""
MIN_BLOCKS = 20
"""Among fewer, the bends of learning and of the dip itself would pass for scatter."""


class Levels(NamedTuple):
    """Each is None where too few games were played to tell."""

    before: float | None = None
    lowest: float | None = None
    """Also None unless the rate fell by more than chance would give."""
    after: float | None = None
    lowest_games: tuple[int, int] | None = None
    """The first game of the stretch in which it was lowest, and the one after its last."""
    still_lower: bool = False
    """Whether the level after is below the one before by more than chance would give."""


def levels(earlier: pl.DataFrame, later: pl.DataFrame, window: int) -> Levels:
    """Compare the games since an event with those before it.

    Each row is a block of games from `first` up to `stop`, in which `good` of the `counted` games
    went well. The level before stands in for the control that `recovery` would have.
    """
    earlier, later = _merged(earlier), _merged(later)
    last = _last(earlier, window) if earlier.height else earlier
    if later.is_empty():
        return Levels(_rate(last) if last.height else None)
    # The level after must not reach back into the dip.
    final = _last(later, min(window, (later["stop"][-1] - later["first"][0]) // 4))
    if earlier.is_empty():
        return Levels(after=_rate(final))
    before, after, count = _rate(last), _rate(final), later.height
    gaps = _gaps(earlier, last, later)
    # A rate that wanders gets further from where it was the longer it is given.
    since = (later["stop"] - earlier["stop"][-1]).to_numpy()
    spans = since / (earlier["stop"][-1] - earlier["first"][0])
    wandering = replace(gaps, drift=gaps.drift + 2 * _wander(earlier) * (1 + 3 * spans))
    if (dip := wandering.clearest_excess(0, 0)) is None:
        return Levels(before, after=after)
    # Which stretch is the lowest does not depend on how sure the level before is.
    exact = replace(gaps, drift=np.zeros(count))
    first, stop = exact.bottom(exact.clearest_excess(0, 0) or dip)
    bottom = min(later[first:stop], final, key=_rate)
    lower = before - after > RESOLUTION * gaps.error(count - final.height, count)
    games = bottom["first"][0], bottom["stop"][-1]
    return Levels(before, _rate(bottom), after, games, bool(lower))


def _rate(blocks: pl.DataFrame) -> float:
    return float(blocks["good"].sum()) / float(blocks["counted"].sum())


def _merged(blocks: pl.DataFrame) -> pl.DataFrame:
    """Blocks joined until each has `MIN_GAMES`. What is left over joins the last."""
    numbers, number, held = [], 0, 0
    for counted in blocks["counted"]:
        numbers.append(number)
        if (held := held + counted) >= MIN_GAMES:
            number, held = number + 1, 0
    joined = blocks.group_by(block=pl.Series(numbers, dtype=pl.Int64).clip(None, number - 1))
    totals = joined.agg(pl.min("first"), pl.max("stop"), pl.sum("good", "counted"))
    return totals.sort("block").filter(pl.col("block") >= 0)


def _last(blocks: pl.DataFrame, window: int) -> pl.DataFrame:
    """The blocks of the last window, and as many more as make `ENOUGH_GAMES`.

    The mean of a rate that is changing fast lags it, so then only the later blocks count.
    """
    behind = pl.col("counted").cum_sum(reverse=True) - pl.col("counted")
    last = blocks.filter((pl.col("first") >= pl.max("stop") - window) | (behind < ENOUGH_GAMES))
    while (half := last.height // 2) and (games := last[half:]["counted"].sum()) >= ENOUGH_GAMES:
        whole = _rate(last)
        variance = whole * (1 - whole) * (1 / float(games) - 1 / float(last["counted"].sum()))
        if abs(_rate(last[half:]) - whole) <= RESOLUTION * np.sqrt(variance):
            break
        last = last[half:]
    return last


def _rates(blocks: pl.DataFrame) -> tuple[Floats, Floats]:
    """The rate in each block, and its number of games."""
    good, counted = (blocks[name].cast(pl.Float64).to_numpy() for name in ("good", "counted"))
    return good / counted, counted


def _gaps(earlier: pl.DataFrame, last: pl.DataFrame, later: pl.DataFrame) -> Gaps:
    """How far each later block lies below the `last` of the earlier ones, with the noise."""
    before, (values, weights) = _rate(last), _rates(later)
    # Near 0 or 1, the level before understates the noise of a rate that has left it.
    between = (before + values) / 2
    variances = np.maximum(between * (1 - between), before * (1 - before))
    rates, counted = _rates(pl.concat([earlier, later]))
    noise = (rates * (1 - rates) + 1 / counted) / counted
    if len(rates) >= MIN_BLOCKS:
        variances *= excess_scatter(np.diff(rates, 2), noise[:-2] + 4 * noise[1:-1] + noise[2:])
    # However many games follow, the level before stays as uncertain as it was.
    drift = variances / float(last["counted"].sum())
    steps = MIN_GAMES * np.arange(1.0, len(values) + 1)
    return Gaps(steps, steps, values, before - values, weights, variances, drift, MIN_GAMES, False)


def _wander(blocks: pl.DataFrame) -> float:
    """The variance of a rate about a curve that only rises, as learning does, beyond counting."""
    from scipy.optimize import isotonic_regression

    rates, counted = _rates(blocks)
    rising = isotonic_regression(rates, weights=counted)
    squares = float(counted @ (rates - rising.x) ** 2)
    noise = float(np.mean(rising.x * (1 - rising.x))) * (len(rates) - len(rising.weights))
    return max(squares - noise, 0) / float(counted.sum())
