"""What a scenario has fixed for a run, as far as the state and the events need to know it."""

from dataclasses import dataclass
from typing import Any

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
    games: float
    duration: float
    window: int
    test_games: int
    inventory_window: int
    sensors: Sensors
    blocks: bool
    """Whether games may be played in blocks, and not only as messages."""
    events: tuple[PlannedEvent, ...]
