"""What can happen to a run. A new one is a subclass of `Event` with a `kind`, exported here."""

from sim.events.adaptive import AdaptTies, RewireFailing
from sim.events.conditions import ChangeChannel, ChangeLearner, Commit, LearningOff, LearningOn
from sim.events.event import Event, Firing, GradualEvent
from sim.events.measurements import Evaluate, Intelligibility, Record
from sim.events.members import AddTravellers, Newcomers, RemoveAgents, Turnover
from sim.events.perception import ChangeSensors, SensorFailure, SensorRepair, SwitchWorld
from sim.events.society import AddEdges, CutEdges, Rejoin, Rewire, Split

__all__ = [
    "AdaptTies",
    "AddEdges",
    "AddTravellers",
    "ChangeChannel",
    "ChangeLearner",
    "ChangeSensors",
    "Commit",
    "CutEdges",
    "Evaluate",
    "Event",
    "Firing",
    "GradualEvent",
    "Intelligibility",
    "LearningOff",
    "LearningOn",
    "Newcomers",
    "Record",
    "Rejoin",
    "RemoveAgents",
    "Rewire",
    "RewireFailing",
    "SensorFailure",
    "SensorRepair",
    "Split",
    "SwitchWorld",
    "Turnover",
]

EVENTS: list[type[Event]] = [
    globals()[name] for name in __all__ if getattr(globals()[name], "kind", "")
]
"""The events that a scenario can name by their `kind`."""
