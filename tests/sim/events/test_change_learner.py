"""`ChangeLearner`: who gets which settings when, and what is refused."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from learning import BestResponse, Grounded, Learner, Naming, Neural
from sim import (
    ChangeLearner,
    Channel,
    InputError,
    LearnerGroup,
    Newcomers,
    Scenario,
    Turnover,
    Who,
    fork,
    resume,
    run,
    sweep,
)
from topology import Full


class Announcer(Learner):
    """Says its setting, so that the log shows it."""

    default_world = None
    says: int = 0
    room: int = 1
    loud: bool = False
    enough: int = 10**9

    def start(self, setup):
        return {"heard": np.zeros((setup.agents, self.room), np.int64)}

    def speak(self, state, turn):
        return self.says

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        state["heard"][turn.agent, 0] += 1

    def settled(self, state):
        return state["heard"][0, 0] >= self.enough


class CompiledAnnouncer(Announcer):
    compiled = True


def scenario(*events, learner=Announcer, **changes):
    settings = {"topology": Full(agents=6), "games": 600, "test_games": 0} | changes
    return Scenario(learner=learner(), events=events, **settings)


def games(scenario, out=None):
    return run(scenario, out, report=False).games().collect()


def says(value, **moment):
    return ChangeLearner(settings={"says": value}, **moment)


@pytest.mark.parametrize(
    "learner", [Announcer, pytest.param(CompiledAnnouncer, marks=pytest.mark.slow)]
)
def test_overlapping_and_gradual_changes_give_each_agent_its_settings(learner):
    played = games(
        scenario(
            says(200, at_game=100, over_games=100, until_game=400),
            says(7, at_game=150, until_game=500, who=Who(labels=["1"])),
            Newcomers(at_game=250),
            learner=learner,
            learner_groups=[LearnerGroup(who=Who(labels=["0"]), settings={"says": 100})],
        )
    )
    for game, speaker, word in played.select("game", "speaker", "word").rows():
        own = 100 if speaker == 0 else 0
        if 100 <= game < 400:
            own += (200 - own) * min(game - 100, 100) // 100
        assert word == (7 if speaker == 1 and 150 <= game < 500 else own), (game, speaker)


def test_repeats_add_up_and_a_successor_inherits():
    events = says(3, every=100, who=Who(count=1)), Turnover(at_game=550, who=Who())
    results = run(scenario(*events), report=False)
    hit = results.events().filter(kind="change-learner").select("game", "agents").rows()
    for game, speaker, word in results.games().collect().select("game", "speaker", "word").rows():
        assert word == 3 * any(at <= game and str(speaker % 6) in agents for at, agents in hit)


def test_a_setting_of_the_whole_population_changes_for_all():
    assert len(games(scenario(ChangeLearner(at_game=200, settings={"enough": 1})))) == 200


CHANGES = [
    (Naming, {"beta": 0.2}),
    (BestResponse, {"memory": 3}),
    pytest.param(Grounded, {"score_reward": 0.4, "initial_sd": 0.1}, marks=pytest.mark.slow),
    pytest.param(Neural, {"epochs": 2}, marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("learner", "settings"), CHANGES)
def test_a_change_at_the_start_equals_a_group(learner, settings):
    who, size = Who(labels=["0", "1", "2", "3", "4"]), {"games": 2500, "topology": Full(agents=10)}
    changed = games(
        scenario(ChangeLearner(at_game=0, settings=settings, who=who), learner=learner, **size)
    )
    group = LearnerGroup(who=who, settings=settings)
    assert_frame_equal(changed, games(scenario(learner=learner, learner_groups=[group], **size)))
    assert not changed.equals(games(scenario(learner=learner, **size)))


@pytest.mark.parametrize(("learner", "settings"), CHANGES)
def test_paths_and_resumes_agree_with_games_under_way(learner, settings, tmp_path):
    change = ChangeLearner(
        at_game=300, over_games=900, until_game=1400, settings=settings, who=Who(fraction=0.5)
    )
    whole = scenario(change, learner=learner, games=1600, channel=Channel(latency=0.5))
    expected = games(whole)
    games(whole.changed({"games": 700}), tmp_path)
    assert_frame_equal(resume(tmp_path, games=1600, report=False).games().collect(), expected)
    if learner is not Neural:
        assert_frame_equal(games(whole.changed({"engine": "messages"})), expected)


def test_a_fork_can_change_the_learner(tmp_path):
    slower = {"settings": {"beta": 0.1}}
    base = scenario(learner=Naming, topology=Full(agents=40), games=200)
    games(base, tmp_path / "parent")
    changes = {"games": 600, "events": [ChangeLearner(at_game="fork", **slower)]}
    child = fork(tmp_path / "parent", tmp_path / "child", changes=changes, report=False)
    straight = base.changed({"games": 600, "events": [ChangeLearner(at_game=200, **slower)]})
    assert_frame_equal(child.games().collect(), games(straight))


def test_light_runs_do_not_inherit_a_change(tmp_path):
    change = ChangeLearner(at_game=50, settings={"beta": 0.3})
    base = scenario(change, learner=Naming, topology=Full(agents=12), games=5000)
    light = sweep(base, tmp_path, seeds=[1, 2, 3], keep="summary", jobs=1, report=False).table()
    whole = [run(base.changed({"seed": seed}), report=False).table() for seed in (1, 2, 3)]
    assert light["consensus_game"].to_list() == [each["consensus_game"][0] for each in whole]


@pytest.mark.parametrize(
    ("learner", "change", "reason"),
    [
        (Announcer, {"settings": {"room": 2}}, "room cannot change during a run"),
        (Naming, {"settings": {"preset": "tea"}}, "preset cannot change during a run"),
        (Grounded, {"settings": {"sigmoid_slope": 1}}, "sigmoid_slope cannot change"),
        (Neural, {"settings": {"vocabulary": 3}}, "vocabulary cannot change"),
        (Naming, {"settings": {"bet": 1}}, "no setting 'bet'"),
        (Naming, {"settings": {"beta": 2}}, "beta"),
        (Announcer, {"settings": {"loud": True}, "over_games": 9}, "cannot move gradually"),
        (Announcer, {"settings": {"enough": 1}, "who": Who(count=1)}, "whole population"),
    ],
)
def test_what_cannot_change_is_refused_beforehand(learner, change, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        games(scenario(ChangeLearner(at_game=500, **change), learner=learner), tmp_path / "run")
    assert not (tmp_path / "run").exists()
