"""What agents have lived through or been told, until they train on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from sim.core.arrays import copied, enlarged, with_room

LESSON = np.dtype(
    [
        ("game", np.int64),
        ("at", np.int64),  # The row of `Experience.inputs`.
        ("agent", np.int32),  # Who is to learn.
        ("size", np.int32),
        ("cue", np.int32),  # For a speaker, the place plus 1; for a listener, the word heard.
        ("action", np.int32),  # The word said, or the position pointed to.
        ("topic", np.int32),
        ("probability", np.float32),  # Of the action, under the policy of the agent who played.
        ("reward", np.float32),
        ("own", np.bool_),  # False for advice.
    ],
    align=True,
)
Lessons = NDArray[np.void]


class Experience:
    """The lessons that wait for an update. Those who hear of one game share its inputs."""

    def __init__(self) -> None:
        self.inputs = np.zeros((0, 0, 0), np.int16)
        """Shape (rows, entities, inputs). A row stays where it is while a lesson needs it."""
        self._free = np.zeros(0, np.int64)
        self._lessons, self._count = np.zeros(0, LESSON), 0

    @property
    def lessons(self) -> Lessons:
        """In the order in which they came."""
        return self._lessons[: self._count]

    def widen(self, entities: int, inputs: int) -> None:
        """Make room for larger scenes and new sensors."""
        self.inputs = enlarged(self.inputs, (len(self.inputs), entities, inputs))

    def reserve(self, count: int) -> NDArray[np.int64]:
        """Return rows of `inputs` to write to."""
        if count > len(self._free):
            held = len(self.inputs)
            self.inputs = with_room(self.inputs, held + count - len(self._free))
            self._free = np.append(self._free, np.arange(held, len(self.inputs)))
        rows, self._free = self._free[:count], self._free[count:]
        return rows

    def release(self, rows: NDArray[np.int64]) -> None:
        """Give back reserved rows that no lesson needs."""
        self._free = np.append(rows, self._free)

    def add(self, **columns: Any) -> None:
        """Append lessons, given each field of `LESSON`."""
        first, self._count = self._count, self._count + len(columns["agent"])
        self._lessons = with_room(self._lessons, self._count)
        added = self._lessons[first : self._count]
        for name in LESSON.names or ():
            added[name] = columns[name]

    def ordered(self, wanted: NDArray[np.bool_]) -> Lessons:
        """Return some lessons by agent, then game, however the games were cut into blocks."""
        lessons, rows = self.lessons, np.flatnonzero(wanted)
        agent, game, own = (lessons[name][rows] for name in ("agent", "game", "own"))
        return lessons.take(rows[np.lexsort((2 * game + own, agent))])

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Drop all other lessons."""
        kept = self.lessons.compress(wanted)
        self._count = len(kept)
        self._lessons[: self._count] = kept
        free = np.ones(len(self.inputs), np.bool_)
        free[kept["at"]] = False
        self._free = np.flatnonzero(free)

    def save(self, wanted: NDArray[np.bool_]) -> Arrays:
        lessons = self.ordered(wanted)
        seen_by = np.column_stack([lessons["game"], np.where(lessons["own"], lessons["agent"], -1)])
        _, first, at = np.unique(seen_by, axis=0, return_index=True, return_inverse=True)
        columns = {f"lesson.{name}": lessons[name].copy() for name in LESSON.names or ()}
        return columns | {"lesson.at": at.ravel(), "inputs": self.inputs[lessons["at"][first]]}

    def restore(self, arrays: Arrays) -> None:
        inputs = arrays["inputs"]
        self.inputs = copied(inputs, (len(inputs), *self.inputs.shape[1:]), np.int16)
        self.add(**{name: arrays[f"lesson.{name}"] for name in LESSON.names or ()})
