"""An event: when, who and what."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from sim.errors import InputError
from sim.settings.base import Settings, choose
from sim.settings.counts import Games, in_games
from sim.settings.who import Who
from sim.state.simulation import Simulation
from sim.worlds import WORLDS, Table, World


def _world(given: Any, info: ValidationInfo) -> Any:
    return Table(frame=given) if isinstance(given, pl.DataFrame) else choose(given, WORLDS, info)


AnyWorld = Annotated[World, BeforeValidator(_world)]
"""A setting that takes a world, or a table with its `kind`."""


@dataclass
class Firing:
    """One occurrence of an event."""

    name: str
    agents: NDArray[np.int32]
    """Who was selected. `apply` may replace this with the agents that it really hit."""
    random: np.random.Generator
    """This occurrence's own stream."""
    lasting: bool = False
    """Whether it will be undone."""
    memory: dict[str, Any] = field(default_factory=dict)
    """Arrays and JSON values that `apply` leaves for `undo`. Checkpoints keep them."""

    @property
    def holder(self) -> str | None:
        """The name under which a lasting event holds `Switches`, until the engine releases it."""
        return self.name if self.lasting else None


class Event(Settings):
    """Something that happens to a run. A new kind overrides `apply`.

    For example:

        class Pause(Event):
            lasts = True

            def apply(self, sim, firing):
                sim.paused.set(firing.agents, True, holder=firing.holder)
    """

    kind: ClassVar[str] = ""
    lasts: ClassVar[bool] = False
    """Whether it can be undone at a later moment."""
    measures: ClassVar[bool] = False
    """Whether it changes nothing. Such an event happens at the end, unless told when."""
    recruits: ClassVar[bool] = False
    """Whether it adds agents, so that whom other events select is not known beforehand."""
    takes_who: ClassVar[bool] = True

    at_game: Games | None = None
    """It happens just before this game starts."""
    at_time: float | None = Field(None, ge=0)
    """It happens at this time, before any game that starts then."""
    every: int | float | str | None = None
    """It is repeated at this interval: in time with `at_time`, and otherwise in games."""
    until_game: Games | None = None
    """With `every`, the repeats end before this game. Without, the event is undone then."""
    until_time: float | None = Field(None, ge=0)
    """The same, for an event with `at_time`."""
    who: Who = Who()
    """The agents that it hits, chosen anew each time."""
    name: str | None = Field(None, min_length=1)
    """Its name in the log, and that of its random stream. By default, its kind and moment."""

    @field_validator("who", mode="before")
    @classmethod
    def _all_is_everyone(cls, who: Any) -> Any:
        return Who() if who == "all" else who

    @model_validator(mode="after")
    def _has_a_moment(self) -> Self:
        timed = self.at_time is not None
        if timed and self.at_game is not None:
            raise InputError("give `at_game` or `at_time`, not both.")
        if not timed and self.at_game is None and self.every is None and not self.measures:
            raise InputError("say when it happens, with `at_game`, `at_time` or `every`.")
        if (self.until_game if timed else self.until_time) is not None:
            raise InputError("`at_game` goes with `until_game`, and `at_time` with `until_time`.")
        if self.every is not None:
            if timed and isinstance(self.every, str):
                raise InputError("with `at_time`, `every` is a length of time: give a number.")
            if not timed and not isinstance(self.every, str):
                if not float(self.every).is_integer():
                    raise InputError("without `at_time`, `every` is a whole number of games.")
            elif isinstance(self.every, str):
                in_games(self.every, 1)
            if not isinstance(self.every, str) and self.every <= 0:
                raise InputError("`every` must be above 0.")
        elif (self.until_game, self.until_time) != (None, None) and not self.lasts:
            raise InputError("this event cannot be undone: leave out `until`, or add `every`.")
        if not self.takes_who and self.who != Who():
            raise InputError("this event concerns the whole run: leave out `who`.")
        return self

    def check(self, sim: Simulation) -> None:
        """Before the run, raise `InputError` if the event cannot apply to it."""

    @abstractmethod
    def apply(self, sim: Simulation, firing: Firing) -> str | None:
        """Act on the simulation, and return a few words for the log."""

    def undo(self, sim: Simulation, firing: Firing) -> None:
        """End a lasting event. The switches that it holds are released anyway."""
