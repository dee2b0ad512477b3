"""A growable list of integers for each agent, all in one flat array.

A full shelf moves to the end of the array with twice the room. When the array runs out, compiled
code stops and Python calls `repacked`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.jit.compilation import compiled

HEAD = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4")], align=True)
LEAST_ROOM = 4


class Shelves(NamedTuple):
    heads: NDArray[Any]
    """Per agent: where its shelf is in `items`."""
    items: NDArray[Any]
    used: NDArray[np.int64]
    """One number: how much of `items` is given out."""


@compiled
def has_room(shelves: Shelves, one: int, other: int) -> bool:
    """Whether each of two agents can take one more item."""
    rooms = shelves.heads[one]["room"] + shelves.heads[other]["room"]
    return bool(shelves.used[0] + 2 * rooms <= len(shelves.items))


@compiled
def append(shelves: Shelves, agent: int, item: int) -> None:
    head = shelves.heads[agent]
    if head["length"] == head["room"]:
        start = shelves.used[0]
        for place in range(head["length"]):
            shelves.items[start + place] = shelves.items[head["start"] + place]
        head["start"] = start
        head["room"] *= 2
        shelves.used[0] += head["room"]
    shelves.items[head["start"] + head["length"]] = item
    head["length"] += 1


def shelve(lengths: NDArray[Any], items: NDArray[Any]) -> Shelves:
    """Put consecutive runs of `items` on shelves, with room to spare."""
    heads = np.zeros(len(lengths), HEAD)
    rooms = lengths.astype(np.int64) * 3 // 2 + LEAST_ROOM
    heads["start"], heads["length"], heads["room"] = np.cumsum(rooms) - rooms, lengths, rooms
    used = int(rooms.sum())
    flat = np.zeros(3 * used + 4 * int(rooms.max(initial=0)), items.dtype)
    flat[_places(heads)] = items
    return Shelves(heads, flat, np.array([used], np.int64))


def contents(shelves: Shelves, agents: Any = slice(None)) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return these agents' lengths and their items end to end, as `shelve` takes them."""
    heads = shelves.heads[agents]
    return heads["length"].copy(), shelves.items[_places(heads)]


def repacked(shelves: Shelves, one: int, other: int) -> Shelves:
    """Return shelves on which these two agents have room."""
    rooms = shelves.heads["room"]
    if shelves.used[0] + 2 * (int(rooms[one]) + int(rooms[other])) <= len(shelves.items):
        return shelves
    return shelve(*contents(shelves))


def widened(shelves: Shelves, newcomers: int) -> Shelves:
    """Return the shelves with an empty one for each newcomer."""
    heads = np.zeros(newcomers, HEAD)
    heads["start"], heads["room"] = shelves.used + LEAST_ROOM * np.arange(newcomers), LEAST_ROOM
    used = shelves.used + LEAST_ROOM * newcomers
    wider = Shelves(np.append(shelves.heads, heads), shelves.items, used)
    return wider if used[0] <= len(shelves.items) else shelve(*contents(wider))


def _places(heads: NDArray[Any]) -> NDArray[np.int64]:
    lengths = heads["length"]
    places = np.repeat(heads["start"] - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places
