"""Agents who move in straight lines over the unit square, and finding those within reach.

A position is a function of a course and the time, so motion is never stepped or replayed. A grid
of cells narrows a search. It is laid anew for each epoch, a span of time so short that all who come
within an agent's reach are listed in the nine cells around it. Epochs are fixed by the clock, so no
result depends on when the grid was last laid.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import called, compiled, loop

REACH, TORUS, SIDE, EPOCH_RATE, EPOCH = range(5)
"""The `grid`'s numbers. `SIDE` counts cells, and `EPOCH` is the one that they were filled for."""
RUNS = 6
"""Nine cells are three rows, each of which the square's edge may cut in two."""
NO_TIES = np.zeros(0, np.int64)


class Motion(NamedTuple):
    """The seats' courses and their grid, as loops take them."""

    courses: Floats
    """Four numbers for each seat: x and y at time 0, and how fast each changes."""
    grid: Floats
    starts: Ids
    """Where each cell begins in `by_cell`, and where the last one ends."""
    by_cell: Ids
    found: Ids
    """By seat: room for its cell while the grid is laid, and for what a search finds."""
    runs: Ids
    """The starts in `by_cell` of the runs of seats around an agent, and then their lengths."""
    ties: Integers = NO_TIES
    """The pairs who reach each other at any distance: `seat << 32 | other`, both ways, in order."""

    @classmethod
    def of(cls, courses: Floats, reach: float, torus: bool, speed: float, rate: float) -> Self:
        """Choose the grid that makes a game cheapest, if each agent starts `rate` in unit time.

        Larger cells last longer, but hold more seats that are out of reach.
        """
        seats = len(courses)
        sides = np.arange(3, math.isqrt(seats) + 1)
        sides = sides[sides * reach < 0.98]
        epoch_rates = speed / (2 * (0.99 / sides - reach))
        share = max(math.pi * reach**2, 1 / seats)
        costs = np.append(1 / share, 9 / sides**2 / share + epoch_rates / rate / 2)
        side, epoch_rate = (np.append(*of)[costs.argmin()] for of in ((1, sides), (0, epoch_rates)))
        grid = np.array([reach, torus, side, epoch_rate, -1])
        sizes = side**2 + 1, seats, seats, 2 * RUNS
        starts, by_cell, found, runs = (np.zeros(size, np.int32) for size in sizes)
        return cls(courses.ravel(), grid, starts, by_cell, found, runs)


def positions_on(courses: Floats, time: float, torus: bool) -> Floats:
    """Return x and y at this time, for each row of x and y at time 0 and their rates of change."""
    return np.asarray(_folded(courses[:, :2] + courses[:, 2:] * time, torus))


@compiled
def _folded(along: Any, torus: bool) -> Any:
    """Bring a coordinate of a straight line into the square: round a torus, or off the walls."""
    return along - np.floor(along) if torus else np.abs(along - 2 * np.rint(along / 2))


@compiled
def position(motion: Motion, seat: int, time: float) -> tuple[float, float]:
    """Return a seat's x and y at this time."""
    courses, at, torus = motion.courses, np.uint32(4 * seat), motion.grid[TORUS] > 0
    x, y = courses[at] + courses[at + 2] * time, courses[at + 1] + courses[at + 3] * time
    return _folded(x, torus), _folded(y, torus)


@compiled
def is_in_reach(motion: Motion, seat: int, time: float, x: float, y: float) -> bool:
    """Whether a seat is within reach of a point at this time."""
    own_x, own_y = position(motion, seat, time)
    across, up = own_x - x, own_y - y
    if motion.grid[TORUS]:
        across, up = across - np.rint(across), up - np.rint(up)
    return bool(across * across + up * up <= motion.grid[REACH] * motion.grid[REACH])


@called
def _lay_grid(motion: Motion, epoch: float) -> None:
    """Sort the seats by the cell that they are in at the middle of this epoch."""
    grid, starts, cells = motion.grid, motion.starts, motion.found
    side, time = int(grid[SIDE]), (epoch + 0.5) / grid[EPOCH_RATE] if grid[EPOCH_RATE] else 0.0
    for cell in range(len(starts)):
        starts[cell] = 0
    for seat in range(len(cells)):
        x, y = position(motion, seat, time)
        cells[seat] = cell = min(int(y * side), side - 1) * side + min(int(x * side), side - 1)
        starts[np.uint32(cell)] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for seat in range(len(cells)):
        starts[np.uint32(cells[seat])] = at = starts[np.uint32(cells[seat])] - 1
        motion.by_cell[np.uint32(at)] = seat
    grid[EPOCH] = epoch


@compiled
def look_around(motion: Motion, time: float, x: float, y: float) -> int:
    """Fill in the `runs` that hold all who are within reach of a point, and count their seats."""
    epoch = np.floor(time * motion.grid[EPOCH_RATE])
    if epoch != motion.grid[EPOCH]:
        _lay_grid(motion, epoch)
    side, starts, runs, total = int(motion.grid[SIDE]), motion.starts, motion.runs, 0
    column, row = min(int(x * side), side - 1), min(int(y * side), side - 1)
    beyond = side - 1 if column == 0 else 0
    for step in range(3):
        first = side * (row + step - 1 + side * ((row + step == 0) - (row + step > side)))
        runs[step], runs[3 + step] = starts[first + max(column - 1, 0)], starts[first + beyond]
        near = starts[first + min(column + 2, side)] - runs[step]
        far = starts[first + beyond + 1] - runs[3 + step]
        runs[RUNS + step] = near if side > 1 or step == 0 else 0
        runs[RUNS + 3 + step] = far if side > 1 and column in (0, side - 1) else 0
        total += runs[RUNS + step] + runs[RUNS + 3 + step]
    return total


@compiled
def nth_around(motion: Motion, number: int) -> int:
    """Return one of the seats that `look_around` counted."""
    at = 0
    for run in range(RUNS):
        at = motion.runs[run] + number if number >= 0 else at
        number -= motion.runs[RUNS + run]
    return int(motion.by_cell[np.uint32(at)])


@compiled
def ties_of(motion: Motion, seat: int) -> range:
    """Return where a seat's entries are in `ties`."""
    ties, first = motion.ties, np.int64(seat) << 32
    return range(np.searchsorted(ties, first), np.searchsorted(ties, first + (1 << 32)))


@called
def find_in_reach(motion: Motion, seat: int, time: float) -> int:
    """Put the other seats that are within reach or tied to it in `found`, and count them."""
    (x, y), count = position(motion, seat, time), 0
    look_around(motion, time, x, y)
    for run in range(RUNS):
        for at in range(motion.runs[run], motion.runs[run] + motion.runs[RUNS + run]):
            motion.found[count] = other = motion.by_cell[at]
            count += is_in_reach(motion, other, time, x, y) & (other != seat)
    for at in ties_of(motion, seat):
        motion.found[count] = other = motion.ties[at] & 0xFFFFFFFF
        count += not is_in_reach(motion, other, time, x, y)
    return count


@loop()
def search(motion: Motion, seat: int, time: float) -> int:
    """`find_in_reach` for Python to call."""
    return find_in_reach(motion, seat, time)
