from datetime import date

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from sim import InputError, Scenario, Table

ROWS = 200
FRAME = pl.DataFrame(
    {
        "": range(ROWS),
        "name": [f"bird {row}" for row in range(ROWS)],
        "seen": [date(2020, 1, 1 + row % 28) for row in range(ROWS)],
        "mass": [None if row < 3 else row**2 / 7 for row in range(ROWS)],
        "site": [row % 4 for row in range(ROWS)],
        "ringed": [row % 3 == 0 for row in range(ROWS)],
        "year": [2020] * ROWS,
        "photo": [f"p{row // 5}" for row in range(ROWS)],
        "part": ["Train" if row < 150 else "test" for row in range(ROWS)],
    }
)


def load(frame=FRAME, seed=0, **settings):
    return Table(frame=frame, **settings).load(np.random.default_rng(seed))


def scenes_of(entities, split):
    scenes = entities.scenes[split]
    drawn = scenes.draw(np.random.default_rng(1).random((3000, scenes.width)))
    return {frozenset(scene) - {-1} for scene in drawn.tolist()}


def test_it_says_what_it_understood():
    assert load(drop="part", labels="photo", rank="mass").notices == (
        "world.frame: 200 rows (180 train, 20 test).",
        "2 numeric sensors: mass, site.",
        "Scaled by rank: mass.",
        "1 categorical sensor: ringed (2).",
        "Gaps: mass (3).",
        "Left out as an unnamed index: column_1.",
        "Left out as text that is unique to each row: name.",
        "Left out as dates or times: seen.",
        "Left out as constant: year.",
        "Labels only: photo.",
    )


def test_columns_are_chosen_retyped_and_kept_as_labels():
    entities = load(
        columns=["Site", "ringed", "mass"], categories="site", numbers="ringed", labels="mass"
    )
    assert entities.readings.head(2).rows() == [("0", 1.0), ("1", 0.0)]
    assert entities.labels["mass"][[0, 7]].to_list() == [None, "7"]


def test_doubtful_columns_are_pointed_out():
    frame = pl.DataFrame(
        {"id": range(12), "sex": ["male", "Male", "female"] * 4, "dose": ["1", "low", "high"] * 4}
    )
    notices = "\n".join(load(frame).notices)
    assert "id only counts the rows" in notices
    assert "look alike but are kept apart: male, Male" in notices
    assert "dose holds some numbers but more words" in notices


def test_a_row_of_gaps_only_is_pointed_out():
    frame = pl.DataFrame({"x": [1, None, None, 4], "y": [None, 2, None, 3]})
    assert (
        load(frame)
        .notices[-1]
        .endswith("no word can pick out. The first is at world.frame, row 3.")
    )


def test_the_splits_share_no_row_and_follow_the_seed():
    entities = load()
    train, test = (set().union(*scenes_of(entities, split)) for split in ("train", "test"))
    assert (len(train), len(test), len(train | test)) == (180, 20, 200)
    assert train == set(np.flatnonzero(entities.training))
    assert {len(scene) for scene in scenes_of(entities, "test")} == set(range(3, 11))
    assert (load().training == entities.training).all()
    assert (load(seed=1).training != entities.training).any()


def test_a_scene_column_gives_whole_scenes_to_one_split():
    entities = load(scene="photo")
    train, test = scenes_of(entities, "train"), scenes_of(entities, "test")
    assert (len(train), len(test)) == (36, 4)
    assert train | test == {frozenset(range(row, row + 5)) for row in range(0, ROWS, 5)}
    assert "photo" not in entities.readings.columns


def test_a_split_column_decides():
    entities = load(split="part", scene_size=4)
    assert entities.training.tolist() == [True] * 150 + [False] * 50
    assert {len(scene) for scene in scenes_of(entities, "test")} == {4}


def test_scenes_numbered_afresh_in_each_split_stay_apart():
    frame = pl.DataFrame(
        {"x": [3, 1, 4, 1, 5], "n": [0, 0, 0, 0, 1], "part": ["train"] * 2 + ["val"] * 3}
    )
    entities = load(frame, scene="n", split="part")
    assert scenes_of(entities, "train") == {frozenset([0, 1])}
    assert scenes_of(entities, "test") == {frozenset([2, 3])}
    assert any("Left out 1 scene of one row" in notice for notice in entities.notices)


def test_a_split_too_small_for_a_scene_says_how_to_mend_it():
    lacking = load(FRAME.head(12), test_share=0.4).lacking
    assert "7 of its 12 rows" in lacking["train"]
    for fix in ("5 of its 12 rows", "world.test_share", "test_games = 0", "scene_size = [3, 5]"):
        assert fix in lacking["test"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": "mas"}, r"world\.drop.*Did you mean 'mass'"),
        ({"columns": ["year"]}, "no column that can be a sensor. Left out as constant: year"),
        ({"numbers": "name"}, "row 1: 'bird 0' in the column 'name' is not a number"),
        ({"numbers": "site", "categories": "site"}, r"both world\.categories and world\.numbers"),
        ({"rank": "ringed"}, "have no rank"),
        ({"split": "photo"}, "row 1: 'p0' in the column 'photo' names no split"),
        ({"scene": "name"}, "no scene has two entities"),
        ({"scene": "year"}, "has 200 rows, and the limit is 100"),
        ({"scene": "mass"}, "row 1: 'mass' is empty"),
    ],
)
def test_settings_that_do_not_fit_the_table(settings, message):
    with pytest.raises(InputError, match=message):
        load(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "also.csv"},
        {"scene_size": [5, 3]},
        {"scene_size": 101},
        {"test_share": float("nan")},
        {"separator": ";;"},
        {"encoding": "klingon"},
    ],
)
def test_settings_that_fit_no_table(settings):
    with pytest.raises(ValidationError):
        Table(frame=FRAME, **settings)


def test_limits():
    with pytest.raises(InputError, match="10,001 sensors, and the limit is 10,000"):
        load(pl.DataFrame(np.eye(2, 10_001)))
    with pytest.raises(InputError, match="1,001 categories, and the limit is 1,000"):
        load(pl.DataFrame({"town": [f"t{row % 1001}" for row in range(5000)]}))


@pytest.mark.parametrize(
    ("file", "rows", "numeric", "categorical", "gaps"),
    [
        ("tables/penguins.csv", 344, 5, 3, 19),
        ("tables/planets.csv", 1035, 5, 1, 792),
        ("tables/agaricus-lepiota.data", 8124, 0, 22, 2480),
        ("credit/creditcard-head200.csv", 200, 30, 0, 0),
        ("credit/creditcard-50k.parquet", 50_000, 31, 0, 0),
        ("wine/winequality-white.csv", 4898, 12, 0, 0),
    ],
)
def test_published_tables(data, file, rows, numeric, categorical, gaps):
    readings = Table(path=data / file).load(np.random.default_rng(0)).readings
    assert readings.height == rows
    assert (readings.dtypes.count(pl.Float64), readings.dtypes.count(pl.String)) == (
        numeric,
        categorical,
    )
    assert sum(readings.null_count().row(0)) == gaps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "success"),
    [("penguins.csv", 0.97), ("planets.csv", 0.93), ("agaricus-lepiota.data", 0.93)],
)
def test_agents_learn_on_mixed_tables_as_they_are(data, play, file, success):
    scenario = Scenario(world=Table(path=data / "tables" / file), games=200_000, test_games=20_000)
    assert play(scenario).summary["test"]["success"] >= success
