"""The named groups of arrays that the compiled loops of this package work on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NOT_OVERHEARD = -1
"""The `source` of a row that is a game of its own, and not a bystander's view of one."""


class LogColumns(NamedTuple):
    """The log's buffer, one row per game. An open game has the outcome `OPEN`."""

    time: NDArray[np.float64]
    duration: NDArray[np.float64]
    speaker: NDArray[np.int32]
    listener: NDArray[np.int32]
    place: NDArray[np.int32]
    world: NDArray[np.int16]
    size: NDArray[np.int16]
    topic: NDArray[np.int32]
    word: NDArray[np.int32]
    reply: NDArray[np.int32]
    outcome: NDArray[np.uint8]
    coherent: NDArray[np.int8]
    gauges: NDArray[np.int32]


class Scenes(NamedTuple):
    """What consecutive games are about, one row each."""

    world: NDArray[np.int16]
    entities: NDArray[np.int32]
    """Shape (games, largest scene): entities of that world, padded with -1. All -1 if fresh."""
    size: NDArray[np.int32]
    topic: NDArray[np.int32]
    """A position in the scene."""
    readings: NDArray[np.float32]
    """Shape (games, largest scene, sensors): those of fresh scenes. Empty if no world has any."""


class Perception(NamedTuple):
    """All that decides what an agent perceives of a scene."""

    starts: NDArray[np.int64]
    """Where each world's rows begin among the table's readings, and last where they all end."""
    sensed: NDArray[np.bool_]
    """Shape (worlds, sensors): the sensors that a world gives readings for."""
    owned: NDArray[np.bool_]
    """Shape (agents, sensors), as are the next three."""
    broken: NDArray[np.bool_]
    noise: NDArray[np.float32]
    shift: NDArray[np.float32]
    quantiles: NDArray[np.float32]
    """Of the standard normal distribution. Empty if no sensor has noise."""
    errors: NDArray[np.float32]
    """Working space for the noise of one scene."""


class Queue(NamedTuple):
    """The messages in flight: a binary heap by time and row, with at most one for each row."""

    time: NDArray[np.float64]
    row: NDArray[np.int32]
    step: NDArray[np.int8]
    """The step that its arrival sets off."""
    size: NDArray[np.int64]


class Order(NamedTuple):
    """What a player runs: row `rows[i]`, from its next step through step `through[i]`."""

    rows: NDArray[np.int32]
    through: NDArray[np.int8]
