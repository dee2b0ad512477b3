"""A scenario in, a run folder out."""

from sim.analysis import Results
from sim.errors import InputError
from sim.events import (
    EVENTS,
    AdaptTies,
    AddEdges,
    ChangeChannel,
    ChangeSensors,
    Commit,
    CutEdges,
    Evaluate,
    Event,
    Firing,
    GradualEvent,
    Intelligibility,
    LearningOff,
    LearningOn,
    Newcomers,
    Rejoin,
    RemoveAgents,
    Rewire,
    RewireFailing,
    SensorFailure,
    SensorRepair,
    Split,
    SwitchWorld,
    Turnover,
)
from sim.folder import refuse_links
from sim.inputs.graphs import ContactFile, GraphFile
from sim.runs.explanation import Explanation
from sim.runs.live import LiveRun, start
from sim.runs.loading import load_scenario, parse_setting, parse_variation
from sim.runs.manifest import Busy, stored_scenario
from sim.runs.progress_bar import ProgressBar
from sim.runs.replay import explain
from sim.runs.session import Interrupted, Progress
from sim.runs.starting import check, complete, fork, resume, run, status
from sim.scenario import ALL_TOPOLOGIES, Scenario
from sim.settings.base import explain_invalid
from sim.settings.channel import Channel
from sim.settings.description import describe
from sim.settings.groups import LearnerGroup
from sim.settings.sensors import SensorGroup, Sensors
from sim.settings.stop import Stop, When
from sim.settings.who import Who
from sim.state.simulation import Simulation
from sim.sweeps import SweepFailed, SweepProgress, sweep
from sim.worlds import (
    WORLDS,
    Attributes,
    Classes,
    Clevr,
    Entities,
    MissingData,
    Shapes,
    Table,
    World,
    dataset,
)

__all__ = [
    "ALL_TOPOLOGIES",
    "EVENTS",
    "WORLDS",
    "AdaptTies",
    "AddEdges",
    "Attributes",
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
    "GradualEvent",
    "GraphFile",
    "InputError",
    "Intelligibility",
    "Interrupted",
    "LearnerGroup",
    "LearningOff",
    "LearningOn",
    "LiveRun",
    "MissingData",
    "Newcomers",
    "Progress",
    "ProgressBar",
    "Rejoin",
    "RemoveAgents",
    "Results",
    "Rewire",
    "RewireFailing",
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
    "When",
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
    "refuse_links",
    "resume",
    "run",
    "start",
    "status",
    "stored_scenario",
    "sweep",
]
