"""Calling a learner's steps one at a time. A user's slips must not pass as results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from learning.turn import NO_WORD, UNDECIDED, Setup, Turn

LAST_WORD = 2**31 - 1
GAME_STEPS = ("speak", "reply", "interpret", "align")
Step = Callable[..., Any]


class StepError(ValueError):
    """A step of a learner cannot be compiled, failed in compiled code, or returned nonsense."""


class Steps:
    """What the SimPy path calls: the steps, with the settings of each agent's group.

    `groups` has a learner for each group, or its compiled steps. What they return is checked if
    `name`, the learner's, is given. The methods are looked up once, which is slow with pydantic.
    """

    def __init__(self, groups: Sequence[Any], setup: Setup, name: str | None = None) -> None:
        self._groups = groups
        self._group: list[int] = []
        self.speak, self.reply, self.interpret, self.align = map(self._by_group, GAME_STEPS)
        self.read_gauges, self.settled = groups[0].read_gauges, groups[0].settled
        if name is not None:
            self.speak = _checking_words(self.speak, f"{name}.speak")
            self.reply = _checking_words(self.reply, f"{name}.reply")
            self.interpret = _checking_positions(self.interpret, name)
        self.grow(setup)

    def grow(self, setup: Setup) -> None:
        """Take in the newcomers of a setup."""
        if len(self._groups) > 1:
            self._group += setup.group[len(self._group) :].tolist()

    def _by_group(self, method: str) -> Step:
        steps: list[Step] = [getattr(learner, method) for learner in self._groups]
        group = self._group

        def step(state: Any, turn: Turn, *arguments: Any) -> Any:
            return steps[group[turn.agent]](state, turn, *arguments)

        return step if len(steps) > 1 else steps[0]


def _checking_words(step: Step, title: str) -> Step:
    def checked(state: Any, turn: Turn, heard: int | None = None) -> int:
        word = step(state, turn) if heard is None else step(state, turn, heard)
        if (type(word) is int or _is_whole(word)) and NO_WORD <= word <= LAST_WORD:
            return int(word)
        raise bad_word(title, word, turn.game)

    return checked


def _checking_positions(interpret: Step, name: str) -> Step:
    def checked(state: Any, turn: Turn, word: int) -> int:
        position, size = interpret(state, turn, word), len(turn.percepts)
        if (type(position) is int or _is_whole(position)) and UNDECIDED <= position < size:
            return int(position)
        raise bad_position(name, position, turn.game, size)

    return checked


def _is_whole(answer: object) -> bool:
    return isinstance(answer, (int, np.integer)) and type(answer) is not bool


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
