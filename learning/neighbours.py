"""An agent's neighbours, read from the society's own arrays.

`learning.jit.compiled_turn` compiles the functions here, so both paths run the same code.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import called, compiled
from sim.core.motion import Motion, search
from sim.core.trail import wind

NO_IDS, NO_MASK, NO_NUMBERS = np.zeros(0, np.int32), np.zeros(0, np.bool_), np.zeros(0, np.int64)
NO_FLOATS = np.zeros(0)


class Links(NamedTuple):
    """Who can meet whom. Links join seats, which newcomers can take over."""

    seat: Ids = NO_IDS
    """By agent."""
    occupant: Ids = NO_IDS
    others: Ids = NO_IDS
    """Sorted rows of seats: one for each seat of a graph, or for each part of full mixing."""
    part: Ids = NO_IDS
    """By seat, under full mixing. The rows of the parts lie between the `bounds`."""
    bounds: Integers = NO_NUMBERS
    start: Ids = NO_IDS
    """By seat of a graph, as are `count`, `travels` and `place`: where its row begins."""
    count: Ids = NO_IDS  # type: ignore[assignment]
    travels: Mask = NO_MASK
    place: Ids = NO_IDS
    near: Mask = NO_MASK
    """For each of a graph's `others`: whether an edge leads there or back, and is not severed."""
    next_game: Integers = NO_NUMBERS
    """With the next three, the `Trail` of a block's moves."""
    mover: Ids = NO_IDS
    other_place: Ids = NO_IDS
    made: Integers = NO_NUMBERS
    met: Ids = NO_IDS
    """Like `others`, with only those who can be met now. A row is filled when it is first read."""
    lengths: Ids = NO_IDS
    """By seat, as is `filled`: the length of its row of `met`."""
    filled: Integers = NO_NUMBERS
    """The `version` for which that row was filled."""
    version: Integers = NO_NUMBERS
    """One number, which rises with each change."""
    times: Floats = NO_FLOATS
    """Where agents move: when the games from the number in `first` on began."""
    first: Integers = NO_NUMBERS
    courses: Floats = NO_FLOATS
    """This and the rest are the fields of their `Motion`. Its `found` is the one row of `met`."""
    grid: Floats = NO_FLOATS
    starts: Ids = NO_IDS
    by_cell: Ids = NO_IDS
    found: Ids = NO_IDS
    runs: Ids = NO_IDS
    ties: Integers = NO_NUMBERS


class Neighbourhoods:
    """Gives the present `Links`. `source` returns the society's arrays, anew after each change."""

    def __init__(self, source: Callable[[], Mapping[str, Any]]) -> None:
        self._source = source
        self._arrays: Mapping[str, Any] | None = None
        self._links = Links(version=np.zeros(1, np.int64))
        self.times: Callable[[], tuple[Floats, int]] = lambda: (np.zeros(1), 0)
        """Gives when the latest games began, and the number of the first of them."""

    @contextmanager
    def frozen(self, time: float) -> Iterator[None]:
        """Let agents who move stay where they are at this time, as they do for an evaluation."""
        running, times = self.times, np.full(1, time, np.float64)
        self.times = lambda: (times, 0)
        try:
            yield
        finally:
            self.times = running

    def links(self) -> Links:
        """Return the same object for as long as the society stays as it is."""
        if (arrays := self._source()) is not self._arrays:
            old, new = self._links, Links(**arrays)
            self._arrays = arrays
            self._links = new._replace(
                met=new.others if len(new.part) else _fitting(old.met, new.near, len(old.part)),
                lengths=_fitting(old.lengths, new.start),
                filled=_fitting(old.filled, new.start),
                version=old.version + 1,
            )
        if len((links := self._links).courses):
            times, first = self.times()
            if times is not links.times or first != links.first.item(0):
                self._links = links._replace(met=links.found, times=times, first=np.array([first]))
        return self._links


def _fitting(array: Any, other: Any, borrowed: int = 0) -> Any:
    """Return an array of our own that is at least as long as the other: this one, if it can be."""
    fits = len(array) >= len(other) and not borrowed
    return array if fits else np.zeros(2 * len(other), array.dtype)


@compiled
def all_meet(links: Links) -> bool:
    """Whether mixing is undivided and nobody has left. Then ids need no lookup."""
    return len(links.bounds) == 2 and len(links.others) == len(links.seat) and not len(links.grid)


