"""The Lewis signalling game, learned from urns."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from learning.learner import Learner, State
from learning.turn import UNDECIDED, UNKNOWN, Outcome, Setup, Turn


class Signalling(Learner):
    """The speaker signals a state that chance chose, and the listener must act to suit it.

    It is the game of Lewis (1969) with the reinforcement of Roth and Erev (1995). Each agent has an
    urn of signals for each state, and an urn of acts for each signal, which start with one ball of
    each kind. A success adds a ball like the one drawn to both urns.

        Scenario(learner=Signalling(states=3, signals=3), topology=Full(agents=10))
    """

    kind: ClassVar[str] = "signalling"
    compiled: ClassVar[bool] = True
    default_world: ClassVar[str | None] = None
    main_measures: ClassVar[tuple[str, ...]] = ("expected_success",)

    states: int = Field(2, ge=2, le=1000)
    """The number of equally likely states. Each has one right act."""
    signals: int | None = Field(None, ge=1, le=1000)
    """The number of signals. By default, one for each state."""

    @property
    def fixed_vocabulary(self) -> int:
        return self.signals or self.states

    def start(self, setup: Setup) -> State:
        return {
            "signals": np.ones((setup.agents, self.states, self.fixed_vocabulary), np.int64),
            "acts": np.ones((setup.agents, self.fixed_vocabulary, self.states), np.int64),
            "has_spoken": np.zeros(setup.agents, np.bool_),
            "has_listened": np.zeros(setup.agents, np.bool_),
        }

    def draw_ball(self, urn: NDArray[np.int64], draw: float) -> int:
        """Return the kind of a ball, in proportion to their numbers."""
        left, ball = int(draw * urn.sum()), 0
        while left >= urn[ball]:
            left -= urn[ball]
            ball += 1
        return ball

    def speak(self, state: State, turn: Turn) -> int:
        urn = state["signals"][turn.agent, int(turn.shared_draw * self.states)]
        return self.draw_ball(urn, turn.draw)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        if word >= self.fixed_vocabulary:
            return UNKNOWN
        act = self.draw_ball(state["acts"][turn.agent, word], turn.draw)
        return 0 if act == int(turn.shared_draw * self.states) else UNDECIDED

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        chosen, reward = int(turn.shared_draw * self.states), int(outcome == Outcome.SUCCESS)
        if turn.speaking:
            state["has_spoken"][turn.agent] = True
            state["signals"][turn.agent, chosen, word] += reward
        elif word < self.fixed_vocabulary:
            state["has_listened"][turn.agent] = True
            state["acts"][turn.agent, word, chosen] += reward

    def forget(self, state: State, agents: NDArray[np.int32]) -> None:
        state["has_spoken"][agents] = state["has_listened"][agents] = False

    def observe(self, state: State) -> dict[str, Any]:
        """Give each agent that has spoken its chance of success with another that has listened."""
        signals, acts = (state[n] / state[n].sum(2, keepdims=True) for n in ("signals", "acts"))
        listens = state["has_listened"]
        acts[~listens] = 0
        others = np.where(state["has_spoken"], listens.sum() - listens, 0)
        right = np.einsum("asw,aws->a", signals, acts.sum(0) - acts) / self.states
        return {"expected_success": right / np.where(others > 0, others, np.nan)}
