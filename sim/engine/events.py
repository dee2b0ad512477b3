"""The events of a run: when each is next due, and firing them."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import inf, isclose
from typing import Any

import simpy

from sim.engine.environment import ENDS, STARTS, OrderedEnvironment
from sim.errors import InputError
from sim.events.event import Event, Firing
from sim.settings.counts import in_games
from sim.settings.description import describe
from sim.state.plan import PlannedEvent
from sim.state.simulation import Simulation
from sim.worlds import World

MAX_FIRINGS = 10_000_000


def _same(one: float, other: float) -> bool:
    """Whether two moments differ only by rounding, as 3 * 0.7 and 2.1 do."""
    return isclose(one, other, rel_tol=1e-14)


class ScheduledEvent:
    """An event and how far it has got. Its moments are all times, or all numbers of games."""

    def __init__(self, event: Event, name: str, index: int, agents: int) -> None:
        def moment(given: float | str | None) -> float:
            if given is None:
                return inf
            return in_games(given, agents) if isinstance(given, str) else given

        self.event, self.name, self.index = event, name, index
        self.timed = event.at_time is not None
        self.every = moment(event.every)
        start = event.at_time if self.timed else event.at_game
        self.start = self.every if start is None else moment(start)
        self.until = moment(event.until_time if self.timed else event.until_game)
        self.fired = 0
        self.held: Firing | None = None

    @property
    def due(self) -> float:
        if self.held:
            return self.until
        due = self.start + self.fired * self.every if self.fired else self.start
        return due if due < self.until and not _same(due, self.until) else inf

    @property
    def order(self) -> int:
        return (ENDS if self.held else STARTS) + self.index

    @cached_property
    def description(self) -> dict[str, Any]:
        description: dict[str, Any] = describe(self.event)
        return description

    @property
    def worlds(self) -> list[World]:
        """The worlds that it brings into play."""
        return [v for _, v in self.event if isinstance(v, World) and not self.event.measures]

    @property
    def identity(self) -> dict[str, Any]:
        """What a fork may not change of an event that has begun."""
        return {k: v for k, v in self.description.items() if not k.startswith("until_")}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"events.{self.index} ({self.name}): {error}") from error


def schedule_events(events: Sequence[Event], founders: int) -> list[ScheduledEvent]:
    """Give each event a name of its own, and turn its moments into numbers."""
    entries, used = [], Counter[str](["test"])
    for index, event in enumerate(events):
        name = event.name or _default_name(event)
        used[name] += 1
        if used[name] > 1:
            if event.name:
                raise InputError(f"events.{index}: the name {name!r} is taken. Choose another.")
            name += f"#{used[name]}"
        entries.append(ScheduledEvent(event, name, index, founders))
    return entries


def planned(this: ScheduledEvent, entries: list[ScheduledEvent]) -> PlannedEvent:
    """What the state knows of one of these events."""
    worlds = (
        world
        for other in entries
        if other.timed != this.timed or (other.start, other.index) < (this.start, this.index)
        for world in other.worlds
    )
    return PlannedEvent(this.name, this.event, tuple(worlds))


class EventSchedule:
    """Checks the scenario's events, and fires each when it is due."""

    def __init__(
        self,
        sim: Simulation,
        entries: list[ScheduledEvent],
        env: OrderedEnvironment,
        fired: Callable[[], None],
    ) -> None:
        """`fired` is called after each firing, when the state has caught up with it."""
        self._sim, self.entries, self._env, self._fired = sim, entries, env, fired

    def load_worlds(self) -> None:
        """Read the worlds that events bring. A user's own kind can be had only from its event."""
        for entry in self.entries:
            with entry.blamed():
                for world in entry.worlds:
                    self._sim.stage.load(world)

    def check(self, passed: list[Any]) -> None:
        """Refuse what can never fire, selects nobody, or does not apply.

        What has `passed` before is not judged again by a later state, which could make a run
        impossible to resume. Only the length of the run may have changed under it.
        """
        sim = self._sim
        recruiting = any(entry.event.recruits for entry in self.entries)
        for entry in self.entries:
            with entry.blamed():
                if entry.fired:
                    continue
                new = entry.description not in passed
                self._check_moments(entry, estimate=new)
                if new:
                    if not recruiting:
                        entry.event.who.select(sim.society, sim.streams.generator("check"))
                    entry.event.check(sim)

    def _check_moments(self, entry: ScheduledEvent, estimate: bool) -> None:
        sim, start = self._sim, entry.start
        unit, now, end = (
            ("time", sim.now, sim.plan.duration)
            if entry.timed
            else ("game", sim.game, sim.plan.games)
        )
        if start == inf:
            return
        if entry.every == 0:
            raise InputError("`every` comes to less than one game. Lengthen it.")
        if entry.until <= start:
            raise InputError(f"`until_{unit}` must come after {unit} {start:,}.")
        if start < now:
            raise InputError(f"it can never fire: the saved state is already at {unit} {now:,}.")
        likely_end = min(end, self._latest(entry.timed)) if estimate else inf
        if all(other.event.measures or other is entry for other in self.entries):
            end = min(end, likely_end)
        if start > end or (start == end and not entry.event.measures):
            raise InputError(
                f"it can never fire: it is due at {unit} {start:,}, and the run ends by {unit} "
                f"{end:,.0f}. Make `at_{unit}` earlier, or the run longer."
            )
        # Where the end is not known, the repeats in one unit of time stand for them all.
        span = min(likely_end if likely_end < inf else start + 1, entry.until) - start
        if span / entry.every > MAX_FIRINGS:
            raise InputError(f"it would fire over {MAX_FIRINGS:,} times. Lengthen `every`.")

    def _latest(self, timed: bool) -> float:
        """The time that a length in games cannot outlast, or the reverse, at a steady rate."""
        sim, society = self._sim, self._sim.society
        if not society.steady or not society.rate:
            return inf
        games = sim.plan.games - sim.game if timed else (sim.plan.duration - sim.now) * society.rate
        # Poisson counts do not stray eight standard deviations.
        games += 8 * max(games, 0) ** 0.5 + 20
        return float(sim.now + games / society.rate if timed else sim.game + games)

    def next_due(self, timed: bool) -> float:
        return min((entry.due for entry in self.entries if entry.timed == timed), default=inf)

    def pending(self) -> list[ScheduledEvent]:
        """The entries that are due before the run's length is up."""
        sim = self._sim
        return [
            e for e in self.entries if e.due < (sim.plan.duration if e.timed else sim.plan.games)
        ]

    def start(self) -> None:
        """Give each event in time its process. The encounter process fires those in games."""
        for entry in self.entries:
            if entry.timed:
                self._env.spawn(self._await(entry))

    def _await(self, entry: ScheduledEvent) -> Generator[simpy.Event, None, None]:
        while entry.due < inf:
            yield self._env.at(entry.due, entry.order)
            if self._env.closed:
                return
            self._sim.position.now = self._env.now
            self._fire(entry)

    def fire_before_game(self) -> None:
        due = [entry for entry in self.entries if not entry.timed and entry.due <= self._sim.game]
        for entry in sorted(due, key=lambda entry: entry.order):
            self._fire(entry)

    def fire_at_end(self, out_of_time: bool) -> None:
        """Take the measurements that are due as the run ends, or that were given no moment."""
        sim = self._sim
        for entry in self.entries:
            # A run that its games or a rule have ended has not reached its duration.
            now = sim.plan.duration if entry.timed else sim.game
            reached = now < inf and (out_of_time or not entry.timed)
            if entry.event.measures and (entry.start == inf or (reached and _same(entry.due, now))):
                self._fire(entry)

    def _fire(self, entry: ScheduledEvent) -> None:
        sim, event, firing, detail = self._sim, entry.event, entry.held, None
        phase, version = "end" if firing else "start", sim.society.version
        if not event.measures:
            sim.society.tick(sim.now)
        with entry.blamed():
            if firing:
                event.undo(sim, firing)
                sim.release(entry.name)
                entry.held = None
            else:
                random = sim.streams.generator(f"event {entry.name}", entry.fired)
                lasting = entry.every == inf and entry.until < inf
                firing = Firing(entry.name, event.who.select(sim.society, random), random, lasting)
                detail = event.apply(sim, firing)
                entry.fired += 1
                entry.held = firing if lasting else None
            sim.catch_up()
            self._fired()
        reshaped = sim.society.version != version
        isolates, components = sim.society.fragments() if reshaped else (None, None)
        sim.event_log.note(
            "events",
            game=sim.game,
            time=sim.now,
            name=entry.name,
            kind=event.kind or type(event).__name__,
            phase=phase,
            agents=[int(agent) for agent in firing.agents],
            detail=detail,
            isolates=isolates,
            components=components,
        )

    def save(self) -> dict[str, Any]:
        return {
            entry.name: {
                "identity": entry.identity,
                "fired": entry.fired,
                "held": entry.held and {"agents": entry.held.agents, "memory": entry.held.memory},
            }
            for entry in self.entries
            if entry.fired
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up the events that have begun. A fork may have dropped or added some."""
        sim, entries = self._sim, {entry.name: entry for entry in self.entries}
        for name, state in saved.items():
            entry, held = entries.get(name), state["held"]
            if entry is None:
                if held:
                    raise InputError(f"The event {name} is still in force: keep it in `events`.")
                continue
            with entry.blamed():
                if entry.identity != state["identity"]:
                    raise InputError("it has already fired, so only its `until` can change.")
                entry.fired = state["fired"]
                if held:
                    random = sim.streams.generator(f"event {name}", entry.fired)
                    entry.held = Firing(name, held["agents"], random, True, held["memory"])
                if entry.due < (sim.now if entry.timed else sim.game):
                    raise InputError("its `until` has been moved to before the saved state.")


def _default_name(event: Event) -> str:
    kind = event.kind or type(event).__name__
    moment = event.at_game if event.at_time is None else f"t{event.at_time}"
    return kind if moment is None else f"{kind}@{moment}"
