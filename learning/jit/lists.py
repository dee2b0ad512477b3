"""A growable list of integers for each agent, all in one flat array.

A full list moves to the end of the array with twice the room. When the array runs out, compiled
code stops and Python calls `repacked`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.jit.compilation import compiled

HEAD = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4")], align=True)
MIN_ROOM = 4


class AgentLists(NamedTuple):
    """The arrays that hold every agent's list."""

    heads: NDArray[Any]
    """Per agent: where its list is in `items`."""
    items: NDArray[Any]
    used: NDArray[np.int64]
    """One number: how much of `items` is given out."""


@compiled
def has_room(lists: AgentLists, one: int, other: int) -> bool:
    """Whether each of two agents can take one more item."""
    rooms = lists.heads[one]["room"] + lists.heads[other]["room"]
    return bool(lists.used[0] + 2 * rooms <= len(lists.items))


@compiled
def append(lists: AgentLists, agent: int, item: int) -> None:
    """Add an item to the end of an agent's list. Check `has_room` first."""
    head = lists.heads[agent]
    if head["length"] == head["room"]:
        start = lists.used[0]
        for place in range(head["length"]):
            lists.items[start + place] = lists.items[head["start"] + place]
        head["start"] = start
        head["room"] *= 2
        lists.used[0] += head["room"]
    lists.items[head["start"] + head["length"]] = item
    head["length"] += 1


def pack_lists(lengths: NDArray[Any], items: NDArray[Any]) -> AgentLists:
    """Make a list of each consecutive run of `items`, with these lengths and room to spare."""
    heads = np.zeros(len(lengths), HEAD)
    rooms = lengths.astype(np.int64) * 3 // 2 + MIN_ROOM
    heads["start"], heads["length"], heads["room"] = np.cumsum(rooms) - rooms, lengths, rooms
    used = int(rooms.sum())
    flat = np.zeros(3 * used + 4 * int(rooms.max(initial=0)), items.dtype)
    flat[_places(heads)] = items
    return AgentLists(heads, flat, np.array([used], np.int64))


def contents(lists: AgentLists, agents: Any = slice(None)) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return these agents' lengths and their items end to end, as `pack_lists` takes them."""
    heads = lists.heads[agents]
    return heads["length"].copy(), lists.items[_places(heads)]


def repacked(lists: AgentLists, one: int, other: int) -> AgentLists:
    """Return the same lists, moved to a larger array if one of two agents could not add an item."""
    rooms = lists.heads["room"]
    if lists.used[0] + 2 * (int(rooms[one]) + int(rooms[other])) <= len(lists.items):
        return lists
    return pack_lists(*contents(lists))


def widened(lists: AgentLists, newcomers: int) -> AgentLists:
    """Return the lists with an empty one for each newcomer."""
    heads = np.zeros(newcomers, HEAD)
    heads["start"], heads["room"] = lists.used + MIN_ROOM * np.arange(newcomers), MIN_ROOM
    used = lists.used + MIN_ROOM * newcomers
    wider = AgentLists(np.append(lists.heads, heads), lists.items, used)
    return wider if used[0] <= len(lists.items) else pack_lists(*contents(wider))


def _places(heads: NDArray[Any]) -> NDArray[np.int64]:
    lengths = heads["length"]
    places = np.repeat(heads["start"] - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places
