"""Curves averaged across seeds."""

from collections.abc import Mapping, Sequence
from typing import Literal

import polars as pl

from sim.analysis.comparing.firings import Origins, curves_from, origins
from sim.analysis.comparing.intervals import grouped, kind_of, summarise, values_of
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection, Tracing
from sim.errors import InputError
from sim.metrics.curves import METRICS, By


def mean_curves(
    selection: Selection,
    window: Count = None,
    by: By | None = None,
    *,
    x: str = "game",
    align: str | bool = False,
    every: Count = None,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Curves averaged across seeds. A run that has `ended` is held at its last value.

    Args:
        window, by, every: As for `curves`.
        x: Whether runs are aligned on "game" or on "time".
        align: Count `x` from each run's first firing of the event of this name or kind, and
            in a control from its pair's. True takes the event that the controls lack. Runs in
            which it never fired are left out.
        confidence: The level of the interval from `low` to `high`.

    >>> results.mean_curves(x="time").filter(metric="success")
    """
    aligned = origins(selection, align) if align else None
    return averaged(selection, Tracing(window, by, every), x, confidence, aligned)


def averaged(
    selection: Selection, tracing: Tracing, x: str, confidence: float, aligned: Origins | None
) -> pl.DataFrame:
    """Average curves across seeds, at the points of each condition's longest run.

    A run that was stopped early keeps its last value, since dropping it would leave only the slow
    runs. `ended` counts such runs. One that settled goes on as it would have, up to `last_game`.
    Runs that are `aligned` on firings reach their lengths at different points, and then drop out.
    """
    if x not in ("game", "time"):
        raise InputError(f"x is {x!r}: choose 'game' or 'time'.")
    keys, groups = selection.keys, line_keys(selection, tracing.by)
    curves = curves_from(selection, tracing, aligned)
    metrics = [name for name in curves.columns if name not in (*groups, "seed", "game", "time")]
    if not keys or curves.is_empty():
        points = curves.with_columns(ended=False)
    else:
        runs = selection.usable().table().select(*selection.columns, pl.col("ended").alias("#end"))
        curves = curves.join(runs, on=selection.columns, nulls_equal=True, maintain_order="left")
        arms = curves.partition_by(groups, maintain_order=True)
        points = pl.concat(_align(arm, x, bool(aligned)) for arm in arms)
        if aligned:
            known = ~pl.col("ended") | (pl.col("#end") == "stop")
            points = points.with_columns(pl.when(known).then(pl.col(metrics)))
    index = [*groups, x]
    if x == "time":
        # Without latency several points can share a time. Each is one moment, not one more run.
        points = points.unique({*index, *selection.columns}, keep="last", maintain_order=True)
    ended = points.group_by(index).agg(pl.col("ended").sum().cast(pl.Int64))
    summaries = (
        summarise(
            grouped(values_of(points, metric, index).drop("#bound"), index, metric),
            kind_of(points[metric], is_curve=True),
            confidence,
        ).drop("#value")
        for metric in metrics
    )
    return pl.concat(summaries).join(ended, on=index, nulls_equal=True, maintain_order="left")


def line_keys(selection: Selection, by: By | None) -> list[str]:
    """The columns that tell the mean curves apart."""
    return [*selection.keys, *([str(by).partition(":")[0]] if by else [])]


def _align(arm: pl.DataFrame, x: str, on_event: bool) -> pl.DataFrame:
    ends = arm.group_by("seed", maintain_order=True).agg(end=pl.col(x).max(), points=pl.len())
    # A run that settled early is as long as any, but has too few points to show the others' dips.
    longest, densest = (
        arm.filter(pl.col("seed") == ends.sort(order)["seed"][-1]).select(x)
        for order in (["end", "points"], ["points", "end"])
    )
    points = densest.vstack(longest.filter(pl.col(x) > densest[x].max()))
    if on_event:  # They begin where all the runs have.
        points = points.filter(pl.col(x) >= arm.group_by("seed").agg(pl.min(x))[x].max())
    # A later point could show an event's effect before the event.
    nearby: Literal["backward", "nearest"] = "backward" if on_event else "nearest"
    return (
        ends.drop("points")
        .join(points, how="cross", maintain_order="left_right")
        .join_asof(arm, on=x, by="seed", strategy=nearby, check_sortedness=False)
        .with_columns(ended=(pl.col(x) > pl.col("end")) & (pl.col("#end") != "settled"))
    )


def telling(highest: Mapping[str, float | None], main: Sequence[str] = ()) -> list[str]:
    """The curves worth drawing, given the highest value of each and the learner's main measures."""
    if leading := [name for name in main if name in highest]:
        return [*leading, "success"]
    found = [name for name, value in highest.items() if value or (value == 0 and name != "lost")]
    # A learner's own gauges count its words better than the inventory does.
    dull = ["inventory_agents", *(["inventory"] if set(found) - set(METRICS) else [])]
    return [name for name in found if name not in dull] or ["success"]
