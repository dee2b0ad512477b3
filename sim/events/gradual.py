"""Events whose change can be spread over a stretch of the run."""

from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import InputError
from sim.events.event import Event, Firing
from sim.settings.counts import Games, is_zero


class GradualEvent(Event):
    """An event that may take a while. Its `apply` is then called 101 times with the same firing.

    `firing.progress` rises from 0 to 1 in equal steps, and is 1 for a change that is made at once.
    """

    over_games: Games | None = None
    """The change is spread evenly over this many games, and then stays. With 0 it is sudden."""
    over_time: float | None = Field(None, ge=0)
    """The same, over this length of time."""

    @model_validator(mode="after")
    def _one_ramp(self) -> Self:
        if self.over_games is not None and self.over_time is not None:
            raise InputError("give `over_games` or `over_time`, not both.")
        if self.gradual and self.every is not None:
            raise InputError("a gradual change cannot be repeated: leave out `every`.")
        return self

    @property
    def gradual(self) -> bool:
        return bool(self.over_time or (self.over_games and not is_zero(self.over_games)))

    def towards(self, firing: Firing, name: str, present: Any, target: Any) -> Any:
        """The value for this call of `apply`, between `present` at the first call and `target`."""
        if not self.gradual:
            return target
        start, end = firing.memory.setdefault(name, (present, target))
        return start * (1 - firing.progress) + end * firing.progress

    def stretch(self) -> str:
        """How long the change takes, for the log."""
        length = f"time {self.over_time}" if self.over_time else f"{self.over_games} games"
        return f", over {length}" if self.gradual else ""
