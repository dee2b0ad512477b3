"""What can happen to a run. A new kind is a subclass of `Event`, and one line in `EVENTS`."""

from sim.events.adaptive import AdaptTies, RewireFailing
from sim.events.conditions import ChangeChannel, ChangeLearner, Commit, LearningOff, LearningOn
from sim.events.event import Event, Firing
from sim.events.gradual import GradualEvent
from sim.events.measurements import Evaluate, Intelligibility
from sim.events.members import AddTravellers, Newcomers, RemoveAgents, Turnover
from sim.events.perception import ChangeSensors, SensorFailure, SensorRepair, SwitchWorld
from sim.events.record import Record
from sim.events.society import (
    AddEdges,
    CutEdges,
    Rejoin,
    Rewire,
    Split,
)

EVENTS: list[type[Event]] = [
    SensorFailure,
    SensorRepair,
    ChangeSensors,
    SwitchWorld,
    ChangeChannel,
    ChangeLearner,
    LearningOff,
    LearningOn,
    Commit,
    AddEdges,
    CutEdges,
    Rewire,
    Split,
    Rejoin,
    RemoveAgents,
    Newcomers,
    AddTravellers,
    Turnover,
    AdaptTies,
    RewireFailing,
    Evaluate,
    Intelligibility,
    Record,
]

__all__ = [
    "EVENTS",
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
