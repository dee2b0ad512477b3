"""A scenario in, a run folder out."""

from sim.analysis import Results
from sim.channel import Channel
from sim.description import describe
from sim.engine.simulation import Simulation
from sim.errors import InputError
from sim.events import (
    ChangeChannel,
    ChangeSensors,
    Commit,
    Evaluate,
    Event,
    Firing,
    Intelligibility,
    LearningOff,
    LearningOn,
    SensorFailure,
    SensorRepair,
    SwitchWorld,
)
from sim.explanation import Explanation
from sim.loading import load_scenario, parse_setting, parse_variation
from sim.replay import explain
from sim.runs import check, complete, fork, resume, run, status
from sim.scenario import Scenario
from sim.sensors import SensorGroup, Sensors
from sim.session import Interrupted, Progress
from sim.settings import explain_invalid
from sim.stop import Stop
from sim.storage.manifest import Busy, stored_scenario
from sim.sweeps import SweepFailed, SweepProgress, sweep
from sim.who import Who
from sim.worlds import Classes, Clevr, Entities, MissingData, Shapes, Table, World, dataset

__all__ = [
    "Busy",
    "ChangeChannel",
    "ChangeSensors",
    "Channel",
    "Classes",
    "Clevr",
    "Commit",
    "Entities",
    "Evaluate",
    "Event",
    "Explanation",
    "Firing",
    "InputError",
    "Intelligibility",
    "Interrupted",
    "LearningOff",
    "LearningOn",
    "MissingData",
    "Progress",
    "Results",
    "Scenario",
    "SensorFailure",
    "SensorGroup",
    "SensorRepair",
    "Sensors",
    "Shapes",
    "Simulation",
    "Stop",
    "SweepFailed",
    "SweepProgress",
    "SwitchWorld",
    "Table",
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
