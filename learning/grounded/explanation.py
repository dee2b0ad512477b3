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
        codes = table.get_column("categories", default=pl.Series([None] * len(table)))
        listed = zip(sensors["categories"], codes.to_list(), table["counts"].to_list(), strict=True)
        texts = [counts and _in_words(names, codes, counts) for names, codes, counts in listed]
        table = table.drop("categories", strict=False)
        table = table.with_columns(counts=pl.Series(texts, dtype=pl.String))
    return table


def _in_words(names: pl.Series, codes: list[int] | None, counts: list[int]) -> str:
    pairs = zip(codes or range(len(counts)), counts, strict=True)
    return f"({', '.join(f'{names[code]} {count}' for code, count in pairs if count)})"
