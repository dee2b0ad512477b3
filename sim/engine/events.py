"""The events of a run: firing each when it is due, and taking it up after a checkpoint."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from operator import attrgetter
from typing import Any

import numpy as np

from sim.core.arrays import Ids
from sim.engine import timetable
from sim.engine.timetable import IN_GAMES, IN_TIME, NEVER, Action, Moment, ScheduledEvent
from sim.engine.watches import Watch, Watches
from sim.errors import InputError
from sim.events import AdaptTies, RewireFailing, Turnover
from sim.events.event import Event, Firing
from sim.games.log import LogBuffer, LogCursor
from sim.state.simulation import Simulation

NOBODY, UNUSED = np.empty(0, np.int32), np.random.default_rng(0)
RULES = AdaptTies, RewireFailing
INSIDE_BLOCKS: dict[type, Any] = {Turnover: (Turnover,), AdaptTies: RULES, RewireFailing: RULES}
"""The events that can fire inside a block, and with which. A subclass may do something else."""
SAVED = "began", "fired", "ramp_step", "expired"
"""What checkpoints keep of a `ScheduledEvent` just as it is."""


class EventSchedule:
    """Knows which event is due next, and fires it when the encounter process has got there."""

    def __init__(
        self, sim: Simulation, log: LogBuffer, watches: Watches, review: Callable[[], None]
    ) -> None:
        """`review` brings the state, the open games and the log in line with each other."""
        self._sim, self._log, self._watches, self._review = sim, log, watches, review
        self.entries: list[ScheduledEvent] = []
        """The scenario's events."""
        self.waiting: dict[ScheduledEvent, None] = {}
        """Those, and processes' events, that have something to come. Past events cost nothing."""
        self.names = Counter[str](timetable.RESERVED_NAMES)
        """How often processes have fired an event of each name."""
        self._checked: set[str] = set()
        self.due = [inf, inf]
        """By clock: when the next of them acts."""

    def replace(self, entries: list[ScheduledEvent]) -> None:
        """Take these as the scenario's events. `start` then plans for them."""
        for entry in self.entries:
            self._watches.remove(entry.trigger)
            self.waiting.pop(entry, None)
        self.entries = entries

    def load_worlds(self, *further: ScheduledEvent) -> None:
        """Read the worlds that events bring. A user's own kind can be had only from its event."""
        for entry in further or self.entries:
            for world in entry.worlds:
                with entry.blamed():
                    self._sim.stage.load(world)

    def check(self, passed: list[Any]) -> None:
        """Check the events that have not fired. `passed` describes those that were before."""
        acting = [entry for entry in self.entries if not entry.event.measures]
        for entry in self.entries:
            if not entry.fired:
                alone = acting in ([], [entry]) and not self._sim.plan.processes
                entry.check(self._sim, not passed or entry.description not in passed, alone)

    def start(self) -> None:
        """Plan for the scenario's events, and have the log keep the games that they will read."""
        for entry in self.entries:
            if entry.event.reads_games:
                self._log.keep = max(self._log.keep, self._first_reading(entry))
        self.replan(*self.entries)

    def _first_reading(self, entry: ScheduledEvent) -> int:
        """How many games an event sees at its first firing: never more than the log has kept."""
        if entry.listed and entry.event.spans_run:
            return int(entry.every)
        return int(min(self._sim.plan.window, inf if entry.timed else entry.every))

    def replan(self, *entries: ScheduledEvent) -> None:
        """Work out what is due next, after these events have acted or changed."""
        for entry in entries:
            entry.replan()
            if entry.actions or entry.first is None:
                self.waiting[entry] = None
            else:
                self.waiting.pop(entry, None)
        self.due = due = [inf, inf]
        for entry in self.waiting:
            for timed in entry.actions:
                due[timed] = min(due[timed], entry.due[timed])

    def fire_due(self, timed: bool) -> None:
        """Do all that is due at this time, or before the next game: ends first, then starts."""
        now = self._sim.now if timed else self._sim.game
        while self.due[timed] <= now:
            due = [entry for entry in self.waiting if entry.due[timed] <= now]
            entry = min(due, key=lambda e: (e.actions[timed] not in ("end", "expire"), e.index))
            self._act(entry, entry.actions[timed])

    def in_block(self) -> tuple[list[ScheduledEvent], float]:
        """The repeats that are due first, if a block can fire them, and when another is."""
        first = sorted(self.waiting, key=attrgetter("due"))
        kinds = INSIDE_BLOCKS.get(type(first[0].event), ())
        inside: list[ScheduledEvent] = []
        for entry in first[: len(kinds)]:
            repeats = entry.fired and entry.actions.get(IN_GAMES) == "start"
            if not (repeats and type(entry.event) in kinds):
                break
            inside.append(entry)
        others = first[len(inside)].due[IN_GAMES] if len(first) > len(inside) else inf
        return sorted(inside, key=attrgetter("index")), others

    def fire_at_end(self, out_of_time: bool) -> None:
        """Take the measurements that are due as the run ends, or that were given no moment."""
        # A run that its games or a rule have ended has not reached its duration.
        ends = self._sim.game, self._sim.plan.duration if out_of_time else -1
        for entry in dict.fromkeys([*self.entries, *self.waiting]):
            starts = (timed for timed, action in entry.actions.items() if action == "start")
            due = any(timetable.same(entry.due[timed], ends[timed]) for timed in starts)
            if entry.event.measures and (entry.first == NEVER or due):
                self._act(entry, "start")

    def may_act(self, entry: ScheduledEvent) -> bool:
        """Whether one that is waiting may still act before the run's length is up."""
        plan = self._sim.plan
        for timed, action in entry.actions.items():
            if action != "expire" and entry.due[timed] < (plan.duration if timed else plan.games):
                return True
        return entry.first is None

    def fire(self, event: Event) -> None:
        """Fire an event for a process: at once, unless it names a moment or a trigger."""
        sim, name = self._sim, timetable.base_name(event)
        self.names[name] += 1
        if (number := self.names[name] + sum(entry.name == name for entry in self.entries)) > 1:
            name += f" ({number})"
        index = timetable.FIRED_BY_PROCESS + self.names.total()
        entry = ScheduledEvent(event, name, index, sim.plan.founders)
        if at_once := event.at_time is None and event.at_game in (None, "fork"):
            entry.begin_at(IN_GAMES, sim.game)
        entry.check(sim, new=(key := repr(event)) not in self._checked)
        self._checked.add(key)
        if at_once:
            self._act(entry, entry.actions[IN_GAMES])
        else:
            self.replan(entry)

    def _act(self, entry: ScheduledEvent, action: Action) -> None:
        if action == "arm":
            self._arm(entry)
        elif action == "expire":
            entry.expired = True
        else:
            self._change(entry, action)
        self.replan(entry)

    def _arm(self, entry: ScheduledEvent) -> Watch:
        def held(_: object) -> None:
            entry.trigger, entry.first = None, Moment(IN_GAMES, self._sim.game)
            self.replan(entry)

        assert entry.event.when
        entry.trigger = self._watches.add(entry.event.when, held)
        return entry.trigger

    def _change(self, entry: ScheduledEvent, action: Action) -> None:
        sim, event, firing, detail = self._sim, entry.event, entry.current, None
        version = sim.society.version
        if not event.measures:
            sim.society.tick(sim.now)
        with entry.blamed():
            if firing is None:
                firing, detail = self._start(entry)
            elif action == "ramp":
                self._ramp(entry, firing)
            else:
                event.undo(sim, firing)
                sim.release(entry.name)
                entry.current = None
            self._review()
        if action == "ramp":
            return
        reshaped = sim.society.version != version and not sim.society.movement
        isolates, components = sim.society.fragments() if reshaped else (None, None)
        sim.event_log.note(
            "events",
            game=sim.game,
            time=sim.now,
            name=entry.label,
            kind=event.kind or type(event).__name__,
            phase=action,
            agents=firing.agents,
            detail=detail,
            isolates=isolates,
            components=components,
        )

    def _firing(self, entry: ScheduledEvent, agents: Ids) -> Firing:
        stream = partial(self._sim.streams.generator, entry.stream, entry.fired)
        return Firing(entry.name, agents, stream, entry.lasting, entry.memory)

    def _start(self, entry: ScheduledEvent) -> tuple[Firing, str | None]:
        """Select the agents and apply the event. Return the firing, and the words for the log."""
        sim, log, event, who = self._sim, self._log, entry.event, entry.event.who
        firing = self._firing(entry, NOBODY)
        # A choice of all who fit draws nothing.
        random = firing.random if who.count or who.fraction else UNUSED
        firing.agents = who.select(sim.society, random, sim.now, may_miss=True)
        if gradual := entry.ramp != NEVER:
            firing.progress = 0.0
        if event.reads_games:
            if entry.cursor is None:
                entry.cursor = LogCursor(max(sim.game - self._first_reading(entry), log.first))
            firing.games = log.ended_games(log.read(entry.cursor, sim.game))
        missed = who.has_region and not len(firing.agents)
        detail = "nobody in the region was hit" if missed else event.apply(sim, firing)
        entry.fired += 1
        entry.began = entry.began or (sim.game, sim.now)
        entry.current = firing if not missed and (entry.lasting or gradual) else None
        return firing, detail

    def _ramp(self, entry: ScheduledEvent, firing: Firing) -> None:
        due = entry.next_ramp()
        while entry.next_ramp() == due:
            entry.ramp_step += 1
        firing.progress = entry.ramp_step / timetable.RAMP_STEPS
        entry.event.apply(self._sim, firing)
        if firing.progress == 1 and not entry.lasting:
            entry.current = None

    def save(self) -> dict[str, Any]:
        return {
            entry.name: {
                "identity": entry.identity,
                "earliest": tuple(entry.earliest),
                "first": entry.first and tuple(entry.first),
                **{name: getattr(entry, name) for name in SAVED},
                "trigger": entry.trigger and entry.trigger.save(),
                "agents": entry.current and entry.current.agents,
                "memory": entry.memory if entry.current or entry.every < inf else {},
                "cursor": entry.cursor and (entry.cursor.next, entry.cursor.open),
            }
            for entry in self.entries
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up the events where they were. A fork may have dropped, changed or added some."""
        for name in sorted(saved.keys() - {entry.name for entry in self.entries}):
            if saved[name]["agents"] is not None:
                raise InputError(f"The event {name} is still in force: keep it in `events`.")
        for entry in self.entries:
            with entry.blamed():
                if (state := saved.get(entry.name)) and entry.identity == state["identity"]:
                    self._take_up(entry, state)
                elif state and state["fired"]:
                    raise InputError("it has already fired, so only its `until` can change.")
                elif entry.event.starts_with_run:
                    entry.begin_at(IN_GAMES, self._sim.game)

    def _take_up(self, entry: ScheduledEvent, state: dict[str, Any]) -> None:
        if state["earliest"]:
            entry.earliest = Moment(*state["earliest"])
            entry.first = state["first"] and Moment(*state["first"])
        for name in *SAVED, "memory":
            setattr(entry, name, state[name])
        entry.cursor = state["cursor"] and LogCursor(*state["cursor"])
        if state["trigger"]:
            self._arm(entry).restore(state["trigger"])
        if state["agents"] is not None:
            entry.current = self._firing(entry, state["agents"])
        entry.replan()
        past = entry.due[IN_GAMES] < self._sim.game or entry.due[IN_TIME] < self._sim.now
        if entry.fired and past:
            raise InputError("its `until` has been moved to before the saved state.")
