from .analysis import Results
from .errors import InputError, argument, on_command_line
from .events import (
    EVENTS,
    AdaptTies,
    AddEdges,
    AddTravellers,
    ChangeChannel,
    ChangeLearner,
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
    Record,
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
from .folder import refuse_links
from .inputs.graphs import ContactFile, GraphFile
from .progress import Progress, ProgressBar, SweepProgress
from .runs.explanation import Explanation, explain
from .runs.folders import Busy
from .runs.importing import import_games
from .runs.learner_checks import check_learner
from .runs.live import LiveRun, start
from .runs.loading import load_scenario, parse_setting, parse_variation
from .runs.scoring import Fit, fit, score
from .runs.signals import Interrupted
from .runs.starting import check, complete, fork, resume, run, status
from .runs.stored_run import stored_scenario
from .scenario import ALL_TOPOLOGIES, Scenario
from .settings.agents import LearnerGroup, SensorGroup, Sensors
from .settings.base import explain_invalid
from .settings.channel import Channel
from .settings.description import describe
from .settings.stop import Stop, When
from .settings.who import Who
from .state.simulation import Simulation
from .sweeps.design import sample_settings
from .sweeps.records import pairing, play_beside
from .sweeps.replaying import replay
from .sweeps.running import SweepFailed, sweep
from .worlds import (
    WORLDS,
    Attributes,
    Classes,
    Clevr,
    Drawn,
    Entities,
    Line,
    MissingData,
    Shapes,
    Table,
    World,
    dataset,
)
from .worlds.image_features import extract_features

__all__ = [
    "ALL_TOPOLOGIES",
    "EVENTS",
    "WORLDS",
    "AdaptTies",
    "AddEdges",
    "AddTravellers",
    "Attributes",
    "Busy",
    "ChangeChannel",
    "ChangeLearner",
    "ChangeSensors",
    "Channel",
    "Classes",
    "Clevr",
    "Commit",
    "ContactFile",
    "CutEdges",
    "Drawn",
    "Entities",
    "Evaluate",
    "Event",
    "Explanation",
    "Firing",
    "Fit",
    "GradualEvent",
    "GraphFile",
    "InputError",
    "Intelligibility",
    "Interrupted",
    "LearnerGroup",
    "LearningOff",
    "LearningOn",
    "Line",
    "LiveRun",
    "MissingData",
    "Newcomers",
    "Progress",
    "ProgressBar",
    "Record",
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
    "argument",
    "check",
    "check_learner",
    "complete",
    "dataset",
    "describe",
    "explain",
    "explain_invalid",
    "extract_features",
    "fit",
    "fork",
    "import_games",
    "load_scenario",
    "on_command_line",
    "pairing",
    "parse_setting",
    "parse_variation",
    "play_beside",
    "refuse_links",
    "replay",
    "resume",
    "run",
    "sample_settings",
    "score",
    "start",
    "status",
    "stored_scenario",
    "sweep",
]
