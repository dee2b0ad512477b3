"""The moves that travellers make within a block of games, for whatever reads their places."""

from typing import Any, NamedTuple

import numpy as np

from sim.core.arrays import Ids, Integers
from sim.core.compiling import called


class Trail(NamedTuple):
    """Moves in order, which `wind` can make and take back."""

    next_game: Integers = np.zeros(0, np.int64)
    """The first game that starts after each move."""
    mover: Ids = np.zeros(0, np.int32)
    """The traveller's seat."""
    other_place: Ids = np.zeros(0, np.int32)
    """Where it was before a move that is made, or will be after one that is not."""
    made: Integers = np.zeros(1, np.int64)
    """One number: how many are made."""


@called
def wind(trail: Any, place: Ids, game: int) -> int:
    """Put each seat in the place that it has at the start of a game, and count the moves."""
    made = before = trail.made[0]
    while True:
        if made < len(trail.mover) and trail.next_game[made] <= game:
            move, made = made, made + 1
        elif made and trail.next_game[made - 1] > game:
            move = made = made - 1
        else:
            trail.made[0] = made
            return int(abs(made - before))
        seat = trail.mover[move]
        place[seat], trail.other_place[move] = trail.other_place[move], place[seat]
