"""An event: when, who and what."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from sim.errors import InputError
from sim.games.log import EndedGames
from sim.settings.base import Settings, choose
from sim.settings.counts import Games, in_games, is_zero
from sim.settings.stop import When
from sim.settings.who import EVERYONE, Who
from sim.state.simulation import Simulation
from sim.worlds import WORLDS, Table, World

ENDS = "until_game", "until_time", "for_games", "for_time"


def _world(given: Any, info: ValidationInfo) -> Any:
    return Table(frame=given) if isinstance(given, pl.DataFrame) else choose(given, WORLDS, info)


AnyWorld = Annotated[World, BeforeValidator(_world)]
"""A setting that takes a world, or a table with its `kind`."""


def _given(event: "Event", names: tuple[str, ...]) -> list[str]:
    return [name for name in names if getattr(event, name) not in (None, EVERYONE)]


def at_most_one(*names: str) -> Any:
    """A validator that refuses two of these settings together."""

    def check(event: "Event") -> "Event":
        if len(given := _given(event, names)) > 1:
            raise InputError(f"give one of `{given[0]}` and `{given[1]}`, not both.")
        return event

    return model_validator(mode="after")(check)


def at_least_one(*names: str, ask: str) -> Any:
    """A validator that needs one of these settings, and else says what to give."""

    def check(event: "Event") -> "Event":
        if not _given(event, names):
            raise InputError(ask)
        return event

    return model_validator(mode="after")(check)


@dataclass
class Firing:
    """One occurrence of an event."""

    name: str
    agents: NDArray[np.int32]
    """Who was selected. `apply` may replace this with the agents that it really hit."""
    stream: Callable[[], np.random.Generator] = field(repr=False)
    """Makes `random`, which many events never need."""
    lasting: bool = False
    """Whether it will be undone."""
    memory: dict[str, Any] = field(default_factory=dict)
    """Arrays and JSON values that `apply` leaves for `undo`, or for the event's next firing.

    Checkpoints keep them.
    """
    progress: float = 1.0
    """How far a gradual change has got, from 0 to 1."""
    games: EndedGames = field(init=False, repr=False)
    """For an event with `reads_games`: the games that have ended since it last fired."""

    @cached_property
    def random(self) -> np.random.Generator:
        """This occurrence's own source of chance."""
        return self.stream()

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
    keeps_consensus: ClassVar[bool] = False
    """Whether agents who agree still do after it. It is not inherited."""
    reads_games: ClassVar[bool] = False
    """Whether its firings need `firing.games`."""
    takes_who: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ()
    """Its settings that say how much it does. If one is 0, the event does not happen."""

    at_game: Literal["fork"] | Games | None = None
    """It happens just before this game starts. `"fork"` is the first game of a forked run."""
    at_time: float | None = Field(None, ge=0)
    """It happens at this time, before any game that starts then."""
    when: When | None = None
    """It happens once this rule has held. With `at_game` or `at_time`, the watch begins then."""
    every: int | float | str | None = None
    """It is repeated at this interval: in time with `at_time`, and otherwise in games."""
    until_game: Games | None = None
    """With `every`, the repeats end before this game. Without, the event is undone then."""
    until_time: float | None = Field(None, ge=0)
    """The same, for an event with `at_time`."""
    for_games: Games | None = None
    """Like `until_game`, but counted from its first firing."""
    for_time: float | None = Field(None, ge=0)
    """Like `until_time`, but counted from its first firing. It goes with any kind of moment."""
    who: Who = Who()
    """The agents that it hits, chosen anew each time."""
    name: str | None = Field(None, min_length=1)
    """Its name in the log, and that of its random stream. By default, its kind and moment."""

    @field_validator("at_game", mode="wrap")
    @classmethod
    def _fork_or_games(cls, given: Any, handler: Any) -> Any:
        # Or a wrong number would be refused once for each alternative.
        if given is not None and given != "fork":
            in_games(given, 1)
        return handler(given)

    @field_validator("who", mode="before")
    @classmethod
    def _all_is_everyone(cls, who: Any) -> Any:
        return Who() if who == "all" else who

    _one_start = at_most_one("at_game", "at_time")
    _one_end = at_most_one(*ENDS)

    @model_validator(mode="after")
    def _has_a_moment(self) -> Self:
        timed, every = self.at_time is not None, self.every
        if self.when and _given(self, ("until_game", "until_time")):
            raise InputError("with `when`, say how long it lasts with `for_games` or `for_time`.")
        if (self.until_game if timed else self.until_time) is not None:
            raise InputError("`at_game` goes with `until_game`, and `at_time` with `until_time`.")
        if every is None:
            if _given(self, ENDS) and not self.lasts:
                raise InputError(
                    "this event cannot be undone: leave out `until` and `for`, or add `every`."
                )
        elif isinstance(every, str):
            if timed:
                raise InputError("with `at_time`, `every` is a length of time: give a number.")
            in_games(every, 1)
        elif not (timed or float(every).is_integer()):
            raise InputError("without `at_time`, `every` is a whole number of games.")
        elif every <= 0:
            raise InputError("`every` must be above 0.")
        if not self.takes_who and self.who != EVERYONE:
            raise InputError("this event concerns the whole run: leave out `who`.")
        return self

    @property
    def has_moment(self) -> bool:
        """Whether it says when it happens. One that a process or a live run fires need not."""
        moments = self.at_game, self.at_time, self.when, self.every
        return self.measures or any(moment is not None for moment in moments)

    @property
    def has_zero_dose(self) -> bool:
        """Whether it asks for nobody, nothing or no time, so that the run is its own control."""
        own = (getattr(self, name) for name in self.doses)
        return any(map(is_zero, (self.who.amount, self.for_games, self.for_time, *own)))

    @property
    def starts_with_run(self) -> bool:
        """Whether it happens, or its watch begins, wherever the run that has it begins."""
        return self.at_game == "fork" or bool(self.when and self.at_game is self.at_time is None)

    @property
    def spans_run(self) -> bool:
        """Whether it repeats from the start of the run."""
        return self.every is not None and not _given(self, ("at_game", "at_time", "when"))

    def may_disturb(self, sim: Simulation) -> bool:
        """Whether firing again could end a consensus. If not, its repeats keep no run going."""
        return not (self.measures or vars(type(self)).get("keeps_consensus"))

    def check(self, sim: Simulation) -> None:
        """Before the run, raise `InputError` if the event cannot apply to it."""

    @abstractmethod
    def apply(self, sim: Simulation, firing: Firing) -> str | None:
        """Act on the simulation, and return a few words for the log."""

    def undo(self, sim: Simulation, firing: Firing) -> None:
        """End a lasting event. The switches that it holds are released anyway."""


class GradualEvent(Event):
    """An event that may take a while. Its `apply` is then called 101 times with the same firing.

    `firing.progress` rises from 0 to 1 in equal steps, and is 1 for a change that is made at once.
    """

    over_games: Games | None = None
    """The change is spread evenly over this many games, and then stays. With 0 it is sudden."""
    over_time: float | None = Field(None, ge=0)
    """The same, over this length of time."""

    _one_ramp = at_most_one("over_games", "over_time")

    @model_validator(mode="after")
    def _is_not_repeated(self) -> Self:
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
