"""When games happen: a Poisson process, or a recorded sequence of contacts."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import compiled, loop
from topology.basics.edges import Edges


@dataclass
class PoissonClock:
    """A Poisson process whose rate may change between two games.

    The next game's wait is one exponential draw. A change of rate rescales only the part of it
    that is left, and nothing else alters a bit of any time.
    """

    now: float = 0.0
    anchor: float = 0.0
    """The last game or change of rate."""
    spent: float = 0.0
    """How much of the next game's draw had been waited out at the anchor."""
    rate: float = 0.0
    """The rate from the anchor until now."""

    def __post_init__(self) -> None:
        if not all(math.isfinite(number) and number >= 0 for number in vars(self).values()):
            raise ValueError("the stored clock must hold finite numbers from 0")

    def rebased(self, rate: float) -> tuple[float, float]:
        """Return `anchor` and `spent` as they are if this rate holds from now on."""
        return rebased(self.now, self.anchor, self.spent, self.rate, rate)

    def tick(self, now: float, rate: float) -> None:
        """Move on to `now`, given the rate that has held since the last tick."""
        if now > self.now:
            self.anchor, self.spent = self.rebased(rate)
            self.now, self.rate = now, rate

    def next_time(self, log: float, rate: float) -> float:
        """Return the time of the next game, given log(1 - u) of its uniform number."""
        anchor, spent = self.rebased(rate)
        return max(anchor + (-log - spent) / rate, self.now)

    def played(self, time: float, rate: float) -> None:
        """Note that a game has started."""
        self.now, self.anchor, self.spent, self.rate = max(time, self.now), time, 0.0, rate


@compiled
def rebased(now: float, anchor: float, spent: float, old: float, new: float) -> tuple[float, float]:
    """Return a clock's `anchor` and `spent` once its rate has gone from the old to the new."""
    return (anchor, spent) if new == old else (now, spent + (now - anchor) * old)


@loop(strided=True)
def fill_times(time: float, logs: Floats, rate: float, until: float, times: Floats) -> int:
    """Fill in `time` and the times that follow it before `until`, and return how many."""
    for game in range(len(logs)):
        if game:
            time += logs[game] / -rate
        if time >= until:
            return game
        times[game] = time
    return len(logs)


class Recording:
    """Contacts in order of time. A position counts contacts through all laps of the loop."""

    def __init__(self, time: Floats, source: Ids, target: Ids, loop: bool) -> None:
        self._time, self._source, self._target, self._loop = time, source, target, loop
        steps = np.diff(time)
        step = float(np.median(steps[steps > 0])) if steps.any() else 1.0
        self.period = float(time[-1] - time[0]) + step
        self.position = 0
        self._offered: Integers = np.empty(0, np.int64)

    def usable(self, edges: Edges) -> Integers:
        """Return the contacts that these edges allow."""
        return np.flatnonzero(edges.locate(self._source, self._target)[1])

    def _time_at(self, position: int) -> float:
        lap, contact = divmod(position, len(self._time))
        return float(self._time[contact]) + lap * self.period

    def _next(self, usable: Integers, now: float) -> int:
        """Return the position of the next contact, counting usable ones only."""
        length, position = len(self._time), self.position
        if self._time_at(position) < now:  # these passed while their edges were cut
            beyond = (int((now - self._time[0]) / self.period) + 2) * length
            position = bisect_left(range(beyond), now, position, key=self._time_at)
        return position // length * len(usable) + int(usable.searchsorted(position % length))

    def has_ended(self, usable: Integers, now: float) -> bool:
        """Return whether the sequence does not loop and has no usable contact left."""
        return not self._loop and self._next(usable, now) >= len(usable)

    def upcoming(self, usable: Integers, count: int, now: float) -> tuple[Floats, Integers]:
        """Return the times and numbers of the next usable contacts."""
        length, first = len(self._time), self._next(usable, now)
        last = first + count if self._loop else min(first + count, len(usable))
        lap, index = np.divmod(np.arange(first, last), len(usable))
        contact = usable[index]
        self._offered = lap * length + contact
        return self._time[contact] + lap * self.period, contact

    def advance(self, played: int) -> None:
        """Move past the first `played` contacts that `upcoming` last returned."""
        self.position = int(self._offered[played - 1]) + 1

    def pairs(self, contacts: Integers, coin: Floats, directed: bool) -> tuple[Ids, Ids]:
        """Return speakers and listeners. Without direction, a coin decides who speaks."""
        source, target = self._source[contacts], self._target[contacts]
        if directed:
            return source, target
        swap = coin >= 0.5
        return np.where(swap, target, source), np.where(swap, source, target)
