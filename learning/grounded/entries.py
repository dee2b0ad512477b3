"""What Python calls: one step at a time, and the upkeep of the state.

`GroundedPopulation` compiles these functions, and gives the types of their arguments.
"""

import numpy as np
from numpy.typing import NDArray

from learning.grounded import steps
from learning.grounded.categories import add_count
from learning.grounded.concepts import derive
from learning.grounded.similarity import look
from learning.grounded.state_arrays import CANDIDATES, FULL, NOBODY, TOPIC, Lexicons, View
from learning.grounded.words import can_learn, enter, follow_rules, release
from learning.jit.pinned import at
from sim.core.compiling import compiled

Address = int
"""Of the pinned lexicons and two views."""
Percepts = NDArray[np.float32]
Readable = NDArray[np.bool_]


@compiled
def notice(
    lexicons: Lexicons, view: View, percepts: Percepts, readable: Readable, agent: int, topic: int
) -> None:
    """Look at a scene, unless that would read or write out of bounds."""
    if percepts.shape[1] != len(readable):
        raise ValueError("the percepts do not have the setup's channels")
    steps.check(lexicons, view, agent, len(percepts), len(readable), topic)
    look(view, percepts, view.order[: len(percepts)], readable, topic)


def speak(
    state: Address, percepts: Percepts, readable: Readable, agent: int, topic: int, learning: bool
) -> tuple[int, int]:
    """Return the word, or `FULL`, and the number of candidates left in the view."""
    lexicons, view, _ = at(state)
    notice(lexicons, view, percepts, readable, agent, topic)
    if learning and not can_learn(lexicons, agent, agent):
        return FULL, 0
    return steps.speak(lexicons, view, agent, learning), view.sizes[CANDIDATES]


def interpret(state: Address, percepts: Percepts, readable: Readable, agent: int, word: int) -> int:
    lexicons, view, _ = at(state)
    notice(lexicons, view, percepts, readable, agent, TOPIC)
    return steps.interpret(lexicons, view, agent, word)


def align(
    state: Address,
    percepts: Percepts,
    readable: Readable,
    agent: int,
    topic: int,
    speaking: bool,
    candidates: NDArray[np.int32],
    word: int,
    outcome: int,
) -> int:
    """Return 0, or `FULL`."""
    lexicons, view, _ = at(state)
    notice(lexicons, view, percepts, readable, agent, topic)
    if not can_learn(lexicons, agent, agent):
        return FULL
    steps.recall(lexicons, view, candidates)
    steps.align(lexicons, view, agent, word, outcome, speaking)
    return 0


def add_counts(
    state: Address,
    slots: NDArray[np.int32],
    sensors: NDArray[np.int32],
    categories: NDArray[np.int32],
    counts: NDArray[np.float64],
    first: int,
) -> int:
    """Add saved counts from the `first` on, and return the first that storage has no room for."""
    lexicons, _, _ = at(state)
    pool = lexicons.pool[0]
    for row in range(first, len(counts)):
        if pool["counted"] + pool["reserve"] > len(lexicons.counts):
            return row
        add_count(lexicons, slots[row], sensors[row], categories[row], counts[row])
    return len(counts)


def derive_all(state: Address) -> None:
    """Fill in all that is derived, for every word of every agent."""
    lexicons, _, _ = at(state)
    for slot in range(lexicons.pool[0]["used"]):
        if lexicons.words[slot]["owner"] != NOBODY:
            follow_rules(lexicons, lexicons.words[slot]["owner"])
            derive(lexicons, slot)


def enter_all(state: Address) -> None:
    """Fill an empty table."""
    lexicons, _, _ = at(state)
    for slot in range(lexicons.pool[0]["used"]):
        if lexicons.words[slot]["owner"] != NOBODY:
            enter(lexicons, slot)


def forget(state: Address, agents: NDArray[np.int32]) -> None:
    """Free these agents' slots."""
    lexicons, _, _ = at(state)
    for agent in agents:
        if not 0 <= agent < len(lexicons.agents):
            raise ValueError("the agent is not in the setup")
        head = lexicons.lists.heads[agent]
        for place in range(head["start"], head["start"] + head["length"]):
            release(lexicons, lexicons.lists.items[place])
        head["length"] = lexicons.agents[agent]["live"] = 0