@compiled
def rank(rows: Ids, start: int, length: int, seat: int) -> int:
    """Return how many seats of a sorted row come before this one."""
    if seat < length and rows[start + seat] == seat:
        return seat
    low, high = 0, length
    while low < high:
        middle = (low + high) // 2
        if rows[start + middle] < seat:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def row_of(links: Links, agent: int, game: int) -> tuple[int, int, int]:
    """Return where an agent's neighbours start in `met`, their number, and its own place there.

    On a graph it is not in its row, and that place is the row's end.
    """
    if all_meet(links):
        return 0, len(links.seat) - 1, agent
    seat = int(links.seat[agent])
    if links.occupant[seat] != agent:
        return 0, 0, 0
    if len(links.part):
        start, end = links.bounds[links.part[seat]], links.bounds[links.part[seat] + 1]
        return start, end - start - 1, rank(links.met, start, end - start, seat)
    start = links.start[seat]
    if len(links.mover):
        links.version[0] += wind(links, links.place, game)
    if links.filled[seat] != links.version[0]:
        end = start
        for arc in range(start, start + links.count[seat]):
            other = links.others[arc]
            journey = links.travels[seat] or links.travels[other]
            if links.near[arc] and (not journey or links.place[seat] == links.place[other]):
                links.met[end] = other
                end += 1
        links.lengths[seat], links.filled[seat] = end - start, links.version[0]
    return start, links.lengths[seat], links.lengths[seat]


@compiled
def start_time(links: Links, game: int) -> float:
    """Return when a game began. Outside the log, as in an evaluation, the nearest time holds."""
    return float(links.times[min(max(game - links.first[0], 0), len(links.times) - 1)])


@called
def row_in_reach(links: Links, agent: int, found: int) -> tuple[int, int, int]:
    """Like `row_of`, where agents move and this many seats were found within reach."""
    seat, count = links.seat[agent], 0
    for other in links.met[: found * (links.occupant[seat] == agent)]:
        links.met[count] = other
        if len(links.part):
            count += int(links.part[other] == links.part[seat] and links.occupant[other] >= 0)
        else:
            start, length = links.start[seat], links.count[seat]
            at = rank(links.others, start, length, other)
            count += int(
                at < length and links.others[start + at] == other and links.near[start + at]
            )
    return 0, count, count


class Neighbours(Sequence[int]):
    """The ids of those whom an agent can meet now, as `turn.neighbours` gives them.

    It has `len`, indexing, iteration and `in`, and holds for the step that asked for it.
    """

    def __init__(self, links: Links, agent: int, game: int) -> None:
        self.links = links
        if len(links.grid):
            motion = Motion._make(links[-len(Motion._fields) :])
            found = search(motion, links.seat.item(agent), start_time(links, game))
            row = row_in_reach(links, agent, found)
            self.links = links._replace(met=links.met[: row[1]].copy())
        else:
            row = row_of(links, agent, game)
        self.start, self.length, self.own = map(int, row)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, position: Any) -> Any:
        return int(neighbour_at(self, operator.index(position)))

    def __contains__(self, agent: Any) -> bool:
        return isinstance(agent, int | np.integer) and bool(is_neighbour(self, int(agent)))

    def __iter__(self) -> Iterator[int]:
        row, agents = self.links.met[self.start :], self.links.occupant
        for seats in row[: self.own], row[self.own + 1 : self.length + 1]:
            yield from map(agents.item, seats)

    def __repr__(self) -> str:
        return f"Neighbours({list(self)})"


@compiled
def neighbour_at(row: Neighbours, position: int) -> int:
    """Return `row[position]`."""
    if not -row.length <= position < row.length:
        raise IndexError("the agent has no neighbour at this position")
    position += row.length if position < 0 else 0
    links, place = row.links, row.start + position + (position >= row.own)
    return place if all_meet(links) else int(links.occupant[links.met[place]])


@compiled
def is_neighbour(row: Neighbours, agent: int) -> bool:
    """Return `agent in row`."""
    links = row.links
    if not 0 <= agent < len(links.seat) or links.occupant[links.seat[agent]] != agent:
        return False
    if len(links.grid):  # Those within reach are in no order.
        listed = False
        for other in links.met[: row.length]:
            listed |= other == links.seat[agent]
        return listed
    length = row.length + (len(links.part) > 0 and row.length > 0)
    place = rank(links.met, row.start, length, int(links.seat[agent]))
    return place < length and place != row.own and links.met[row.start + place] == links.seat[agent]
