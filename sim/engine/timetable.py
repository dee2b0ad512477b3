"""One event's timetable: what is due next, in games and in time, and whether that can be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import ceil, inf, isclose
from typing import Any, Literal, NamedTuple

from sim.engine.watches import Watch, check_who
from sim.errors import InputError
from sim.events.event import Event, Firing, GradualEvent
from sim.games.log import LogCursor
from sim.settings.counts import in_games
from sim.settings.description import describe
from sim.state.plan import PlannedEvent
from sim.state.simulation import Simulation
from sim.worlds import World

RAMP_STEPS, MAX_FIRINGS = 100, 10_000_000
RESERVED_NAMES = ("test", "any two")
FIRED_BY_PROCESS = 2**24
"""Events that processes fire have indices from here on, after all of the scenario's."""
IN_GAMES, IN_TIME = False, True
"""The two clocks. Each is a value of `timed`, and an index into what is kept by clock."""

Action = Literal["arm", "start", "ramp", "end", "expire"]
"""Begin to watch its trigger; fire; move a gradual change on; undo it; stop its repeats."""


class Moment(NamedTuple):
    """A time, or a number of games. Also a length of either."""

    timed: bool
    value: float


NEVER = Moment(IN_GAMES, inf)


def same(one: float, other: float) -> bool:
    """Whether two moments differ only by rounding, as 3 * 0.7 and 2.1 do."""
    return isclose(one, other, rel_tol=1e-14)


class ScheduledEvent:
    """An event and how far it has got."""

    def __init__(self, event: Event, name: str, index: int, agents: int) -> None:
        def moment(games: float | str | None, time: float | None = None) -> Moment:
            if time is not None or games is None:
                return NEVER if time is None else Moment(IN_TIME, time)
            return Moment(IN_GAMES, in_games(games, agents) if isinstance(games, str) else games)

        self.event, self.name, self.index = event, name, index
        self.base_name, self.listed = base_name(event), index < FIRED_BY_PROCESS
        self.label = name if self.listed else self.base_name
        """Its name in the log, which events that a process fires again and again share."""
        self.stream = f"event {name}"
        self.timed, self.every = event.at_time is not None, moment(event.every).value
        self.worlds = [v for _, v in event if isinstance(v, World) and not event.measures]
        """The worlds that it brings into play."""
        self._until = moment(event.until_game, event.until_time)
        self._lasts = moment(event.for_games, event.for_time)
        gradual = isinstance(event, GradualEvent) and event.gradual and event
        self.ramp = moment(gradual.over_games, gradual.over_time) if gradual else NEVER
        self.lasting = self.every == inf and (self._until, self._lasts) != (NEVER, NEVER)
        self.began: tuple[int, float] | None = None
        """The game and the time of its first firing."""
        self.fired, self.ramp_step, self.expired = 0, 0, False
        self.trigger: Watch | None = None
        self.current: Firing | None = None
        """The firing that is still in force, or still changing gradually."""
        self.memory: dict[str, Any] = {}
        self.cursor: LogCursor | None = None
        start = moment(0 if event.at_game == "fork" else event.at_game, event.at_time)
        self.begin_at(*(start if start != NEVER else (IN_GAMES, 0 if event.when else self.every)))

    def begin_at(self, timed: bool, value: float) -> None:
        """Make this its moment."""
        self.earliest = Moment(timed, value)
        """When it first fires, or when its trigger is armed."""
        self.first = None if self.event.when else self.earliest
        """When it first fires: None while that depends on its trigger."""
        self.replan()

    @property
    def armed(self) -> bool:
        """Whether the watch for its trigger has begun."""
        return bool(self.event.when and (self.trigger or self.first))

    @property
    def until(self) -> Moment:
        """When it is undone, or when its repeats end."""
        if self._lasts == NEVER or self.began is None:
            return self._until
        return Moment(self._lasts.timed, self.began[self._lasts.timed] + self._lasts.value)

    def next_ramp(self) -> Moment:
        """When a gradual change takes its next step."""
        if not self.began or self.ramp == NEVER or self.ramp_step == RAMP_STEPS:
            return NEVER
        timed, length = self.ramp
        way = length * (self.ramp_step + 1) / RAMP_STEPS
        return Moment(timed, self.began[timed] + (way if timed else ceil(way)))

    def _to_come(self) -> list[tuple[Moment, Action]]:
        until, due = self.until, self.first
        if due is None:
            return [] if self.trigger else [(self.earliest, "arm")]
        if self.current:
            return [(self.next_ramp(), "ramp"), (until, "end")]
        if self.began:
            since = due.value if due.timed == self.timed else self.began[self.timed]
            due = Moment(self.timed, since + self.fired * self.every)
        if self.expired or due.value == inf:
            return []
        if until.timed != due.timed:
            return [(due, "start"), (until, "expire")]
        return [(due, "start")] if due.value < until.value and not same(due[1], until[1]) else []

    def replan(self) -> None:
        """Work out what is `due` next by each clock, and the `actions` then, after a change."""
        self.due, self.actions = [inf, inf], dict[bool, Action]()
        for (timed, value), action in self._to_come():
            if value < self.due[timed]:
                self.due[timed], self.actions[timed] = value, action

    @cached_property
    def description(self) -> Any:
        return describe(self.event)

    @property
    def identity(self) -> dict[str, Any]:
        """What a fork may not change of an event that has begun."""
        return {k: v for k, v in self.description.items() if not k.startswith(("until_", "for_"))}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this event's place in the scenario to an error."""
        try:
            yield
        except ValueError as error:
            place = f"events.{self.index}" if self.listed else "event"
            raise InputError(f"{place} ({self.label}): {error}") from error

    def planned(self, entries: Sequence["ScheduledEvent"]) -> PlannedEvent:
        """What the state knows of this event. Only the `entries` that bring worlds matter."""
        unordered = self.first is None or self.event.at_game == "fork"
        worlds = (
            world
            for other in entries
            for world in other.worlds
            if unordered
            or other.timed != self.timed
            or (other.earliest, other.index) < (self.earliest, self.index)
        )
        return PlannedEvent(self.name, self.event, tuple(worlds))

    def check(self, sim: Simulation, new: bool, alone: bool = False) -> None:
        """Refuse an event that can never fire, selects nobody, or does not apply to the run.

        One that is not `new` has passed before, and is not judged again by a later state, which
        could make a run impossible to resume. Only the length of the run may have changed under it.
        `alone` says that nothing else changes the run.
        """
        with self.blamed():
            if not self.armed and self.earliest != NEVER:
                self._check_moments(sim, new, alone)
            if new:
                check_who(sim, self.event.who)
                if self.event.when:
                    check_who(sim, self.event.when.who, "when.")
                self.event.check(sim)

    def _check_moments(self, sim: Simulation, estimate: bool, alone: bool) -> None:
        (timed, start), event, left = self.earliest, self.event, sim.plan.games - sim.game
        unit, now = ("time", sim.now) if timed else ("game", sim.game)
        if self.every == 0:
            raise InputError("`every` comes to less than one game. Lengthen it.")
        if self.until.value <= start:
            raise InputError(f"`until_{unit}` must come after {unit} {start:,}.")
        if start < now:
            raise InputError(f"it can never fire: the saved state is already at {unit} {now:,}.")
        end = sim.plan.duration if timed else sim.plan.games
        likely_end = min(end, _latest(sim, timed)) if estimate else inf
        if alone:
            end = min(end, likely_end)
        if estimate and event.when and (needed := sim.count(event.when.window)) >= left:
            raise InputError(
                f"it can never fire: its trigger must hold for {needed:,} games, and the run has "
                f"only {left:,.0f} to play. Shorten `when.window`, or make the run longer."
            )
        if start >= end and event.at_game == "fork" and not event.measures:
            raise InputError(
                f"it can never fire: the fork is at game {start:,}, where the run ends. `games` "
                "counts from the start of the run that is forked, so raise it."
            )
        if start > end or (start == end and not event.measures):
            raise InputError(
                f"it can never fire: it is due at {unit} {start:,}, and the run ends by {unit} "
                f"{end:,.0f}. Make `at_{unit}` earlier, or the run longer."
            )
        # Where the end is not known, the repeats in one unit of time stand for them all.
        span = min(likely_end if likely_end < inf else start + 1, self.until.value) - start
        if span / self.every > MAX_FIRINGS and not (event.for_games or event.for_time):
            raise InputError(f"it would fire over {MAX_FIRINGS:,} times. Lengthen `every`.")


