"""A later world keeps the splits and the scales of the earlier ones, and stays playable."""

import numpy as np
import polars as pl
import pytest
from small_runs import assert_same_run, log, small

from sim import Attributes, Classes, Evaluate, SwitchWorld, Table, resume
from sim.state.worlds import Origin
from sim.worlds import Catalogue

RANDOM = np.random.default_rng(0)
FRAME = pl.DataFrame(RANDOM.random((1000, 3)), ["a", "b", "c"]).with_columns(
    pl.Series("class", RANDOM.choice([*"wxyz"], 1000))
)
FIRST = Table(frame=FRAME, labels=["class"])
SHUFFLED = FRAME.sample(fraction=1, shuffle=True, seed=1)
ROW = pl.int_range(pl.len())


def loaded(*worlds):
    origin = Origin(1)
    return [origin.entities(world) for world in worlds]


def played(entities, split, sensors=("a",)):
    scenes = entities.scenes[split]
    rows = scenes.draw(np.random.default_rng(1).random((20_000, scenes.width)))
    rows = rows[:, 0] if getattr(scenes, "topic_first", False) else rows[rows >= 0]
    return set(entities.readings[np.unique(rows)][sensors].cast({pl.Float64: pl.Float32}).rows())


@pytest.mark.parametrize(
    "later",
    [
        Classes(frame=FRAME),
        Table(frame=FRAME.filter(pl.col("a") > 0.5)),
        Table(frame=SHUFFLED, columns=["b", "a"]),
        Table(frame=SHUFFLED.cast({pl.Float64: pl.Float32}).with_columns(d=pl.col("a") * 2)),
        Table(frame=pl.concat([FRAME.with_columns(pl.col("a") + 2), FRAME])),
        Table(frame=FRAME, test_share=0.5),
        Table(frame=SHUFFLED.with_columns(scene=ROW // 10), scene="scene", test_share=0.5),
    ],
)
def test_no_row_is_trained_on_in_one_world_and_tested_in_another(later):
    first, second = loaded(FIRST, later)
    trained = played(first, "train") | played(second, "train")
    assert trained.isdisjoint(played(first, "test") | played(second, "test"))
    assert len(played(second, "test")) >= 10
    assert not second.tests_seen
    assert np.array_equal(first.training, loaded(FIRST)[0].training)


def test_a_split_column_is_obeyed_less_the_rows_in_dispute():
    frame = FRAME.with_columns(split=pl.Series(["train", "test"] * 500))
    first, second = loaded(FIRST, Table(frame=frame, split="split"))
    for split, start in (("train", 0), ("test", 1)):
        declared = set(FRAME[start::2, ["a"]].cast(pl.Float32).rows())
        assert played(second, split) == declared & played(first, split)


def test_objects_of_attributes_keep_their_split():
    first, second = loaded(Attributes(values=4), Attributes(values=5))
    assert played(first, "train", [*"abcd"]).isdisjoint(played(second, "test", [*"abcd"]))
    assert played(first, "test", [*"abcd"]) <= played(second, "test", [*"abcd"])


def test_rows_that_only_share_a_category_are_not_the_same():
    other = Table(frame=SHUFFLED.rename({"a": "x", "b": "y", "c": "z"}))
    assert np.array_equal(loaded(Table(frame=FRAME), other)[1].training, loaded(other)[0].training)


def test_a_world_of_nothing_but_trained_rows_says_so():
    later = Table(frame=FRAME.filter(loaded(FIRST)[0].training))
    second = loaded(FIRST, later)[1]
    assert second.tests_seen
    assert "the test is on seen rows" in str(second.notices)


def test_a_world_whose_rows_moved_still_counts_its_copies_of_training_rows():
    twice = pl.concat([SHUFFLED.with_columns(pl.col("a") + 2)] * 2 + [FRAME])
    second = loaded(FIRST, Table(frame=twice))[1]
    rows = second.readings.rows()
    trained = {rows[row] for row in np.flatnonzero(second.training)}
    copies = sum(rows[row] in trained for row in np.flatnonzero(~second.training))
    assert f"left out {copies} of its {(~second.training).sum()} test rows" in second.notices[1]
    assert second.notices[-1].startswith("Moved")


def test_a_run_tests_on_unseen_rows_and_resumes_with_them(play, interrupt):
    events = [SwitchWorld(at_game=2000, world=Classes(frame=FRAME)), Evaluate(world=FIRST)]
    scenario = small(world=FIRST, events=events)
    results = play(scenario)
    assert set(log(results)["topic"]).isdisjoint(results.evaluation_games()["topic"])
    assert_same_run(results, resume(interrupt(scenario, [1000, 2500]), report=False))


def test_label_moves_no_row_of_a_small_table():
    frame = FRAME.head(120).with_columns(site=pl.Series(RANDOM.choice([*"ABCDEFGH"], 120)))
    for seed in range(10):
        one, other = (
            Origin(seed).entities(Classes(frame=frame, label=name)) for name in ("class", "site")
        )
        assert np.array_equal(one.training, other.training)


def test_ranks_go_on_beyond_their_ends_and_a_squeeze_is_named():
    def world(values):
        return Table(frame=pl.DataFrame({"x": values}), rank=True, test_share=0, scene_size=2)

    first, shifted, near = loaded(*map(world, ([0, 1, 10], [-5, 1, 20, 30], [9.0, 9.1, 9.2])))
    catalogue = Catalogue([first]).added(shifted).added(near)
    assert catalogue.features[1][:-1, 0].tolist() == [-0.5, 0.5, 2, 3]
    assert ["squeeze a later" in str(each.notices) for each in catalogue.worlds] == [0, 0, 1]


@pytest.mark.parametrize(
    "form", ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y", "%a, %d %b %Y %H:%M", "%b %Y"]
)
def test_dates_are_no_sensor(form):
    day = pl.datetime(2021, ROW % 12 + 1, ROW % 3 + 1).dt.strftime(form)
    day = pl.when(ROW == 7).then(pl.lit("last week")).otherwise(day)
    (entities,) = loaded(Table(frame=FRAME.with_columns(taped=day)))
    assert "Left out as dates or times: taped." in entities.notices
