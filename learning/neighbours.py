"""An agent's neighbours, read from the society's own arrays.

`learning.jit.neighbours` compiles the functions here, so both paths run the same code.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.core.arrays import Ids, Integers, Mask
from sim.core.compiling import compiled
from sim.core.trail import wind

NO_IDS, NO_MASK, NO_NUMBERS = np.zeros(0, np.int32), np.zeros(0, np.bool_), np.zeros(0, np.int64)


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


class Neighbourhoods:
    """Gives the present `Links`. `source` returns the society's arrays, anew after each change."""

    def __init__(self, source: Callable[[], Mapping[str, Any]]) -> None:
        self._source = source
        self._arrays: Mapping[str, Any] | None = None
        self._links = Links(version=np.zeros(1, np.int64))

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
        return self._links


def _fitting(array: Any, other: Any, borrowed: int = 0) -> Any:
    """Return an array of our own that is at least as long as the other: this one, if it can be."""
    fits = len(array) >= len(other) and not borrowed
    return array if fits else np.zeros(2 * len(other), array.dtype)


@compiled
def all_meet(links: Links) -> bool:
    """Whether mixing is undivided and nobody has left. Then ids need no lookup."""
    return len(links.bounds) == 2 and len(links.others) == len(links.seat)


@compiled
def rank(links: Links, start: int, length: int, seat: int) -> int:
    """Return how many seats of a row of `met` come before this one."""
    if seat < length and links.met[start + seat] == seat:
        return seat
    low, high = 0, length
    while low < high:
        middle = (low + high) // 2
        if links.met[start + middle] < seat:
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
        return start, end - start - 1, rank(links, start, end - start, seat)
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


class Neighbours(Sequence[int]):
    """The ids of those whom an agent can meet now, as `turn.neighbours` gives them.

    It has `len`, indexing, iteration and `in`, and holds for the step that asked for it.
    """

    def __init__(self, links: Links, agent: int, game: int) -> None:
        self.links = links
        self.start, self.length, self.own = map(int, row_of(links, agent, game))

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
    length = row.length + (len(links.part) > 0 and row.length > 0)
    place = rank(links, row.start, length, int(links.seat[agent]))
    return place < length and place != row.own and links.met[row.start + place] == links.seat[agent]
