"""What a learner is told about its population and about each game, and what it answers."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GAP = np.float32(np.inf)
"""A missing reading. It is infinitely far from every value, so no NaN reaches a learner."""

NO_WORD = -1
"""What a speaker with nothing to say utters."""

UNKNOWN = -1
"""The pointing of a listener who does not know the word."""

UNDECIDED = -2
"""The pointing of a listener whose best entities tie."""


class Outcome(IntEnum):
    """How a game ended."""

    SUCCESS = 0
    MISUNDERSTOOD = 1
    UNKNOWN_WORD = 2
    NO_WORD = 3
    LOST = 4


@dataclass(frozen=True)
class Setup:
    """The shape of a population and of what it senses.

    Agents, channels and categories are only ever added, at the end.
    """

    agents: int
    speaks: NDArray[np.bool_]
    """Per agent: whether it ever speaks."""
    listens: NDArray[np.bool_]
    community: NDArray[np.int32]
    """Per agent: its community, or -1."""
    places: int
    """The number of communities, or 1 where there are none."""
    channels: tuple[str, ...]
    categories: NDArray[np.int32]
    """Per channel: its number of categories, or 0 for a numeric channel."""
    centre: NDArray[np.float32]
    """Per channel: the mean reading over the training entities."""
    spread: NDArray[np.float32]
    """Per channel: the standard deviation of those readings, above 0."""
    largest_scene: int
    random: np.random.Generator
    """For draws that belong to no game, such as initial parameters."""


@dataclass(slots=True)
class Turn:
    """One agent's side of one game."""

    game: int
    agent: int
    speaking: bool
    """Whether the agent is the speaker of this game."""
    learning: bool
    """When false, no step may change the state: `speak` must not invent."""
    place: int
    """The community in which the game is played, or -1."""
    percepts: NDArray[np.float32]
    """Entities by channels: scaled numbers, category codes, or `GAP`. Read-only."""
    readable: NDArray[np.bool_]
    """Per channel: whether the agent senses it in this game. Ignore the other percepts."""
    topic: int
    """The topic's position in the scene. A listener sees -1 until the feedback arrives."""
    draw: float
    """A uniform number in [0, 1) that belongs to this step."""
    memory: NDArray[Any] | None = None
    """What the learner wants to remember between the steps of this game."""


class Block(NamedTuple):
    """Consecutive games, one row each. All arrays are C-contiguous and must not be changed."""

    first: int
    """The number of the first game."""
    speaker: NDArray[np.int32]
    listener: NDArray[np.int32]
    speaker_learns: NDArray[np.bool_]
    listener_learns: NDArray[np.bool_]
    place: NDArray[np.int32]
    size: NDArray[np.int32]
    """The number of entities in the scene: 1 for a learner without a world."""
    topic: NDArray[np.int32]
    speaker_percepts: NDArray[np.float32]
    """Games by entities by channels. Rows past a scene's size hold `GAP`."""
    listener_percepts: NDArray[np.float32]
    speaker_readable: NDArray[np.bool_]
    """Games by channels."""
    listener_readable: NDArray[np.bool_]
    draws: NDArray[np.float64]
    """Games by 3: for the speaker's word, the listener's pointing and the listener's own word."""


class Played(NamedTuple):
    """The log columns that a learner fills for a block, one row per game."""

    word: NDArray[np.int32]
    outcome: NDArray[np.uint8]
    coherent: NDArray[np.int8]
    """1 or 0; 0 for a game without a word; -1 where the listener is an agent that never speaks."""
    gauges: NDArray[np.int32]
    """Games by the learner's `gauges`, as they stand when each game ends."""
