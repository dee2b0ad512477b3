"""The table of games under way, and what plays their steps on the block path."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from learning.turn import Setup

OPEN = 255
"""In `outcome`, until the row's game ends. Rows that are not in use are never open."""
NEVER_LOST = 127


class Games(NamedTuple):
    """Games under way, with a row for each game and for each bystander.

    All arrays are C-contiguous and writable. The engine fills a row from `game` to `source`, and
    sets `step` to `SPEAK` (`OVERHEAR` for a bystander) and `outcome` to `OPEN`. The player keeps
    the rest. Side 0 is the speaker's, and side 1 the listener's.
    """

    key: NDArray[np.uint64]
    """One number: the key of `sim.core.draws`."""
    learns: NDArray[np.bool_]
    """Per agent, as it is now. All false in an evaluation."""
    speaks: NDArray[np.bool_]
    """Per agent."""
    readings: NDArray[np.float32]
    """Percepts by sensors, which `scene` points into."""

    game: NDArray[np.int64]
    speaker: NDArray[np.int32]
    listener: NDArray[np.int32]
    """In a bystander's row, the bystander."""
    place: NDArray[np.int32]
    size: NDArray[np.int32]
    """The number of entities in the scene: 1 without a world."""
    topic: NDArray[np.int32]
    """The topic's position in the scene."""
    scene: NDArray[np.int32]
    """Rows of `readings`, shape (rows, sides, entities). Past `size`, a row of `GAP`."""
    readable: NDArray[np.bool_]
    """Shape (rows, sides, sensors)."""
    draws: NDArray[np.float64]
    """Shape (rows, 3): for the speaker's word, the pointing and the listener's own word."""
    lost_after: NDArray[np.int8]
    """The step whose message is lost, which ends the game, or `NEVER_LOST`."""
    source: NDArray[np.int32]
    """In a bystander's row, the row of the game that it overhears."""

    step: NDArray[np.int8]
    """The next step. After step s it is s + 1, also if the game has ended."""
    word: NDArray[np.int32]
    pointing: NDArray[np.int32]
    outcome: NDArray[np.uint8]
    coherent: NDArray[np.int8]
    gauges: NDArray[np.int32]
    """Shape (rows, gauges), read when the game ends."""
    notes: NDArray[np.float64]
    """Shape (rows, sides, 2), for the player's own use. They move with the row."""
    world: NDArray[np.int16] = np.zeros(0, np.int16)
    """Per row, filled by the engine: the number of the game's world, or -1 without one."""
    reply: NDArray[np.int32] = np.zeros(0, np.int32)
    """Per row: `NO_WORD` from the engine, until the player has the listener's reply."""


PER_ROW = Games._fields[Games._fields.index("game") :]


def blank_games(rows: int, entities: int, readings: NDArray[np.float32], gauges: int) -> Games:
    """Return a table of no agents, whose rows are not in use."""
    shapes = {"scene": (2, entities), "readable": (2, readings.shape[1]), "draws": (3,)}
    shapes |= {"gauges": (gauges,), "notes": (2, 2)}
    types = {"game": "i8", "readable": "?", "draws": "f8", "notes": "f8", "world": "i2"}
    types |= {"outcome": "u1", "lost_after": "i1", "step": "i1", "coherent": "i1"}
    columns = {n: np.zeros((rows, *shapes.get(n, ())), types.get(n, "i4")) for n in PER_ROW}
    columns["size"][:], columns["world"][:] = 1, -1
    return Games(np.zeros(1, np.uint64), np.zeros(0, bool), np.zeros(0, bool), readings, **columns)


class Player(Protocol):
    """Plays the steps of one table. Any call may bring other arrays, or another state."""

    def play(
        self,
        state: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
    ) -> int:
        """For each i in turn, run the steps of `rows[i]` up to `through[i]`, if it is open.

        Return the number of entries run. That is all of them, unless `watch` is 0 or 1 and differs
        from the learner's `settled` just before some `SPEAK` step.
        """

    def memory(self, games: Games, row: int, side: int) -> NDArray[Any] | None:
        """Return the `turn.memory` that the Python steps would hold at this point of a game."""

    def remember(self, games: Games, row: int, side: int, memory: NDArray[Any] | None) -> None:
        """Put back what `memory` returned. Raise `ValueError` if no step could have left it."""

    def grow(self, setup: Setup) -> None:
        """Take in newcomers, new sensors and larger scenes, after the learner's `grow`."""

    def hear(
        self,
        state: Any,
        games: Games,
        speaking: bool,
        rows: NDArray[Any],
        agents: NDArray[np.int32],
    ) -> None:
        """Give `agents[i]` the advice of one side of `rows[i]`, aligned in the last `play`."""
