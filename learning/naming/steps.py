"""The compiled steps of the naming game, and the loop over a block of games."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.game import NO_WORD, UNKNOWN, Block, Outcome, Played
from learning.jit.compilation import compiled
from learning.jit.lists import AgentLists, append, has_room

SUCCESS, UNKNOWN_WORD = int(Outcome.SUCCESS), int(Outcome.UNKNOWN_WORD)
WORDLESS = int(Outcome.NO_WORD)
NEVER = -1
TALLY = np.dtype(
    [(name, "i8") for name in ("next_word", "total", "distinct", "present", "games", "consensus")]
)


class Inventories(NamedTuple):
    """The words that all agents hold."""

    tally: NDArray[Any]
    """One record. `games` counts up to the last with learning, and `consensus` is such a count."""
    lists: AgentLists
    holders: NDArray[np.int32]
    """Per word: how many agents hold it. An agent invents at most once, which bounds the words."""
    speaks: NDArray[np.bool_]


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
    append(inventories.lists, agent, word)
    tally["total"] += 1
    tally["distinct"] += inventories.holders[word] == 0
    inventories.holders[word] += 1


@compiled
def clear(inventories: Inventories, agent: int) -> None:
    tally, head = inventories.tally[0], inventories.lists.heads[agent]
    for place in range(head["start"], head["start"] + head["length"]):
        word = inventories.lists.items[place]
        inventories.holders[word] -= 1
        tally["distinct"] -= inventories.holders[word] == 0
    tally["total"] -= head["length"]
    head["length"] = 0


@compiled
def speak(inventories: Inventories, agent: int, draw: float, learning: bool) -> int:
    """Return a random word of the inventory, inventing one if it is empty."""
    head = inventories.lists.heads[agent]
    if head["length"] == 0:
        if not learning:
            return NO_WORD
        tally = inventories.tally[0]
        add(inventories, agent, tally["next_word"])
        tally["next_word"] += 1
    return int(inventories.lists.items[head["start"] + int(draw * head["length"])])


@compiled
def interpret(inventories: Inventories, agent: int, word: int) -> int:
    """Point to the one object, if the word is in the inventory."""
    head = inventories.lists.heads[agent]
    for place in range(head["start"], head["start"] + head["length"]):
        if inventories.lists.items[place] == word:
            return 0
    return UNKNOWN


@compiled
def align(
    inventories: Inventories, agent: int, word: int, success: bool, speaking: bool, game: int
) -> None:
    """After a success keep only the word; after a failure the listener adds it."""
    if success:
        clear(inventories, agent)
        add(inventories, agent, word)
    # With latency, an overlapping game may have taught the word in the meantime.
    elif not speaking and interpret(inventories, agent, word) == UNKNOWN:
        add(inventories, agent, word)
    tally = inventories.tally[0]
    tally["games"] = max(tally["games"], game + 1)
    note_consensus(inventories)


def speak_step(inventories: Inventories, agent: int, draw: float, learning: bool) -> int:
    return speak(inventories, agent, draw, learning)


def interpret_step(inventories: Inventories, agent: int, word: int) -> int:
    return interpret(inventories, agent, word)


def align_step(
    inventories: Inventories, agent: int, word: int, success: bool, speaking: bool, game: int
) -> bool:
    """Return false, having changed nothing, if the lists must grow first."""
    if not 0 <= word < inventories.tally[0]["next_word"]:
        raise ValueError("the naming learner can only learn a word that was invented or taught")
    if not has_room(inventories.lists, agent, agent):
        return False
    align(inventories, agent, word, success, speaking, game)
    return True


def replace(inventories: Inventories, agents: NDArray[np.int32], word: int) -> None:
    """Leave these agents with only this word, or with none for `NO_WORD`."""
    for agent in agents:
        clear(inventories, agent)
        if word != NO_WORD:
            add(inventories, agent, word)
    note_consensus(inventories)


def play(inventories: Inventories, block: Block, played: Played, stops: bool) -> int:
    """Play until the block ends, the lists are full or, if `stops`, consensus is reached."""
    tally = inventories.tally[0]
    for game in range(len(block.speaker)):
        speaker, listener = block.speaker[game], block.listener[game]
        if not has_room(inventories.lists, speaker, listener):
            return game
        divided = tally["consensus"] == NEVER
        word = speak(inventories, speaker, block.draws[game, 0], block.speaker_learns[game])
        outcome, coherent = WORDLESS, False
        if word != NO_WORD:
            success = interpret(inventories, listener, word) == 0
            outcome = SUCCESS if success else UNKNOWN_WORD
            if block.speaker_learns[game]:
                align(inventories, speaker, word, success, True, block.first + game)
            coherent = speak(inventories, listener, block.draws[game, 2], False) == word
            if block.listener_learns[game]:
                align(inventories, listener, word, success, False, block.first + game)
        played.word[game], played.outcome[game] = word, outcome
        played.coherent[game] = int(coherent) if inventories.speaks[listener] else -1
        played.gauges[game, 0], played.gauges[game, 1] = tally["total"], tally["distinct"]
        if stops and divided and tally["consensus"] != NEVER:
            return game + 1
    return len(block.speaker)
