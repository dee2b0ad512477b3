"""Users' own SimPy processes."""

import gc
import itertools
import signal

import polars as pl
import pytest
import simpy
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, stored

from learning import Naming
from sim import (
    Channel,
    Evaluate,
    Event,
    InputError,
    Interrupted,
    LearningOff,
    SensorFailure,
    Turnover,
    When,
    Who,
    explain,
    fork,
    resume,
    run,
    start,
    sweep,
)

SLOW = Channel(latency=0.5, distribution="exponential", loss=0.05)


class Note(Event):
    """Puts a process's observation into the log."""

    text: str

    def apply(self, sim, firing):
        return self.text


def notes(results):
    return stored(results, "events").filter(kind="Note")


def watcher(sim):
    while True:
        yield sim.env.timeout(80)
        recent = sim.recent_games()
        sim.fire(Note(text=f"{sim.game} {len(recent)} {(recent['outcome'] == 'success').sum()}"))


def storm(sim):
    yield sim.when(When(above=0.4, window=200)) | sim.env.timeout(1000)
    while True:
        sim.fire(SensorFailure(sensors=2, who=Who(count=2), for_games=120))
        yield sim.env.timeout(sim.random("storm").exponential(40))
        sim.fire(Turnover())


@pytest.mark.parametrize("engine", ["auto", "messages"])
@pytest.mark.parametrize("channel", [Channel(), SLOW])
def test_a_process_sees_the_state_at_its_moment_and_changes_nothing(play, engine, channel):
    scenario = small(engine=engine, channel=channel)
    watched = play(scenario.changed({"processes": [watcher]}))
    games, expected = log(watched), []
    assert_frame_equal(games, log(play(scenario)), check_exact=True)
    for now in range(80, int(games["time"][-1]), 80):
        started = games.filter(pl.col("time") < now)
        ended = started.tail(1000).filter(pl.col("time") + pl.col("duration") < now)
        expected.append(f"{len(started)} {len(ended)} {(ended['outcome'] == 'success').sum()}")
    assert notes(watched)["detail"].to_list() == expected


def workshop(sim):
    """Two jobs share one mechanic, and the second is called off while it works."""
    env, mechanic = sim.env, simpy.Resource(sim.env)

    def job(name):
        with mechanic.request() as turn:
            yield turn
            try:
                yield env.timeout(10) & env.timeout(30)
                sim.fire(Note(text=f"{name} done"))
            except simpy.Interrupt as interrupt:
                sim.fire(Note(text=f"{name} {interrupt.cause}"))

    _, second = env.process(job("first")), env.process(job("second"))
    yield env.timeout(45)
    second.interrupt("called off")


def test_resources_conditions_and_interrupts_work(play):
    rows = notes(play(small(processes=[workshop]))).select("time", "detail").rows()
    assert rows == [(30, "first done"), (45, "second called off")]


def test_waiting_for_a_rule_equals_a_trigger(play):
    rule = When(above=0.5, window=200)

    def wait(sim):
        value = yield sim.when(rule)
        sim.fire(Note(text=str(value)))

    noted = notes(play(small(processes=[wait])))
    triggered = play(small(events=[Note(when=rule, text="")]))
    game = notes(triggered)["game"].item()
    assert noted["game"].item() == game
    assert (
        float(noted["detail"].item())
        == (log(triggered)[game - 200 : game]["outcome"] == "success").mean()
    )


def test_both_engines_resumes_and_explain_agree(play, interrupt):
    scenario = small(
        processes=[storm, watcher], channel=SLOW, events=[Evaluate(every=700, games=50)]
    )
    whole = play(scenario)
    assert stored(whole, "events").filter(kind="turnover").height > 3
    assert_same_run(whole, play(scenario.changed({"engine": "messages"})), but=["engine"])
    assert_same_run(whole, resume(interrupt(scenario, at=[400, 1777]), scenario, report=False))
    short = play(scenario.changed({"games": 1500})).folder
    assert_same_run(whole, resume(short, scenario, report=False))
    assert not explain(short, 2000, scenario).warning


