"""Held-out rows are unseen: they shape no scale, repeat no training row, and stay held out."""

import numpy as np
import polars as pl
import pytest
from small_runs import log, small, stored, table

from sim import Classes, Table
from sim.worlds import Catalogue


def load(world, seed=0):
    return world.load(np.random.default_rng(seed))


def drawn(entities, split):
    scenes = entities.scenes[split]
    rows = scenes.draw(np.random.default_rng(1).random((5000, scenes.width)))
    return set(rows[rows >= 0].tolist())


def parted(rows, held_out, **columns):
    return pl.DataFrame(columns | {"part": ["train"] * (rows - held_out) + ["test"] * held_out})


@pytest.mark.parametrize("rank", [False, True])
def test_a_scale_spans_the_training_rows_only(rank):
    frame = parted(5, 2, x=[10, 15, 20, 0, 50])
    catalogue = Catalogue([load(Table(frame=frame, split="part", scene_size=2, rank=rank))])
    assert catalogue.features[0][:-1, 0].tolist() == [0, 0.5, 1, -1, 4]


def test_no_test_row_has_any_effect_on_training(play):
    values = np.random.default_rng(0).random((2, 200))
    wilder = values * np.where(np.arange(200) < 150, 1, 100)
    worlds = (Table(frame=parted(200, 50, a=a, b=b), split="part") for a, b in (values, wilder))
    one, other = (play(small(world=world, games=500)) for world in worlds)
    assert log(one).equals(log(other))


def test_copies_of_training_rows_are_left_out_of_the_test(play):
    frame = parted(8, 5, x=[0.0, 2, None, -0.0, None, 2, 5, 5], c=[*"abcacxyy"], name=[*"12345678"])
    world = Table(frame=frame, split="part", labels=["name"], scene_size=2)
    results = play(small(world=world, games=50))
    assert set(results.evaluation_games()["topic"]) == {5, 6, 7}
    assert stored(results, "worlds/0").filter("seen")["entity"].to_list() == [3, 4]
    assert results.summary["tested_on_seen_rows"] is False
    assert any("left out 2 of its 5 test rows" in line for line in results.summary["notices"])


def test_they_also_leave_given_scenes_and_classes():
    frame = parted(9, 6, x=[1, 2, 3, 1, 7, 8, 2, 9, 3], scene=[*"aaabbbccc"])
    assert drawn(load(Table(frame=frame, split="part", scene="scene")), "test") == {4, 5}
    frame = parted(6, 4, x=[1, 2, 1, 2, 3, 4], label=[*"ababab"])
    assert drawn(load(Classes(frame=frame, split="part", candidates=2)), "test") == {4, 5}


def test_a_table_of_few_distinct_rows_says_that_its_test_is_on_seen_rows(play):
    frame = pl.DataFrame({"x": np.arange(300) % 4, "y": np.arange(300) % 3})
    summary = play(small(world=Table(frame=frame), games=50)).summary
    assert summary["tested_on_seen_rows"] is True
    assert any("the test is on seen rows" in line for line in summary["notices"])


def test_a_small_table_is_tested_on_held_out_topics(play):
    results = play(small(world=table(rows=32), games=50))
    held_out = stored(results, "worlds/0").filter(split="test")["entity"]
    assert set(results.evaluation_games()["topic"]) == set(held_out)
    assert (len(held_out), results.evaluation_games()["size"].max()) == (3, 10)


def test_no_test_row_of_wine_is_a_training_row(data):
    entities = load(Table(path=data / "wine/winequality-white.csv", drop=["quality"]))
    rows = entities.readings.rows()
    trained = {rows[row] for row in np.flatnonzero(entities.training)}
    held_out = np.flatnonzero(~entities.training)
    unseen = {row for row in held_out if rows[row] not in trained}
    assert drawn(entities, "test") == unseen
    assert 0.25 < 1 - len(unseen) / len(held_out) < 0.37


FRAME = pl.DataFrame(
    {
        "id": np.random.default_rng(0).permutation(1000) + 0.5,
        "x": np.random.default_rng(1).random(1000),
        "class": np.random.default_rng(2).choice([*"abcde"], 1000),
        "coarse": np.random.default_rng(3).choice([*"pqr"], 1000),
    }
)


def held_out(world):
    entities = load(world)
    return set(entities.readings["id"].filter(~entities.training)), set(entities.readings["id"])


@pytest.mark.parametrize("name", ["class", "animal"])
@pytest.mark.parametrize(
    "other",
    [
        {"only": ["e", "c"], "candidates": 2},
        {"drop": ["x"]},
        {"label": "coarse"},
        {"label": "coarse", "only": ["q", "r"], "candidates": 2},
    ],
)
def test_an_entitys_split_does_not_depend_on_the_settings_of_classes(name, other):
    settings = {"frame": FRAME.rename({"class": name}), "label": name}
    test, present = held_out(Classes(**settings | other))
    assert test == held_out(Classes(**settings))[0] & present
    assert 0.07 < len(test) / len(present) < 0.13


@pytest.mark.parametrize("other", [{"columns": ["id"]}, {"scene_size": 2}, {"labels": ["class"]}])
def test_nor_on_those_of_a_table(other):
    assert held_out(Table(frame=FRAME, **other)) == held_out(Table(frame=FRAME))


def test_every_class_of_a_small_table_is_tested():
    frame = pl.DataFrame({"x": np.arange(30) / 7, "animal": [*"abc"] * 10})
    for seed in range(10):
        entities = load(Classes(frame=frame, label="animal"), seed)
        assert set(entities.labels["class"].filter(~entities.training)) == {*"abc"}
