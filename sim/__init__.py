"""A scenario in, a run folder out."""

from sim.analysis import Results
from sim.channel import Channel
from sim.description import describe
from sim.engine.simulation import Simulation
from sim.errors import InputError
from sim.events import (
    EVENTS,
    AddEdges,
    ChangeChannel,
    ChangeSensors,
    Commit,
    CutEdges,
    Evaluate,
    Event,
    Firing,
    Intelligibility,
    LearningOff,
    LearningOn,
    Newcomers,
    Rejoin,
    RemoveAgents,
    Rewire,
    SensorFailure,
    SensorRepair,
    Split,
    SwitchWorld,
    Turnover,
)
from sim.explanation import Explanation
from sim.loading import load_scenario, parse_setting, parse_variation
from sim.networks import ContactFile, GraphFile
from sim.replay import explain
from sim.runs import check, complete, fork, resume, run, status
from sim.scenario import ALL_TOPOLOGIES, Scenario
from sim.sensors import SensorGroup, Sensors
from sim.session import Interrupted, Progress
from sim.settings import explain_invalid
from sim.stop import Stop
from sim.storage.manifest import Busy, stored_scenario
from sim.sweeps import SweepFailed, SweepProgress, sweep
from sim.who import Who
from sim.worlds import WORLDS, Classes, Clevr, Entities, MissingData, Shapes, Table, World, dataset

__all__ = [
    "ALL_TOPOLOGIES",
    "EVENTS",
    "WORLDS",
    "AddEdges",
    "Busy",
    "ChangeChannel",
    "ChangeSensors",
    "Channel",
    "Classes",
    "Clevr",
    "Commit",
    "ContactFile",
    "CutEdges",
    "Entities",
    "Evaluate",
    "Event",
    "Explanation",
    "Firing",
    "GraphFile",
    "InputError",
    "Intelligibility",
    "Interrupted",
    "LearningOff",
    "LearningOn",
    "MissingData",
    "Newcomers",
    "Progress",
    "Rejoin",
    "RemoveAgents",
    "Results",
    "Rewire",
    "Scenario",
    "SensorFailure",
    "SensorGroup",
    "SensorRepair",
    "Sensors",
    "Shapes",
    "Simulation",
    "Split",
    "Stop",
    "SweepFailed",
    "SweepProgress",
    "SwitchWorld",
    "Table",
    "Turnover",
    "Who",
    "World",
    "check",
    "complete",
    "dataset",
    "describe",
    "explain",
    "explain_invalid",
    "fork",
    "load_scenario",
    "parse_setting",
    "parse_variation",
    "resume",
    "run",
    "status",
    "stored_scenario",
    "sweep",
]
