"""How far a run has got."""

from dataclasses import dataclass


@dataclass
class Position:
    """The run's place in games and in time. Only the engine moves it."""

    game: int = 0
    """The number of the next game."""
    time: float = 0.0
    """When the last game started."""
    now: float = 0.0
    """The time at which the engine last stopped to let something else act."""
