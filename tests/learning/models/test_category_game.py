from bisect import bisect_right

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from learning import NO_WORD, UNKNOWN, AgentLists, CategoryGame, Learner, Outcome
from scenarios import builtin
from sim import Channel, InputError, Line, Scenario, Shapes, run
from topology import Full


class Plain(Learner):
    """The paper's rules on nested lists. Each category's last word is the one that is said."""

    def start(self, setup):
        agents = range(setup.agents)
        return {"cuts": [[] for _ in agents], "words": [[[]] for _ in agents], "coined": 0}

    def words(self, state, turn, entity):
        place = bisect_right(state["cuts"][turn.agent], float(turn.percepts[entity, 0]))
        return state["words"][turn.agent][place]

    def split(self, state, turn):
        if (words := self.words(state, turn, 0)) is self.words(state, turn, 1):
            middle = sum(turn.percepts[:, 0].tolist()) / 2
            place, new = bisect_right(state["cuts"][turn.agent], middle), state["coined"]
            state["cuts"][turn.agent].insert(place, middle)
            state["words"][turn.agent][place : place + 1] = [*words, new], [*words, new + 1]
            state["coined"] += 2

    def speak(self, state, turn):
        if turn.learning:
            self.split(state, turn)
        return [NO_WORD, *self.words(state, turn, turn.topic)][-1]

    def interpret(self, state, turn, word):
        fitting = [entity for entity in (0, 1) if word in self.words(state, turn, entity)]
        if len(fitting) == 2:
            return int(turn.random() < 0.5)
        return fitting[0] if fitting else UNKNOWN

    def align(self, state, turn, word, outcome):
        if not turn.speaking:
            self.split(state, turn)
        words = self.words(state, turn, turn.topic)
        if outcome == Outcome.SUCCESS:
            words[:] = [word]
        elif not turn.speaking and word not in words:
            words.insert(0, word)


@pytest.mark.parametrize("channel", [Channel(), Channel(latency=0.5, loss=0.05)])
def test_it_plays_as_a_plain_implementation_does(tmp_path, channel):
    logs = [
        run(
            Scenario(learner=learner, world=Line(), channel=channel, games=4000, test_games=0),
            tmp_path / type(learner).__name__,
            report=False,
        ).games()
        for learner in (CategoryGame(), Plain())
    ]
    assert_frame_equal(*(log.select("word", "outcome", "coherent").collect() for log in logs))


def test_a_few_shared_names_cover_many_perceptual_categories(tmp_path):
    scenario = Scenario(learner=CategoryGame(), topology=Full(agents=50), games=500_000)
    results = run(scenario, tmp_path / "a", report=False)
    observed = results.summary["observed"]
    assert results.summary["engine"] == "blocks"
    assert 10 <= observed["linguistic_categories"] <= 20 < 80 < observed["perceptual_categories"]
    assert results.summary["test"]["coherence"] > 0.85


def test_it_counts_runs_of_one_name_as_one_category():
    lengths = np.array([5, 0, 1])
    state = {
        "lows": AgentLists.of(lengths, np.array([-np.inf, 0.2, 0.2, 0.5, 0.7, -np.inf])),
        "words": AgentLists.of(lengths, np.array([4, 9, 4, 6, 4, 4])),
    }
    observed = CategoryGame().observe(state)
    assert observed["perceptual_categories"].tolist() == [4, 1, 1]
    assert observed["linguistic_categories"].tolist() == [3, 0, 1]


def test_a_world_of_several_sensors_is_refused(tmp_path):
    with pytest.raises(InputError, match="one numeric sensor"):
        run(Scenario(learner=CategoryGame(), world=Shapes(), games=10), tmp_path / "a")


def test_the_default_scenario_takes_the_world_of_the_chosen_learner():
    default = builtin.load("shapes")
    assert default.world.kind == "shapes"
    assert default.changed({"learner.kind": "category-game"}).world.kind == "line"
