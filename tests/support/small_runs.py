"""Scenarios that play in a moment, and ways to compare their folders."""

import json

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from sim import Scenario, Table
from topology import Full


def table(columns="abcd", seed=0, rows=300):
    values = np.random.default_rng(seed).random((rows, len(columns)))
    return Table(frame=pl.DataFrame(values, schema=list(columns)))


def small(**settings):
    usual = {"world": table(), "topology": Full(agents=6), "games": 3000, "test_games": 500}
    return Scenario(**usual | {"inventory_window": 50} | settings)


def log(results):
    return pl.read_parquet(results.folder / "games")


def stored(results, name):
    return pl.read_parquet(results.folder / f"{name}.parquet")


def assert_same_run(one, other, but=()):
    """Every table and the summary are equal, bit for bit."""
    assert_frame_equal(log(one), log(other), check_exact=True)
    names = [
        sorted(
            path.relative_to(run.folder)
            for pattern in ("*.parquet", "evaluations/*", "worlds/*")
            for path in run.folder.glob(pattern)
        )
        for run in (one, other)
    ]
    assert names[0] == names[1]
    for name in names[0]:
        tables = [pl.read_parquet(run.folder / name) for run in (one, other)]
        assert_frame_equal(*tables, check_exact=True)
    summaries = [json.loads((run.folder / "summary.json").read_text()) for run in (one, other)]
    for summary in summaries:
        for key in but:
            del summary[key]
    assert summaries[0] == summaries[1]
