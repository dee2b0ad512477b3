"""The grounded learner's settings and steps."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from learning.grounded.state_arrays import RULES
from learning.grounded.tables import in_own_units, knowledge, ranking
from learning.learner import Arrays, Learner
from learning.turn import NO_WORD, Outcome, Setup, Turn
from sim.core.arrays import Ids

if TYPE_CHECKING:
    from learning.grounded.population import GroundedPopulation

SUCCESS = Outcome.SUCCESS
MAX_SENSORS = 2**16 - 1
MAX_SEARCHED_SENSORS = 32


class Grounded(Learner):
    """Agents invent words for concepts over their sensors, and align both after each game.

    This is the game of Botoko Ekila, Nevens, Verheyen, Beuls and Van Eecke (2024), and the defaults
    are theirs. It needs a world with at least one sensor.

        Scenario(learner=Grounded(score_inhibition=-0.05), games=100_000)
    """

    kind: ClassVar[str] = "grounded"
    compiled: ClassVar[bool] = True
    _compiled_in: ClassVar[str] = "learning.grounded.steps"

    initial_score: float = Field(default=0.5, gt=0, le=1)
    """The entrenchment of a word that was just invented or adopted."""
    score_reward: float = Field(default=0.1, ge=0, le=1)
    """Added to a word's score after a success."""
    score_punishment: float = Field(default=-0.1, ge=-1, le=0)
    """Added to a word's score after a failure."""
    score_inhibition: float = Field(default=-0.02, ge=-1, le=0)
    """Added to a competitor's score after a success, times the similarity of the concepts."""
    initial_sd: float = Field(default=0.01, ge=1e-6, le=1e3)
    """The standard deviation of a sensor at its first observation."""
    initial_weight: float = Field(default=0.5, ge=1e-6, le=0.999999)
    """The weight of a sensor at its first observation."""
    sigmoid_slope: float = Field(default=0.5, ge=1e-3, le=1e3)
    """A weight at position x is 1 / (1 + exp(-slope * x))."""
    weight_reward: float = Field(default=1.0, ge=0, le=1e3)
    """The step along the sigmoid of a rewarded sensor."""
    weight_punishment: float = Field(default=-5.0, ge=-1e3, le=0)
    """The step along the sigmoid of the other sensors."""
    rewarded_channels: Literal["discriminating", "best-superset"] = "discriminating"
    """Those on which the topic beats every other entity, or their most powerful superset."""
    reward: bool = True
    """Whether a success raises the word's score."""
    punish: bool = True
    """Whether a failure lowers the word's score."""
    inhibit: bool = True
    """Whether a success lowers the scores of the word's competitors."""
    adopt: bool = True
    """Whether a listener takes up a word that it does not know."""
    update_distributions: bool = True
    """Whether a concept's distributions take in each topic."""
    update_weights: bool = True
    """Whether a concept's weights move along the sigmoid."""

    def shared_settings(self) -> set[str]:
        return set()

    def fixed_settings(self) -> set[str]:
        # The stored weights are positions on the sigmoid.
        return super().fixed_settings() - set(Grounded.model_fields) | {"sigmoid_slope"}

    def retune(self, state: "GroundedPopulation", setup: Setup) -> None:
        state.retune(self._rules(setup), setup)

    def start(self, setup: Setup) -> "GroundedPopulation":
        return self.load(setup, None)

    def speak(self, state: "GroundedPopulation", turn: Turn) -> int:
        view = state.look(turn)
        word = view.choose()
        turn.memory = view.shortlisted()
        if word == NO_WORD and turn.learning:
            word = view.invent()
        return word

    def interpret(self, state: "GroundedPopulation", turn: Turn, word: int) -> int:
        return state.look(turn).point(word)

    def align(self, state: "GroundedPopulation", turn: Turn, word: int, outcome: Outcome) -> None:
        view = state.look(turn)
        if outcome == SUCCESS:
            # The word's competitors are the candidates from before the game.
            if turn.memory is None:
                view.choose()
            else:
                view.recall(turn.memory)
        view.learn(word, outcome, turn.speaking)

    def save(self, state: "GroundedPopulation") -> Arrays:
        return state.save()

    def load(self, setup: Setup, arrays: Arrays | None) -> "GroundedPopulation":
        # numba is slow to import, so it waits until a population needs it.
        from learning.grounded.population import GroundedPopulation

        return GroundedPopulation(self._rules(setup), setup, arrays)

    def grow(self, state: "GroundedPopulation", setup: Setup) -> "GroundedPopulation":
        if setup.categories.tobytes() != state.lexicons.categories.tobytes():
            return self.load(setup, state.save())
        state.admit(setup)
        return state

    def forget(self, state: "GroundedPopulation", agents: Ids) -> None:
        state.forget(agents)

    def tables(self, state: "GroundedPopulation", agents: Ids) -> dict[str, pl.DataFrame]:
        lengths, slots = state.lists.contents(agents)
        return knowledge(state.lexicons, np.repeat(agents, lengths), slots)

    def explain_table(self, table: pl.DataFrame, sensors: pl.DataFrame) -> pl.DataFrame:
        return in_own_units(table, sensors)

    def candidates(self, state: "GroundedPopulation", turn: Turn) -> pl.DataFrame:
        view = state.look(turn)
        view.choose()
        return ranking(state.lexicons, view.shortlisted(), view.arrays.powers)

    def _rules(self, setup: Setup) -> NDArray[Any]:
        """Return a record of each group's settings, as the compiled steps read them."""
        sensors = len(setup.channels)
        rules = np.array([group._record() for group in self.variants(setup)], RULES)
        if not 0 < sensors <= MAX_SENSORS:
            raise ValueError(
                f"the grounded learner needs a world with 1 to {MAX_SENSORS:,} sensors, "
                f"not {sensors:,}"
            )
        if rules["search"].any() and sensors > MAX_SEARCHED_SENSORS:
            raise ValueError(
                f"learner.rewarded_channels = 'best-superset' searches at most "
                f"{MAX_SEARCHED_SENSORS} sensors, and there are {sensors:,}: "
                "drop some, or use 'discriminating'"
            )
        return rules

    def _record(self) -> tuple[Any, ...]:
        logit = math.log(self.initial_weight / (1 - self.initial_weight))
        values = dict(self) | {
            "score_reward": self.score_reward * self.reward,
            "score_punishment": self.score_punishment * self.punish,
            "score_inhibition": self.score_inhibition * self.inhibit,
            "initial_m2": self.initial_sd**2,
            "initial_position": logit / self.sigmoid_slope,
            "search": self.rewarded_channels == "best-superset",
        }
        return tuple(values[name] for name in RULES.names or ())
