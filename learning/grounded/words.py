"""An agent's words: finding, adding and scoring them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.grounded.state_arrays import LAST_SLOT, NO_SLOT, NOBODY, Lexicons, View
from learning.jit import lanes
from learning.lists import append, has_room
from sim.core.compiling import compiled

MIN_SCORE = 1e-9
"""Below this a score is 0, or rounding would keep 0.5 - 5 x 0.1 alive."""
SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, for Fibonacci hashing."""


@compiled
def can_learn(lexicons: Lexicons, one: int, other: int) -> bool:
    """Whether there is storage for a new word for each of two agents."""
    pool = lexicons.pool[0]
    return bool(
        pool["used"] + 2 <= len(lexicons.words)
        and 2 * (pool["indexed"] + 2) <= len(lexicons.table)
        and pool["counted"] + pool["reserve"] <= len(lexicons.counts)
        and has_room(lexicons.lists, one, other)
    )


@compiled
def follow_rules(lexicons: Lexicons, agent: int) -> None:
    """Make the settings of this agent's group the present ones."""
    if len(lexicons.group_rules) > 1:
        lexicons.rules[0] = lexicons.group_rules[lexicons.agents[agent]["group"]]


@compiled
def hashed(lexicons: Lexicons, agent: int, word: int) -> Any:
    """Return the place in the table at which the search for an agent's word starts."""
    bits = np.uint64(np.int64(agent) << 32 ^ word) * SCATTER
    bits = (bits ^ bits >> np.uint64(32)) * SCATTER
    return bits >> np.uint64(32) & np.uint64(len(lexicons.table) - 1)


@compiled
def locate(lexicons: Lexicons, agent: int, word: int) -> Any:
    """Return the place in the table that has an agent's word, or the empty one where it belongs."""
    place, mask = hashed(lexicons, agent, word), np.uint64(len(lexicons.table) - 1)
    while lexicons.table[place] != NO_SLOT:
        record = lexicons.words[lexicons.table[place]]
        if record["word"] == word and record["owner"] == agent:
            break
        place = place + np.uint64(1) & mask
    return place


@compiled
def slot_of(lexicons: Lexicons, view: View, agent: int, word: int) -> int:
    """Return the slot of an agent's word. It is usually the one that this side used last."""
    slot: int = view.sizes[LAST_SLOT]
    if lexicons.words[slot]["word"] != word or lexicons.words[slot]["owner"] != agent:
        slot = lexicons.table[locate(lexicons, agent, word)]
        if slot != NO_SLOT:
            expect(lexicons, view, slot)
    elif slot >= lexicons.pool[0]["used"]:
        # A slot that was never used holds zeros, like word 0 of agent 0.
        slot = NO_SLOT
    return slot


@compiled
def expect(lexicons: Lexicons, view: View, slot: int) -> None:
    """Note the word of this game, and start to fetch what aligning it will need."""
    view.sizes[LAST_SLOT] = slot
    lanes.prefetch(lexicons.positions, (slot, 0))
    for moment in range(3):
        lanes.prefetch(lexicons.moments, (slot, moment, 0))


@compiled
def enter(lexicons: Lexicons, slot: int) -> None:
    """Put a word in the table. Those of agents who have left stay until the table is rebuilt."""
    record = lexicons.words[slot]
    lexicons.table[locate(lexicons, record["owner"], record["word"])] = slot
    lexicons.pool[0]["indexed"] += 1


@compiled
def next_slot(lexicons: Lexicons) -> int:
    """Return the slot that `keep` will take, where a concept can be tried out first."""
    pool = lexicons.pool[0]
    if pool["used"] == len(lexicons.words) or 2 * pool["indexed"] > len(lexicons.table):
        raise MemoryError("a step of the grounded learner has room for only one new word")
    return int(pool["used"] if pool["free"] == NO_SLOT else pool["free"])


@compiled
def keep(lexicons: Lexicons, agent: int, word: int) -> None:
    """Give the agent a word for the concept in the `next_slot`."""
    pool, slot = lexicons.pool[0], next_slot(lexicons)
    record = lexicons.words[slot]
    append(lexicons.lists, agent, slot)
    if pool["free"] == NO_SLOT:
        pool["used"] += 1
    else:
        pool["free"] = record["word"]
    record["word"], record["score"], record["owner"] = word, 0.0, agent
    record["place"] = lexicons.lists.heads[agent]["length"] - 1
    enter(lexicons, slot)
    rescore(lexicons, agent, slot, lexicons.rules[0]["initial_score"])


def enter_all(lexicons: Lexicons) -> None:
    """Fill an empty table."""
    for slot in range(lexicons.pool[0]["used"]):
        if lexicons.words[slot]["owner"] != NOBODY:
            enter(lexicons, slot)


def forget(lexicons: Lexicons, agents: NDArray[np.int32]) -> None:
    """Chain these agents' slots to the free ones."""
    pool = lexicons.pool[0]
    for agent in agents:
        if not 0 <= agent < len(lexicons.agents):
            raise ValueError("the agent is not in the setup")
        head = lexicons.lists.heads[agent]
        for place in range(head["start"], head["start"] + head["length"]):
            slot = lexicons.lists.items[place]
            record = lexicons.words[slot]
            record["word"], record["owner"], pool["free"] = pool["free"], NOBODY, slot
        head["length"] = lexicons.agents[agent]["live"] = 0


@compiled
def rescore(lexicons: Lexicons, agent: int, slot: int, change: float) -> None:
    """Change a word's entrenchment, and move the word if it wakes or goes dormant."""
    record = lexicons.words[slot]
    if record["owner"] != agent:
        raise ValueError("turn.memory must be None, or what Grounded.speak left there")
    was_live = record["score"] > 0
    score = min(record["score"] + change, 1.0)
    live = score >= MIN_SCORE
    record["score"] = score if live else 0.0
    if live != was_live:
        owner, start = lexicons.agents[agent], lexicons.lists.heads[agent]["start"]
        items, place, border = lexicons.lists.items, record["place"], owner["live"] - was_live
        swapped = items[start + border]
        items[start + place], items[start + border] = swapped, slot
        lexicons.words[swapped]["place"], record["place"] = place, border
        owner["live"] += 1 if live else -1
