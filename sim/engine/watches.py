"""Measuring metrics while a run goes on, for its stopping rule, triggers and processes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from sim.core.arrays import Ids, Mask
from sim.engine.environment import Promise
from sim.errors import InputError
from sim.games.log import LogBuffer, LogCursor
from sim.settings.stop import METRICS, When
from sim.settings.who import EVERYONE, Who
from sim.state.simulation import Simulation


def check_who(sim: Simulation, who: Who, part: str = "") -> None:
    """Refuse a choice of agents that cannot be made, unless others may yet join or come by."""
    if who == EVERYONE if part else sim.plan.processes and not who.has_region:
        return
    try:
        try:
            who.select(sim.society, sim.streams.generator("check"))
        except ValueError:
            join = sim.plan.processes or any(other.event.recruits for other in sim.plan.events)
            if not (join or (who.has_region and sim.society.moving)):
                raise
            if part or who.has_region:  # A rule would wait for ever on a misspelt community.
                who.members(sim.society)
                who.check_reach(sim.society)
    except ValueError as error:
        raise InputError(f"{part}{error}") from error


@dataclass(eq=False)
class Watch:
    """One rule, measured each time that `span` more games have started."""

    rule: When
    span: int
    needed: int
    """For how many games on end the rule must hold."""
    cursor: LogCursor
    held: Callable[[float | None], object] | None
    """Called once, with the last measurement, when it has."""
    streak: int = 0
    promise: Promise | None = None
    """The event of `sim.when`, if that asked for this watch."""
    drawn: Ids | None = None
    """The agents, if the rule's `who` asks for a number of them."""

    @property
    def has_held(self) -> bool:
        return self.streak > 0 and self.streak >= self.needed

    def save(self) -> dict[str, Any]:
        cursor = {"next": self.cursor.next, "open": self.cursor.open}
        return cursor | {"streak": self.streak, "drawn": self.drawn}

    def restore(self, saved: dict[str, Any]) -> None:
        self.cursor, self.streak = LogCursor(saved["next"], saved["open"]), saved["streak"]
        self.drawn = saved.get("drawn")


class Watches:
    """The rules being watched. Each measures the games that ended since it last did.

    So one slow message holds no measurement up, and a game counts once, whenever it ends.
    """

    def __init__(self, sim: Simulation, log: LogBuffer) -> None:
        self._sim, self._log = sim, log
        self.active: list[Watch] = []

    @property
    def next_game(self) -> float:
        """The number of games at which the next measurement is due."""
        return min([w.cursor.next + w.span for w in self.active]) if self.active else inf

    def add(self, rule: When, held: Callable[[float | None], object] | None = None) -> Watch:
        """Watch a rule from now on."""
        sim, needed = self._sim, self._sim.count(rule.window)
        if rule.metric == "inventory":
            self.follow_inventory()
        watch = Watch(rule, max(min(sim.plan.window, needed), 1), needed, LogCursor(sim.game), held)
        self._watched(watch)  # Draws its agents now, if they have joined.
        self.active.append(watch)
        return watch

    def wait_for(self, rule: When, promise: Promise) -> None:
        """Watch a rule for a user's process, until it has held or its event is abandoned."""
        self.active = [w for w in self.active if not (w.promise and w.promise.abandoned)]
        self.add(rule, promise.keep).promise = promise

    def awaited(self) -> list[When]:
        """The rules that a user's process or callback is waiting for."""
        return [w.rule for w in self.active if w.promise and w.promise.callbacks]

    def follow_inventory(self) -> None:
        """Count the agents' words from now on, unless that is being done."""
        self._log.follow_inventory(self._sim.plan.inventory_window, self._sim.game)

    def remove(self, watch: Watch | None) -> None:
        self.active = [other for other in self.active if other is not watch]

    def _watched(self, watch: Watch) -> Mask:
        """Per agent: whether it is present, and one of the rule's `who`."""
        who, society = watch.rule.who, self._sim.society
        if who == EVERYONE:
            return society.present
        watched = np.zeros(society.size, np.bool_)
        with suppress(InputError):  # They have yet to join.
            if who.amount is not None and watch.drawn is None:
                watch.drawn = who.select(society, self._sim.streams.generator("watched"))
            watched[who.eligible(society) if watch.drawn is None else watch.drawn] = True
        return watched & society.present

    def measure(self) -> None:
        """Take the measurements that are due. The log must be up to date."""
        sim, log = self._sim, self._log
        for watch in [w for w in self.active if w.cursor.next + w.span <= sim.game]:
            rows, watched = log.read(watch.cursor, sim.game), self._watched(watch)
            if (metric := watch.rule.metric) not in (*METRICS, *sim.learner.gauges):
                value = sim.observe(watched).get(metric)
            else:
                if watch.rule.who != EVERYONE:
                    games = log.ended_games(rows)
                    rows = rows[watched[games.speaker] | watched[games.listener]]
                    if not len(rows):  # That they did not play says nothing about the rule.
                        continue
                if metric == "inventory":
                    value = log.mean_inventory(sim.game, watched & sim.speaks)
                else:
                    value = log.mean(metric, rows)
            watch.streak = watch.streak + watch.span if watch.rule.holds(value) else 0
            if watch.has_held and watch.held:
                self.remove(watch)
                watch.held(value)