def _latest(sim: Simulation, timed: bool) -> float:
    """The time that a length in games cannot outlast, or the reverse, at a steady rate."""
    society = sim.society
    if not society.steady or not society.rate:
        return inf
    games = sim.plan.games - sim.game if timed else (sim.plan.duration - sim.now) * society.rate
    # Poisson counts do not stray eight standard deviations.
    games += 8 * max(games, 0) ** 0.5 + 20
    return float(sim.now + games / society.rate if timed else sim.game + games)


def base_name(event: Event) -> str:
    """The name that an event was given, or else its kind and moment."""
    kind = event.kind or type(event).__name__
    moment = event.at_game if event.at_time is None else f"t{event.at_time}"
    return event.name or (kind if moment is None else f"{kind}@{moment}")


def schedule_events(
    events: Sequence[Event], founders: int, earlier: Sequence[ScheduledEvent] = (), start: int = 0
) -> list[ScheduledEvent]:
    """Give each event from number `start` on a name of its own, and turn its moments into numbers.

    One with a dose of zero is left out, so that the run equals its control.
    """
    entries, used = [], Counter([*RESERVED_NAMES, *[entry.base_name for entry in earlier]])
    for index, event in enumerate(events[start:], start):
        if not event.has_zero_dose:
            used[name := base_name(event)] += 1
            if used[name] > 1:
                if event.name:
                    raise InputError(f"events.{index}: the name {name!r} is taken. Choose another.")
                name += f"#{used[name]}"
            entries.append(ScheduledEvent(event, name, index, founders))
    return entries
