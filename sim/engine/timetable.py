"""One event's timetable: what is due next, in games and in time."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from math import ceil, inf, isclose
from typing import Any, Literal, NamedTuple

from sim.engine.environment import ENDS, STARTS
from sim.errors import InputError
from sim.events.event import Event, Firing
from sim.events.gradual import GradualEvent
from sim.games.log import LogCursor
from sim.settings.counts import in_games
from sim.settings.description import describe
from sim.state.plan import PlannedEvent
from sim.worlds import World

RAMP_STEPS = 100
RESERVED_NAMES = ("test", "any two")

Action = Literal["arm", "start", "ramp", "end", "expire"]
"""Begin to watch its trigger; fire; move a gradual change on; undo it; stop its repeats."""


class Moment(NamedTuple):
    """A time, or a number of games. Also a length of either."""

    timed: bool
    value: float


NEVER = Moment(False, inf)


def same(one: float, other: float) -> bool:
    """Whether two moments differ only by rounding, as 3 * 0.7 and 2.1 do."""
    return isclose(one, other, rel_tol=1e-14)


class ScheduledEvent:
    """An event and how far it has got."""

    def __init__(self, event: Event, name: str, index: int, agents: int) -> None:
        def moment(games: float | str | None, time: float | None = None) -> Moment:
            if time is not None or games is None:
                return NEVER if time is None else Moment(True, time)
            return Moment(False, in_games(games, agents) if isinstance(games, str) else games)

        self.event, self.name, self.index = event, name, index
        self.label = name
        """Its name in the log, which events that a process fires again and again share."""
        self.stream = f"event {name}"
        self.timed = event.at_time is not None
        self.every = moment(event.every).value
        self.earliest = moment(0 if event.at_game == "fork" else event.at_game, event.at_time)
        """When it first fires, or when its trigger is armed."""
        if self.earliest == NEVER:
            self.earliest = Moment(False, 0 if event.when else self.every)
        self.first = None if event.when else self.earliest
        """When it first fires, once that is known."""
        self._until = moment(event.until_game, event.until_time)
        self._lasts = moment(event.for_games, event.for_time)
        gradual = isinstance(event, GradualEvent) and event.gradual and event
        self.ramp = moment(gradual.over_games, gradual.over_time) if gradual else NEVER
        self.lasting = self.every == inf and (self._until, self._lasts) != (NEVER, NEVER)
        self.began: tuple[int, float] | None = None
        """The game and the time of its first firing."""
        self.fired, self.ramp_step = 0, 0
        self.armed = self.expired = False
        self.current: Firing | None = None
        """The firing that is still in force, or still changing gradually."""
        self.memory: dict[str, Any] = {}
        self.cursor: LogCursor | None = None
        self.next: dict[bool, tuple[float, Action]] = {}
        """What is due next in time (true) and in games (false), and when."""
        self.replan()

    def begin_at(self, game: int) -> None:
        """Make this game its moment."""
        self.earliest = Moment(False, game)
        self.first = None if self.event.when else self.earliest
        self.replan()

    @property
    def until(self) -> Moment:
        """When it is undone, or when its repeats end."""
        if self._lasts == NEVER or self.began is None:
            return self._until
        return Moment(self._lasts.timed, self.began[self._lasts.timed] + self._lasts.value)

    def ramp_moment(self, step: int) -> Moment:
        """When a gradual change has gone this many steps."""
        assert self.began
        timed, length = self.ramp
        way = length * step / RAMP_STEPS
        return Moment(timed, self.began[timed] + (way if timed else ceil(way)))

    def _actions(self) -> list[tuple[Moment, Action]]:
        if self.first is None:
            return [] if self.armed else [(self.earliest, "arm")]
        until = self.until
        if self.current:
            ramps = self.ramp != NEVER and self.ramp_step < RAMP_STEPS
            ramp = self.ramp_moment(self.ramp_step + 1) if ramps else NEVER
            return [(ramp, "ramp"), (until, "end")]
        if self.expired:
            return []
        due = self.first
        if self.began:
            since = due.value if due.timed == self.timed else self.began[self.timed]
            due = Moment(self.timed, since + self.fired * self.every)
        if due.value == inf:
            return []
        if until.timed != due.timed:
            return [(due, "start"), (until, "expire")]
        return [(due, "start")] if due.value < until.value and not same(due[1], until[1]) else []

    def replan(self) -> None:
        """Work `next` out again, after a change."""
        self.next = {}
        for (timed, value), action in self._actions():
            if value < self.next.get(timed, (inf,))[0]:
                self.next[timed] = value, action

    def order(self, timed: bool) -> int:
        """The place of its next action among those of the same moment."""
        return (ENDS if self.next[timed][1] in ("end", "expire") else STARTS) + self.index

    @property
    def awaits_trigger(self) -> bool:
        return self.first is None

    @cached_property
    def description(self) -> dict[str, Any]:
        description: dict[str, Any] = describe(self.event)
        return description

    @cached_property
    def worlds(self) -> list[World]:
        """The worlds that it brings into play."""
        return [v for _, v in self.event if isinstance(v, World) and not self.event.measures]

    @property
    def identity(self) -> dict[str, Any]:
        """What a fork may not change of an event that has begun."""
        return {k: v for k, v in self.description.items() if not k.startswith(("until_", "for_"))}

    def blame(self, error: ValueError) -> InputError:
        """The error, with this event's place in the scenario."""
        listed = self.label == self.name and self.index < FIRED_BY_PROCESS
        return InputError(
            f"{f'events.{self.index}' if listed else 'event'} ({self.label}): {error}"
        )


FIRED_BY_PROCESS = 2**24
"""Events that processes fire have indices from here on, after all of the scenario's."""


def schedule_events(events: Sequence[Event], founders: int) -> list[ScheduledEvent]:
    """Give each event a name of its own, and turn its moments into numbers.

    One with a dose of zero is left out, so that the run equals its control.
    """
    entries, used = [], Counter[str](RESERVED_NAMES)
    for index, event in enumerate(events):
        if not event.has_zero_dose:
            entries.append(schedule_event(event, index, founders, used))
            used[base_name(event)] += 1
    return entries


def schedule_event(event: Event, index: int, founders: int, used: Counter[str]) -> ScheduledEvent:
    """Do so for one event. `used` counts the base names of those before it."""
    name = base_name(event)
    if used[name]:
        if event.name:
            raise InputError(f"events.{index}: the name {name!r} is taken. Choose another.")
        name += f"#{used[name] + 1}"
    return ScheduledEvent(event, name, index, founders)


def base_name(event: Event) -> str:
    """The name that an event was given, or else its kind and moment."""
    kind = event.kind or type(event).__name__
    moment = event.at_game if event.at_time is None else f"t{event.at_time}"
    return event.name or (kind if moment is None else f"{kind}@{moment}")


def planned(this: ScheduledEvent, entries: list[ScheduledEvent]) -> PlannedEvent:
    """What the state knows of an event, given the `entries` that bring worlds."""
    unordered = this.awaits_trigger or this.event.at_game == "fork"
    worlds = (
        world
        for other in entries
        if unordered
        or other.timed != this.timed
        or (other.earliest, other.index) < (this.earliest, this.index)
        for world in other.worlds
    )
    return PlannedEvent(this.name, this.event, tuple(worlds))