class Kindle(Event):
    def apply(self, sim, firing):
        sim.env.process(watcher(sim))


def test_a_process_that_an_event_starts_sees_its_moment_and_survives_a_resume(play, interrupt):
    scenario = small(events=[Kindle(at_time=1)])
    whole = play(scenario)
    first = notes(whole)["detail"][0]
    assert int(first.split()[0]) == (log(whole)["time"] < 81).sum()
    assert_same_run(whole, resume(interrupt(scenario, at=[900]), scenario, report=False))


def test_forks_carry_a_process_on_and_may_add_one(play, tmp_path):
    scenario = small(processes=[storm], channel=SLOW)
    short = scenario.changed({"games": 1000})
    parent = play(short).folder
    same = fork(parent, tmp_path / "same", {"games": 3000}, scenario=short, report=False)
    assert_same_run(play(scenario), same)
    changes = {"seed": 7, "processes": [storm, watcher], "events": [LearningOff(at_game=2500)]}
    arm = scenario.changed(changes)
    whole = fork(
        parent, tmp_path / "whole", changes | {"games": 3000}, scenario=short, report=False
    )
    assert notes(whole)["time"][0] == pytest.approx(log(whole)["time"][999] + 80)
    half = fork(parent, tmp_path / "half", changes | {"games": 2600}, scenario=short, report=False)
    assert_same_run(whole, resume(half.folder, arm, report=False))
    with pytest.raises(InputError, match="keep it in `processes`"):
        fork(parent, tmp_path / "none", {"games": 3000, "processes": []}, scenario=short)


def test_a_process_may_begin_at_a_fork_of_a_run_without_one(play, tmp_path):
    parent, changes = play(small(games=1000, channel=SLOW)).folder, {"processes": [storm]}
    whole = fork(parent, tmp_path / "whole", changes | {"games": 3000}, report=False)
    half = fork(parent, tmp_path / "half", changes | {"games": 2000}, report=False)
    assert_same_run(whole, resume(half.folder, small(channel=SLOW, **changes), report=False))


def test_a_sweep_plays_processes_as_single_runs_do(play, tmp_path):
    scenario = small(processes=[storm], games=1500)
    swept = sweep(scenario, tmp_path / "sweep", seeds=2, jobs=1, report=False)
    assert_same_run(swept.runs()[1], play(scenario.changed({"seed": 2})))


def test_an_exception_names_the_users_line(play):
    def broken(sim):
        yield sim.env.timeout(5)
        {}["missing"]

    line = broken.__code__.co_firstlineno + 2
    with pytest.raises(InputError, match=rf"test_processes.py, line {line}, .*broken: KeyError"):
        play(small(processes=[broken]))
    with pytest.raises(InputError, match="not a SimPy process"):
        play(small(processes=[lambda sim: None]))


CALLS = itertools.count()


def forgetful(sim):
    yield sim.env.timeout(1 + 20 * next(CALLS))
    sim.fire(LearningOff())
    yield sim.env.timeout(1e6)


def test_a_process_that_does_not_repeat_is_found_out(play):
    scenario = small(processes=[forgetful], games=500)
    with pytest.raises(InputError, match="does not repeat"):
        resume(play(scenario).folder, scenario, games=900)


