"""Measuring metrics while a run goes on, for its stopping rule, triggers and processes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.environment import Promise
from sim.errors import InputError
from sim.games.log import LogBuffer, LogCursor
from sim.settings.stop import METRICS, When
from sim.settings.who import EVERYONE, Who
from sim.state.simulation import Simulation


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
    drawn: NDArray[np.int32] | None = None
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
        self.next_game = inf
        """The number of games at which the next measurement is due."""

    def add(self, rule: When, held: Callable[[float | None], object] | None = None) -> Watch:
        """Watch a rule from now on."""
        sim, needed = self._sim, self._sim.count(rule.window)
        if rule.metric == "inventory":
            self.follow_inventory()
        watch = Watch(rule, max(min(sim.plan.window, needed), 1), needed, LogCursor(sim.game), held)
        if rule.who.amount is not None:
            with suppress(InputError):  # They have yet to join, and are drawn once they have.
                watch.drawn = self._draw(rule.who)
        self.active.append(watch)
        self.replan()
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
        self.replan()

    def replan(self) -> None:
        """Note that a watch has been restored."""
        self.next_game = min((w.cursor.next + w.span for w in self.active), default=inf)

    def _draw(self, who: Who) -> NDArray[np.int32]:
        return who.select(self._sim.society, self._sim.streams.generator("watched"))

    def _watched(self, watch: Watch) -> NDArray[np.bool_]:
        """Per agent: whether it is present, and one of the rule's `who`."""
        who, society = watch.rule.who, self._sim.society
        if who == EVERYONE:
            return society.present
        watched = np.zeros(society.size, np.bool_)
        with suppress(InputError):  # They have yet to join.
            if who.amount is not None and watch.drawn is None:
                watch.drawn = self._draw(who)
            watched[who.eligible(society) if watch.drawn is None else watch.drawn] = True
        return watched & society.present

    def measure(self) -> None:
        """Take the measurements that are due. The log must be up to date."""
        sim, log = self._sim, self._log
        for watch in [w for w in self.active if w.cursor.next + w.span <= sim.game]:
            rows, watched = log.read(watch.cursor, sim.game), self._watched(watch)
            observed = watch.rule.metric not in (*METRICS, *sim.learner.gauges)
            if watch.rule.who != EVERYONE and not observed:
                games = log.ended_games(rows)
                rows = rows[watched[games.speaker] | watched[games.listener]]
                if not len(rows):  # That they did not play says nothing for or against the rule.
                    continue
            if observed:
                value = sim.observe(watched).get(watch.rule.metric)
            elif watch.rule.metric != "inventory":
                value = log.mean(watch.rule.metric, rows)
            else:
                value = log.mean_inventory(sim.game, watched & sim.speaks)
            watch.streak = watch.streak + watch.span if watch.rule.holds(value) else 0
            if watch.has_held and watch.held:
                self.remove(watch)
                watch.held(value)
        self.replan()
