"""Agents who move, and their games. The wiring says who may meet, and their reach says when.

Each agent tries to start games at its rate, and a try with nobody in reach comes to nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sim.core import motion as moving
from sim.core.arrays import Floats, Ids, Mask, checked, search
from sim.core.compiling import compiled, loop
from sim.core.motion import NO_TIES, Motion
from topology.basics.edges import checked_pairs, pair_keys
from topology.basics.encounters import Clock, Encounters
from topology.links.adjacency import Adjacency, find
from topology.links.pairing import Audience, choose_bystanders, first_above

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407
"""Knuth's congruential generator, which gives a game as many further numbers as it needs."""


class Movement:
    """The seats' courses. A seat's heading is fixed by `key`, and its occupants follow it."""

    def __init__(
        self, homes: Floats, key: int, reach: float, torus: bool, speed: float, rate: float
    ) -> None:
        self.reach, self.torus, self._key = reach, torus, key
        self._speed, self._rate, self._founders = speed, rate, len(homes)
        self.courses = np.empty((0, 4))
        """By seat: x and y at time 0, and how fast each changes."""
        self._ties = NO_TIES
        self.add(homes, 0.0)

    def add(self, positions: Floats, time: float) -> None:
        """Add seats that are at these positions at this time, and head off at random."""
        random = np.random.default_rng([self._key, len(self.courses)])
        angles = random.uniform(0, 2 * np.pi, len(positions))
        velocity = self._speed * np.column_stack([np.cos(angles), np.sin(angles)])
        self._follow(np.hstack([positions - velocity * time, velocity]))

    def _follow(self, added: Floats) -> None:
        self.courses = np.vstack([self.courses, added])
        motion = Motion.of(self.courses, self.reach, self.torus, self._speed, self._rate)
        self.motion = motion._replace(ties=self._ties)

    def positions(self, time: float) -> Floats:
        """Return each seat's x and y at any time."""
        return moving.positions_on(self.courses, time, self.torus)

    def tied(self, source: Ids, target: Ids) -> Mask:
        """Return whether each pair of seats reach each other at any distance."""
        return search(self._ties, pair_keys(source, target, True))[1]

    def tie(self, source: Ids, target: Ids, tied: Mask) -> None:
        """Set whether each pair of seats reach each other at any distance."""
        keys = np.stack([pair_keys(source, target, True), pair_keys(target, source, True)])
        self._ties = np.union1d(np.setdiff1d(self._ties, keys), keys[:, tied])
        self.motion = self.motion._replace(ties=self._ties)

    def save(self) -> dict[str, Any]:
        """Return the ties, and the courses of added seats, which depend on when they came."""
        return {"courses": self.courses[self._founders :].copy(), "ties": self._ties.copy()}

    def restore(self, saved: dict[str, Any], seats: int) -> None:
        """Take up what `save` gave, in a society that has this many seats."""
        self._ties = checked_pairs(saved["ties"], "ties", seats, directed=True)
        self._follow(checked(saved["courses"], "courses", np.float64, (seats - self._founders, 4)))


class Crowd(NamedTuple):
    """Who is there to meet. Loops also take the graph, once events have changed single pairs."""

    part: Ids
    """By seat: its side of any splits, or -1 if it is vacant. Empty if all are on one side."""
    starters: Ids
    """The seats that try to start games."""
    totals: Floats
    """Their running rates. Empty if they are equal."""


@compiled
def _next(state: Any) -> tuple[Any, float]:
    """Return the generator's next state, and a uniform number."""
    state = state * np.uint64(MULTIPLIER) + np.uint64(INCREMENT)
    return state, np.int64(state >> np.uint64(11)) * 2.0**-53


@compiled
def _chance(crowd: Crowd, graph: Adjacency | None, seat: int, other: int) -> float:
    """Return the weight with which a seat draws another that is within reach."""
    if graph is None:
        return 1.0 if not len(crowd.part) or crowd.part[seat] == crowd.part[other] else 0.0
    at = find(graph, seat, other)
    if at < 0 or not graph.arcs[at]["live"]:
        return 0.0
    return float(graph.arcs[at]["weight"] * graph.arcs[at]["affinity"])


@compiled
def _partner(
    motion: Motion, crowd: Crowd, graph: Adjacency | None, seat: int, time: float, state: Any
) -> tuple[Any, int]:
    """Return the generator's state, and a drawn partner within reach, or -1 if there is none."""
    if graph is None:  # All are as likely, and guessing is quicker than listing them.
        x, y = moving.position(motion, seat, time)
        around = moving.look_around(motion, time, x, y)
        for _ in range(0 if len(moving.ties_of(motion, seat)) else around):
            state, draw = _next(state)
            other = moving.nth_around(motion, int(draw * around))
            near = moving.is_in_reach(motion, other, time, x, y) & (other != seat)
            if near and _chance(crowd, graph, seat, other):
                return state, other
    partner, total = -1, 0.0
    for at in range(moving.find_in_reach(motion, seat, time)):
        chance = _chance(crowd, graph, seat, motion.found[at])
        (state, draw), total = _next(state), total + chance
        partner = motion.found[at] if draw * total < chance else partner
    return state, partner


@loop(strided=True)
def draw_in_reach(
    motion: Motion,
    crowd: Crowd,
    graph: Adjacency | None,
    clock: Clock,
    until: float,
    patience: int,
    draws: Floats,
    waits: Floats,
    games: Encounters,
) -> int:
    """Fill in games before `until`, as if their speakers started them, and return their number.

    That is -1 if more tries than `patience` allows are in vain before the first.
    """
    (now, anchor, spent, rate), totals = clock, crowd.totals
    # Arithmetic alone where it will do: look-ups among many agents miss the cache.
    everyone = len(crowd.starters) == len(motion.found)
    for game in range(len(draws)):
        state, draw = np.uint64(draws[game, 2] * 2.0**53), draws[game, 1]
        waited, tried = -waits[game], 0
        while True:
            time = anchor + (waited - spent) / rate
            at = int(draw * len(crowd.starters))
            if len(totals):
                at = first_above(totals, 0, len(totals), draw * totals[-1])
            seat = at if everyone else crowd.starters[at]
            state, partner = _partner(motion, crowd, graph, seat, time, state)
            # A try before `now` came to nothing in the society as it then was.
            if partner >= 0 and time >= now:
                break
            tried += time >= now
            if tried > patience:
                return game if game else -1
            state, draw = _next(state)
            waited -= math.log(1.0 - draw)
            state, draw = _next(state)
        if time >= until:
            return game
        games.time[game], games.speaker[game], games.listener[game] = time, seat, partner
        anchor, spent = time, 0.0
    return len(draws)


@loop()
def overhear_in_reach(motion: Motion, crowd: Crowd, graph: Adjacency | None, out: Audience) -> None:
    """Fill in the bystanders of these games."""
    filled = 0
    for game, seat in enumerate(out.speakers):
        count = 0
        for at in range(moving.find_in_reach(motion, seat, out.times[game])):
            motion.found[count] = other = motion.found[at]
            count += other != out.listeners[game] and _chance(crowd, graph, seat, other) > 0
        filled = choose_bystanders(motion.found[:count], count, count, game, out, filled)
