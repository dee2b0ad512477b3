"""The vocabulary against plain lists, and in users' own learners."""

import numpy as np
import pytest
from driving import make_setup, make_turn

from learning import (
    NO_WORD,
    UNKNOWN,
    Convention,
    Grounded,
    Learner,
    Preset,
    Vocabulary,
    preset_words,
)
from sim import Commit, Newcomers, Scenario, Who, resume, run
from sim.runs.migrations import upgrade_words
from topology import Full


def test_it_counts_as_plain_lists_do():
    random, vocabulary = np.random.default_rng(0), Vocabulary(3)
    held, agreements = {agent: [] for agent in range(3)}, set()
    known, agents = [vocabulary.word("tea"), vocabulary.coin(), vocabulary.coin()], 3
    for action in random.random(3000):
        agent = int(random.choice(list(held)))
        if action < 0.9:
            word, keep = int(random.choice(known, p=[0.8, 0.1, 0.1])), int(random.choice([1, 3, 9]))
            vocabulary.add(make_turn(agent=agent), word, keep)
            held[agent] = [*held[agent], word][-keep:]
        elif action < 0.94:
            vocabulary.teach(np.array([agent]), "tea", times=2)
            held[agent] = [known[0]] * 2
        elif action < 0.97:
            vocabulary.forget(np.array([agent]))
            del held[agent]
            held[agents], agents = [], agents + 1
            vocabulary.grow(agents)
        else:
            saved, vocabulary = vocabulary.save(), Vocabulary(1)
            vocabulary.restore(saved, agents)
        words = [word for own in held.values() for word in own]
        assert {agent: list(vocabulary.words(agent)) for agent in held} == held
        assert (vocabulary.total, vocabulary.distinct) == (len(words), len(set(words)))
        assert vocabulary.agreed == (len(set(words)) == 1 and all(held.values()))
        agreements.add(vocabulary.agreed)
    assert agreements == {True, False}


class Copier(Learner):
    """It keeps word numbers in an array of its own."""

    default_world = None
    preset: Preset = None

    def start(self, setup):
        state = {"words": Vocabulary.of(setup), "word": np.full(setup.agents, NO_WORD)}
        for agents, form in preset_words([self.preset], setup):
            self.teach(state, agents, form)
        return state

    def teach(self, state, agents, form):
        state["word"][agents] = state["words"].word(form)

    def speak(self, state, turn):
        if state["word"][turn.agent] == NO_WORD and turn.learning:
            state["word"][turn.agent] = state["words"].coin()
        return state["word"][turn.agent]

    def interpret(self, state, turn, word):
        return 0 if state["word"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        state["word"][turn.agent] = word


class Restless(Convention):
    """It coins many more words than there are agents."""

    def speak(self, state, turn):
        vocabulary = state["vocabulary"]
        if turn.learning and (turn.draw < 0.3 or len(vocabulary.words(turn.agent)) == 0):
            vocabulary.add(turn, vocabulary.coin())
        words = vocabulary.words(turn.agent)
        return words[-1] if len(words) > 0 else NO_WORD

    def interpret(self, state, turn, word):
        return 0 if word in state["vocabulary"].words(turn.agent) else UNKNOWN

    def align(self, state, turn, word, outcome):
        if not turn.speaking:
            state["vocabulary"].add(turn, word, keep=5)


class FastRestless(Restless):
    compiled = True


def contested(learner, games=1500):
    events = [Commit(at_game=50, who=Who(count=2), word="chai"), Newcomers(at_game=80, count=2)]
    return Scenario(
        learner=learner, topology=Full(agents=8), events=events, games=games, test_games=0
    )


def test_any_learner_has_presets_and_committed_words_also_after_a_resume(tmp_path):
    learner = Copier(preset={"tea": 0.5})
    whole = run(contested(learner), tmp_path / "whole", report=False).games(labels=True).collect()
    assert "tea" in whole["form"][:50]
    assert set(whole["form"][-100:]) == {"chai"}
    run(contested(learner, 90), tmp_path / "cut", report=False)
    resumed = resume(tmp_path / "cut", contested(learner, 90), games=1500, report=False)
    assert resumed.games(labels=True).collect().equals(whole)


@pytest.mark.slow
def test_compiled_steps_coin_as_python_steps_do(tmp_path):
    python, compiled = (
        run(contested(model(preset="tea")), tmp_path / model.__name__, report=False)
        for model in (Restless, FastRestless)
    )
    assert compiled.summary["engine"] == "blocks"
    assert compiled.games().collect().equals(python.games().collect())
    assert python.games().collect()["word"].max() > 200


def test_growing_teaches_no_preset_again():
    class Counting(Restless):
        def blank(self, setup):
            return super().blank(setup) | {"count": np.zeros(setup.agents)}

    learner = Counting(preset="tea")
    state = learner.start(make_setup(2))
    learner.teach(state, np.array([0]), "chai")
    state = learner.grow(state, make_setup(3))
    assert [list(state["vocabulary"].words(agent)) for agent in range(3)] == [[1], [0], []]
    assert len(state["count"]) == 3


@pytest.mark.slow
def test_grounded_agents_take_their_numbers_from_the_vocabulary():
    setup, learner = make_setup(2, [0]), Grounded()
    vars(setup)["vocabulary"] = vocabulary = Vocabulary(2)
    state = learner.start(setup)
    assert vocabulary.word("tea") == 0
    assert learner.speak(state, make_turn([[0], [1]])) == 1
    assert vocabulary.coin() == 2


def test_the_words_that_format_2_saved_become_a_vocabulary():
    old = {"heard": np.int32([[2, 0, 0], [1, -1, -1], [-1, -1, -1]]), "silent": 1, "games": 9}
    old |= {"next_word": 3, "consensus": -1, "given_forms": ["tea"], "given_words": [0]}
    upgrade_words(old)
    vocabulary = Restless().load(make_setup(3), old)["vocabulary"]
    assert [list(vocabulary.words(agent)) for agent in range(3)] == [[0, 0, 2], [1], []]
    assert (vocabulary.word("tea"), vocabulary.coin(), vocabulary.agreed) == (0, 3, False)
