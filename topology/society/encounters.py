"""Games as the society hands them to the engine: when, between whom, and where."""

from typing import NamedTuple

import numpy as np

from sim.core.arrays import Floats, Ids
from sim.core.compiling import loop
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


@loop(strided=True)
def fill_places(games: Encounters, community: Ids, role: np.typing.NDArray[np.int8]) -> None:
    """Fill in the places of games whose speakers and listeners are still seats."""
    for game in range(len(games.place)):
        host = games.listener[game]
        games.place[game] = community[games.speaker[game] if role[host] == TRAVELLER else host]


@loop(strided=True)
def fill_agents(games: Encounters, occupant: Ids) -> None:
    """Put the agents in place of their seats."""
    for game in range(len(games.speaker)):
        games.speaker[game] = occupant[games.speaker[game]]
        games.listener[game] = occupant[games.listener[game]]
