"""Lists for each agent, growing arrays, and what a dict state gets without further code."""

import copy

import numpy as np
import pytest
from driving import make_setup

from learning import AgentLists, Grounded, Learner, Naming, extended


def test_agents_lists_act_as_python_lists():
    random, lists, plain = np.random.default_rng(0), AgentLists(3), [[], [], []]
    for turn in range(3000):
        agent, item = int(random.integers(len(plain))), int(random.integers(9))
        for own in (lists[agent], plain[agent]):
            if turn % 7 == 0 and item in own:
                own.remove(item)
            elif turn % 11 == 0 and own:
                own[0] = own.pop(len(own) // 2) if len(own) > 1 else -1
            elif turn % 997 == 0:
                own.clear()
            else:
                own.append(item)
        if turn % 300 == 0:
            lists.grow(len(plain) + 1)
            plain.append([])
            lists = copy.deepcopy(lists) if turn % 600 else AgentLists.of(*lists.contents())
    assert [list(own) for own in lists] == plain
    assert lists[0].array().tolist() == plain[0]
    with pytest.raises(IndexError):
        lists[0][len(plain[0])]


def test_extending_an_array_again_and_again_seldom_copies_it():
    array, copies = np.zeros((1, 2)), 0
    for row in range(1, 1000):
        longer = extended(array, np.full((1, 2), row))
        copies, array = copies + (not np.shares_memory(array, longer)), longer
    assert array[:, 1].tolist() == list(range(1000))
    assert copies < 12


class Keeper(Learner):
    room: int = 2
    rate: float = 0.1

    def start(self, setup):
        lists = AgentLists(setup.agents, float)
        for agent in range(setup.agents):
            lists[agent].append(agent / 2)
        sizes = setup.agents, self.room + len(setup.channels)
        return {"lists": lists, "own": np.arange(setup.agents), "wide": np.ones(sizes), "count": 0}

    def speak(self, state, turn):
        return int(self.rate)

    interpret = align = speak


def test_a_dict_state_is_saved_and_takes_in_newcomers_and_sensors():
    learner = Keeper()
    state = learner.start(make_setup(2))
    state["lists"][1].append(7)
    state["own"][0], state["wide"][0], state["count"] = 9, 0, 5
    saved = learner.save(state)
    assert not any(isinstance(value, AgentLists) for value in saved.values())
    state = learner.grow(learner.load(make_setup(2), saved), make_setup(3, [0]))
    assert [list(own) for own in state["lists"]] == [[0], [0.5, 7], [1]]
    assert (state["own"].tolist(), state["count"]) == ([9, 1, 2], 5)
    assert state["wide"].tolist() == [[0, 0, 1], [1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        (Keeper(), {"room": 3}, "room cannot differ between groups"),
        (Naming(), {"stop_at_consensus": False}, "stop_at_consensus cannot differ"),
        (Naming(), {"beta": 2}, "beta: Input should be less than or equal to 1"),
        (Grounded(), {"adpot": False}, "Grounded has no setting 'adpot'"),
    ],
)
def test_a_setting_that_no_group_can_have_is_refused(learner, settings, message):
    with pytest.raises(ValueError, match=message):
        learner.variant(settings)


def test_a_group_keeps_the_learners_other_settings():
    assert Keeper(room=5).variant({"rate": 1}) == Keeper(room=5, rate=1)


def test_lists_take_only_the_newcomers_from_fresh_ones():
    old, fresh = AgentLists(1), AgentLists(3)
    old[0].append(7)
    for agent in range(3):
        fresh[agent].append(agent)
    old.extend(fresh)
    assert [list(old[agent]) for agent in range(len(old))] == [[7], [1], [2]]
