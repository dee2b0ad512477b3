"""What Python calls: one step at a time, or a block of games through the same steps.

`GroundedPopulation` compiles these functions, and gives the types of their arguments.
"""

import numpy as np
from numpy.typing import NDArray

from learning.game import NO_WORD, UNKNOWN, Block, Played
from learning.grounded import steps
from learning.grounded.concepts import derive
from learning.grounded.layout import CANDIDATES, FULL, TOPIC, Lexicons, View
from learning.grounded.similarity import look
from learning.grounded.steps import MISUNDERSTOOD, SUCCESS, UNKNOWN_WORD, WORDLESS
from learning.grounded.words import can_learn
from learning.jit.compilation import compiled
from learning.jit.pinned import at

Address = int
"""Of the pinned lexicons and two views."""
Percepts = NDArray[np.float32]
Readable = NDArray[np.bool_]


@compiled
def notice(
    lexicons: Lexicons, view: View, percepts: Percepts, readable: Readable, agent: int, topic: int
) -> None:
    """Look at a scene, unless that would read or write out of bounds."""
    sensors, entities = len(lexicons.sensors), view.columns.shape[1]
    if not 0 <= topic < len(percepts) <= entities:
        raise ValueError("the scene lacks the topic, or is larger than the setup's largest")
    if not percepts.shape[1] == len(readable) == sensors:
        raise ValueError("the percepts do not have the setup's channels")
    if not 0 <= agent < len(lexicons.agents):
        raise ValueError("the agent is not in the setup")
    look(view, percepts, readable, topic)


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
    view.sizes[CANDIDATES] = len(candidates)
    for place in range(len(candidates)):
        if candidates[place] < 0 or max(place, candidates[place]) >= lexicons.pool[0]["used"]:
            raise ValueError("turn.memory must be None, or what Grounded.speak left there")
        view.candidates[place] = candidates[place]
    steps.align(lexicons, view, agent, word, outcome, speaking)
    return 0


def play(state: Address, block: Block, played: Played, start: int) -> int:
    """Play from game `start` of the block, and return the first that storage has no room for."""
    lexicons, saying, hearing = at(state)
    for game in range(start, len(block.speaker)):
        speaker, listener = block.speaker[game], block.listener[game]
        size, topic = block.size[game], block.topic[game]
        percepts, readable = block.speaker_percepts[game, :size], block.speaker_readable[game]
        notice(lexicons, saying, percepts, readable, speaker, topic)
        percepts, readable = block.listener_percepts[game, :size], block.listener_readable[game]
        notice(lexicons, hearing, percepts, readable, listener, topic)
        if not can_learn(lexicons, speaker, listener):
            return game
        word = steps.speak(lexicons, saying, speaker, block.speaker_learns[game])
        outcome, coherent = WORDLESS, False
        if word != NO_WORD:
            pointing = steps.interpret(lexicons, hearing, listener, word)
            outcome = MISUNDERSTOOD if pointing != TOPIC else SUCCESS
            outcome = UNKNOWN_WORD if pointing == UNKNOWN else outcome
            if block.speaker_learns[game]:
                steps.align(lexicons, saying, speaker, word, outcome, True)
            coherent = steps.choose(lexicons, hearing, listener) == word
            if block.listener_learns[game]:
                steps.align(lexicons, hearing, listener, word, outcome, False)
        played.word[game], played.outcome[game] = word, outcome
        played.coherent[game] = int(coherent) if lexicons.agents[listener]["speaks"] else -1
    return len(block.speaker)


def derive_all(state: Address) -> None:
    lexicons, _, _ = at(state)
    for slot in range(lexicons.pool[0]["used"]):
        derive(lexicons, slot)
