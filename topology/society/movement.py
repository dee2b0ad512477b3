"""A society whose agents move: their courses, and who is within reach of whom."""

import math
from typing import Any

import numpy as np

from sim.core.arrays import Floats, Ids, Integers, Mask, search
from sim.core.motion import NO_TIES, Motion, positions_on
from sim.core.stored import checked
from sim.core.trail import Trail
from topology.basics.edges import Ties, checked_pairs, pair_keys
from topology.basics.limits import MAX_EDGES, refuse_above
from topology.links.pairing import Listeners
from topology.links.reach import Crowd, Tries, draw_in_reach, overhear_in_reach
from topology.links.wiring import GraphWiring
from topology.society.encounters import Encounters
from topology.society.structure import Structure

PATIENCE = 10_000_000
"""Agents are taken never to meet again after this many tries in vain, and 50 for each seat."""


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
        self._crowd: tuple[int, Crowd] | None = None
        self.deserted = -1
        """The version of the wiring under which nobody met, in spite of all patience."""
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
        self._order = np.arange(len(self.courses), dtype=np.int32)

    def positions(self, time: float) -> Floats:
        """Return each seat's x and y at any time."""
        return positions_on(self.courses, time, self.torus)

    def tied(self, source: Ids, target: Ids) -> Mask:
        """Return whether each pair of seats reach each other at any distance."""
        return search(self._ties, pair_keys(source, target, True))[1]

    def set_ties(self, structure: Structure, ties: Ties) -> Ties:
        """Set edges, and return the ties that undo it. Here a bridge also spans any distance."""
        source, target = structure.agents.seats_of(ties.source, ties.target)
        part, was_tied = structure.agents.seats.part, self.tied(source, target)
        inner = ties._replace(bridge=ties.bridge & (part[source] != part[target]))
        is_usual = (ties.weight == 1) & ~inner.bridge & (source != target)
        needs_graph = isinstance(structure.wiring, GraphWiring) or not is_usual.all()
        before = structure.set_ties(inner) if needs_graph else inner
        tied = ties.bridge & (ties.weight > 0)
        if (new := tied != was_tied).any():
            source, target, tied = source[new], target[new], tied[new]
            keys = np.stack([pair_keys(source, target, True), pair_keys(target, source, True)])
            self._ties = np.union1d(np.setdiff1d(self._ties, keys), keys[:, tied])
            self.motion = self.motion._replace(ties=self._ties)
            structure.note_ties(source, target, tied)
        return before._replace(bridge=was_tied)

    def _arrays(self, structure: Structure) -> tuple[Motion, Crowd, Any]:
        """Return what the loops take first."""
        seats, wiring = structure.agents.seats, structure.wiring
        if self._crowd is None or self._crowd[0] != structure.wiring_version:
            starters = np.flatnonzero(wiring.can_start() & (seats.rate > 0)).astype(np.int32)
            rates = seats.rate[starters]
            totals = rates.cumsum() if (rates != rates[:1]).any() else np.empty(0)
            part = np.where(seats.taken, seats.part, -1)
            part = part if part.any() else part[:0]
            self._crowd = structure.wiring_version, Crowd(part, starters, totals)
        graph = wiring.arrays if isinstance(wiring, GraphWiring) else None
        return self.motion, self._crowd[1], graph

    def draw(
        self, structure: Structure, tries: Tries, draws: Floats, waits: Floats, games: Encounters
    ) -> int:
        """Fill in the games' times and seats. Return their number, or -1 if nobody meets."""
        pair = (games.speaker, games.listener)[:: 1 if structure.pairing == "speaker-first" else -1]
        return draw_in_reach(*self._arrays(structure), tries, draws, waits, games.time, *pair)

    def sample(self, structure: Structure, now: float, draws: Floats, games: Encounters) -> int:
        """Fill in pairs who are within reach now or, if none is, the next to be, and count them."""
        waits, patience = np.log(1.0 - draws[:, 0]), 50.0 * len(self.courses)
        still = Tries(now, now, 0.0, math.inf, math.inf, patience)
        if (count := self.draw(structure, still, draws, waits, games)) < len(draws):
            onward = still._replace(rate=structure.wiring.rate, patience=PATIENCE + patience)
            count = self.draw(structure, onward, draws, waits, games)
        games.time[:] = 0
        return max(count, 0)

    def degrees(self, structure: Structure, seats: Ids, time: float) -> Ids:
        """Count those whom each of these occupied seats can meet at this time."""
        times, everyone = np.full(len(seats), time), len(self.courses)
        return self._overhear(structure, seats, seats, times, everyone, None, 0)[1]

    def near(
        self,
        structure: Structure,
        seats: Ids,
        times: Floats,
        but: Ids | None = None,
        draws: Floats | None = None,
    ) -> tuple[Integers, Ids]:
        """Return a row of `seats` and a seat for each one whom they can meet at these times.

        Each leaves out its entry of `but`. With `draws`, it picks one for each number in its row.
        """
        wanted = len(self.courses) if draws is None else draws.shape[1]
        asked = structure, seats, seats if but is None else but, times, wanted, draws
        out, counts = self._overhear(*asked, len(seats) * min(wanted, 16))
        if (total := int(counts.sum())) > len(out.rows):
            refuse_above(total, 10 * MAX_EDGES, "pairs within reach", "lower reach")
            out = self._overhear(*asked, total)[0]
        return out.rows[:total], out.seats[:total]

    def _overhear(
        self,
        structure: Structure,
        seats: Ids,
        but: Ids,
        times: Floats,
        wanted: int,
        draws: Floats | None,
        room: int,
    ) -> tuple[Listeners, Ids]:
        rows, heard = np.empty(room, np.int64), np.empty(room, np.int32)
        out = Listeners(wanted, self._order, rows, heard, Trail(), 0)
        draws = np.empty((len(seats), 0)) if draws is None else draws
        counts = np.empty(len(seats), np.int32)
        overhear_in_reach(*self._arrays(structure), seats, but, times, draws, out, counts)
        return out, counts

    def save(self) -> dict[str, Any]:
        """Return the ties, and the courses of added seats, which depend on when they came."""
        return {"courses": self.courses[self._founders :].copy(), "ties": self._ties.copy()}

    def restore(self, saved: dict[str, Any], seats: int) -> None:
        """Take up what `save` gave, in a society that has this many seats."""
        self._ties = checked_pairs(saved["ties"], "ties", seats, directed=True)
        self._follow(checked(saved["courses"], "courses", np.float64, (seats - self._founders, 4)))
