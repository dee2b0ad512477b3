"""Calling a learner's steps one at a time. A user's slips must not pass as results."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from learning.turn import NO_WORD, UNDECIDED, Outcome, Setup, Turn

LAST_WORD = 2**31 - 1


class StepError(ValueError):
    """A step of a learner cannot be compiled, failed in compiled code, or returned nonsense."""


class Rules(Protocol):
    """The methods of a learner that run during a game."""

    def speak(self, state: Any, turn: Turn) -> int: ...
    def reply(self, state: Any, turn: Turn, word: int) -> int: ...
    def interpret(self, state: Any, turn: Turn, word: int) -> int: ...
    def align(self, state: Any, turn: Turn, word: int, outcome: Outcome) -> None: ...
    def read_gauges(self, state: Any) -> tuple[int, ...]: ...
    def settled(self, state: Any) -> bool: ...


class Steps:
    """What the SimPy path calls: the steps, with the settings of each agent's group.

    `groups` has the rules of each group. What they return is checked if `name`, the learner's, is
    given. The methods are looked up once, which is slow on a pydantic model.
    """

    speak: Callable[[Any, Turn], int]
    reply: Callable[[Any, Turn, int], int]
    interpret: Callable[[Any, Turn, int], int]
    align: Callable[[Any, Turn, int, Outcome], None]

    def __init__(self, groups: Sequence[Rules], setup: Setup, name: str | None = None) -> None:
        self._group: list[int] = []
        self._grouped = len(groups) > 1
        self.speak = self._by_group([rules.speak for rules in groups])
        self.reply = self._by_group([rules.reply for rules in groups])
        self.interpret = self._by_group([rules.interpret for rules in groups])
        self.align = self._by_group([rules.align for rules in groups])
        self.read_gauges, self.settled = groups[0].read_gauges, groups[0].settled
        if name is not None:
            self._check(name)
        self.grow(setup)

    def grow(self, setup: Setup) -> None:
        """Take in the newcomers of a setup."""
        if self._grouped:
            self._group += setup.group[len(self._group) :].tolist()

    def _by_group(self, steps: list[Callable[..., Any]]) -> Callable[..., Any]:
        group = self._group

        def step(state: Any, turn: Turn, *arguments: Any) -> Any:
            return steps[group[turn.agent]](state, turn, *arguments)

        return step if self._grouped else steps[0]

    def _check(self, name: str) -> None:
        speak, reply, interpret = self.speak, self.reply, self.interpret

        def checked_speak(state: Any, turn: Turn) -> int:
            word = speak(state, turn)
            if type(word) is int and NO_WORD <= word <= LAST_WORD:
                return word
            return _as_word(f"{name}.speak", word, turn.game)

        def checked_reply(state: Any, turn: Turn, word: int) -> int:
            return _as_word(f"{name}.reply", reply(state, turn, word), turn.game)

        def checked_interpret(state: Any, turn: Turn, word: int) -> int:
            position, size = interpret(state, turn, word), len(turn.percepts)
            if type(position) is int and UNDECIDED <= position < size:
                return position
            if not (_is_whole(position) and UNDECIDED <= position < size):
                raise bad_position(name, position, turn.game, size)
            return int(position)

        self.speak, self.reply, self.interpret = checked_speak, checked_reply, checked_interpret


def _is_whole(answer: object) -> bool:
    return isinstance(answer, (int, np.integer)) and type(answer) is not bool


def _as_word(step: str, word: Any, game: int) -> int:
    if not (_is_whole(word) and NO_WORD <= word <= LAST_WORD):
        raise bad_word(step, word, game)
    return int(word)


def bad_word(step: str, word: object, game: int) -> StepError:
    """Return the error for a step, such as `Mine.speak`, that returned no word."""
    return StepError(
        f"{step} returned {word!r} in game {game:,}. "
        f"Return a whole number from 0 to {LAST_WORD:,}, or NO_WORD."
    )


def bad_position(name: str, position: object, game: int, size: int) -> StepError:
    """Return the error for an `interpret` that returned no position in a scene of this size."""
    return StepError(
        f"{name}.interpret returned {position!r} in game {game:,}. "
        f"Return a position in the scene, from 0 to {size - 1}, UNKNOWN or UNDECIDED."
    )
