"""What Python calls: one step at a time, or a block of games through the same steps."""

import numpy as np
from numpy.typing import NDArray

from learning.compiled import compiled
from learning.game import NO_WORD, UNKNOWN, Block, Played
from learning.grounded import steps
from learning.grounded.concepts import derive
from learning.grounded.layout import CANDIDATES, Lexicons, View
from learning.grounded.learner import FULL
from learning.grounded.similarity import look
from learning.grounded.steps import MISUNDERSTOOD, SUCCESS, UNKNOWN_WORD, WORDLESS
from learning.grounded.words import can_learn

Percepts = NDArray[np.float32]
Readable = NDArray[np.bool_]


@compiled
def check(
    lexicons: Lexicons, view: View, percepts: Percepts, readable: Readable, agent: int
) -> None:
    """Refuse what would be read or written out of bounds."""
    channels, entities = view.scene.shape
    if not 0 < len(percepts) <= entities or not percepts.shape[1] == len(readable) == channels:
        raise ValueError("the scene does not fit the channels and largest scene of the setup")
    if not 0 <= agent < len(lexicons.agents):
        raise ValueError("the agent is not in the setup")


def speak(
    lexicons: Lexicons,
    view: View,
    percepts: Percepts,
    readable: Readable,
    agent: int,
    topic: int,
    learning: bool,
) -> tuple[int, int]:
    """Return the word, or `FULL`, and the number of candidates left in the view."""
    check(lexicons, view, percepts, readable, agent)
    if learning and not can_learn(lexicons, agent, agent):
        return FULL, 0
    look(view, percepts, len(percepts), readable, topic)
    return steps.speak(lexicons, view, agent, learning), view.sizes[CANDIDATES]


def interpret(
    lexicons: Lexicons, view: View, percepts: Percepts, readable: Readable, agent: int, word: int
) -> int:
    check(lexicons, view, percepts, readable, agent)
    look(view, percepts, len(percepts), readable, 0)
    return steps.interpret(lexicons, view, agent, word)


def align(
    lexicons: Lexicons,
    view: View,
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
    check(lexicons, view, percepts, readable, agent)
    if not can_learn(lexicons, agent, agent):
        return FULL
    look(view, percepts, len(percepts), readable, topic)
    view.sizes[CANDIDATES] = len(candidates)
    for place in range(len(candidates)):
        view.candidates[place] = candidates[place]
    steps.align(lexicons, view, agent, word, outcome, speaking)
    return 0


def play(
    lexicons: Lexicons, views: tuple[View, View], block: Block, played: Played, start: int
) -> int:
    """Play from game `start` of the block, and return the first that storage has no room for."""
    saying, hearing = views
    for game in range(start, len(block.speaker)):
        speaker, listener = block.speaker[game], block.listener[game]
        size, topic = block.size[game], block.topic[game]
        percepts, readable = block.speaker_percepts[game], block.speaker_readable[game]
        check(lexicons, saying, percepts[:size], readable, max(speaker, listener))
        if not can_learn(lexicons, speaker, listener):
            return game
        look(saying, percepts, size, readable, topic)
        word = steps.speak(lexicons, saying, speaker, block.speaker_learns[game])
        outcome, coherent = WORDLESS, False
        if word != NO_WORD:
            look(hearing, block.listener_percepts[game], size, block.listener_readable[game], topic)
            pointing = steps.interpret(lexicons, hearing, listener, word)
            outcome = MISUNDERSTOOD if pointing != 0 else SUCCESS
            outcome = UNKNOWN_WORD if pointing == UNKNOWN else outcome
            if block.speaker_learns[game]:
                steps.align(lexicons, saying, speaker, word, outcome, True)
            coherent = steps.choose(lexicons, hearing, listener) == word
            if block.listener_learns[game]:
                steps.align(lexicons, hearing, listener, word, outcome, False)
        played.word[game], played.outcome[game] = word, outcome
        played.coherent[game] = int(coherent) if lexicons.agents[listener]["speaks"] else -1
    return len(block.speaker)


def derive_all(lexicons: Lexicons) -> None:
    for slot in range(lexicons.pool[0]["used"]):
        derive(lexicons, slot)
