"""Curves averaged across seeds."""

import math
from collections.abc import Mapping

import polars as pl

from sim.analysis.comparing.intervals import grouped, kind_of, summarise, values_of
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection
from sim.errors import InputError
from sim.metrics.curves import METRICS, By


def mean_curves(
    selection: Selection,
    window: Count,
    by: By | None,
    x: str,
    every: Count,
    confidence: float,
    last_game: float = math.inf,
) -> pl.DataFrame:
    """Average curves across seeds, at the points of each condition's longest run.

    A run that was stopped early keeps its last value, since dropping it would leave only the slow
    runs. `ended` counts such runs. One that settled goes on as it would have, up to `last_game`.
    """
    if x not in ("game", "time"):
        raise InputError(f"x is {x!r}: choose 'game' or 'time'.")
    keys, curves = selection.keys, selection.curves(window, by, every, last_game=last_game)
    groups = [*keys, *([by] if by else [])]
    metrics = [name for name in curves.columns if name not in (*groups, "seed", "game", "time")]
    if not keys or curves.is_empty():
        aligned = curves.with_columns(ended=False)
    else:
        settled = (pl.col("ended") == "settled").alias("#settled")
        runs = selection.usable().table().select(*selection.columns, settled)
        curves = curves.join(runs, on=selection.columns, nulls_equal=True, maintain_order="left")
        arms = curves.partition_by(groups, maintain_order=True)
        aligned = pl.concat(_align(arm, x) for arm in arms)
    index = [*groups, x]
    if x == "time":
        # Without latency several points can share a time. Each is one moment, not one more run.
        aligned = aligned.unique({*index, *selection.columns}, keep="last", maintain_order=True)
    ended = aligned.group_by(index).agg(pl.col("ended").sum().cast(pl.Int64))
    summaries = (
        summarise(
            grouped(values_of(aligned, metric, index).drop("#bound"), index, metric),
            kind_of(aligned[metric], is_curve=True),
            confidence,
        ).drop("#value")
        for metric in metrics
    )
    return pl.concat(summaries).join(ended, on=index, nulls_equal=True, maintain_order="left")


def _align(arm: pl.DataFrame, x: str) -> pl.DataFrame:
    ends = arm.group_by("seed", maintain_order=True).agg(end=pl.col(x).max(), points=pl.len())
    # A run that settled early is as long as any, but has too few points to show the others' dips.
    longest, densest = (
        arm.filter(pl.col("seed") == ends.sort(order)["seed"][-1]).select(x)
        for order in (["end", "points"], ["points", "end"])
    )
    points = densest.vstack(longest.filter(pl.col(x) > densest[x].max()))
    return (
        ends.drop("points")
        .join(points, how="cross", maintain_order="left_right")
        .join_asof(arm, on=x, by="seed", strategy="nearest", check_sortedness=False)
        .with_columns(ended=(pl.col(x) > pl.col("end")) & ~pl.col("#settled"))
    )


def telling(highest: Mapping[str, float | None]) -> list[str]:
    """The curves that are worth drawing, given the highest value of each."""
    found = [name for name, value in highest.items() if value or (value == 0 and name != "lost")]
    # A learner's own gauges count its words better than the inventory does.
    dull = ["inventory_agents", *(["inventory"] if set(found) - set(METRICS) else [])]
    return [name for name in found if name not in dull] or ["success"]
