"""Refusing a saved state that compiled code could not safely index with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.experience import LESSON
from learning.neural.inputs import input_columns
from learning.neural.side import NO_NETWORK, Side
from learning.turn import Setup


def check_range(name: str, values: NDArray[Any], low: Any, end: Any) -> None:
    """Raise `ValueError` unless all values are whole numbers, from `low` and below `end`."""
    if not ((values >= low) & (values < end) & (np.floor(values) == values)).all():
        raise ValueError(f"the neural learner's {name} holds a number that is out of range")


def _array(arrays: Arrays, title: str, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    found = arrays.get(name)
    if not isinstance(found, np.ndarray) or found.shape != shape or found.dtype.kind not in "bif":
        raise ValueError(f"the neural learner's {title}.{name} must be an array of shape {shape}")
    return found


def check_columns(columns: NDArray[Any], setup: Setup) -> NDArray[np.int32]:
    """Return the saved inputs, if they are those of the setup's sensors in some order."""
    expected = input_columns(setup)
    if columns.shape != expected.shape or sorted(columns.tolist()) != expected.tolist():
        raise ValueError("the neural learner's columns are not those of the run's sensors")
    return columns.astype(np.int32)


def check_side(title: str, arrays: Arrays, side: Side, setup: Setup) -> None:
    """Raise `ValueError` unless `side` could have saved these arrays."""
    slots, rows, count = (len(arrays.get(name, ())) for name in ("steps", "inputs", "lesson.at"))
    check_range(f"{title}.steps", _array(arrays, title, "steps", (slots,)), 0, 2**62)
    slot = _array(arrays, title, "slot", (setup.agents,))
    check_range(f"{title}.slot", slot, NO_NETWORK, slots)
    if len(np.unique(slot[slot >= 0])) < (slot >= 0).sum():
        raise ValueError(f"the neural learner's {title}.slot gives two agents one network")
    for stack, shapes in side.stacks.items():
        for name, shape in shapes.items():
            _array(arrays, title, f"{stack}.{name}", (slots, *shape))
    # Lessons may be from before a world brought larger scenes or new sensors.
    held, widest = np.shape(arrays.get("inputs", ()))[1:], side.experience.inputs.shape[1:]
    _array(arrays, title, "inputs", (rows, *(map(min, held, widest) if len(held) == 2 else widest)))
    lessons = {
        name: _array(arrays, title, f"lesson.{name}", (count,)) for name in LESSON.names or ()
    }
    check_range(f"{title}.lesson.at", lessons["at"], 0, rows)
    check_range(f"{title}.lesson.agent", lessons["agent"], 0, setup.agents)
    check_episodes(f"{title}.lesson", lessons, side, held[0], setup.places)


def check_episodes(title: str, columns: Arrays, side: Side, entities: int, places: int) -> None:
    """The same for the columns of stored lessons or advice."""
    words, size = side.settings.vocabulary**side.settings.length, columns["size"]
    check_range(f"{title}.size", size, 1, entities + 1)
    check_range(f"{title}.cue", columns["cue"], 0, places + 1 if side.speaking else words)
    check_range(f"{title}.action", columns["action"], 0, words if side.speaking else size)
