"""Games as the engine gets them, and what times them: a Poisson clock, or recorded contacts."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import compiled, loop
from topology.basics.edges import Edges
from topology.basics.seats import TRAVELLER


class Encounters(NamedTuple):
    """Games, one row each."""

    time: Floats
    speaker: Ids
    listener: Ids
    place: Ids
    """The listener's community (the speaker's, if a traveller listens), or -1."""

    @classmethod
    def blank(cls, count: int) -> "Encounters":
        """Return room for this many games, outside any community."""
        speaker, listener = np.empty((2, count), np.int32)
        return cls(np.zeros(count), speaker, listener, np.full(count, -1, np.int32))

    def head(self, count: int) -> "Encounters":
        """Return the first games, as views."""
        time, speaker, listener, place = self
        return Encounters(time[:count], speaker[:count], listener[:count], place[:count])


@compiled
def seat_game(games: Encounters, row: int, occupant: Ids, community: Ids, role: Any) -> None:
    """Put agents in place of a game's seats, and fill in its place unless `community` is empty."""
    speaker, listener = games.speaker[row], games.listener[row]
    games.speaker[row], games.listener[row] = occupant[speaker], occupant[listener]
    if len(community):
        games.place[row] = community[speaker if role[listener] == TRAVELLER else listener]


@loop(strided=True)
def fill_agents(games: Encounters, occupant: Ids, community: Ids, role: NDArray[np.int8]) -> None:
    """Do `seat_game` for each of the games."""
    for row in range(len(games.speaker)):
        seat_game(games, row, occupant, community, role)


class Clock(NamedTuple):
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


@compiled
def ticked(clock: Clock, now: float, rate: float) -> Clock:
    """Return the clock at this time, given the rate that has held since its own."""
    if rate == clock.rate:
        return Clock(now, clock.anchor, clock.spent, rate)
    return Clock(now, clock.now, clock.spent + (clock.now - clock.anchor) * clock.rate, rate)


@compiled
def next_time(clock: Clock, log: float, rate: float) -> float:
    """Return the time of the next game, given log(1 - u) of its uniform number."""
    clock = ticked(clock, clock.now, rate)
    return max(clock.anchor + (-log - clock.spent) / rate, clock.now)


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

    def fill(self, games: Encounters, contacts: Integers, draws: Floats, directed: bool) -> None:
        """Fill in these contacts' seats. Without direction, a row of `draws` says who speaks."""
        source, target = self._source[contacts], self._target[contacts]
        swap = (draws[: len(contacts), 2] >= 0.5) & (not directed)
        games.speaker[:] = np.where(swap, target, source)
        games.listener[:] = np.where(swap, source, target)
