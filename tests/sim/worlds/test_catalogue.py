import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from learning.turn import GAP
from sim import InputError, Table
from sim.worlds import Catalogue


def world(rank=False, split=None, **columns):
    frame = pl.DataFrame(columns | ({"part": split} if split else {}), strict=False)
    table = Table(frame=frame, rank=rank, split=split and "part", test_share=0, scene_size=2)
    return table.load(np.random.default_rng(0))


def test_numbers_span_0_to_1_and_categories_are_codes():
    split = ["train", "train", "train", "test"]
    catalogue = Catalogue([world(x=[10, 15, None, 30], c=["b", "a", "b", None], split=split)])
    assert_array_equal(catalogue.features[0], [[0, 1], [1, 0], [GAP, 1], [4, GAP], [GAP, GAP]])
    assert catalogue.categories.tolist() == [0, 2]
    assert (catalogue.centre[0], catalogue.spread[0]) == (0.5, 0.5)
    assert catalogue.sensors_table().rows() == [
        (0, "x", None, [0.0, 1.0], [10.0, 15.0]),
        (1, "c", ["a", "b"], None, None),
    ]
    assert catalogue.entities_table(0)["entity", "split"].rows() == list(enumerate(split))


def test_starting_worlds_share_one_scale():
    catalogue = Catalogue([world(x=[0, 5], y=[1, 2]), world(z=[7, 8], x=[10, 20])])
    assert catalogue.channels == ("x", "y", "z")
    assert_array_equal(catalogue.features[0][:-1], [[0, 0, GAP], [0.25, 1, GAP]])
    assert_array_equal(catalogue.features[1][:-1], [[0.5, GAP, 0], [1, GAP, 1]])
    assert catalogue.sensed.tolist() == [[True, True, False], [True, False, True]]


def test_a_later_world_changes_nothing_that_came_before():
    first = Catalogue([world(x=[0, 5, 10], c=["m", "n", "m"])])
    later = first.added(world(new=[1, 2, 3], c=["a", "n", "a"], x=[-10, 20, 1e300]))
    assert first.channels == ("x", "c")
    assert first.categories.tolist() == [0, 2]
    assert later.categories.tolist() == [0, 3, 0]
    assert_array_equal(later.features[0][:, :2], first.features[0])
    assert_allclose(later.moments[0, :, 0], [0.5, np.sqrt(1 / 6)])
    assert later.moments[:, 0, 2].tolist() == [0.5, 0.5]
    assert later.moments[0, 1, 2] == 1
    assert_array_equal(later.centre[:2], first.centre)
    assert_array_equal(later.features[1][:-1], [[-1, 2, 0], [2, 1, 0.5], [1e6, 2, 1]])


def test_a_name_cannot_be_numbers_here_and_categories_there():
    with pytest.raises(InputError, match="'x' holds numbers in one world"):
        Catalogue([world(x=[0, 5])]).added(world(x=["a", "b"]))


def test_ranks_ignore_a_heavy_tail_and_ties_share_one():
    features = Catalogue([world(rank=True, x=[1, 2, 2, 3, 1e9])]).features[0]
    assert features[:-1, 0].tolist() == [0, 0.375, 0.375, 0.75, 1]


def test_the_knots_of_many_ranks_lead_back_to_the_readings():
    values = np.exp(np.random.default_rng(0).normal(0, 5, 20_000))
    catalogue = Catalogue([world(rank=True, x=values)])
    percepts = catalogue.features[0][:-1, 0]
    assert_allclose(percepts, values.argsort().argsort() / 19_999, atol=1 / 500)
    scale = catalogue.sensors_table().row(0, named=True)
    assert len(scale["raw"]) <= 1024
    assert_allclose(np.interp(percepts, scale["scaled"], scale["raw"]), values, rtol=0.01)


@pytest.mark.parametrize("rank", [False, True])
@pytest.mark.parametrize("unit", [1.7e308, 5e-324])
def test_extreme_ranges_neither_overflow_nor_vanish(unit, rank):
    features = Catalogue([world(rank=rank, x=[-unit, 0.0, unit, np.nan, -np.inf])]).features[0]
    assert features[:, 0].tolist() == [0, 0.5, 1, GAP, GAP, GAP]
