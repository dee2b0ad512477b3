"""A learner's own measures and its time of consensus, against a replay of the log."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import UNKNOWN, Learner
from sim import (
    Channel,
    InputError,
    LearningOff,
    Newcomers,
    Record,
    RemoveAgents,
    Scenario,
    Stop,
    When,
    Who,
    fork,
    resume,
    run,
    sweep,
)
from topology import Communities, Full


class Copier(Learner):
    """The listener takes the speaker's word. Even agents start with 0, and odd ones with 1."""

    default_world = None
    main_measures = ("share",)

    def start(self, setup):
        return {"word": np.arange(setup.agents) % 2, "heard": np.zeros(setup.agents)}

    def speak(self, state, turn):
        return state["word"][turn.agent]

    def interpret(self, state, turn, word):
        return 0 if state["word"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        if not turn.speaking:
            state["word"][turn.agent] = word
            state["heard"][turn.agent] -= 0.5

    def observe(self, state):
        return {"share": state["word"].mean(), "heard": state["heard"], "says": state["word"] == 1}


class Settling(Copier):
    def settled(self, state):
        return state["word"].min() == state["word"].max()


class CompiledSettling(Settling):
    compiled = True


def scenario(**changes):
    settings = {"learner": Copier(), "topology": Full(agents=10), "games": 300, "window": 20}
    return Scenario(**settings | {"test_games": 0, "events": [Record(every=50)]} | changes)


def play(folder, **changes):
    return run(scenario(**changes), folder, report=False)


def heard(results, game):
    listeners = results.games().collect()["listener"][:game]
    return -0.5 * np.bincount(listeners, minlength=results.agents().height)


def test_records_hold_the_state_and_change_no_log(tmp_path):
    results, plain = play(tmp_path / "a"), play(tmp_path / "b", events=[])
    assert_frame_equal(results.games().collect(), plain.games().collect())
    seen = results.observations()
    assert seen.columns == ["game", "time", "name", "agent", "value"]
    assert seen.filter(name="share")["game"].to_list() == list(range(0, 301, 50))
    assert seen.filter(name="share")["agent"].null_count() == 7
    assert seen.filter(name="heard", game=150)["value"].to_list() == heard(results, 150).tolist()
    assert_frame_equal(plain.observations(), seen.filter(game=300))
    assert plain.table()["observed.heard"].item() == -15
    curves = results.curves()
    assert curves["heard"].to_list() == [-0.05 * (game // 50 * 50) for game in curves["game"]]
    assert results.time_to(-5, "heard", below=True)["game"].item() == 100
    with pytest.raises(InputError, match="add the event Record"):
        plain.time_to(-5, "heard", below=True)


def test_groups_have_their_means_and_those_who_left_do_not_count(tmp_path):
    events = [Record(every=50), RemoveAgents(at_game=120, who=Who(count=3))]
    results = play(
        tmp_path, topology=Communities(communities=2, agents=5, travellers=1), events=events
    )
    agents = results.agents().with_columns(truth=heard(results, 200))
    there = agents.filter(pl.col("left_game").is_null())
    assert results.curves().filter(game=200)["heard"].item() == pytest.approx(there["truth"].mean())
    for row in results.curves(by="community").filter(game=200).rows(named=True):
        assert row["heard"] == pytest.approx(
            there.filter(community=row["community"])["truth"].mean()
        )
    each = results.curves(by="agent").filter(game=200).drop_nulls("heard")
    assert each.select("agent", "heard").rows() == there.select("label", "truth").rows()
    drawn = results.animate(by="heard").frame.filter(game=200)
    assert drawn.select("agent", "value").rows() == there.select("label", "truth").rows()


@pytest.mark.slow
def test_main_measures_lead_the_report_and_the_plot(tmp_path):
    results = run(scenario(), tmp_path)
    share = results.summary["observed"]["share"]
    assert f"At the end, share is {share:g}." in (tmp_path / "report.html").read_text("utf-8")
    assert [axes.get_ylabel() for axes in results.plot().axes] == ["share", "communicative success"]
    assert results.plot(metrics=["heard"]).axes[0].get_ylim()[0] < -15


def test_a_curve_ends_where_recording_does(tmp_path):
    curves = play(tmp_path, events=[Record(every=20, until_game=100)]).curves()
    assert curves.filter(pl.col("game").is_between(130, 290))["heard"].count() == 0


def test_rules_watch_measures(tmp_path):
    event = Newcomers(count=1, when=When(metric="heard", below=-2, window=10))
    results = play(tmp_path, events=[event], stop=Stop(metric="heard", below=-5, window=10))
    assert results.events()["game"].to_list() == [40]
    assert results.summary["games"] == 110
    with pytest.raises(InputError, match=r"stop\.metric: there is no 'herd'.*heard"):
        play(tmp_path / "b", stop=Stop(metric="herd", below=-5, window=10))


def test_a_rule_watches_the_mean_of_its_agents(tmp_path):
    stop = Stop(metric="heard", below=-5, window=1, who=Who(labels=[3]))
    listeners = play(tmp_path, stop=stop).games().collect()["listener"]
    assert (listeners[-1], (listeners == 3).sum()) == (3, 10)
    with pytest.raises(InputError, match="whole population"):
        play(tmp_path / "b", stop=stop.model_copy(update={"metric": "share"}))


@pytest.mark.slow
def test_recovery_follows_a_measure_in_each_group(tmp_path):
    deaf = LearningOff(at_game=100, who=Who(labels=[0, 1]))
    conditions = {"control": {}, "deaf": {"events": [Record(every=50), deaf]}}
    results = sweep(scenario(), tmp_path, seeds=1, conditions=conditions, jobs=1)
    control = results.one(condition="control")
    found = results.recovery(metric="heard", by="hit")
    frozen = heard(control, 100)[:2].mean()
    assert found.filter("hit")["lowest", "highest"].row(0) == pytest.approx((frozen, frozen))
    assert found.filter(hit=False)["dip"].item() == 0
    with pytest.raises(InputError, match="whole population"):
        results.recovery(metric="share", by="hit")


def test_records_survive_resumes_and_forks(tmp_path):
    changes = {"channel": Channel(latency=0.3)}
    whole = play(tmp_path / "whole", **changes).observations()
    play(tmp_path / "part", games=130, **changes)
    forked = fork(tmp_path / "part", tmp_path / "fork", scenario=scenario(**changes), report=False)
    assert_frame_equal(forked.observations(), whole)
    resumed = resume(tmp_path / "part", scenario(**changes), report=False)
    assert_frame_equal(resumed.observations(), whole)


@pytest.mark.slow
def test_light_sweeps_keep_the_same_values(tmp_path):
    whole, light = (
        sweep(scenario(learner=Settling()), tmp_path / keep, seeds=3, keep=keep, jobs=1)
        for keep in ("all", "curves")
    )
    assert_frame_equal(light.curves(), whole.curves())
    names = ["observed.share", "observed.heard", "consensus_game"]
    assert_frame_equal(light.table()[names], whole.table()[names])


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (0.5, "must return a dict"),
        ({"x": "high"}, "is 'high'"),
        ({"x": np.zeros(3)}, "each of the 10 agents"),
        ({"x": np.inf}, "infinite"),
        ({"success": 1}, "already have"),
        ({"a.b": 1}, "no name"),
        ({"x": 1}, "main_measures has 'share'"),
    ],
)
def test_bad_measures_are_refused(tmp_path, given, complaint):
    class Bad(Copier):
        def observe(self, state):
            return given

    with pytest.raises(InputError, match=complaint):
        play(tmp_path, learner=Bad())


def test_observing_cannot_change_the_state(tmp_path):
    class Sorting(Copier):
        def observe(self, state):
            state["word"].sort()

    with pytest.raises(InputError, match=r"Sorting\.observe: .*read-only"):
        play(tmp_path, learner=Sorting())


def agreed_since(results):
    words, since = np.arange(10) % 2, None
    for game, listener, word in results.games().collect()["game", "listener", "word"].rows():
        words[listener] = word
        since = None if words.min() != words.max() else since or game + 1
    return since


@pytest.mark.parametrize("pending", [False, True])
def test_any_settled_gives_the_time_of_consensus(tmp_path, pending):
    events = [Record(every=7), *([Record(at_game=900)] if pending else [])]
    results = play(tmp_path, learner=Settling(), games=1000, events=events)
    assert results.summary["ended"] == "settled"
    assert results.summary["consensus_game"] == agreed_since(results) < 900
    short = play(tmp_path / "short", learner=Settling(), games=5, events=[]).table()
    assert short["consensus_game", "consensus_game_at_least"].row(0) == (None, 5)


@pytest.mark.slow
@pytest.mark.parametrize("latency", [0, 0.4])
@pytest.mark.parametrize("events", [[], [Newcomers(at_game=600, count=2), Record(at_game=3000)]])
def test_both_paths_agree(tmp_path, latency, events):
    for seed in range(3):
        blocks, messages = (
            play(
                tmp_path / f"{engine}{seed}",
                learner=CompiledSettling(),
                games=5000,
                seed=seed,
                engine=engine,
                channel=Channel(latency=latency),
                events=[Record(every=250), *events],
            )
            for engine in ("auto", "messages")
        )
        assert blocks.summary["engine"] == "blocks"
        assert blocks.summary["consensus_game"] == messages.summary["consensus_game"] > 0
        assert_frame_equal(blocks.observations(), messages.observations())
        assert_frame_equal(blocks.games().collect(), messages.games().collect())
