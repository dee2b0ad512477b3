"""Events that react to the run, last for a while, or change something gradually."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, stored

from learning import Learner, Naming
from sim import (
    ChangeChannel,
    ChangeSensors,
    Channel,
    Commit,
    CutEdges,
    Event,
    InputError,
    LearningOff,
    Scenario,
    SensorFailure,
    Stop,
    Turnover,
    When,
    Who,
    fork,
    resume,
)
from topology import Blocks, Full

RULE = When(above=0.6, window=300)


def first_hold(games, start=0):
    """The rule, worked out from the log: three windows of 100 games on end."""
    won = (games["outcome"] == "success").to_numpy()
    ends = range(start + 300, len(won), 100)
    return next(
        n for n in ends if all(won[k - 100 : k].mean() >= 0.6 for k in (n, n - 100, n - 200))
    )


@pytest.mark.parametrize("armed", [None, 2050])
def test_a_run_equals_its_control_until_its_trigger_fires(play, armed):
    control = log(play(small(window=100)))
    hit = play(small(window=100, events=[SensorFailure(when=RULE, at_game=armed, sensors=3)]))
    game = first_hold(control, armed or 0)
    assert stored(hit, "events")["game"].to_list() == [game]
    assert_frame_equal(log(hit)[:game], control[:game])
    assert not log(hit)[game:].equals(control[game:])


def test_a_duration_counts_from_the_firing_in_either_unit(play):
    events = [
        LearningOff(name="games", when=RULE, for_games=250),
        LearningOff(name="time", when=RULE, for_time=12.5),
        LearningOff(name="mixed", at_time=20, for_games=70),
        Turnover(name="repeats", at_game=2500, every=30, for_games=100),
    ]
    rows = stored(play(small(window=100, events=events)), "events")
    spans = {name: rows.filter(name=name) for name in ("games", "time", "mixed", "repeats")}
    assert spans["games"]["game"].diff()[1] == 250
    assert spans["time"]["time"].diff()[1] == pytest.approx(12.5)
    assert spans["mixed"]["game"].diff()[1] == 70
    assert spans["repeats"]["game"].to_list() == [2500, 2530, 2560, 2590]


def test_a_trigger_on_a_gauge_keeps_a_settled_run_going(play):
    agreed = When(metric="distinct_words", below=1, window=1000)
    shock = Commit(when=agreed, who=Who(count=10), word="chai")
    results = play(
        Scenario(learner=Naming(), topology=Full(agents=30), events=[shock], test_games=0)
    )
    assert results.summary["ended"] == "settled"
    assert set(results.lexicons()["form"]) == {"chai"}


def test_a_trigger_that_never_holds_is_named(play):
    results = play(small(games=500, events=[LearningOff(when=When(above=1, window=400))]))
    assert "When(above=1.0, window=400) never held" in results.summary["notices"][-1]
    with pytest.raises(InputError, match="must hold for 10,000 games"):
        play(small(events=[LearningOff(when=When(above=0.5))]))


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({}, "say when it happens"),
        ({"when": {"metric": "sucess", "above": 0.5}}, "Did you mean 'success'"),
        ({"when": {"above": 0.5}, "until_game": 9}, "for_games"),
        ({"at_game": 1, "until_game": 9, "for_time": 3}, "give one of"),
        ({"at_game": "spoon"}, "whole number of games"),
    ],
)
def test_an_unclear_moment_is_refused(event, message):
    with pytest.raises(InputError, match=message):
        Scenario.of({"events": [{"kind": "learning-off", **event}]})


def test_latency_rises_in_a_straight_line_and_is_undone(play):
    ramp = ChangeChannel(at_game=1000, latency=2, over_games=1000, until_game=2500)
    scenario = small(learner=Naming(stop_at_consensus=False), world=None, events=[ramp])
    results = play(scenario.changed({"channel.latency": 1}))
    game = np.arange(3000)
    expected = np.where(game < 2500, 1 + ((game - 1000) // 10 / 100).clip(0, 1), 1)
    assert log(results)["duration"].to_numpy() == pytest.approx(3 * expected)
    assert stored(results, "events")["phase"].to_list() == ["start", "end"]


class Meter(Learner):
    """Notes what agent 0 reads of the topic on its first sensor."""

    def start(self, setup):
        return {"read": np.full(3000, np.nan)}

    def speak(self, state, turn):
        if turn.agent == 0 and turn.speaking and turn.learning:
            state["read"][turn.game] = turn.percepts[turn.topic, 0]
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass

    def tables(self, state, agents):
        return {"read": pl.DataFrame({"value": state["read"]})}


def errors(play, *events):
    read = [
        stored(play(small(learner=Meter(), topology=Full(agents=2), events=listed)), "read")[
            "value"
        ]
        for listed in (events, ())
    ]
    return (read[0] - read[1]).to_numpy()


def test_calibration_drifts_in_a_straight_line(play):
    drift = errors(play, ChangeSensors(at_game=500, shift=0.5, over_games=2000))
    way = ((np.arange(3000) - 500) // 20 / 100).clip(0, 1)
    seen = ~np.isnan(drift)
    assert abs(drift[seen][-1]) > 0.01
    assert drift[seen] == pytest.approx(way[seen] * drift[seen][-1], abs=1e-5)


def test_noise_is_normal_with_the_given_spread(play):
    from scipy.stats import kstest

    noise = errors(play, ChangeSensors(at_game=0, noise=0.2))
    noise = noise[~np.isnan(noise)]
    assert kstest(noise / 0.2, "norm").pvalue > 0.01
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.1


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_triggers_and_ramps_resume_exactly(play, interrupt, engine):
    events = [
        ChangeSensors(when=When(above=0.4, window=200), noise=0.05, over_time=90, for_games=900),
        ChangeChannel(at_game=300, loss=0.2, latency=1, who=Who(count=2), over_games=700),
    ]
    scenario = small(window=100, events=events, engine=engine)
    folder = interrupt(scenario, at=[150, 555, 1234])
    assert_same_run(play(scenario), resume(folder, report=False))


def test_an_arm_acts_at_its_fork_wherever_the_burn_in_stopped(play, tmp_path):
    arm = {"events": [SensorFailure(at_game="fork", for_games=100)], "stop": None, "games": 3000}
    ends = []
    for seed in 1, 2, 3:
        parent = play(small(seed=seed, window=100, stop=Stop(above=0.6, window=300)))
        ends.append(end := parent.summary["games"])
        forked = fork(parent.folder, tmp_path / f"arm-{seed}", arm, report=False)
        assert stored(forked, "events")["game"].to_list() == [end, end + 100]
    assert len(set(ends)) > 1


def test_one_slow_message_does_not_hold_a_stopping_rule_still(play):
    results = play(
        Scenario(
            learner=Naming(stop_at_consensus=False),
            topology=Full(agents=100),
            channel=Channel(latency=1, distribution="lognormal", sigma=3),
            stop=Stop(below=0.5, window=20_000),
            games=100_000,
            test_games=0,
        )
    )
    assert results.summary["ended"] == "length"
    assert results.summary["train"]["success"] > 0.95


@pytest.mark.slow
def test_frequent_repeats_do_not_end_a_run_whose_edges_are_due_back(play):
    events = [CutEdges(at_time=10, until_time=210), Turnover(at_time=0, every=0.01)]
    results = play(small(learner=Naming(), world=None, games=100, test_games=0, events=events))
    assert (results.summary["ended"], results.summary["games"]) == ("length", 100)
    assert results.summary["time"] > 210


class Reader(Event):
    """Counts each game that it is shown."""

    reads_games = True

    def apply(self, sim, firing):
        seen = firing.memory.setdefault("seen", np.zeros(3000, int))
        seen[firing.games.game] += 1
        return f"{seen.max()} {seen[: sim.game - 200].sum()}"


def test_an_event_reads_each_game_once_when_it_has_ended(play, interrupt):
    scenario = small(events=[Reader(every=500)], channel=Channel(latency=1, distribution="uniform"))
    whole = play(scenario)
    details = [f"1 {game - 200}" for game in range(500, 3000, 500)]
    assert stored(whole, "events")["detail"].to_list() == details
    assert_same_run(whole, resume(interrupt(scenario, at=[1250]), scenario, report=False))


def durations(results):
    homes = stored(results, "agents")["community"]
    games = log(results)
    across = homes.gather(games["speaker"]) != homes.gather(games["listener"])
    return games.with_columns(pl.col("duration").round(6), across=across)


def test_a_channel_differs_between_communities_and_for_chosen_agents(play):
    events = [
        ChangeChannel(at_game=1000, until_game=2000, latency=5, across=True),
        ChangeChannel(at_game=1500, latency=7, who=Who(labels=["0"])),
    ]
    scenario = Scenario(
        learner=Naming(stop_at_consensus=False),
        topology=Blocks(agents=12, p_in=1, p_out=0.5),
        channel=Channel(latency=1, latency_across=2),
        events=events,
        games=3000,
        test_games=0,
    )
    games, game = durations(play(scenario)), pl.col("game")
    latency = (
        pl.when(game >= 1500, (pl.col("speaker") == 0) | (pl.col("listener") == 0))
        .then(7)
        .when("across", game.is_between(1000, 1999))
        .then(5)
        .when("across")
        .then(2)
        .otherwise(1)
    )
    assert games.select((pl.col("duration") == 3 * latency).all()).item()
    assert set(games["duration"]) == {3, 6, 15, 21}


def test_edges_have_their_own_latency_and_loss(play):
    import networkx as nx

    graph = nx.Graph([(0, 1, {"latency": 4}), (1, 2, {"loss": 1}), (2, 3, {})])
    results = play(small(learner=Naming(), world=None, topology=graph, channel=Channel(latency=1)))
    games = log(results).with_columns(edge=pl.min_horizontal("speaker", "listener"))
    assert set(games.filter(edge=0)["duration"].round(6)) == {12}
    assert set(games.filter(edge=1)["outcome"]) == {"lost"}
    assert set(games.filter(edge=2)["duration"].round(6)) == {3}


VILLAGES = {"topology": Blocks(agents=30, communities=2, p_in=1, p_out=0.05), "window": 100}


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_a_rule_with_who_watches_only_their_games(play, engine):
    """Half of the games of village 1 are lost, which is well under half of all."""
    outage = ChangeChannel(at_game=300, who=Who(community="1"), loss=0.3)
    rule = {"metric": "lost", "above": 0.55, "window": 200}

    def played(who, **settings):
        events = [outage, LearningOff(when=When(**rule, who=who), name="mark")]
        settings = VILLAGES | {"games": 2000, "test_games": 0, "engine": engine} | settings
        return play(Scenario(learner=Naming(), events=events, **settings))

    folder = played(Who(community="1"))
    members = stored(folder, "agents").filter(community="1")["agent"].implode()
    theirs = log(folder).filter(
        pl.col("speaker").is_in(members) | pl.col("listener").is_in(members)
    )
    shares = theirs.group_by(pl.col("game") // 100, maintain_order=True).agg(
        (pl.col("outcome") == "lost").mean() >= 0.55
    )["outcome"]
    expected = 100 * ((shares & shares.shift()).arg_true()[0] + 1)
    assert stored(folder, "events").filter(name="mark")["game"].to_list() == [expected]
    assert "mark" not in stored(played(Who(community="0")), "events")["name"]
    assert len(log(played(Who(count=0), stop=Stop(**rule, who=Who(community="1"))))) == expected


def test_the_agents_that_a_rule_drew_survive_a_resume(play):
    rule = When(above=0.9, window=300, who=Who(count=3))
    settings = VILLAGES | {"learner": Naming(), "test_games": 0}
    events = [LearningOff(when=rule), Turnover(at_game=50, who=Who(count=2))]
    whole = play(Scenario(games=3000, events=events, **settings))
    assert stored(whole, "events").height == 2
    part = play(Scenario(games=350, events=events, **settings))
    resume(part.folder, games=3000, report=False)
    assert_same_run(part, whole)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"who": Who(community="9")}, "stop.who.community"),
        ({"who": Who(community="1"), "metric": "total_words"}, "whole population"),
    ],
)
def test_a_rule_that_cannot_watch_those_agents_is_refused(play, rule, reason):
    with pytest.raises(ValueError, match=reason):
        play(Scenario(learner=Naming(), games=100, stop=Stop(above=0.9, **rule), **VILLAGES))


def test_a_process_waits_for_the_same_moment_as_a_trigger(play):
    rule = When(metric="inventory", below=1, window=200, who=Who(community="1"))
    settings = VILLAGES | {"learner": Naming(), "games": 5000, "inventory_window": 5}

    def wait(sim):
        yield sim.when(When(metric="inventory", below=1, window=200, who=Who(community="1")))
        sim.fire(LearningOff())

    triggered = play(Scenario(events=[LearningOff(when=rule)], test_games=0, **settings))
    waited = play(Scenario(processes=[wait], test_games=0, **settings))
    theirs = triggered.curves(by="community", every=100).filter(community="1")
    low = theirs["inventory"].fill_null(2) <= 1
    expected = theirs.filter(low & low.shift())["game"][0]
    assert triggered.events()["game"].to_list() == waited.events()["game"].to_list() == [expected]
