"""A run that is stepped, inspected and changed by hand."""

import cProfile

import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, stored, table

from learning import Naming
from sim import (
    Channel,
    Commit,
    CutEdges,
    Evaluate,
    Event,
    InputError,
    SensorFailure,
    Table,
    Turnover,
    When,
    Who,
    explain,
    fork,
    resume,
    start,
    stored_scenario,
)
from topology import Ring


@pytest.mark.parametrize("channel", [Channel(), Channel(latency=1, loss=0.1)])
def test_stepping_and_looking_change_no_result(play, tmp_path, channel):
    scenario = small(channel=channel, events=[SensorFailure(at_time=30)])
    live = start(scenario, tmp_path / "live")
    for game in 0, 1, 7, 500:
        assert live.run(games=game).game == game
        live.lexicons(), live.concepts(), live.graph(), live.scores(), repr(live), live.step()
    assert_same_run(play(scenario), live.finish(report=False))


def test_what_it_shows_is_what_a_run_of_that_length_stores(play, tmp_path):
    scenario = small(topology=Ring(agents=6))
    live, short = (
        start(scenario, tmp_path / "live").run(800),
        play(scenario.changed({"games": 800})),
    )
    assert_frame_equal(live.lexicons(), short.lexicons())
    assert_frame_equal(live.concepts(), short.concepts())
    assert_frame_equal(live.recent_games(50), short.games(labels=True).tail(50).collect())
    assert live.scores()["success"] == short.summary["train"]["success"]
    assert live.step()["game"].to_list() == [800]
    assert live.fire(CutEdges(edges=[("0", "1")])).graph().size() == len(stored(short, "graph")) - 1
    assert "801 of 3,000" in live._repr_html_()


def test_events_fired_by_hand_are_stored_so_the_folder_repeats(play, tmp_path):
    live = start(small(channel=Channel(latency=0.5)), tmp_path / "live").run(600)
    live.fire(SensorFailure(sensors=2, for_games=300)).fire(Evaluate(games=100))
    assert live.events()["game"].to_list() == [600, 600]
    assert live.evaluations()["games"].to_list() == [100]
    live.run(1000).fire(SensorFailure(when=When(above=0.3, window=100)))
    live.fire(CutEdges(count=2, at_game=2000))
    results = live.finish(report=False)
    assert stored(results, "events")["game"].to_list() == [600, 600, 900, 1100, 2000]
    assert_same_run(results, play(stored_scenario(results.folder)))


def test_a_closed_run_is_resumed(play, tmp_path):
    with start(small(), tmp_path / "live") as live:
        live.run(700).fire(SensorFailure())
    with pytest.raises(InputError, match="resume"):
        live.step()
    assert_same_run(resume(live.folder, report=False), play(live.scenario))


def test_a_settled_run_can_be_disturbed(play, tmp_path):
    live = start(small(learner=Naming(), world=None), tmp_path / "live").run(3000)
    assert (live.ended, live.scores()["distinct_words"]) == ("settled", 1)
    results = live.fire(Commit(who=Who(count=3), word="chai")).finish(report=False)
    assert set(results.lexicons()["form"]) == {"chai"}
    assert_frame_equal(log(results), log(play(live.scenario)))


def test_a_bad_event_is_refused_and_leaves_the_run_as_it_was(play, tmp_path):
    live = start(small(), tmp_path / "live").run(100)
    with pytest.raises(InputError, match="no sensor 'z'"):
        live.fire(SensorFailure(sensors=["z"]))
    with pytest.raises(InputError, match="nobody"):
        live.fire(Turnover(who=Who(labels=["nobody"])))
    with pytest.raises(InputError, match="already at game 100"):
        live.fire(SensorFailure(at_game=50))
    assert_same_run(live.finish(report=False), play(small()))


def test_an_event_that_fails_halfway_is_not_stored(play, tmp_path):
    class Faulty(Event):
        def apply(self, sim, firing):
            sim.paused.set(firing.agents, True)
            raise KeyError("slip")

    live = start(small(), tmp_path / "live").run(100)
    with pytest.raises(KeyError, match="slip"):
        live.fire(Faulty())
    assert_same_run(resume(live.folder, report=False), play(small()))


