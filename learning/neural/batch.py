"""What the built-in networks and users' own modules have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from learning.neural.settings import NeuralSettings
from sim.core.arrays import Floats32

Parameters = dict[str, Floats32]
"""By name. The first axis of each is the networks, and row i belongs to one agent alone."""
Shapes = dict[str, tuple[int, ...]]


class Batch(NamedTuple):
    """The situations of some agents on one side. Each agent's rows follow one another."""

    slots: NDArray[np.int64]
    """Per agent: its row in the parameters."""
    starts: NDArray[np.int64]
    """Per agent: its first row. The number of rows follows."""
    inputs: NDArray[np.int16]
    """Shape (any, entities, inputs): the topic alone for a speaker, the scene for a listener."""
    at: NDArray[np.int64]
    """Per row: its position in `inputs`."""
    size: NDArray[np.int32]
    """Per row: how many of the entities are real."""
    cue: NDArray[np.int32]
    """Per row: a listener's tokens heard. A speaker has one: the place plus 1, or 0 if unknown."""

    @property
    def counts(self) -> NDArray[np.int64]:
        """Per agent: its number of rows."""
        return self.starts[1:] - self.starts[:-1]


class Learnt(NamedTuple):
    """The parameters of one side's networks, with their optimisers' state."""

    parameters: Parameters
    mean: Parameters
    square: Parameters
    """The moments of the built-in networks' Adam."""
    steps: NDArray[np.int64]
    optimisers: dict[int, Any]
    """By slot: the optimiser of a user's module, or its saved arrays. Both have `items()`."""


class Taken(NamedTuple):
    """What was done in each row of a batch, and what came of it."""

    choices: NDArray[np.int32]
    """Shape (rows, choices): a speaker's tokens, or a listener's pointing."""
    chosen: NDArray[np.bool_]
    """False for the padding after an end token."""
    probability: Floats32
    """Of that action when it was taken: the adviser's, for advice."""
    reward: Floats32
    """1 for a success and otherwise 0, less the cost of a speaker's tokens."""
    topic: NDArray[np.int32]
    own: NDArray[np.bool_]
    """False for advice."""


class Networks(Protocol):
    """The architecture of one side, for a given number of inputs and places."""

    shapes: Shapes
    """Of one agent's parameters."""
    moments: Shapes
    """Of those that have a place in `Learnt.mean` and `Learnt.square`."""
    row_size: int
    """About how many numbers training holds for each entity of a row."""

    def initial(self, random: np.random.Generator) -> Parameters:
        """Draw one agent's parameters."""

    def scores(
        self, parameters: Parameters, batch: Batch
    ) -> Callable[[NDArray[np.int32]], Floats32]:
        """Return a function from the choices so far, (rows, n), to the next one's scores.

        Those have shape (options, rows), and a row's scores are the same in any batch.
        """

    def train(
        self, settings: NeuralSettings, learnt: Learnt, minibatches: list[tuple[Batch, Taken]]
    ) -> None:
        """Update some agents in place, under their group's settings. Each minibatch has all."""
