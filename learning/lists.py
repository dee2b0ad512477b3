"""A growing list of numbers for each agent, all in one flat array.

A full list moves to the end of the array, with twice the room. When the array runs out, all lists
are packed into a larger one. The functions at the end work on the same arrays in compiled code.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sim.core.compiling import compiled

HEAD = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4")], align=True)
MIN_ROOM = 4
FIRST_ITEMS = 1024
"""A small population gets by with these, and is never packed."""


class ListArrays(NamedTuple):
    """The arrays that hold every agent's list."""

    heads: NDArray[Any]
    """Per agent, and for some to come: where its list is in `items`. All zeros is an empty list."""
    items: NDArray[Any]
    used: NDArray[np.int64]
    """One number: how much of `items` is given out."""


class AgentLists:
    """A list of numbers for each agent, for a learner's state. All start empty.

    `lists[agent]` acts as a Python list, in Python and in compiled steps alike. It has `append`,
    `pop`, `remove`, `clear`, `index`, `count`, `len`, `in`, indexing and iteration, and `array()`
    gives a copy for NumPy. `dtype` is the type of the items. A dict state that holds such lists
    is saved, and takes in newcomers, without further code.

        def start(self, setup):
            return {"words": AgentLists(setup.agents)}

        def align(self, state, turn, word, outcome):
            state["words"][turn.agent].append(word)
    """

    def __init__(self, agents: int, dtype: DTypeLike = np.int64) -> None:
        if np.dtype(dtype).kind not in "iufb":
            raise TypeError(f"AgentLists holds numbers, not {np.dtype(dtype)}")
        self._agents = agents
        heads, items = np.zeros(agents, HEAD), np.zeros(FIRST_ITEMS, dtype)
        self.arrays = ListArrays(heads, items, np.zeros(1, np.int64))
        """Replaced by another tuple whenever one of the arrays is."""

    @classmethod
    def of(cls, lengths: NDArray[Any], items: NDArray[Any]) -> Self:
        """Return lists of these lengths, filled from `items`: the reverse of `contents`."""
        shaped = lengths.ndim == items.ndim == 1 and lengths.dtype.kind == "i"
        if not (shaped and ((lengths >= 0) & (lengths <= len(items))).all()):
            raise ValueError("the lengths of the agents' lists are not counts of their items")
        if lengths.sum() != len(items):
            raise ValueError("the lengths of the agents' lists do not add up to their items")
        lists = cls(len(lengths), items.dtype)
        lists._pack(lengths, items, 0)
        return lists

    def __len__(self) -> int:
        return self._agents

    def __getitem__(self, agent: int) -> "AgentList":
        return AgentList(self, range(self._agents)[agent])

    def contents(self, agents: Any = slice(None)) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the lengths of these agents' lists, and their items end to end."""
        heads = self.arrays.heads[: self._agents][agents]
        return heads["length"].copy(), self.arrays.items[_places(heads)]

    def grow(self, agents: int) -> None:
        """Add empty lists, until there are this many."""
        old = self.arrays.heads
        if agents > len(old):
            heads = np.zeros(2 * agents, HEAD)
            heads[: len(old)] = old
            self.arrays = self.arrays._replace(heads=heads)
        self._agents = max(agents, self._agents)

    def extend(self, fresh: "AgentLists") -> None:
        """Add the lists of the agents that `fresh` has and these lack."""
        newcomers = np.arange(self._agents, len(fresh))
        self.grow(len(fresh))
        self.replace(newcomers, *fresh.contents(newcomers))

    def replace(self, agents: NDArray[Any], lengths: NDArray[Any], items: NDArray[Any]) -> None:
        """Give these agents other lists, of these lengths, filled from `items`."""
        self.reserve(len(items))
        heads, flat, used = self.arrays
        flat[used[0] : used[0] + len(items)] = items
        heads["start"][agents] = used[0] + np.cumsum(lengths) - lengths
        heads["length"][agents] = heads["room"][agents] = lengths
        used[0] += len(items)

    def reserve(self, spare: int) -> None:
        """See that at least this much of the flat array is not given out."""
        if self.arrays.used[0] + spare > len(self.arrays.items):
            self._pack(*self.contents(), spare)

    def make_room(self, one: int, other: int) -> None:
        """See that each of two agents can take one more item."""
        while not has_room(self.arrays, one, other):
            self.reserve(int(_needed(self.arrays, one, other)))

    def _pack(self, lengths: NDArray[Any], items: NDArray[Any], spare: int) -> None:
        rooms = np.where(lengths > 0, lengths.astype(np.int64) * 3 // 2 + MIN_ROOM, 0)
        used = int(rooms.sum())
        # Packing takes time for each agent, so the room that it wins must be in proportion.
        flat = np.zeros(3 * used + spare + MIN_ROOM * (len(lengths) + 2), items.dtype)
        heads = self.arrays.heads[: self._agents]
        heads["start"], heads["length"], heads["room"] = np.cumsum(rooms) - rooms, lengths, rooms
        flat[_places(heads)], self.arrays.used[0] = items, used
        self.arrays = self.arrays._replace(items=flat)


class AgentList:
    """One agent's list in an `AgentLists`."""

    __slots__ = ("_agent", "_lists")

    def __init__(self, lists: AgentLists, agent: int) -> None:
        self._lists, self._agent = lists, agent

    def __len__(self) -> int:
        length: int = self._lists.arrays.heads.item(self._agent)[1]
        return length

    def __getitem__(self, place: int) -> Any:
        return self._view().item(place)

    def __setitem__(self, place: int, item: Any) -> None:
        self._view()[place] = item

    def __iter__(self) -> Iterator[Any]:
        items: list[Any] = self._view().tolist()
        return iter(items)

    def __repr__(self) -> str:
        return repr(list(self))

    def array(self) -> NDArray[Any]:
        """Return a copy of the items."""
        return self._view().copy()

    def index(self, item: Any) -> int:
        """Return the first place of an item, or raise `ValueError`."""
        return list(self).index(item)

    def count(self, item: Any) -> int:
        """Return how often an item occurs."""
        return list(self).count(item)

    def append(self, item: Any) -> None:
        """Add an item at the end."""
        lists, agent = self._lists, self._agent
        start, length, room = lists.arrays.heads.item(agent)
        if length == room:
            room = max(2 * room, MIN_ROOM)
            lists.reserve(room)
            start = int(lists.arrays.used[0])
            lists.arrays.items[start : start + length] = self._view()
            lists.arrays.used[0] += room
        lists.arrays.items[start + length] = item
        lists.arrays.heads[agent] = start, length + 1, room

    def pop(self, place: int = -1) -> Any:
        """Remove the item at a place, and return it."""
        items = self._view()
        place = range(len(items))[place]
        item = items.item(place)
        items[place:-1] = items[place + 1 :]
        self._lists.arrays.heads["length"][self._agent] -= 1
        return item

    def remove(self, item: Any) -> None:
        """Remove the first occurrence of an item, or raise `ValueError`."""
        self.pop(self.index(item))

    def clear(self) -> None:
        """Remove all items."""
        self._shorten(0)

    def _shorten(self, length: int) -> None:
        self._lists.arrays.heads["length"][self._agent] = length

    def _view(self) -> NDArray[Any]:
        heads, items, _ = self._lists.arrays
        start, length, _ = heads.item(self._agent)
        return items[start : start + length]


def _places(heads: NDArray[Any]) -> NDArray[np.int64]:
    lengths = heads["length"]
    places = np.repeat(heads["start"] - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places


@compiled
def _needed(lists: ListArrays, one: int, other: int) -> Any:
    return 2 * (lists.heads[one]["room"] + lists.heads[other]["room"] + MIN_ROOM)


@compiled
def has_room(lists: ListArrays, one: int, other: int) -> bool:
    """Whether each of two agents can take one more item. If not, call `AgentLists.make_room`."""
    return bool(lists.used[0] + _needed(lists, one, other) <= len(lists.items))


@compiled
def move(lists: ListArrays, agent: int, room: int) -> None:
    """Move an agent's list to the end of the flat array, and give it this much room."""
    head, start = lists.heads[agent], lists.used[0]
    if start + room > len(lists.items):
        raise MemoryError("there is no room for the agent's list to grow")
    for place in range(head["length"]):
        lists.items[start + place] = lists.items[head["start"] + place]
    head["start"], head["room"] = start, room
    lists.used[0] += room


@compiled
def append(lists: ListArrays, agent: int, item: int) -> None:
    """Add an item to the end of an agent's list. Check `has_room` first."""
    head = lists.heads[agent]
    if head["length"] == head["room"]:
        move(lists, agent, max(2 * head["room"], MIN_ROOM))
    lists.items[head["start"] + head["length"]] = item
    head["length"] += 1
