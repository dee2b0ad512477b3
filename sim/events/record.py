"""The event that stores the learner's own measures, and what the agents know."""

from typing import ClassVar

from sim.errors import InputError
from sim.events.event import Event, Firing
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation


class Record(Event):
    """Store the measures that the learner's `observe` names. It changes nothing in the run.

    For example:

        Record(every=1000)
    """

    kind: ClassVar[str] = "record"
    measures: ClassVar[bool] = True

    knowledge: bool = False
    """Whether to store what the agents know too: their lexicons and concepts."""

    @property
    def spans_run(self) -> bool:
        """Whether it repeats from the start. The measures of game 0 are then stored too."""
        return self.every is not None and (self.at_game, self.at_time, self.when) == (None,) * 3

    def check(self, sim: Simulation) -> None:
        if self.knowledge and not overrides(sim.learner, "tables"):
            raise InputError("the learner keeps no tables of lexicons. Leave out `knowledge`.")

    def apply(self, sim: Simulation, firing: Firing) -> None:
        sim.record(firing.agents)
        if self.knowledge and (folder := sim.evaluations.folder):
            sim.event_log.knowledge.add(
                sim.game, firing.agents, sim.knowledge(firing.agents), folder
            )
