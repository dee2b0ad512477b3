"""What `Record(knowledge=True)` stores is what a run that ended there would have known."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import Naming, Neural
from sim import InputError, Record, Scenario, Table, Who, fork, resume, run, sweep
from topology import Communities

VILLAGES = Communities(names=["hill", "coast"], agents=[4, 3], travellers=1)
PLAIN = Scenario(topology=VILLAGES, games=900, test_games=0)
RECORDED = PLAIN.changed({"events": [Record(every=300, knowledge=True)]})


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return run(RECORDED, tmp_path_factory.mktemp("recorded"), report=False)


def test_a_record_equals_the_end_of_a_shorter_run_and_changes_no_log(recorded, tmp_path):
    short = run(PLAIN.changed({"games": 600}), tmp_path, report=False)
    assert_frame_equal(recorded.concepts(game=600), short.concepts())
    assert_frame_equal(recorded.lexicons(game="75 per agent"), short.lexicons())
    assert_frame_equal(recorded.games().head(600).collect(), short.games().collect())
    assert_frame_equal(recorded.concepts(game=900), recorded.concepts())


def test_records_survive_an_extension_and_a_fork(recorded, tmp_path):
    parent = tmp_path / "parent"
    run(RECORDED.changed({"games": 400}), parent, report=False)
    forked = fork(parent, tmp_path / "fork", changes={"games": 900}, report=False)
    for other in forked, resume(parent, games=900, report=False):
        for game in 300, 600, 900:
            assert_frame_equal(other.concepts(game=game), recorded.concepts(game=game))
    next((parent / "knowledge").iterdir()).unlink()
    with pytest.raises(InputError, match=r"knowledge/.* is missing"):
        resume(parent, games=1000, report=False)


def test_a_game_without_a_record_is_refused(recorded, tmp_path):
    for game in 450, 10_000:
        with pytest.raises(InputError, match=r"The nearest are at \d00 and \d00"):
            recorded.concepts(game=game)
    plain = run(PLAIN, tmp_path, report=False)
    for ask in lambda: plain.lexicons(game=300), lambda: plain.plot_drift(0):
        with pytest.raises(InputError, match="knowledge=True"):
            ask()
    with pytest.raises(InputError, match="no word 'xyz'"):
        recorded.plot_drift("xyz")


def test_drift_is_the_mean_concept_of_each_communitys_holders(recorded):
    form = recorded.words().sort("uses")["form"][-1]
    frame = recorded.plot_drift(form).frame
    assert set(frame["community"]) == {"hill", "coast", "travellers"}
    hill = pl.col("agent").str.contains("hill") & (pl.col("form") == form)
    holders = recorded.lexicons(game=600).filter(hill).height
    concepts = recorded.concepts(game=600).filter(hill)
    assert holders > 1
    for (sensor,), held in concepts.group_by("sensor"):
        row = frame.filter(game=600, community="hill", sensor=sensor).row(0, named=True)
        assert row["holders"] == holders
        assert row["weight"] == pytest.approx(held["weight"].sum() / holders, rel=1e-5)
        assert row["mean"] == pytest.approx(np.average(held["mean"], weights=held["weight"]))


def test_a_settled_run_knows_at_any_later_game_what_it_knew_at_its_end(tmp_path):
    events = [Record(every=20, knowledge=True)]
    scenario = Scenario(topology=VILLAGES, learner=Naming(), events=events, games=10_000)
    results = sweep(scenario, tmp_path, seeds=2, jobs=1, report=False)
    assert_frame_equal(results.lexicons(game=5000), results.lexicons())
    one = results.one(seed=1)
    last = one.plot_drift(one.lexicons()["form"][0]).frame.filter(game=one.summary["games"])
    assert last["holders"].to_list() == [4, 3, 1]


def test_a_learner_without_tables_is_refused_before_the_first_game(tmp_path):
    with pytest.raises(InputError, match="keeps no tables"):
        run(RECORDED.changed({"learner": Neural()}), tmp_path, report=False)


def test_drift_follows_a_categorical_sensor_and_records_may_span_files(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.state.knowledge.ROWS_AT_ONCE", 1)
    monkeypatch.setattr("sim.state.simulation.AGENTS_AT_ONCE", 3)
    things = pl.DataFrame({"size": range(300), "$kind": ["a", "b", "$c^$"] * 100})
    things.write_csv(path := tmp_path / "things.csv")
    scenario = RECORDED.changed({"world": Table(path=path)})
    results = run(scenario, tmp_path / "long", report=False)
    short = run(scenario.changed({"games": 600}), tmp_path / "short", report=False)
    assert_frame_equal(results.concepts(game=600), short.concepts())
    held = short.concepts().filter(agent="traveller-0", sensor="$kind").sort("observations")[-1]
    form = held["form"].item()
    chart = results.plot_drift(form, sensors="$kind")
    chart.savefig(tmp_path / "drift.png", dpi=60)
    drawn = chart.frame.filter(game=600, sensor="$kind", community="travellers")
    assert (drawn["category"].item(), drawn["mean"].item()) == (held["category"].item(), None)


def test_a_record_holds_only_its_who(recorded, tmp_path):
    hill = Record(every=300, knowledge=True, who=Who(community="hill"))
    coast = Record(at_game=600, knowledge=True, who=Who(community="coast"))
    some = run(PLAIN.changed({"events": [hill, coast]}), tmp_path, report=False)
    for game, names in (300, "hill"), (600, "hill|coast"):
        expected = recorded.concepts(game=game).filter(pl.col("agent").str.contains(names))
        assert_frame_equal(some.concepts(game=game), expected)
    form = recorded.words().sort("uses")["form"][-1]
    own, whole = (
        set(results.plot_drift(form).frame.select("community", "game", "holders").rows())
        for results in (some, recorded)
    )
    first = {"hill": 300, "coast": 600, "travellers": 1000}
    assert own == {row for row in whole if row[1] >= first[row[0]]}
