"""What the state needs of the engine and of the session, which lie above it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl
import simpy

from sim.settings.stop import When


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
