"""The engine, which builds a scenario's state and the SimPy processes that drive it."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import simpy

from sim.engine.encounters import EncounterProcess
from sim.engine.environment import OrderedEnvironment, Promise
from sim.engine.events import EventSchedule
from sim.engine.history import changeable, require_repeated, revived
from sim.engine.playing import GamePlay
from sim.engine.timetable import RESERVED_NAMES, ScheduledEvent, schedule_events
from sim.engine.watches import Watches, check_who
from sim.errors import InputError
from sim.events import EVENTS, Event, Record
from sim.folder import UNFIRED
from sim.games.evaluation import MAX_EVALUATION_GAMES
from sim.games.log import LogBuffer, LogWriter
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import brief
from sim.settings.stop import When
from sim.settings.who import EVERYONE
from sim.state.plan import EvaluationMode, RunPlan
from sim.state.simulation import Simulation
from sim.state.worlds import ActiveWorlds, Origin
from sim.worlds import World

Saved = dict[str, Any]


class Engine:
    """A scenario, built and ready to play once `start` or `restore` has been called.

    A resume or a fork passes the `origin` that its folder stored. The graph, the split and the
    sensors then stay, even with a new seed, or its test rows would have been trained on.
    """

    sim: Simulation
    log: LogBuffer
    games: GamePlay
    encounters: EncounterProcess

    def __init__(
        self, scenario: Scenario, origin: Origin | None = None, spare: "Engine | None" = None
    ) -> None:
        """`spare` has played this scenario with another seed, and gives up what can serve again."""
        if spare and (spare.sim.stage.loaded or spare.sim.plan.groups):
            spare = None  # Worlds and groups are drawn from the seed, and shape the other parts.
        self._spare_games = spare.games if spare else None
        self.scenario, learner = scenario, scenario.learner
        self.origin = origin = origin or Origin(scenario.seed)
        society = origin.society(scenario.topology)
        world = scenario.world if learner.default_world else None
        same = spare.sim if spare and spare.sim.society is society else None
        worlds = (
            same.stage if same else ActiveWorlds(world, scenario.community_worlds, society, origin)
        )
        self.env = OrderedEnvironment()
        events = schedule_events(scenario.events, society.size)
        plan = _plan(scenario, society.size, events)
        self.sim = sim = Simulation(plan, learner, society, worlds, origin.streams, self, same)
        learner = sim.learner
        self.log = LogBuffer(learner.gauges, learner.replies, plan.window)
        if spare:
            self.log.columns = spare.log.columns
        self._writer = LogWriter(
            learner.gauges,
            scenario.keep_log,
            plan.window,
            plan.inventory_window,
            lambda: sim.event_log.lives(society.agents()),
        )
        self._watches = Watches(sim, self.log)
        self.schedule = EventSchedule(sim, self.log, self._watches, lambda: self.games.review())
        self.schedule.replace(events)
        self._base: Saved | None = None
        self._legs: list[Saved] = []
        """Each earlier stretch of the run under one set of settings, and where it ended."""

    # What users' processes and events call, through `sim`

    def fire(self, event: Event) -> None:
        if not isinstance(event, Event):
            raise InputError(f"sim.fire takes an event, such as CutEdges(count=5), not {event!r}.")
        self.games.review()
        if not event.has_zero_dose:
            if event.when:
                self.sim.require_metric(event.when, "when")
            self.schedule.fire(event)

    def when(self, rule: When) -> simpy.Event:
        if not isinstance(rule, When):
            raise InputError(f"sim.when takes a rule, such as When(above=0.9), not {rule!r}.")
        self.sim.require_metric(rule, "when")
        check_who(self.sim, rule.who, "when.")
        event = self.env.event()
        self._watches.wait_for(rule, Promise(event))
        return event

    def recent_games(self, count: int | None) -> pl.DataFrame:
        window = self.sim.plan.window
        if not 0 <= (count := window if count is None else count) <= window:
            raise InputError(f"recent_games: give up to {window:,} games, the scenario's `window`.")
        self.games.messages.update_log()
        return self.log.frame(self.log.latest(self.sim.game, count))

    # Beginning

    def start(self) -> None:
        """Check the scenario, and begin with agents that know nothing."""
        self._begin()
        self.log.writer = self._writer

    def _begin(self) -> None:
        self.schedule.load_worlds()
        self._check([])
        self.sim.start()
        self._build()
        if stop := self.scenario.stop:
            self.encounters.stop = self._watches.add(stop)
        self._prepare_rules()
        for entry in self.schedule.entries:
            if _spans_run(entry):  # Whom a `who` selects is known only once it fires.
                self.sim.record(None if entry.event.who == EVERYONE else np.empty(0, np.int32))
        self.schedule.start()
        self.env.start(self.scenario.processes, self.sim)

    def _build(self) -> None:
        self.games = GamePlay(self.sim, self.env, self.log, self._spare_games)
        self.encounters = EncounterProcess(self.games, self.schedule, self._watches)
        self._spare_games = None

    def _prepare_rules(self) -> None:
        """Check the rules' metrics, which only the learner's state tells, and prepare for them."""
        for setting, rule in self.scenario.rules().items():
            self.sim.require_metric(rule, setting)
            if rule.metric == "inventory":
                self._watches.follow_inventory()

    def store_in(self, folder: Path) -> None:
        """Write the log and the evaluations to this folder from now on."""
        self.sim.evaluate_as(EvaluationMode(True, folder))
        self._writer.folder = folder

    def finish_log(self) -> LogWriter:
        """Let the open games end, write the rest of the log, and return its writer."""
        self.encounters.close()
        self.encounters.flush()
        self._writer.finish(self.log.between(0, 0))
        return self._writer

    def dismantle(self) -> None:
        """Free a finished run's memory now. Its parts refer to each other, so Python would wait."""
        if not self.env.users_processes:  # Their `finally` clauses may still use the run.
            vars(self.sim).clear()
            vars(self).clear()

    def unmet(self) -> list[str]:
        """Say which events never fired, and which rules processes are still waiting for."""
        lines = []
        for entry in self.schedule.entries:
            if not (entry.fired or _spans_run(entry)):
                why = f": {brief(entry.event.when)} never held" if entry.first is None else ""
                lines.append(f"{UNFIRED.format(entry.name)}{why}.")
        rules = dict.fromkeys(map(brief, self._watches.awaited()))
        return lines + [
            f"The run ended before {rule} held, for which a process waited." for rule in rules
        ]

    def _check(self, passed: list[Any]) -> None:
        sim, plan = self.sim, self.sim.plan
        if plan.games == 0:
            raise InputError("games: a run needs at least one game.")
        self.schedule.check(passed)
        if stop := self.scenario.stop:
            # Later on, its agents may have left, which must not keep the run from resuming.
            if sim.game:
                stop.who.members(sim.society)
            else:
                check_who(sim, stop.who, "stop.")
        if plan.test_games > MAX_EVALUATION_GAMES:
            raise InputError(f"test_games: give at most {MAX_EVALUATION_GAMES:,} games.")
        if plan.test_games:
            sim.stage.require_split("test")
        sensors = len(sim.stage.catalogue.channels)
        if (plan.sensors.count or 0) > sensors:
            raise InputError(
                f"sensors.count is {plan.sensors.count}, but the world has {sensors} sensors."
            )
        for number, group in enumerate(plan.sensors.groups):
            sim.require_sensors(group.names, f"sensors.groups.{number}.names")
        if plan.channel.differs_across and not sim.society.communities:
            raise InputError("channel: `latency_across` and `loss_across` need communities.")

    def add_event(self, event: Event) -> ScheduledEvent:
        """Make an event part of the scenario, as if it had been there from the start."""
        schedule, before, events = self.schedule, self.sim.plan, self.scenario.events
        if event.when:
            self.sim.require_metric(event.when, "when")
        scenario = self.scenario.model_copy(update={"events": (*events, event)})
        (entry,) = schedule_events(scenario.events, before.founders, schedule.entries, len(events))
        plan = replace(before, events=(*before.events, entry.planned(schedule.entries)))
        if entry.worlds:  # It may come before any of the others.
            plan = _plan(scenario, before.founders, [*schedule.entries, entry])
        self.sim.replan(plan)
        try:
            schedule.load_worlds(entry)
            entry.check(self.sim, new=True)
        except Exception:
            self.sim.replan(before)
            raise
        schedule.entries.append(entry)
        schedule.replan(entry)
        self.scenario = scenario
        return entry

    # Checkpoints

    def save(self) -> Saved:
        """The whole run as a tree of JSON values and arrays. Call it between games' starts."""
        sim, games = self.sim, self.games.save()
        waiting, replay = self.env.users_times(), None
        fired = not all(entry.listed for entry in self.schedule.waiting)
        if self.env.users_processes or waiting or self._watches.awaited() or fired:
            replay = {
                "base": self._base,
                "legs": [*self._legs, self._leg()],
                "waiting": None if self.encounters.halfway else waiting,
            }
        return {
            **self.sim.save(),
            **self._save_settings(),
            "counters": {"game": sim.game, "time": sim.last_start} | self.encounters.save(),
            "now": sim.now,
            "games": games,
            "log": self.log.save(sim.game),
            "names": dict(self.schedule.names),
            # A generator cannot be saved, so a run with one is played again up to here.
            "replay": replay,
        }

    def _leg(self) -> Saved:
        end = {"game": self.sim.game, "appointments": self.encounters.appointments}
        return {"settings": changeable(self.scenario), **end}

    def _save_settings(self) -> Saved:
        """The part of a checkpoint against which a fork's changes are found."""
        return {
            "seed": self.scenario.seed,
            "rules": self._rules(),
            "stop": self.encounters.stop and self.encounters.stop.save(),
            "passed": [entry.description for entry in self.schedule.entries],
            "test_games": self.scenario.test_games,
            "channel": dict(self.scenario.channel),
            "agenda": self.schedule.save(),
            "processes": list(self.env.started),
        }

    def _rules(self) -> list[str]:
        """What a fork changes if it wants the stopping rule to start over."""
        acting = [entry.name for entry in self.schedule.entries if not entry.event.measures]
        return [repr(self.scenario.stop), *acting]

    def restore(self, saved: Saved, rebuild: Callable[[Any], World]) -> None:
        """Continue from a saved state, perhaps with another seed, channel, events or processes."""
        if saved["replay"]:
            self._replay(saved, rebuild)
        else:
            scenario = self.scenario
            if scenario.processes or any(type(event) not in EVENTS for event in scenario.events):
                self._base = copy.deepcopy(saved)
            self._load(saved, rebuild)
        self.log.written, self.log.writer = saved["log"]["written"], self._writer
        self._writer.restore(saved["log"])

    def _load(self, saved: Saved, rebuild: Callable[[Any], World]) -> None:
        sim = self.sim
        sim.game, sim.last_start = saved["counters"]["game"], saved["counters"]["time"]
        sim.now = saved["now"]
        self.env.run(self.env.at(sim.now, 0))
        self.schedule.load_worlds()
        sim.restore(saved, rebuild)
        self._prepare_rules()
        if saved["log"].get("tally"):
            self._watches.follow_inventory()
        self.log.restore(saved["log"], sim.game)
        self._build()
        self.encounters.restore(saved["counters"])
        self.games.restore(saved["games"])
        self.schedule.names = Counter(saved["names"] or RESERVED_NAMES)
        self.env.started = list(saved["processes"])
        self._take_changes(saved)

    def _take_changes(self, saved: Saved) -> None:
        """Go on with the scenario, from a state that was reached with these saved settings."""
        sim, scenario = self.sim, self.scenario
        self.schedule.restore(saved["agenda"])
        if saved["channel"] != dict(scenario.channel):
            sim.channels.reset(scenario.channel)
        if saved["seed"] != scenario.seed:
            sim.society.tick(sim.now)
        self._check(saved["passed"] if saved.get("test_games") == scenario.test_games else [])
        self._watches.remove(self.encounters.stop)
        self.encounters.stop = stop = self._watches.add(scenario.stop) if scenario.stop else None
        if stop and saved["rules"] == self._rules():
            stop.restore(saved["stop"])
        self.schedule.start()
        self.env.start(scenario.processes, sim)

    def _replay(self, saved: Saved, rebuild: Callable[[Any], World]) -> None:
        """Play again up to a saved state, through each fork's settings in turn."""
        final, sim = self.scenario, self.sim
        self._base, legs = saved["replay"]["base"], saved["replay"]["legs"]
        sim.evaluate_as(EvaluationMode(played=True))
        self._take_scenario(revived(legs[0]["settings"], final))
        if self._base:
            self._load(copy.deepcopy(self._base), rebuild)
        else:
            sim.channels.reset(self.scenario.channel)
            self._begin()
        for leg, following in zip(legs, [*legs[1:], None], strict=True):
            # An older state counted stops that are no longer made, so its time must serve.
            now = inf if following or "waiting" in saved["replay"] else saved["now"]
            self.encounters.play(partial(self._has_reached, leg, now), leg["game"])
            if following is None:
                require_repeated(self.games, saved, bool(self.origin.changed_rules))
            scenario = revived(following["settings"], final) if following else final
            if changeable(scenario) != leg["settings"]:
                self._legs.append(leg | {"appointments": self.encounters.appointments})
                before = self._save_settings()
                self._take_scenario(scenario)
                self.games.reseed()
                self.schedule.load_worlds()
                self._prepare_rules()
                self._take_changes(before)
        self.scenario = final
        sim.evaluate_as(EvaluationMode())

    def _has_reached(self, leg: Saved, now: float) -> bool:
        sim = self.sim
        if sim.game >= leg["game"] and sim.now >= now and self.env.next_users_time() > now:
            return True
        return (sim.game, self.encounters.appointments) >= (leg["game"], leg["appointments"])

    def _take_scenario(self, scenario: Scenario) -> None:
        founders = self.sim.plan.founders
        self.scenario, events = scenario, schedule_events(scenario.events, founders)
        self.sim.replan(_plan(scenario, founders, events))
        self.schedule.replace(events)


def _spans_run(entry: ScheduledEvent) -> bool:
    return isinstance(entry.event, Record) and entry.event.spans_run


def _plan(scenario: Scenario, founders: int, events: list[ScheduledEvent]) -> RunPlan:
    with_worlds = [event for event in events if event.worlds]
    return RunPlan(
        founders=founders,
        seed=scenario.seed,
        games=inf if scenario.games is None else in_games(scenario.games, founders),
        duration=scenario.duration or inf,
        window=max(in_games(scenario.window, founders), 1),
        test_games=in_games(scenario.test_games, founders),
        inventory_window=scenario.inventory_window,
        sensors=scenario.sensors,
        channel=scenario.channel,
        bystanders=scenario.bystanders,
        groups=scenario.learner_groups,
        blocks=scenario.engine == "auto",
        events=tuple(event.planned(with_worlds) for event in events),
        processes=bool(scenario.processes),
    )
