"""The events of a run: firing each when it is due, and taking it up after a checkpoint."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.environment import OrderedEnvironment
from sim.engine.event_checks import check_event
from sim.engine.timetable import (
    FIRED_BY_PROCESS,
    NEVER,
    RAMP_STEPS,
    RESERVED_NAMES,
    Action,
    Moment,
    ScheduledEvent,
    base_name,
    same,
)
from sim.engine.watches import Watch, Watches
from sim.errors import InputError
from sim.events.adaptive import AdaptTies, RewireFailing
from sim.events.event import Event, Firing
from sim.games.log import LogBuffer, LogCursor
from sim.state.simulation import Simulation

NOBODY, UNUSED = np.empty(0, np.int32), np.random.default_rng(0)
RULES = AdaptTies, RewireFailing
"""The events that compiled code can fire. A subclass may do something else."""


class EventSchedule:
    """Fires events. Those due in time wait in SimPy's queue, the others for their game."""

    def __init__(
        self,
        sim: Simulation,
        env: OrderedEnvironment,
        log: LogBuffer,
        watches: Watches,
        update: Callable[[], None],
        update_log: Callable[[], None],
    ) -> None:
        """`update` brings the state, the open games and the log in line with each other."""
        self._sim, self._env, self._log, self._watches = sim, env, log, watches
        self._update, self._update_log = update, update_log
        self.entries: list[ScheduledEvent] = []
        """The scenario's events."""
        self.extra: list[ScheduledEvent] = []
        """Those that processes have fired, while something of them is still to come."""
        self._waiting: dict[ScheduledEvent, None] = {}
        """Those of both lists that have something to come, so that past events cost nothing."""
        self._names = Counter[str](RESERVED_NAMES)
        self._checked: set[str] = set()
        self._triggers: dict[str, Watch] = {}
        self._booked: dict[str, tuple[float, int]] = {}
        self.next_game = self.next_time = inf
        self.types: set[type[Event]] = set()
        """The classes of all events so far."""

    def replace(self, entries: list[ScheduledEvent]) -> None:
        """Take these as the scenario's events. `start` then books them."""
        for entry in self.entries:
            self._watches.remove(self._triggers.pop(entry.name, None))
            self._booked.pop(entry.name, None)
            self._waiting.pop(entry, None)
        self.entries = entries
        self.base_names = Counter([*RESERVED_NAMES, *(base_name(e.event) for e in entries)])
        self.with_worlds = [entry for entry in entries if entry.worlds]

    def load_worlds(self) -> None:
        """Read the worlds that events bring. A user's own kind can be had only from its event."""
        for entry in self.entries:
            try:
                for world in entry.worlds:
                    self._sim.stage.load(world)
            except ValueError as error:
                raise entry.blame(error) from error

    def check(self, passed: list[Any]) -> None:
        """Check the events that have not fired. `passed` describes those that were before."""
        acting = [entry for entry in self.entries if not entry.event.measures]
        for entry in self.entries:
            if not entry.fired:
                alone = acting in ([], [entry]) and not self._sim.plan.processes
                new = not passed or entry.description not in passed
                check_event(self._sim, entry, new, alone)

    def start(self) -> None:
        """Book what is due in time."""
        for entry in self.entries:
            if entry.event.reads_games:
                self._log.keep = max(self._log.keep, self._first_reading(entry))
            self._replan(entry)

    def _first_reading(self, entry: ScheduledEvent) -> int:
        """How many games an event sees at its first firing: never more than the log has kept."""
        event, window = entry.event, self._sim.plan.window
        if (event.at_game, event.at_time, event.when) == (None,) * 3 and entry in self.entries:
            return window if entry.every == inf else int(entry.every)
        return window if entry.timed else int(min(window, entry.every))

    def _replan(self, entry: ScheduledEvent) -> None:
        entry.replan()
        self.types.add(type(entry.event))
        booking = (entry.next[True][0], entry.order(True)) if True in entry.next else None
        if booking is None:
            self._booked.pop(entry.name, None)
        elif booking != self._booked.get(entry.name):
            self._booked[entry.name] = booking
            self._env.at(*booking, [lambda _: self._on_time(entry, booking)])
        if entry.next or entry.awaits_trigger:
            self._waiting[entry] = None
        else:
            self._waiting.pop(entry, None)
            if entry in self.extra:
                self.extra.remove(entry)
        self.next_game = self.next_time = inf
        for other in self._waiting:
            for timed, (due, _) in other.next.items():
                if timed:
                    self.next_time = min(self.next_time, due)
                else:
                    self.next_game = min(self.next_game, due)

    def _on_time(self, entry: ScheduledEvent, booking: tuple[float, int]) -> None:
        if self._booked.get(entry.name) is booking:
            del self._booked[entry.name]
            self._act(entry, entry.next[True][1])

    def fire_before_game(self) -> None:
        """Do all that is due before the next game."""
        game = self._sim.game
        while self.next_game <= game:
            due = [e for e in self._waiting if e.next.get(False, (inf,))[0] <= game]
            entry = min(due, key=lambda entry: entry.order(False)) if len(due) > 1 else due[0]
            self._act(entry, entry.next[False][1])

    def in_block(self, *types: type[Event]) -> tuple[list[ScheduledEvent], float]:
        """The repeats of these classes for a block, and the next game at which another is due."""
        inside: list[ScheduledEvent] = []
        others = inf
        for entry in self._waiting:
            due, action = entry.next.get(False, (inf, None))
            repeats = action == "start" and entry.fired and type(entry.event) in types
            if repeats and len(inside) < len(types):
                inside.append(entry)
            else:
                others = min(others, due)
        return sorted(inside, key=lambda entry: entry.index), others

    def note_fired(self, entries: list[ScheduledEvent]) -> None:
        """Plan anew for these events, which have fired inside a block."""
        for entry in entries:
            self._replan(entry)
        self._update()

    def fire_at_end(self, out_of_time: bool) -> None:
        """Take the measurements that are due as the run ends, or that were given no moment."""
        sim = self._sim
        # A run that its games or a rule have ended has not reached its duration.
        ends = {False: sim.game, True: sim.plan.duration if out_of_time else -1}
        for entry in self.entries + self.extra:
            due = any(same(at, ends[t]) and do == "start" for t, (at, do) in entry.next.items())
            if entry.event.measures and (entry.first == NEVER or due):
                self._act(entry, "start")

    def pending(self) -> list[ScheduledEvent]:
        """The entries that may still act before the run's length is up."""
        return list(filter(self._may_act, self._waiting))

    def leaves_consensus(self) -> bool:
        """Whether nothing is pending but the repeats of events that cannot end a consensus."""
        for entry in self._waiting:
            repeats = entry.every < inf and not entry.awaits_trigger
            if self._may_act(entry) and (not repeats or entry.event.may_disturb(self._sim)):
                return False
        return True

    def _may_act(self, entry: ScheduledEvent) -> bool:
        plan = self._sim.plan
        for timed, (at, action) in entry.next.items():
            if action != "expire" and at < (plan.duration if timed else plan.games):
                return True
        return entry.awaits_trigger

    @property
    def needed_game(self) -> int:
        """The oldest game that an event has yet to read."""
        cursors = [e.cursor for e in self._waiting if e.cursor and e.next]
        return min((cursor.oldest for cursor in cursors), default=self._sim.game)

    def add(self, entry: ScheduledEvent) -> None:
        """Check a further event of the scenario, and book it."""
        for world in entry.worlds:
            self._sim.stage.load(world)
        check_event(self._sim, entry, new=True, alone=False)
        self.entries.append(entry)
        self.base_names[base_name(entry.event)] += 1
        self.with_worlds += [entry] if entry.worlds else []
        self._replan(entry)

    def fire(self, event: Event) -> None:
        """Fire an event for a process: at once, unless it names a moment or a trigger."""
        if event.has_zero_dose:
            return
        sim, label = self._sim, base_name(event)
        taken = sum(entry.name == label for entry in self.entries)
        self._names[label] += 1
        number = self._names[label] + taken
        name = label if number == 1 else f"{label} ({number})"
        entry = ScheduledEvent(
            event, name, FIRED_BY_PROCESS + self._names.total(), sim.plan.founders
        )
        entry.label = label
        at_once = event.at_time is None and event.at_game in (None, "fork")
        if at_once:
            entry.begin_at(sim.game)
        if event.when:
            sim.require_metric(event.when, "when")
        check_event(sim, entry, new=(key := repr(event)) not in self._checked, alone=False)
        self._checked.add(key)
        self.extra.append(entry)
        if at_once:
            self._act(entry, entry.next[False][1])
        else:
            self._replan(entry)

    def _act(self, entry: ScheduledEvent, action: Action) -> None:
        if action == "arm":
            self._arm(entry)
        elif action == "expire":
            entry.expired = True
        else:
            self._change(entry, action)
        self._replan(entry)

    def _arm(self, entry: ScheduledEvent) -> Watch:
        def trigger(_: object) -> None:
            del self._triggers[entry.name]
            entry.first = Moment(False, self._sim.game)
            self._replan(entry)

        assert entry.event.when
        entry.armed = True
        watch = self._triggers[entry.name] = self._watches.add(entry.event.when, trigger)
        return watch

    def _change(self, entry: ScheduledEvent, action: Action) -> None:
        sim, event, firing, detail = self._sim, entry.event, entry.current, None
        version = sim.society.version
        if not event.measures:
            sim.society.tick(sim.now)
        try:
            if firing is None:
                firing = self._new_firing(entry)
                missed = event.who.has_region and not len(firing.agents)
                detail = "nobody in the region was hit" if missed else event.apply(sim, firing)
                entry.fired += 1
                entry.began = entry.began or (sim.game, sim.now)
                goes_on = not missed and (entry.lasting or entry.ramp != NEVER)
                entry.current = firing if goes_on else None
            elif action == "ramp":
                self._ramp(entry, firing)
            else:
                event.undo(sim, firing)
                sim.release(entry.name)
                entry.current = None
            self._update()
        except ValueError as error:
            raise entry.blame(error) from error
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

    def _firing(self, entry: ScheduledEvent, agents: NDArray[np.int32]) -> Firing:
        stream = partial(self._sim.streams.generator, entry.stream, entry.fired)
        return Firing(entry.name, agents, stream, entry.lasting, entry.memory)

    def _new_firing(self, entry: ScheduledEvent) -> Firing:
        sim, event = self._sim, entry.event
        firing, who = self._firing(entry, NOBODY), event.who
        # A choice of all who fit draws nothing.
        random = firing.random if who.count or who.fraction else UNUSED
        firing.agents = who.select(sim.society, random, sim.now, may_miss=True)
        if entry.ramp != NEVER:
            firing.progress = 0.0
        if event.reads_games:
            self._update_log()
            if entry.cursor is None:
                entry.cursor = LogCursor(
                    max(sim.game - self._first_reading(entry), self._log.first)
                )
            firing.games = self._log.ended_games(self._log.read(entry.cursor, sim.game))
        return firing

    def _ramp(self, entry: ScheduledEvent, firing: Firing) -> None:
        due = entry.ramp_moment(entry.ramp_step + 1)
        while entry.ramp_step < RAMP_STEPS and entry.ramp_moment(entry.ramp_step + 1) == due:
            entry.ramp_step += 1
        firing.progress = entry.ramp_step / RAMP_STEPS
        entry.event.apply(self._sim, firing)
        if entry.ramp_step == RAMP_STEPS and not entry.lasting:
            entry.current = None

    def save(self) -> dict[str, Any]:
        return {
            entry.name: {
                "identity": entry.identity,
                "earliest": tuple(entry.earliest),
                "first": entry.first and tuple(entry.first),
                "began": entry.began,
                "fired": entry.fired,
                "ramp_step": entry.ramp_step,
                "expired": entry.expired,
                "trigger": (watch := self._triggers.get(entry.name)) and watch.save(),
                "agents": entry.current and entry.current.agents,
                "memory": entry.memory if entry.current or entry.every < inf else {},
                "cursor": entry.cursor and (entry.cursor.next, entry.cursor.open),
            }
            for entry in self.entries
        }

    def save_names(self) -> dict[str, int]:
        return dict(self._names)

    def restore_names(self, saved: dict[str, int]) -> None:
        self._names = Counter(saved or RESERVED_NAMES)

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up the events where they were. A fork may have dropped, changed or added some."""
        names = {entry.name for entry in self.entries}
        for name, state in saved.items():
            if name not in names and state["agents"] is not None:
                raise InputError(f"The event {name} is still in force: keep it in `events`.")
        for entry in self.entries:
            state = saved.get(entry.name)
            try:
                if state and entry.identity == state["identity"]:
                    self._take_up(entry, state)
                elif state and state["fired"]:
                    raise InputError("it has already fired, so only its `until` can change.")
            except ValueError as error:
                raise entry.blame(error) from error
            if not (state and entry.identity == state["identity"]) and entry.event.starts_with_run:
                entry.begin_at(self._sim.game)

    def _take_up(self, entry: ScheduledEvent, state: dict[str, Any]) -> None:
        sim = self._sim
        if state["earliest"]:
            entry.earliest, first = Moment(*state["earliest"]), state["first"]
            entry.first = first and Moment(*first)
        entry.began, entry.fired, entry.memory = state["began"], state["fired"], state["memory"]
        entry.ramp_step, entry.expired = state["ramp_step"], state["expired"]
        entry.cursor = state["cursor"] and LogCursor(*state["cursor"])
        entry.armed = bool(entry.event.when and (state["trigger"] or entry.first))
        if state["trigger"]:
            self._arm(entry).restore(state["trigger"])
            self._watches.replan()
        if state["agents"] is not None:
            entry.current = self._firing(entry, state["agents"])
        entry.replan()
        if entry.fired and any(
            at < (sim.now if t else sim.game) for t, (at, _) in entry.next.items()
        ):
            raise InputError("its `until` has been moved to before the saved state.")
