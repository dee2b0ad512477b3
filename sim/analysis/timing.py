"""How long it takes to reach a threshold, and to recover from an event."""

import math

import numpy as np
import polars as pl

from sim.analysis.intervals import Control, split_control
from sim.analysis.run_folder import Absent, Count, RunFolder
from sim.analysis.selection import Selection, require_columns
from sim.errors import InputError, suggest

WINDOWED = ("success", "coherence", "lost")
RECOVERY = {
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
}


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
    lasts = pl.col("game").max().over(pl.col("past").rle_id()) - pl.col("game")
    first = streaks.filter("past", lasts >= run.count(hold, "hold", least=0))
    return first.select(
        reached=pl.len() > 0,
        game=pl.col("game").first(),
        time=pl.col("time").first(),
        games_per_agent=pl.col("game").first() / run.founders,
        games_played=pl.lit(curves["game"].max() or 0, pl.Int64),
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
            label = f"games to {100 * level:g}% {metric}"
            games = found["game"]
        else:
            require_columns(runs, [y])
            games, label = runs[y], "games to consensus"
        y = "convergence"
        runs = runs.with_columns(
            reached=games.is_not_null(), convergence=games.fill_null(runs["games"])
        )
    else:
        require_columns(runs, [y])
        label = y
    if per_agent:
        return runs.with_columns(pl.col(y) / pl.col("agents")), y, f"{label}, per agent"
    return runs, y, label


def typical_events(selection: Selection) -> pl.DataFrame:
    """Each firing of each event, at its mean game and time over the runs that had it."""
    events = selection.gather(
        lambda run: run.perturbations().with_columns(
            nth=pl.int_range(pl.len()).over("name", "phase")
        )
    )
    firing = ["name", "kind", "phase", "nth"]
    # Conditions that time an event differently keep a mark each. Those that agree on its game or
    # its time share one.
    each = events.group_by(*selection.keys, *firing, maintain_order=True).agg(
        pl.mean("game", "time")
    )
    for same, other in (("game", "time"), ("time", "game")):
        rounded = pl.col(same).round_sig_figs(9)
        each = each.group_by(*firing, rounded, maintain_order=True).agg(pl.mean(other))
    return each


def recovery(
    selection: Selection,
    control: Control,
    metric: str,
    event: str | None,
    tolerance: float,
    window: Count,
    every: Count,
) -> pl.DataFrame:
    """The dip and recovery of each treated run, against the control of the same seed."""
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
            row |= {"event": fired[0], "event_game": fired[1], "event_time": fired[2]}
            if other is not None:
                curves = run.curves(window, every=every), other.curves(window, every=every)
                row |= _dip(*curves, metric, fired[1], fired[2], tolerance)
        rows.append(row)
    found = pl.DataFrame(rows, schema=RECOVERY)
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
        events = events if own.is_empty() else own
    return events.select("name", "game", "time").row(0) if events.height else None


def _dip(
    curves: pl.DataFrame,
    control: pl.DataFrame,
    metric: str,
    game: int,
    time: float,
    tolerance: float,
) -> dict[str, object]:
    """Compare at equal times, since an event that removes agents also slows the games."""
    require_columns(curves, [metric])
    control = control.drop_nulls(metric)
    if control.is_empty():
        return {}
    after = curves.drop_nulls(metric).filter(
        pl.col("game") > game, pl.col("time") <= control["time"].max()
    )
    if after.is_empty():
        return {}
    times, values = after["time"].to_numpy(), after[metric].to_numpy()
    gaps = np.interp(times, control["time"].to_numpy(), control[metric].to_numpy()) - values
    deepest = int(gaps.argmax())
    found: dict[str, object] = {
        "dip": max(float(gaps[deepest]), 0.0),
        "lowest": float(values.min()),
        "dip_time": float(times[deepest] - time),
        "final_gap": float(gaps[-1]),
    }
    within = gaps <= tolerance + 1e-12  # 0.95 - 0.94 is a little more than 0.01.
    if within[deepest]:
        return found | {"recovered": True, "recovery_games": 0, "recovery_time": 0.0}
    if not within[deepest:].any():
        return found | {"recovered": False}
    back = deepest + int(within[deepest:].argmax())
    return found | {
        "recovered": True,
        "recovery_games": after["game"][back] - game,
        "recovery_time": float(times[back] - time),
    }
