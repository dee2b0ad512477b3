"""When events fire, whom they hit, and that they change nothing else."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, stored, table

from learning import NO_WORD, Learner, Naming
from sim import (
    ChangeChannel,
    ChangeSensors,
    Channel,
    Commit,
    Evaluate,
    Event,
    InputError,
    Intelligibility,
    LearningOff,
    LearningOn,
    SensorFailure,
    SensorGroup,
    SensorRepair,
    Sensors,
    Stop,
    SwitchWorld,
    Table,
    Who,
    resume,
)
from sim.engine.engine import Engine
from sim.state.switches import Switches
from topology import Communities

OTHER = table("cdxyz", seed=1)
KINDS = {
    "failure": [SensorFailure(at_game=1000, sensors=2, who=Who(fraction=0.5))],
    "lasting failure": [SensorFailure(at_game=1000, until_game=2000, sensors=["a", "b"])],
    "repair": [SensorFailure(at_game=1000, every=400), SensorRepair(at_time=300)],
    "noise": [ChangeSensors(at_game=1000, noise=0.02, until_game=2200)],
    "shift": [ChangeSensors(at_time=200, every=50, shift=0.1, who=Who(count=2))],
    "world": [SwitchWorld(at_game=1000, until_game=2000, world=OTHER)],
    "channel": [ChangeChannel(at_game=1000, until_game=2000, latency=0.7, loss=0.1)],
    "learning": [LearningOff(at_game=1000), LearningOn(at_game=2000, who=Who(count=3))],
    "commit": [Commit(at_time=200, until_time=350, who=Who(labels=[0, 1]))],
}
MEASUREMENTS = [
    Evaluate(every=500, games=200),
    Evaluate(at_time=100, world=OTHER, games=200, name="elsewhere"),
    Intelligibility(at_game=1200, games_per_pair=3),
    Intelligibility(agents=4, games_per_pair=3),
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_perturbed_run_equals_its_control_until_the_event(kind, play):
    control, treated = play(small()), play(small(events=KINDS[kind]))
    game = stored(treated, "events")["game"][0]
    assert game >= 1000
    assert_frame_equal(log(control)[:game], log(treated)[:game], check_exact=True)
    assert not log(control)["word"].equals(log(treated)["word"])
    same = ["time", "speaker", "listener"] + ["topic"] * (kind != "world")
    assert_frame_equal(log(control)[same], log(treated)[same], check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_both_engines_agree(kind, play):
    scenario = small(events=KINDS[kind] + MEASUREMENTS)
    assert_same_run(play(scenario), play(scenario.changed({"engine": "messages"})), but=["engine"])


@pytest.mark.slow
@pytest.mark.parametrize("latency", [0, 0.4])
@pytest.mark.parametrize("kind", KINDS)
def test_resume_is_exact(kind, latency, play, interrupt):
    scenario = small(events=KINDS[kind] + MEASUREMENTS, channel=Channel(latency=latency))
    folder = interrupt(scenario, at=[999, 1001, 1500, 2001])
    assert_same_run(play(scenario), resume(folder, report=False))


def test_measurements_change_no_result(play):
    plain, measured = play(small()), play(small(events=MEASUREMENTS))
    assert_frame_equal(log(plain), log(measured), check_exact=True)
    assert plain.summary == measured.summary
    rows = stored(measured, "evaluations")
    assert rows.filter(name="evaluate")["game"].to_list() == list(range(500, 3001, 500))
    assert rows.filter(pairs="all")["games"].to_list() == [6 * 5 * 3, 4 * 3 * 3]


def test_an_events_draws_go_by_its_name_and_not_its_position(play):
    failure = SensorFailure(at_game=1000, who=Who(count=2))
    idle = LearningOn(at_game=10, who=Who(count=3))
    assert_frame_equal(log(play(small(events=[failure]))), log(play(small(events=[idle, failure]))))


def test_events_are_logged_when_they_fire_with_the_agents_hit(play):
    events = [
        LearningOff(at_game=100, until_game="50 per agent", who=Who(count=1, best_connected=True)),
        SensorFailure(at_time=20, every=10, until_time=40, who=Who(labels=[2, 4]), name="wear"),
    ]
    results = play(small(topology=nx.star_graph(5), events=events))
    fired, times = stored(results, "events"), log(results)["time"]
    paused, worn = fired.filter(kind="learning-off"), fired.filter(name="wear")
    assert paused.select("game", "phase", "agents").rows() == [
        (100, "start", [0]),
        (300, "end", [0]),
    ]
    assert paused["time"].to_list() == [times[100], times[300]]
    assert worn.select("time", "agents").rows() == [(20, [2, 4]), (30, [2, 4])]
    assert worn["game"].to_list() == [(times < 20).sum(), (times < 30).sum()]


def test_agents_that_do_not_learn_keep_their_lexicons(play):
    before = play(small(games=1000))
    frozen = play(small(events=[LearningOff(at_game=1000)]))
    for name in "lexicons", "concepts":
        assert_frame_equal(stored(before, name), stored(frozen, name), check_exact=True)


def test_a_community_switches_world_alone(play):
    switch = SwitchWorld(at_game=1000, world=OTHER, who=Who(community="1"))
    games = log(play(small(topology=Communities(agents=8, travellers=0), events=[switch])))
    expected = (pl.col("game") >= 1000) & (pl.col("place") == 1)
    assert games.select((pl.col("world") == expected.cast(pl.Int16)).all()).item()


def watch(play, **settings):
    """What each speaker perceived, in a world where every reading is 0 or 1."""
    seen = []

    class Watcher(Learner):
        def start(self, setup):
            return {}

        def speak(self, state, turn):
            seen.append((turn.game, turn.agent, turn.readable.copy(), turn.percepts[0].copy()))
            return NO_WORD

        interpret = align = speak

    bits = np.random.default_rng(0).integers(2, size=(200, 6)).astype(float)
    world = Table(frame=pl.DataFrame(bits, schema=list("abcdef")))
    play(small(learner=Watcher(), world=world, test_games=0, **settings))
    return [np.array(column) for column in zip(*seen, strict=True)]


def test_sensors_fail_by_a_count_for_each_agent_and_come_back(play):
    events = [SensorFailure(at_game=1000, until_game=2000, sensors=2)]
    game, agent, readable, _ = watch(play, events=events, sensors=Sensors(count=5, shared=False))
    broken = (game >= 1000) & (game < 2000)
    assert np.array_equal(readable.sum(axis=1), np.where(broken, 3, 5))
    assert len(np.unique(np.c_[agent, readable][~broken], axis=0)) == 6
    assert len(np.unique(readable[broken], axis=0)) > 1


def test_subsets_are_shared_or_named(play):
    group = SensorGroup(who=Who(labels=[0]), names=["a", "f"])
    _, agent, readable, _ = watch(play, sensors=Sensors(count=3, groups=[group]))
    assert np.unique(readable[agent == 0], axis=0).tolist() == [[1, 0, 0, 0, 0, 1]]
    assert np.unique(readable[agent != 0], axis=0).sum() == 3


def test_shift_is_fixed_for_each_sensor_and_noise_is_fresh(play):
    _, agent, _, percepts = watch(play, sensors=Sensors(shift=0.05))
    errors = percepts - percepts.round()
    assert all(errors[agent == one].std(axis=0).max() < 1e-6 for one in range(6))
    assert errors.std() == pytest.approx(0.05, rel=0.35)
    *_, percepts = watch(play, sensors=Sensors(noise=0.05))
    errors = percepts - percepts.round()
    assert np.cov(errors.T) == pytest.approx(0.05**2 * np.eye(6), abs=3e-4)


def test_lasting_changes_may_overlap():
    dial = Switches(np.zeros((1, 2)))
    dial.set([0], 1, holder="first")
    dial.set([0], 2, where=[True, False], holder="second")
    dial.set([0], 3, where=[False, True])
    assert dial.values.tolist() == [[2, 3]]
    dial.release("first")
    assert dial.values.tolist() == [[2, 3]]
    dial.release("second")
    assert dial.values.tolist() == [[0, 3]]


class Amnesia(Event):
    def apply(self, sim, firing):
        sim.learner.teach(sim.state, firing.agents, "tabula")


def test_a_run_waits_for_a_users_event_before_it_settles(play):
    event = Amnesia(at_game=2000, who=Who(count=3))
    results = play(small(learner=Naming(), world=None, events=[event], games=10**6))
    assert stored(results, "events")["kind"].to_list() == ["Amnesia"]
    assert 2000 < results.summary["games"] < 3000


@pytest.mark.parametrize(
    ("event", "settings", "message"),
    [
        (SensorFailure(at_game=3000), {}, "never fire"),
        (SensorFailure(at_time=10_000), {}, "never fire"),
        (SensorFailure(at_game=10_000), {"games": None, "duration": 10}, "never fire"),
        (SensorFailure(at_game=9, until_game=9), {}, "until_game"),
        (SensorFailure(at_game=9, who=Who(fraction=0.01)), {}, "selects nobody"),
        (SensorFailure(at_game=9, who=Who(count=7)), {}, "only 6"),
        (SensorFailure(at_game=9, who=Who(labels=["zed"])), {}, "zed"),
        (SensorFailure(at_game=9, who=Who(community="north")), {}, "north"),
        (SensorFailure(at_game=9, sensors=5), {}, "only 4"),
        (SensorFailure(at_game=9, sensors=["A"]), {}, "Did you mean 'a'"),
        (SensorFailure(at_game=9), {"learner": Naming(), "world": None}, "does not apply"),
        (Commit(at_game=9, word="yes"), {}, "cannot be given a word"),
        (SwitchWorld(at_game=9, world=Table(path="absent.csv")), {}, "absent.csv"),
    ],
)
def test_an_event_that_cannot_work_is_refused_before_the_run(
    event, settings, message, play, tmp_path
):
    with pytest.raises(InputError, match=f"events.0.*{message}"):
        play(small(events=[event], **settings))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_a_run_stops_once_its_metric_has_held(engine, play):
    whole = log(play(small(games=12_000)))
    rates = (whole["outcome"] == "success").to_numpy().reshape(-1, 200).mean(axis=1) >= 0.75
    expected = next(end for end in range(3, 61) if rates[end - 3 : end].all()) * 200
    stop = Stop(above=0.75, window="100 per agent")
    results = play(small(games=12_000, window=200, stop=stop, engine=engine))
    assert (results.summary["ended"], results.summary["games"]) == ("stop", expected)
    assert_frame_equal(log(results), whole[:expected])


def test_the_folder_says_which_sensors_each_agent_cannot_read(play):
    sensors = Sensors(groups=[SensorGroup(who=Who(labels=["0"]), names=["a", "b", "c"])])
    failure = SensorFailure(at_game=10, sensors=["c", "d"], who=Who(labels=["0", "2"]))
    assert play(small(sensors=sensors, events=[failure], games=20)).unsensed().rows() == [
        ("0", "c", True),
        ("0", "d", False),
        ("2", "c", True),
        ("2", "d", True),
    ]


def test_a_default_that_a_subclass_sets_counts_as_given(play):
    class Storm(ChangeChannel):
        at_game: int = 10
        loss: float = 1.0

    class Timed(Storm):
        at_time: float = 5.0

    outcomes = log(play(small(events=[Storm()], games=30)))["outcome"]
    assert "lost" not in outcomes[:10].to_list()
    assert "lost" in outcomes[10:].to_list()
    with pytest.raises(ValueError, match="one of `at_game` and `at_time`"):
        Timed()


def test_a_sensor_that_an_agent_lacks_is_no_more_exact_than_its_own():
    senses = Engine(small(sensors=Sensors(count=2, noise=0.25, shift=0.1))).sim.senses
    assert senses.owned.values.sum() == 6 * 2
    assert (senses.noise.values == 0.25).all()
    assert senses.shift.values.all()
