"""How long it takes to reach a threshold."""

import math

import polars as pl

from sim.analysis.comparing.crossings import Tally
from sim.analysis.reading import equal_times
from sim.analysis.reading.censoring import AT_LEAST, with_consensus
from sim.analysis.reading.run_folder import Count, RunFolder
from sim.analysis.reading.selection import Selection, require_columns
from sim.errors import InputError
from sim.metrics.curves import RATES


def time_to(
    run: RunFolder,
    threshold: float,
    metric: str,
    below: bool,
    window: Count,
    every: Count,
    hold: int | str,
) -> pl.DataFrame:
    """When the metric passed the threshold, to stay there for `hold` games."""
    if not math.isfinite(threshold) or (metric in RATES and not 0 <= threshold <= 1):
        raise InputError(f"threshold is {threshold}: give a number, and for a rate a fraction.")
    curves, games = run.curves(window, every=every), run.count(hold, "hold", least=0)
    if metric not in curves:
        run.require_recorded(metric)
    require_columns(curves, [metric])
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
    moment = curves.slice(row, 1)
    times = moment.select(pl.col("game", "time").sum()).with_columns(
        games_per_agent=pl.col("game") / run.founders
    )
    return times.select(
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
            found = usable.gather_curves(
                lambda run: time_to(run, level, metric, False, window, None, 0)
            )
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


def runs_with(selection: Selection, metric: str, frame: pl.DataFrame | None) -> pl.DataFrame:
    """`frame`, or else the finished runs. The metric "consensus" is whether a run reached it."""
    if frame is None:
        usable = selection.usable()
        frame = equal_times.table(usable) if metric.startswith("train.") else usable.table()
    return with_consensus(frame, [metric])
