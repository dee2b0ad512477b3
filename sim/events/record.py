"""The event that stores the learner's own measures, and what the agents know."""

from typing import ClassVar

from sim.events.event import Event, Firing
from sim.state.knowledge_tables import record_knowledge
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

    def apply(self, sim: Simulation, firing: Firing) -> None:
        if self.knowledge:
            record_knowledge(sim)
