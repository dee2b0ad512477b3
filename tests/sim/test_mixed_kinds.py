"""Learners of different kinds in one population."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import (
    NO_WORD,
    UNKNOWN,
    BestResponse,
    Convention,
    Grounded,
    Learner,
    NameGame,
    Naming,
    Neural,
    Vocabulary,
    Voter,
)
from sim import (
    ChangeLearner,
    Channel,
    Commit,
    InputError,
    LearnerGroup,
    Scenario,
    Turnover,
    Who,
    resume,
    run,
    sweep,
)
from topology import Full


class Latest(Convention):
    """Says the word that it last heard, and counts how many it has heard."""

    step: int = 1

    def blank(self, setup):
        return super().blank(setup) | {"heard": np.zeros(setup.agents)}

    def speak(self, state, turn):
        words = state["vocabulary"].words(turn.agent)
        return words[-1] if len(words) > 0 else NO_WORD

    def interpret(self, state, turn, word):
        return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN

    def align(self, state, turn, word, outcome):
        if not turn.speaking:
            state["vocabulary"].add(turn, word, keep=1)
            state["heard"][turn.agent] += self.step

    def observe(self, state):
        return {"heard": state["heard"], "mean_heard": state["heard"].mean()}


class FastLatest(Latest):
    compiled = True


class Peeking(Latest):
    def interpret(self, state, turn, word):
        heard, other = state["heard"], turn.partner
        return 0 if heard[other] > 0 else UNKNOWN


class Polling(Latest):
    def interpret(self, state, turn, word):
        for other in turn.neighbours:
            if state["heard"][other] > 0:
                return 0
        return UNKNOWN


class Acquainted(Latest):
    """Looks up its partner only in its own row, and in an array that no step changes."""

    def blank(self, setup):
        return super().blank(setup) | {"met": np.zeros((setup.agents,) * 2), "d": setup.degree}

    def align(self, state, turn, word, outcome):
        state["met"][turn.agent][turn.partner] += state["d"][turn.partner]


def test_a_kind_may_remember_its_partners():
    assert played(mixed(Acquainted(), games=50)).summary["games"] > 0


class Numbered(Learner):
    default_world = None

    def start(self, setup):
        return {}

    def speak(self, state, turn):
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass


class Echo(Numbered):
    """Plays in a world, says the word that it last heard, and points to the first entity."""

    compiled = True
    default_world = "shapes"

    def start(self, setup):
        return {"vocabulary": Vocabulary.of(setup), "last": np.full(setup.agents, NO_WORD)}

    def speak(self, state, turn):
        turn.memory = np.full((2, 3), state["last"][turn.agent])
        return state["last"][turn.agent]

    def align(self, state, turn, word, outcome):
        state["last"][turn.agent] = turn.memory[1, 2] if turn.speaking else word


def mixed(other, first=None, fraction=0.25, **settings):
    group = LearnerGroup(who=Who(fraction=fraction), learner=other, name="others")
    settings = {"games": 3000, "test_games": 0, "topology": Full(agents=40)} | settings
    return Scenario(learner=first or Naming(), learner_groups=[group], **settings)


def played(scenario, out=None):
    return run(scenario, out, report=False)


def log(results):
    return results.games().lazy().collect()


EVENTFUL = {
    "channel": Channel(latency=0.2, loss=0.05),
    "bystanders": 2,
    "test_games": 200,
    "events": [Turnover(every=400, who=Who(count=3))],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "other", "change"),
    [
        (Naming(), BestResponse(memory=3), {"beta": 0.5, "memory": 9}),
        (Naming(), FastLatest(), {"step": 5}),
        (Grounded(), Echo(), {"score_reward": 0.3}),
    ],
)
def test_both_paths_and_a_resumed_run_give_one_log(tmp_path, monkeypatch, first, other, change):
    monkeypatch.setattr("learning.jit.player.MIN_COMPACTED", 0)
    events = [*EVENTFUL["events"], ChangeLearner(at_game=900, over_games=900, settings=change)]
    scenario = mixed(other, first, **EVENTFUL | {"events": events})
    blocks, messages = played(scenario), played(scenario.changed({"engine": "messages"}))
    assert (blocks.summary["engine"], messages.summary["engine"]) == ("blocks", "messages")
    assert_frame_equal(log(blocks), log(messages))
    played(scenario.changed({"games": 1300}), tmp_path / "run")
    assert_frame_equal(log(resume(tmp_path / "run", scenario, report=False)), log(blocks))


def test_a_kind_without_members_changes_nothing():
    alone = played(Scenario(learner=Naming(), topology=Full(agents=40), test_games=0))
    assert_frame_equal(log(played(mixed(Voter(), fraction=0))), log(alone))


def test_each_kind_follows_its_own_rule_and_all_agree_on_a_committed_word():
    events = [Commit(at_game=500, who=Who(fraction=0.4), word="mate")]
    scenario = mixed(Latest(preset="chai"), Naming(preset="tea"), events=events, games=50_000)
    assert log(played(scenario.changed({"games": 1, "events": []})))[
        "distinct_words"
    ].to_list() == [2]
    results = played(scenario)
    assert results.summary["engine"] == "messages"
    assert 500 < results.summary["consensus_game"] < 50_000
    assert results.lexicons()["form"].to_list() == ["mate"] * 40
    assert set(results.curves(by="group")["group"]) == {"others", None}


def test_measures_count_only_the_members_of_their_kind():
    results = played(mixed(Latest(), games=300))
    members = results.agents().filter(group="others")["agent"].to_list()
    heard = log(results).filter(pl.col("listener").is_in(members), pl.col("word") >= 0)
    assert len(members) == 10
    expected = pytest.approx(len(heard) / 10)
    assert results.summary["observed"] == {"heard": expected, "mean_heard": expected}


def test_a_learner_of_the_same_kind_is_a_change_of_settings():
    group = LearnerGroup(who=Who(fraction=0.25), settings={"beta": 0.2})
    scenario = mixed(Naming(beta=0.2))
    other = scenario.changed({"learner_groups": [group]})
    assert_frame_equal(log(played(scenario)), log(played(other)))


def test_a_table_of_settings_is_swept_over_the_fraction(tmp_path):
    group = {"who": {"fraction": 0.5}, "learner": {"kind": "voter", "preset": "chai"}}
    settings = {"learner": {"kind": "naming", "preset": "tea"}, "learner_groups": [group]}
    vary = {"learner_groups.0.who.fraction": [0, 0.5, 1]}
    scenario = Scenario.of(settings | {"test_games": 0})
    table = sweep(scenario, tmp_path / "s", vary=vary, seeds=2, keep="summary").table()
    assert (table.sort(*vary)["consensus_game"] > 0).to_list() == [0, 0, 1, 1, 0, 0]


def test_a_resume_notices_another_learner_in_a_group(tmp_path):
    played(mixed(Latest(), games=100), tmp_path / "run")
    with pytest.raises(InputError, match="your own Latest"):
        resume(tmp_path / "run", games=200)
    with pytest.raises(InputError, match=r"learner_groups\.0\.learner\.step"):
        resume(tmp_path / "run", mixed(Latest(step=2), games=200))


@pytest.mark.parametrize(
    ("first", "other", "reason"),
    [
        (Naming(), Grounded(), "only Grounded plays in a world"),
        (Grounded(), Neural(), "only Neural has a fixed vocabulary"),
        (Naming(), NameGame(), "only NameGame replies"),
        (Naming(), Peeking(), "Peeking reads other agents' rows of 'heard'"),
        (Polling(), Naming(), "Polling reads other agents' rows of 'heard'"),
        (Naming(), Numbered(), "Numbered numbers its words by itself"),
    ],
)
def test_kinds_that_cannot_talk_are_refused(first, other, reason):
    with pytest.raises(ValueError, match=reason):
        played(mixed(other, first))