@pytest.mark.parametrize("moment", [{"at_game": 500}, {"at_time": 50}, {}])
def test_a_signal_stops_an_evaluation_and_the_run_resumes_exactly(
    play, tmp_path, monkeypatch, moment
):
    from sim.games import evaluation

    events = [Turnover(**moment or {"at_game": 9}), Evaluate(games=20_000, **moment)]
    scenario, blocks, start = small(events=events), [], evaluation.GameSampler.start

    def signalling(self, *arguments):
        if self._split == "test":
            blocks.append(signal.raise_signal(signal.SIGTERM))
        return start(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(evaluation.GameSampler, "start", signalling)
        with pytest.raises(Interrupted):
            run(scenario, tmp_path / "stopped", report=False)
    assert len(blocks) == 1
    assert list((tmp_path / "stopped" / "checkpoints").iterdir())
    assert_same_run(play(scenario), resume(tmp_path / "stopped", report=False))


class Dice(Event):
    def apply(self, sim, firing):
        return str(sim.random("dice").random())


def test_a_named_source_of_chance_goes_on_after_a_resume(play, interrupt):
    scenario = small(events=[Dice(every=500)])
    assert_same_run(play(scenario), resume(interrupt(scenario, at=[1200]), scenario, report=False))


def failing(env):
    yield env.timeout(1)
    raise KeyError("slip")


def defuse(event):
    event.defused = True


HANDLING = {
    "nothing": lambda env, process: None,
    "defused": lambda env, process: defuse(process),
    "a callback that defuses": lambda env, process: process.callbacks.append(defuse),
    "a callback that only looks": lambda env, process: process.callbacks.append(repr),
    "a defused condition": lambda env, process: defuse(process | env.timeout(3)),
    "a condition that is over": lambda env, process: process | env.timeout(0.5),
}


@pytest.mark.parametrize("handling", HANDLING)
def test_a_failure_ends_the_run_just_when_it_would_end_plain_simpy(handling, play):
    def model(env):
        HANDLING[handling](env, env.process(failing(env)))
        yield env.timeout(5)

    scenario, plain = small(games=100, processes=[lambda sim: model(sim.env)]), simpy.Environment()
    plain.process(model(plain))
    try:
        plain.run()
    except KeyError:
        with pytest.raises(InputError, match="in the process failing: KeyError"):
            play(scenario)
    else:
        assert play(scenario).summary["games"] == 100


@pytest.mark.parametrize("rule", [None, When(above=0.99, window=2000)])
def test_a_callback_outlasts_its_process_consensus_and_a_resume(rule, play):
    def leave_a_callback(sim):
        event = sim.when(rule) if rule else sim.env.timeout(400)
        event.callbacks.append(lambda _: sim.fire(Note(text="called")))
        yield sim.env.timeout(0)

    scenario = small(learner=Naming(), world=None, games=9000, processes=[leave_a_callback])
    whole = play(scenario)
    assert (notes(whole).height, whole.summary["ended"]) == (1, "settled")
    assert notes(whole)["game"].item() >= 2000
    short = play(scenario.changed({"games": 1000})).folder
    assert_same_run(whole, resume(short, scenario, report=False))


def test_rules_that_nobody_waits_for_are_not_watched(tmp_path):
    def impatient(sim):
        while True:
            yield sim.when(When(metric="lost", above=0.5, window=100)) | sim.env.timeout(1)

    with start(small(processes=[impatient]), tmp_path / "live") as live:
        assert live.run(2000).now > 300
        assert len(live._engine._watches.active) <= 3


@pytest.mark.parametrize("polls", [False, True])
def test_a_rule_that_a_process_keeps_is_watched_between_its_waits(polls, play):
    rule = When(above=0.5, window=200)

    def patient(sim):
        held = sim.when(rule)
        while not held.processed:
            sim.when(When(metric="lost", above=0.5, window=100))
            gc.collect(0)
            yield sim.env.timeout(5) if polls else held | sim.env.timeout(5)
        sim.fire(Note(text=str(held.value)))

    triggered = play(small(events=[Note(when=rule, text="")]))
    game, noted = notes(triggered)["game"].item(), notes(play(small(processes=[patient])))
    won = log(triggered)[game - 200 : game]["outcome"] == "success"
    assert float(noted["detail"].item()) == won.mean()
    assert noted["game"].item() >= game if polls else noted["game"].item() == game
