"""Calling a learner that may be a user's, whose slips must not pass as results."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from learning import LEARNERS, NO_WORD, UNDECIDED, Learner, Outcome, Turn
from sim.errors import InputError

STEPS = ("speak", "interpret", "align", "advice", "hear", "read_gauges")
LAST_WORD = 2**31 - 1

Speak = Callable[[Any, Turn], int]
Interpret = Callable[[Any, Turn, int], int]
Align = Callable[[Any, Turn, int, Outcome], None]


def plays_blocks(learner: Learner) -> bool:
    """Whether the learner has a block path, and no subclass has changed a step behind its back."""
    model = type(learner)
    author = next(base for base in model.__mro__ if "play_block" in vars(base))
    return author is not Learner and all(
        getattr(model, step) is getattr(author, step) for step in STEPS
    )


def checked_steps(learner: Learner) -> tuple[Speak, Interpret]:
    """`speak` and `interpret`. Those of a user's learner are checked, which ours need not be."""
    speak, interpret, name = learner.speak, learner.interpret, type(learner).__name__
    if type(learner) in LEARNERS:
        return speak, interpret

    def checked_speak(state: Any, turn: Turn) -> int:
        # Both agents may be looking at one array.
        turn.percepts.setflags(write=False)
        word = speak(state, turn)
        if not (isinstance(word, int | Integral) and NO_WORD <= word <= LAST_WORD):
            raise InputError(
                f"{name}.speak returned {word!r} in game {turn.game:,}. "
                f"Return a whole number from 0 to {LAST_WORD:,}, or NO_WORD."
            )
        return int(word)

    def checked_interpret(state: Any, turn: Turn, word: int) -> int:
        turn.percepts.setflags(write=False)
        position, size = interpret(state, turn, word), len(turn.percepts)
        if not (isinstance(position, int | Integral) and UNDECIDED <= position < size):
            raise InputError(
                f"{name}.interpret returned {position!r} in game {turn.game:,}. "
                f"Return a position in the scene, from 0 to {size - 1}, UNKNOWN or UNDECIDED."
            )
        return int(position)

    return checked_speak, checked_interpret
