"""Thinning a long line for drawing, without losing a dip or a peak."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Floats

MAX_POINTS = 1500


def outline(across: Floats, values: Floats, most: int = MAX_POINTS) -> NDArray[np.int64]:
    """The rows that keep every dip: each line's extremes in each narrow strip, and the ends.

    `across` runs from 0 to 1, and `values` has a column for each line.
    """
    if len(across) <= most:
        return np.arange(len(across))
    columns, row = pl.DataFrame(values, nan_to_null=True, orient="row"), pl.col("index")
    extremes = [
        row.get(pick(pl.col(name))).alias(name + pick.__name__)
        for name in columns.columns
        for pick in (pl.Expr.arg_min, pl.Expr.arg_max)
    ]
    strips = columns.with_row_index().with_columns(strip=(across * most / 3).astype(int))
    kept = strips.group_by("strip").agg(extremes).drop("strip").fill_null(0)
    return np.union1d(kept.to_numpy(), [0, len(across) - 1]).astype(np.int64)
