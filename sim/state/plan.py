"""What a scenario has fixed for a run, as far as the state and the events need to know it."""

from dataclasses import dataclass
from typing import Any, Literal

from sim.settings.channel import Channel
from sim.settings.groups import LearnerGroup
from sim.settings.sensors import Sensors
from sim.worlds import World


@dataclass(frozen=True)
class PlannedEvent:
    """One of the scenario's events, as the others see it when they are checked."""

    name: str
    event: Any
    earlier_worlds: tuple[World, ...]
    """The worlds that other events may have brought by the time that this one first fires."""


@dataclass(frozen=True)
class RunPlan:
    """The scenario's lengths and rules, with numbers per agent turned into plain numbers."""

    founders: int
    """The number of agents at the start."""
    seed: int
    games: float
    duration: float
    window: int
    test_games: int
    inventory_window: int
    sensors: Sensors
    channel: Channel
    bystanders: int | Literal["all"]
    groups: tuple[LearnerGroup, ...]
    blocks: bool
    """Whether games may be played in blocks, and not only as messages."""
    events: tuple[PlannedEvent, ...]
    processes: bool
    """Whether the user's processes may change the run in ways that no event announces."""
