"""How long it takes to reach a threshold."""

import math

import polars as pl

from sim.analysis.censoring import AT_LEAST
from sim.analysis.run_folder import Count, RunFolder
from sim.analysis.selection import Selection, require_columns
from sim.errors import InputError

WINDOWED = ("success", "coherence", "lost")


def time_to(
    run: RunFolder,
    threshold: float,
    metric: str,
    below: bool,
    window: Count,
    every: Count,
    hold: int | str,
) -> pl.DataFrame:
    """The first point from which the metric is past the threshold for `hold` games."""
    if not math.isfinite(threshold) or (metric in WINDOWED and not 0 <= threshold <= 1):
        raise InputError(f"threshold is {threshold}: give a number, and for a rate a fraction.")
    curves = run.curves(window, every=every)
    require_columns(curves, [metric])
    past = (pl.col(metric) <= threshold) if below else (pl.col(metric) >= threshold)
    if metric in WINDOWED:
        past &= pl.col("game") >= run.window_or(window)  # A few lucky first games do not count.
    streaks = curves.with_columns(past=past.fill_null(False))
    streak = pl.col("past").rle_id()
    lasts = pl.col("game").max().over(streak) - pl.col("game")
    first = streaks.filter("past", lasts >= run.count(hold, "hold", least=0))
    reached = first.height > 0
    moment = (first.head(1) if reached else streaks.tail(1)).select("game", "time")
    if not reached and streaks.height and streaks["past"][-1]:
        # The last streak may yet last, so the answer may be as early as its start.
        moment = streaks.filter(streak == streak.max()).head(1).select("game", "time")
    times = moment.select(pl.col("game", "time").sum()).with_columns(
        games_per_agent=pl.col("game") / run.founders
    )
    return times.select(
        pl.lit(reached).alias("reached"),
        pl.when(reached).then(pl.all()),
        pl.lit(curves["game"].max() or 0, pl.Int64).alias("games_played"),
        pl.when(not reached).then(pl.all()).name.suffix(AT_LEAST),
    )


def convergence(
    selection: Selection,
    y: str | None,
    threshold: float | None,
    metric: str,
    window: Count,
    per_agent: bool,
) -> tuple[pl.DataFrame, str, str]:
    """The table with a column of games to converge, its name, and its name in words.

    A run that never converged has `reached` false, and its length as a lower bound.
    """
    usable = selection.usable()
    runs = usable.table()
    if y is None and threshold is None and "consensus_game" in runs.columns:
        y = "consensus_game"
    if y is None or y == "consensus_game":
        if y is None:
            level = 0.9 if threshold is None else threshold
            found = usable.gather(lambda run: time_to(run, level, metric, False, window, None, 0))
            games, least = found["game"], found[f"game{AT_LEAST}"]
            label = f"games to {100 * level:g}% {metric}"
        else:
            require_columns(runs, [y])
            games, least, label = runs[y], runs[y + AT_LEAST], "games to consensus"
        y = "convergence"
        runs = runs.with_columns(
            games.is_not_null().alias("reached"), games.alias(y), least.alias(y + AT_LEAST)
        )
    else:
        require_columns(runs, [y])
        label = y
    if per_agent:
        scaled = [name for name in (y, y + AT_LEAST) if name in runs.columns]
        return runs.with_columns(pl.col(scaled) / pl.col("agents")), y, f"{label}, per agent"
    return runs, y, label
