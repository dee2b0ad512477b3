"""Events that measure a population, on a perfect channel with learning off."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from sim.errors import InputError
from sim.events.event import AnyWorld, Event, Firing
from sim.events.perception import check_world
from sim.games.evaluation import (
    MAX_EVALUATION_GAMES,
    Evaluation,
    evaluate,
    evaluate_pairs,
    require_split,
)
from sim.settings.counts import Games
from sim.state.simulation import Simulation
from sim.worlds.world import SplitName


def _check_scenes(sim: Simulation, world: AnyWorld | None, split: SplitName) -> None:
    if world is None:
        require_split(sim, split)
    else:
        check_world(sim, world, split)


class Evaluate(Event):
    """Success, coherence and inventory between agents who are paired as in training.

    For example:

        Evaluate(name="along the way", every=10_000, games=2000)
    """

    kind: ClassVar[str] = "evaluate"
    measures: ClassVar[bool] = True
    takes_who: ClassVar[bool] = False

    world: AnyWorld | None = None
    """Where the scenes come from. By default, the world that is being played in."""
    split: SplitName = "test"
    """Which of its entities."""
    games: Games | None = None
    """How many games. By default the scenario's `test_games`, or 100,000 if that is 0."""
    greedy: bool = False
    """Whether agents take their most probable action, for a learner with that setting."""

    def _games(self, sim: Simulation) -> int:
        if self.games is None:
            return sim.plan.test_games or 100_000
        return sim.count(self.games)

    def check(self, sim: Simulation) -> None:
        sim.learner.variant({"greedy": True} if self.greedy else {})
        if not 1 <= self._games(sim) <= MAX_EVALUATION_GAMES:
            raise InputError(f"`games` must be from 1 to {MAX_EVALUATION_GAMES:,}.")
        _check_scenes(sim, self.world, self.split)

    def apply(self, sim: Simulation, firing: Firing) -> None:
        evaluate(
            sim, Evaluation(firing.name, self.world, self.split, self.greedy), self._games(sim)
        )


class Intelligibility(Event):
    """Games between all pairs in a sample of agents, whether or not they have ever met.

    For example:

        Intelligibility(every=50_000, agents=40)
    """

    kind: ClassVar[str] = "intelligibility"
    measures: ClassVar[bool] = True

    agents: int = Field(100, ge=2, le=3000)
    """The most agents to sample from `who`. Repeats take the same ones, while they are there."""
    games_per_pair: int = Field(20, ge=1)
    """Games for each speaker with each listener."""
    world: AnyWorld | None = Field(None, exclude_if=lambda world: world is None)
    """Where all scenes come from. By default, the world of the listener's community."""
    split: SplitName = "test"
    """Which entities the scenes show."""
    greedy: bool = False
    """Whether agents take their most probable action, for a learner with that setting."""

    def check(self, sim: Simulation) -> None:
        sim.learner.variant({"greedy": True} if self.greedy else {})
        _check_scenes(sim, self.world, self.split)
        if min(self.agents, sim.society.size) ** 2 * self.games_per_pair > MAX_EVALUATION_GAMES:
            raise InputError(
                f"it needs over {MAX_EVALUATION_GAMES:,} games. Lower `games_per_pair`."
            )

    def apply(self, sim: Simulation, firing: Firing) -> None:
        rank = sim.origin.generator("sample").random(sim.society.size)[firing.agents]
        firing.agents = np.sort(firing.agents[rank.argsort()[: self.agents]])
        about = Evaluation(firing.name, self.world, self.split, self.greedy)
        evaluate_pairs(sim, about, firing.agents, self.games_per_pair)
