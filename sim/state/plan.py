"""What the state is given from above: the scenario's plan, and the engine's controls."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl
import simpy

from sim.settings.agents import LearnerGroup, Sensors
from sim.settings.channel import Channel
from sim.settings.stop import When
from sim.worlds import World


class PlannedEvent(NamedTuple):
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


class Controls(Protocol):
    """What `Simulation` passes on to the engine, for users' processes and events."""

    @property
    def env(self) -> simpy.Environment: ...

    def fire(self, event: Any) -> None: ...

    def when(self, rule: When) -> simpy.Event: ...

    def recent_games(self, count: int | None) -> pl.DataFrame: ...


@dataclass(frozen=True)
class EvaluationMode:
    """What becomes of evaluations."""

    played: bool = False
    """Whether they are played at all. They change nothing, so a check or a replay skips them."""
    folder: Path | None = None
    """Where their games are stored."""
    stopping: Callable[[], bool] = lambda: False
    """Whether the run has been asked to stop."""