def slip():
    import os

    if os.environ.pop("SLIP", None):
        raise OSError("slip")


class Slipping(Naming):
    def align(self, state, turn, word, outcome):
        if turn.game == 500:
            slip()
        Naming.align(self, state, turn, word, outcome)


class SlippingEvent(Event):
    def apply(self, sim, firing):
        slip()
        sim.paused.set(firing.agents, True)


def slipping_process(sim):
    yield sim.env.timeout(80)
    slip()
    sim.fire(Turnover())


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": Slipping(stop_at_consensus=False), "world": None},
        {"events": [SlippingEvent(at_game=500)]},
        {"processes": [slipping_process]},
    ],
)
def test_after_an_error_only_a_resume_goes_on(settings, play, tmp_path, monkeypatch):
    monkeypatch.setenv("SLIP", "yes")
    monkeypatch.setattr("sim.runs.live.SAVING_SECONDS", -1e18)  # As in a long loop of `fire`.
    scenario = small(games=1000, **settings)
    live = start(scenario, tmp_path / "live").run(20).fire(Turnover())
    with pytest.raises((OSError, InputError), match="slip"):
        live.run(900)
    for go_on in live.finish, live.step, lambda: live.fire(Turnover()):
        with pytest.raises(InputError, match=r"(?s)stopped halfway.*slip.*resume"):
            go_on()
    live.close()
    assert_same_run(resume(live.folder, scenario, report=False), play(live.scenario))


SPOKEN = []


class Counting(Naming):
    def speak(self, state, turn):
        SPOKEN.append(turn.game)
        return Naming.speak(self, state, turn)


def ticking(sim):
    while True:
        yield sim.env.timeout(7)


@pytest.mark.parametrize("processes", [[], [ticking]])
def test_a_stepped_run_goes_on_from_the_scenario_that_it_began_with(processes, play, tmp_path):
    learner = Counting(stop_at_consensus=False)
    scenario = small(learner=learner, world=None, games=400, processes=processes)
    with start(scenario, tmp_path / "live") as live:
        live.run(100).fire(Turnover()).fire(SlippingEvent(who=Who(count=1)))
        live.fire(Turnover(at_game=300)).run(200)
    whole = play(live.scenario)
    assert stored(whole, "events")["game"].to_list() == [100, 100, 300]
    child = fork(live.folder, tmp_path / "fork", {"games": 350}, scenario=scenario, report=False)
    assert_same_run(whole, resume(child.folder, scenario, report=False))
    assert stored_scenario(live.folder, scenario).events[1].who == Who(count=1)
    assert not explain(live.folder, 150, scenario).warning
    with pytest.raises(InputError, match="other inputs"):
        resume(live.folder, scenario.changed({"events": [Turnover(at_game=5)]}))
    assert_same_run(whole, resume(live.folder, scenario, report=False))


def test_fire_does_the_same_work_however_many_came_before(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.runs.live.SAVING_SECONDS", -1e18)
    live, calls = start(small(checkpoint_seconds=1e9), tmp_path / "live"), []
    for game in range(1, 201):
        live.run(game)
        with cProfile.Profile() as profile:
            live.fire(SensorFailure(sensors=1, for_games=2))
        calls.append(sum(entry.callcount for entry in profile.getstats()))
    assert min(calls[-10:]) <= max(calls[10:20])
    live.close()
    assert len(stored_scenario(live.folder).events) == 200


def test_firing_does_not_hide_an_edit_to_an_input_file(tmp_path):
    table().frame.write_csv(path := tmp_path / "rows.csv")
    with start(small(world=Table(path=path)), tmp_path / "live", report=False) as live:
        table(seed=1).frame.write_csv(path)
        live.run(50).fire(Turnover())
    with pytest.raises(InputError, match=r"rows\.csv has changed"):
        resume(live.folder)
