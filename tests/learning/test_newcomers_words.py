"""The default `grow` runs `start` again, which must use up only the newcomers' word numbers."""

import numpy as np
import pytest
from driving import make_setup

from learning import UNKNOWN, AgentLists, BestResponse, Learner, Vocabulary, Voter
from sim import Newcomers, Scenario, resume, run
from topology import Full

ARRIVALS = [Newcomers(at_game=game, count=2) for game in (20, 40, 60)]


class Stubborn(Learner):
    default_world = None
    shuffled: bool = False

    def start(self, setup):
        vocabulary = Vocabulary.of(setup)
        words = np.array([vocabulary.coin() for _ in range(setup.agents)])
        words = setup.random.permutation(words) if self.shuffled else words
        return {"vocabulary": vocabulary, "word": words}

    def speak(self, state, turn):
        return state["word"][turn.agent]

    def interpret(self, state, turn, word):
        return UNKNOWN

    def align(self, state, turn, word, outcome):
        pass


def scenario_of(learner, games):
    society = {"topology": Full(agents=6), "events": ARRIVALS}
    return Scenario(learner=learner, games=games, test_games=0, engine="messages", **society)


def play(learner, folder, games=400):
    return run(scenario_of(learner, games), folder, report=False)


def spoken(results):
    return results.games().select("speaker", "word").unique().sort("speaker").collect()


def test_newcomers_get_the_next_word_numbers(tmp_path):
    assert spoken(play(Stubborn(), tmp_path / "run"))["word"].to_list() == list(range(12))


@pytest.mark.parametrize("shuffled", [False, True])
def test_no_two_agents_get_one_word_and_a_resume_agrees(tmp_path, shuffled):
    whole = spoken(play(Stubborn(shuffled=shuffled), tmp_path / "whole"))
    assert whole["word"].n_unique() == len(whole) == 12
    part = play(Stubborn(shuffled=shuffled), tmp_path / "part", games=70).folder
    longer = scenario_of(Stubborn(shuffled=shuffled), 400)
    assert spoken(resume(part, scenario=longer, games=400, report=False)).equals(whole)


@pytest.mark.parametrize("base", [Voter, BestResponse])
def test_a_subclass_has_its_array_grown_and_plays_the_same_words(tmp_path, base):
    class Counting(base):
        def blank(self, setup):
            return super().blank(setup) | {"count": np.zeros(setup.agents)}

        def align(self, state, turn, word, outcome):
            state["count"][turn.agent] += 1
            super().align(state, turn, word, outcome)

    logs = [
        play(model(stop_at_consensus=False), tmp_path / model.__name__).games().collect()
        for model in (base, Counting)
    ]
    assert logs[0].equals(logs[1])


class Diarist(Voter):
    """Each agent starts with its id in a list."""

    def blank(self, setup):
        diary = AgentLists(setup.agents)
        for agent in range(setup.agents):
            diary[agent].append(agent)
        return super().blank(setup) | {"diary": diary}


class SavingDiarist(Diarist):
    def save(self, state):
        return super().save(state)


@pytest.mark.parametrize("learner", [Diarist(), SavingDiarist()])
def test_newcomers_get_their_own_starting_lists(learner):
    state = learner.start(make_setup(2))
    state["diary"][0].append(-1)
    state = learner.grow(state, make_setup(4))
    assert [list(diary) for diary in state["diary"]] == [[0, -1], [1], [2], [3]]
    assert [state["vocabulary"].words(agent) for agent in range(4)] == [(0,), (1,), (), ()]
