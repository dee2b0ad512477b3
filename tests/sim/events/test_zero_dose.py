"""An event with a dose of zero leaves the run equal to its control."""

import pytest
from small_runs import log, small

import sim
from learning import Naming
from sim import Who
from topology import Ring

NOBODY = [Who(count=0), Who(fraction=0), Who(fraction=0, best_connected=True)]
EVENTS = [
    *(sim.RemoveAgents(at_game=10, who=who) for who in NOBODY),
    sim.Commit(at_game=0, who=Who(fraction=0)),
    sim.Turnover(every=10, who=Who(count=0)),
    sim.Split(at_game=10, who=Who(count=0)),
    sim.SensorFailure(at_game=10, sensors=0),
    sim.SensorFailure(at_game=10, sensors=[]),
    sim.SensorFailure(at_game=10, for_games="0 per agent"),
    sim.LearningOff(at_game=10, for_games=0),
    sim.ChangeChannel(at_time=1, loss=1, for_time=0),
    sim.AddEdges(at_game=10, count=0),
    sim.AddEdges(at_game=10, edges=[]),
    sim.CutEdges(at_game=10, count=0),
    sim.CutEdges(at_game=10, fraction=0),
    sim.Rewire(every=10, count=0),
    sim.Rewire(every=10, fraction=0),
    sim.Newcomers(at_game=10, count=0),
    sim.AdaptTies(every=10, rate=0),
    sim.RewireFailing(every=10, below=0),
]
USUAL = {"topology": Ring(agents=8), "games": 400, "test_games": 0}


def test_every_kind_of_dose(play):
    control, dosed = play(small(**USUAL)), play(small(**USUAL, events=EVENTS))
    assert log(dosed).equals(log(control))
    assert dosed.summary["notices"] == control.summary["notices"]
    assert dosed.events().is_empty()


def test_it_stops_at_consensus_as_its_control_does(play):
    usual = {"learner": Naming(), "games": 50_000, "test_games": 0}
    event = sim.Commit(at_game=40_000, word="tea", who=Who(fraction=0))
    control, dosed = (play(sim.Scenario(**usual, events=events)) for events in ([], [event]))
    assert log(dosed).equals(log(control))


def test_one_that_a_process_or_a_live_run_fires(play, tmp_path):
    def process(run):
        yield run.env.timeout(1)
        run.fire(sim.CutEdges(count=0))

    control = log(play(small(**USUAL)))
    assert log(play(small(**USUAL, processes=[process]))).equals(control)
    with sim.start(small(**USUAL), tmp_path / "live") as live:
        assert live.fire(sim.CutEdges(count=0)).game == 0
        assert log(live.finish(report=False)).equals(control)


def test_an_empty_group_gains_no_newcomers(play):
    usual = USUAL | {"events": [sim.Newcomers(at_game=10, count=4)]}
    blind = sim.Sensors(groups=[sim.SensorGroup(who=Who(fraction=0), names=["a"])])
    deaf = [sim.LearnerGroup(who=Who(count=0), settings={"adopt": False})]
    grouped = play(small(**usual, sensors=blind, learner_groups=deaf))
    assert log(grouped).equals(log(play(small(**usual))))


@pytest.mark.parametrize("over", [{"over_games": 0}, {"over_time": 0}])
def test_a_change_over_no_time_is_sudden(play, over):
    one, other = (sim.ChangeSensors(at_game=10, shift=0.2, **more) for more in (over, {}))
    assert log(play(small(**USUAL, events=[one]))).equals(log(play(small(**USUAL, events=[other]))))


def test_zero_is_still_an_amount():
    with pytest.raises(ValueError, match="not both"):
        Who(count=0, fraction=0.5)
