"""The memory that compiled turns work in.

Every `turn.memory` is a record in one growing list of words: its length in words, its shape, and
then its items.
"""

import math
from typing import Any

import numpy as np
from numba import from_dtype, types
from numpy.typing import NDArray

from learning.jit.addresses import WORD_BYTES
from learning.jit.fields import Fields, RecordType
from learning.jit.list_methods import AgentListsType, ListsHeader
from learning.lists import AgentLists
from learning.neighbours import Links, Neighbourhoods
from sim.core.numba_internals import as_dtype

NO_MEMORY = -1
LINKS = RecordType({name: from_dtype(array.dtype)[:] for name, array in Links()._asdict().items()})
WORKSPACE = RecordType(
    {
        "places": types.int64[::1],  # By side: where the record of its memory starts.
        "stamps": types.int64[::1],  # By side: that of the turn whose percepts were gathered last.
        "percepts": types.float32[:, ::1],  # By side.
        "records": AgentListsType(np.dtype(np.int64)),
        "recorded": types.int32[:],  # One number: the length of the one list of `records`.
        "links": LINKS,
    }
)
_NO_LINKS = Fields(LINKS, Links()._asdict())


class Workspace(Fields):
    """Python's side of a `WORKSPACE`."""

    def __init__(self) -> None:
        self._lists, self._links = AgentLists(1), Links()
        self.places, self.recorded = np.full(2, NO_MEMORY), self._lists.arrays.heads["length"]
        parts = {
            "places": self.places,
            "stamps": np.full(2, -1),
            "percepts": np.zeros((2, 1), "f4"),
        }
        parts |= {"records": ListsHeader(self._lists), "recorded": self.recorded}
        super().__init__(WORKSPACE, parts | {"links": _NO_LINKS})

    def fit(self, readings: int) -> None:
        """Make room for the percepts of scenes with this many readings."""
        if readings > self.parts["percepts"].shape[1]:
            self.set("percepts", np.zeros((2, readings), np.float32))

    def show_links(self, neighbourhoods: Neighbourhoods | None) -> None:
        """Let the next steps read the society as it is now."""
        if neighbourhoods and (links := neighbourhoods.links()) is not self._links:
            self._links = links
            self.set("links", Fields(LINKS, links._asdict()))

    def read(self, kind: Any, place: int) -> NDArray[Any] | None:
        """Return a copy of the memory whose record starts at a place."""
        if place == NO_MEMORY or kind is None:
            return None
        record = self._lists[0]._view()[place + 1 :]
        shape = record[: kind.ndim].tolist()
        items = np.frombuffer(record[kind.ndim :], as_dtype(kind.dtype), math.prod(shape))
        return items.reshape(shape).copy()

    def write(self, memory: NDArray[Any] | None) -> int:
        """Add a record, and return its place."""
        if memory is None:
            return NO_MEMORY
        place, data = self.recorded.item(), memory.tobytes()
        items = np.frombuffer(data + bytes(-len(data) % WORD_BYTES), np.int64)
        record = self._resized(place + 1 + memory.ndim + len(items))[place:]
        record[: 1 + memory.ndim], record[1 + memory.ndim :] = (len(record), *memory.shape), items
        return int(place)

    def compact(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """Keep only the records at these places, and return where they are now."""
        words = self._lists[0]._view()
        lengths = words[places]
        moved: NDArray[np.int64] = np.cumsum(lengths) - lengths
        kept = words[np.repeat(places - moved, lengths) + np.arange(lengths.sum())]
        self._resized(len(kept))[:] = kept
        return moved

    def _resized(self, length: int) -> NDArray[np.int64]:
        """Keep only the first words of the records, or add to them, and return them all."""
        if length > self._lists.arrays.heads["room"][0]:
            longer = np.resize(self._lists[0]._view(), 2 * length)
            self._lists.replace(np.array([0]), np.array([len(longer)]), longer)
        self.recorded[0] = length
        self.parts["records"].refresh()
        return self._lists[0]._view()


def check_memory(kind: Any, memory: Any) -> None:
    """Raise `ValueError` unless a memory from outside the steps is an array of their type."""
    fits = kind is not None and isinstance(memory, np.ndarray) and memory.ndim == kind.ndim
    if not fits or memory.dtype != as_dtype(kind.dtype):
        raise ValueError("a game's turn.memory is not what the learner's steps leave there")
