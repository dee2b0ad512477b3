"""The compiled steps of the naming game: for the loop, and for Python to call one at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.jit import lists
from learning.jit.addresses import index
from learning.jit.pinned import at
from learning.lists import ListArrays
from learning.turn import NO_WORD, UNKNOWN, Outcome
from sim.core.compiling import compiled

NEVER = -1
FULL = -2
"""What a step for Python returns, having changed nothing, when storage must grow first."""
TALLY = np.dtype(
    [(name, "i8") for name in ("next_word", "total", "distinct", "present", "games", "consensus")]
)


class Inventories(NamedTuple):
    """The words that all agents hold."""

    tally: NDArray[Any]
    """One record. `games` counts up to the last with learning, and `consensus` is such a count."""
    lists: ListArrays
    holders: NDArray[np.int32]
    """Per word: how many agents hold it."""


@compiled
def note_consensus(inventories: Inventories) -> None:
    tally = inventories.tally[0]
    if tally["distinct"] != 1 or tally["total"] != tally["present"]:
        tally["consensus"] = NEVER
    elif tally["consensus"] == NEVER:
        tally["consensus"] = tally["games"]


@compiled
def add(inventories: Inventories, agent: int, word: int) -> None:
    tally = inventories.tally[0]
    if not 0 <= word < tally["next_word"]:
        raise ValueError("the naming learner can only learn a word that was invented or taught")
    lists.append(inventories.lists, agent, word)
    tally["total"] += 1
    tally["distinct"] += inventories.holders[index(word)] == 0
    inventories.holders[index(word)] += 1


@compiled
def clear(inventories: Inventories, agent: int) -> None:
    tally, head = inventories.tally[0], inventories.lists.heads[index(agent)]
    for place in range(head["start"], head["start"] + head["length"]):
        word = index(inventories.lists.items[index(place)])
        inventories.holders[word] -= 1
        tally["distinct"] -= inventories.holders[word] == 0
    tally["total"] -= head["length"]
    head["length"] = 0


@compiled
def knows(inventories: Inventories, agent: int, word: int) -> bool:
    head = inventories.lists.heads[index(agent)]
    place, stop = head["start"], head["start"] + head["length"]
    while place < stop and inventories.lists.items[index(place)] != word:
        place += 1
    return bool(place < stop)


@compiled
def choose(inventories: Inventories, agent: int, draw: float, learning: bool) -> int:
    """Return a random word of the inventory, inventing one if it is empty."""
    head = inventories.lists.heads[index(agent)]
    if head["length"] == 0:
        if not learning:
            return NO_WORD
        tally = inventories.tally[0]
        if tally["next_word"] == len(inventories.holders):
            raise ValueError("the naming learner has more words than agents who could invent them")
        tally["next_word"] += 1
        add(inventories, agent, tally["next_word"] - 1)
    place = index(0)
    if head["length"] > 1:
        place = min(index(int(draw * head["length"])), index(head["length"] - 1))
    return int(inventories.lists.items[index(head["start"]) + place])


@compiled
def learn(
    inventories: Inventories, agent: int, word: int, drops: bool, adopts: bool, game: int
) -> None:
    """Keep only the word if the agent `drops` the others. If it `adopts` it, add it."""
    head, tally = inventories.lists.heads[index(agent)], inventories.tally[0]
    tally["games"] = max(tally["games"], game + 1)
    if drops:
        if head["length"] != 1 or inventories.lists.items[index(head["start"])] != word:
            clear(inventories, agent)
            add(inventories, agent, word)
            note_consensus(inventories)
    # With latency, an overlapping game may have taught the word in the meantime.
    elif adopts and not knows(inventories, agent, word):
        add(inventories, agent, word)
        note_consensus(inventories)


# For the loop. `self` has the settings of the agent's group.


@compiled
def has_room(self: Any, inventories: Inventories, one: int, other: int) -> bool:
    return lists.has_room(inventories.lists, index(one), index(other))


@compiled
def speak(self: Any, inventories: Inventories, turn: Any) -> int:
    return choose(inventories, turn.agent, turn.draw, turn.learning)


@compiled
def interpret(self: Any, inventories: Inventories, turn: Any, word: int) -> int:
    return 0 if knows(inventories, turn.agent, word) else UNKNOWN


@compiled
def align(self: Any, inventories: Inventories, turn: Any, word: int, outcome: Outcome) -> None:
    success = outcome == Outcome.SUCCESS
    drops = success and (self.speaker_updates if turn.speaking else self.listener_updates)
    drops = drops and (self.beta == 1 or turn.shared_draw < self.beta)
    learn(inventories, turn.agent, word, drops, not (success or turn.speaking), turn.game)


@compiled
def read_gauges(self: Any, inventories: Inventories) -> tuple[int, int]:
    return inventories.tally[0]["total"], inventories.tally[0]["distinct"]


@compiled
def settled(self: Any, inventories: Inventories) -> bool:
    return bool(self.stop_at_consensus and inventories.tally[0]["consensus"] != NEVER)


# For Python, which passes the address of the pinned inventories.


@compiled
def checked(address: int, agent: int) -> Inventories:
    inventories: Inventories = at(address)
    if not 0 <= agent < len(inventories.lists.heads):
        raise ValueError("the agent is not in the setup")
    return inventories


def speak_step(address: int, agent: int, draw: float, learning: bool) -> int:
    inventories = checked(address, agent)
    if learning and not lists.has_room(inventories.lists, agent, agent):
        return FULL
    return choose(inventories, agent, draw, learning)


def knows_step(address: int, agent: int, word: int) -> bool:
    return knows(checked(address, agent), agent, word)


def align_step(address: int, agent: int, word: int, drops: bool, adopts: bool, game: int) -> int:
    inventories = checked(address, agent)
    if not lists.has_room(inventories.lists, agent, agent):
        return FULL
    learn(inventories, agent, word, drops, adopts, game)
    return 0


def replace(address: int, agents: NDArray[np.int32], word: int) -> None:
    """Leave these agents with only this word. For `NO_WORD`, they leave the population."""
    for agent in agents:
        inventories = checked(address, agent)
        clear(inventories, agent)
        if word == NO_WORD:
            inventories.tally[0]["present"] -= 1
        else:
            add(inventories, agent, word)
    note_consensus(at(address))
