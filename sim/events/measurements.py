"""Events that measure a population. Their games have a perfect channel, and learning off."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from sim.errors import InputError
from sim.events.event import AnyWorld, Event, Firing
from sim.events.perception import check_world
from sim.games import evaluation
from sim.games.evaluation import MAX_EVALUATION_GAMES, Evaluation
from sim.settings.counts import Games
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation
from sim.worlds.world import SplitName


def _check_games(sim: Simulation, event: "Evaluate | Intelligibility") -> None:
    sim.learner.variant({"greedy": True} if event.greedy else {})
    if event.world is None:
        sim.stage.require_split(event.split)
    else:
        check_world(sim, event.world, event.split)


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
        if not 1 <= self._games(sim) <= MAX_EVALUATION_GAMES:
            raise InputError(f"`games` must be from 1 to {MAX_EVALUATION_GAMES:,}.")
        _check_games(sim, self)

    def apply(self, sim: Simulation, firing: Firing) -> None:
        about = Evaluation(firing.name, self.world, self.split, self.greedy)
        evaluation.evaluate(sim, about, self._games(sim))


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
        _check_games(sim, self)
        if min(self.agents, sim.society.size) ** 2 * self.games_per_pair > MAX_EVALUATION_GAMES:
            raise InputError(
                f"it needs over {MAX_EVALUATION_GAMES:,} games. Lower `games_per_pair`."
            )

    def apply(self, sim: Simulation, firing: Firing) -> None:
        rank = sim.origin.generator("sample").random(sim.society.size)[firing.agents]
        firing.agents = np.sort(firing.agents[rank.argsort()[: self.agents]])
        about = Evaluation(firing.name, self.world, self.split, self.greedy, "all", firing.agents)
        evaluation.evaluate(sim, about, self.games_per_pair)


class Record(Event):
    """Store the measures that the learner's `observe` names. It changes nothing in the run.

    For example:

        Record(every=1000)
    """

    kind: ClassVar[str] = "record"
    measures: ClassVar[bool] = True

    knowledge: bool = False
    """Whether to store what the agents know too: their lexicons and concepts."""

    def check(self, sim: Simulation) -> None:
        if self.knowledge and not overrides(sim.learner, "tables"):
            raise InputError("the learner keeps no tables of lexicons. Leave out `knowledge`.")

    def apply(self, sim: Simulation, firing: Firing) -> None:
        sim.record(firing.agents)
        if self.knowledge and (folder := sim.evaluations.folder):
            sim.event_log.knowledge.add(
                sim.game, firing.agents, sim.knowledge(firing.agents), folder
            )
