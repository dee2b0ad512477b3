"""Objects made of attribute values, and the combinations that are held out."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from scipy.stats import chisquare

from sim import Attributes, InputError
from sim.worlds.scenes import NewTopicScenes


def load(seed=0, **settings):
    return Attributes(**settings).load(np.random.default_rng(seed))


def drawn(scenes, count=20_000):
    return scenes.draw(np.random.default_rng(1).random((count, scenes.width)))


def test_every_combination_is_there_once_and_a_fifth_is_held_out():
    world = load()
    assert world.readings.n_unique() == world.readings.height == 625
    assert world.labels.columns == ["a", "b", "c", "d"]
    assert (~world.training).sum() == 125
    assert world.training[drawn(world.scenes["train"])].all()
    test = drawn(world.scenes["test"])
    assert set(test[:, 0]) == set(np.flatnonzero(~world.training))
    assert world.training[test[:, 1:]].mean() == pytest.approx(500 / 624, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_every_value_occurs_in_training(seed):
    world = load(seed, values=(8, 4), test_share=0.6)
    assert [c.n_unique() for c in world.readings.filter(world.training)] == [8, 4]
    assert (~world.training).sum() == 19


def test_each_scene_with_a_new_topic_is_equally_likely():
    scenes = drawn(NewTopicScenes(np.array([1, 3]), 4, 2, 3))
    found, counts = np.unique(scenes, axis=0, return_counts=True)
    assert all(row[0] in (1, 3) and len(set(row)) == 3 for row in found)
    assert len(found) == 2 * (3 + 3 * 2)
    expected = np.where(found[:, 2] < 0, 1 / 12, 1 / 24) * len(scenes)
    assert chisquare(counts, expected).pvalue > 0.01


def test_a_table_of_32_objects_gives_sensors_and_labels(tmp_path):
    rows = list(product(range(8), ["box", "ball", "ring", "cone"]))
    frame = pl.DataFrame([*rows, rows[0]], ["colour", "shape"], orient="row").with_row_index("id")
    frame.write_csv(tmp_path / "objects.csv")
    for source in {"frame": frame}, {"path": tmp_path / "objects.csv"}:
        world = load(drop=["id"], **source)
        assert world.readings.shape == (32, 2)
        assert world.labels.schema == {"colour": pl.String, "shape": pl.String}
        assert "1 repeated row" in world.notices[-1]
    with pytest.raises(InputError, match=r"'id'.*world\.drop"):
        load(frame=frame)


def test_what_cannot_work_is_refused_by_name():
    with pytest.raises(ValidationError, match="limit is 1,000,000"):
        Attributes(attributes=10, values=10)
    with pytest.raises(ValidationError, match="Leave `attributes` out"):
        Attributes(attributes=3, values=(2, 2))
    assert "world.candidates" in load(attributes=2, values=2).lacking["train"]
    assert "two attributes" in load(attributes=1, values=9).lacking["test"]
