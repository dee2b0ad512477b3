"""Curves of the measures that a learner observes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from sim.metrics.curves import PLAYERS

OBSERVED = "observed."
"""What stands before a measure's name in the table of runs."""


def with_measures(
    curves: pl.DataFrame, records: pl.DataFrame, agents: pl.DataFrame, by: str | None = None
) -> pl.DataFrame:
    """Add a column for each measure, with its value as last recorded.

    `records` are a run's stored observations, which end with its final values. Those alone make no
    curve. With `by`, a column of `agents` or a word for a single agent, each group has its mean.
    """
    games = records["game"].unique().sort().to_numpy()
    if len(games) < 2:
        return curves
    points = curves["game"].to_numpy()
    last = games[(games.searchsorted(points, "right") - 1).clip(0)]
    # Once recording has ceased, the last record says nothing of the games that follow.
    fresh = 2 * np.diff(games[:-1]).max(initial=0) if len(games) > 2 or games[0] else np.inf
    known = (last <= points) & ((points - last <= fresh) | (last == games[-1]))
    keys = pl.DataFrame({"game": np.where(known, last, -1)})
    records = records.unique(["game", "name", "agent"], keep="last", maintain_order=True)
    for (name,), own in records.group_by("name", maintain_order=True):
        at, values = keys, own.filter(pl.col("agent").is_null())
        if by and (each := own.drop_nulls("agent")).height:
            groups = agents["label" if by in PLAYERS else by]
            at = keys.with_columns(group=curves[by])
            values = each.group_by("game", group=groups.gather(each["agent"])).agg(pl.mean("value"))
        found = at.join(values, on=at.columns, how="left", nulls_equal=True, maintain_order="left")
        curves = curves.with_columns(found["value"].alias(name))
    return curves


def main_measures(runs: pl.DataFrame | Mapping[str, Any]) -> list[str]:
    """The measures that learners want shown first, from a table of runs or one run's summary."""
    texts = np.ravel(runs["main_measures"]) if "main_measures" in runs else ()
    names = (name for text in dict.fromkeys(texts) if text for name in text.split(", "))
    return list(dict.fromkeys(names))
