"""Concepts in the data's own units, for the story of one game."""

import numpy as np
import polars as pl

from learning.units import unscale


def in_own_units(table: pl.DataFrame, sensors: pl.DataFrame) -> pl.DataFrame:
    """Turn scaled `mean` and `sd`, and `counts` by category code, into the data's own terms.

    `sensors` has the row of the run's table of sensors for each row of `table`.
    """
    if {"mean", "sd"} <= set(table.columns):
        ends = (table["mean"].to_numpy() + np.outer([-1, 0, 1], table["sd"].to_numpy())).T
        for sensor in sensors.drop_nulls("raw").unique("channel").iter_rows(named=True):
            if len(sensor["raw"]) > 1:
                rows = (sensors["channel"] == sensor["channel"]).to_numpy()
                ends[rows] = unscale(ends[rows], *(np.array(sensor[k]) for k in ("scaled", "raw")))
        mean, sd = pl.Series(ends[:, 1]), pl.Series((ends[:, 2] - ends[:, 0]) / 2)
        table = table.with_columns(mean=mean.fill_nan(None), sd=sd.fill_nan(None))
    if "counts" in table.columns:
        texts = [
            counts and f"({', '.join(f'{k} {n}' for k, n in zip(names, counts, strict=True) if n)})"
            for names, counts in zip(
                sensors["categories"].to_list(), table["counts"].to_list(), strict=True
            )
        ]
        table = table.with_columns(counts=pl.Series(texts, dtype=pl.String))
    return table
