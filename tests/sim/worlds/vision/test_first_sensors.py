"""Runs of format 1 keep the simulated readings that they began with."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from sim import Shapes, resume
from sim.runs.migrations.first_sensors import with_first_readings

MEANS = [
    *(240.943013, 144.888808, 62.115524, 67.668147, 0.869565, 6.913043, 4095.634548, 0.026664),
    *(4949.182278, 0.816572, 0.924359, 0.243742, 0.01436, 0.077409, 74.558133, 72.978734),
    *(82.043733, 16.917129, 15.073149, 18.629076),
]
"""Of each sensor of `Shapes(scenes=20)`, as the release that wrote format 1 gave them."""


def test_the_readings_are_those_of_format_1():
    world = Shapes(scenes=20)
    entities = world.load(np.random.default_rng(0))
    first = with_first_readings(world, entities, np.random.default_rng(0))
    assert_allclose(first.readings.mean().row(0), MEANS, rtol=1e-4)


def test_a_resumed_run_plays_as_that_release_played_on(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")
    expected = pl.read_parquet(stored / "played-on.parquet")
    games = resume(stored / "shapes", games=600, report=False).games().collect()
    assert games.select(expected.columns).equals(expected)
