"""An agent's words: finding, adding and scoring them."""

from typing import Any

import numpy as np

from learning.grounded.state_arrays import NO_ROOM, NO_SLOT, Lexicons, View
from learning.jit import lanes
from learning.lists import append, has_room
from sim.core.arrays import Ids
from sim.core.compiling import compiled

MIN_SCORE = 1e-9
"""Below this a score is 0, or rounding would keep 0.5 - 5 x 0.1 alive."""
SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, for Fibonacci hashing."""


@compiled
def can_learn(lexicons: Lexicons, one: int, other: int) -> bool:
    """Whether there is storage for a new word for each of two agents."""
    pool = lexicons.pool[0]
    slots = pool.used + 2 <= len(lexicons.words) and 2 * (pool.indexed + 2) <= len(lexicons.table)
    counts = pool.counted + pool.reserve <= len(lexicons.counts)
    return bool(slots and counts and has_room(lexicons.lists, one, other))


@compiled
def rules_of(lexicons: Lexicons, agent: int) -> Any:
    """Return the settings of this agent's group."""
    return lexicons.rules[lexicons.agents[agent].group if len(lexicons.rules) > 1 else 0]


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
        if record.word == word and record.owner == agent:
            break
        place = place + np.uint64(1) & mask
    return place


@compiled
def slot_of(lexicons: Lexicons, view: View, agent: int, word: int) -> int:
    """Return the slot of an agent's word. It is usually the one that this side used last."""
    slot: int = view.now[0].slot
    record = lexicons.words[slot]
    # A slot that was never used holds zeros, like word 0 of agent 0.
    if record.word != word or record.owner != agent or slot >= lexicons.pool[0].used:
        slot = lexicons.table[locate(lexicons, agent, word)]
        if slot != NO_SLOT:
            expect(lexicons, view, slot)
    return slot


@compiled
def expect(lexicons: Lexicons, view: View, slot: int) -> None:
    """Note the word of this game, and start to fetch what aligning it will need."""
    view.now[0].slot = slot
    lanes.prefetch(lexicons.positions, (slot, 0))
    for moment in range(3):
        lanes.prefetch(lexicons.moments, (slot, moment, 0))


@compiled
def enter(lexicons: Lexicons, slot: int) -> None:
    """Put a word in the table. Those of agents who have left stay until the table is rebuilt."""
    record = lexicons.words[slot]
    lexicons.table[locate(lexicons, record.owner, record.word)] = slot
    lexicons.pool[0].indexed += 1


@compiled
def next_slot(lexicons: Lexicons) -> int:
    """Return the slot that `keep` will take, where a concept can be tried out first."""
    pool = lexicons.pool[0]
    if pool.used == len(lexicons.words) or 2 * pool.indexed > len(lexicons.table):
        raise MemoryError(NO_ROOM)
    return int(pool.used if pool.free == NO_SLOT else pool.free)


@compiled
def keep(lexicons: Lexicons, agent: int, word: int) -> None:
    """Give the agent a word for the concept in the `next_slot`."""
    pool, slot = lexicons.pool[0], next_slot(lexicons)
    record = lexicons.words[slot]
    append(lexicons.lists, agent, slot)
    if pool.free == NO_SLOT:
        pool.used += 1
    else:
        pool.free = record.word
    record.word, record.score, record.owner = word, 0.0, agent
    record.place = lexicons.lists.heads[agent].length - 1
    enter(lexicons, slot)
    rescore(lexicons, slot, rules_of(lexicons, agent).initial_score)


def enter_all(lexicons: Lexicons, slots: Ids) -> None:
    for slot in slots:
        enter(lexicons, slot)


@compiled
def rescore(lexicons: Lexicons, slot: int, change: float) -> None:
    """Change a word's entrenchment, and move the word if it wakes or goes dormant."""
    record = lexicons.words[slot]
    was_live, score = record.score > 0, min(record.score + change, 1.0)
    live = score >= MIN_SCORE
    record.score = score if live else 0.0
    if live != was_live:
        owner, start = lexicons.agents[record.owner], lexicons.lists.heads[record.owner].start
        items, place, border = lexicons.lists.items, record.place, owner.live - was_live
        swapped = items[start + border]
        items[start + place], items[start + border] = swapped, slot
        lexicons.words[swapped].place, record.place = place, border
        owner.live += 1 if live else -1
