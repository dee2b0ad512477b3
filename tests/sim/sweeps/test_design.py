"""Designs fill their ranges evenly, with values that the settings take."""

import numpy as np
import polars as pl
import pytest

from sim import InputError, sample_settings
from topology import Ring, SmallWorld


@pytest.mark.parametrize("method", ["sobol", "latin"])
def test_each_stretch_of_a_range_gets_its_share(method):
    ranges = {
        "channel.loss": (0, 1),
        "topology.agents": (10, 13),
        "learner.beta": (1e-4, 1, "log"),
        "topology.kind": ["ring", "complete"],
    }
    design = sample_settings(ranges, 64, method=method)
    assert sorted((design["channel.loss"] * 64).floor()) == list(range(64))
    assert sorted(design["topology.agents"]) == sorted([10, 11, 12, 13] * 16)
    assert design["topology.agents"].dtype == pl.Int64
    assert sorted(np.floor(np.log10(design["learner.beta"]))) == sorted([-4, -3, -2, -1] * 16)
    assert (design["topology.kind"] == "ring").sum() == 32
    assert design.equals(sample_settings(ranges, 64, method=method))
    assert not design.equals(sample_settings(ranges, 64, method=method, seed=1))


def test_more_points_begin_with_the_same_ones():
    ranges = {"channel.loss": (0, 1), "games": (100, 10_000)}
    assert sample_settings(ranges, 100).head(20).equals(sample_settings(ranges, 20))


def test_equal_points_are_given_once():
    design = sample_settings({"topology": [Ring(), SmallWorld()], "games": range(1, 3)})
    assert design.height == 4
    assert design["topology"].to_list().count(Ring()) == 2


@pytest.mark.parametrize(
    "span", [(1, 0), (0, 1, "log"), (1, 2, 3), [], "ab", 3, (0, np.inf), ("a", "b"), (1.5, 4)]
)
def test_a_bad_range_is_refused_by_name(span):
    with pytest.raises(InputError, match=r"topology\.agents is"):
        sample_settings({"topology.agents": span})
