"""Playing the table through a learner's own `play_block`, which needs a perfect channel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import Block, Games, Learner, Played, Setup
from learning.open_games import LISTENER_ALIGNS

STEPS = ("speak", "interpret", "align", "advice", "hear", "read_gauges")


def has_own_blocks(learner: Learner) -> bool:
    """Whether the learner has a `play_block`, and no subclass has changed a step since."""
    model = type(learner)
    author = next(base for base in model.__mro__ if "play_block" in vars(base))
    return author is not Learner and all(
        getattr(model, step) is getattr(author, step) for step in STEPS
    )


class OwnBlocks:
    """A `learning.Player` for whole games in the table's first rows. It may stop short."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def play(
        self,
        state: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
    ) -> int:
        new = slice(len(rows))
        speaker, listener = games.speaker[new], games.listener[new]
        block = Block(
            first=int(games.game[0]),
            speaker=speaker,
            listener=listener,
            speaker_learns=games.learns[speaker],
            listener_learns=games.learns[listener],
            place=games.place[new],
            size=games.size[new],
            topic=games.topic[new],
            speaker_percepts=games.readings[games.scene[new, 0]],
            listener_percepts=games.readings[games.scene[new, 1]],
            speaker_readable=games.readable[new, 0].copy(),
            listener_readable=games.readable[new, 1].copy(),
            draws=games.draws[new],
        )
        played = Played(*(getattr(games, name)[new] for name in Played._fields))
        count = self._learner.play_block(state, block, played)
        games.step[:count] = LISTENER_ALIGNS + 1
        games.pointing[:count] = np.where(played.outcome[:count], -1, games.topic[:count])
        return count

    def hear(self, state: Any, games: Games, speaking: bool, rows: Any, agents: Any) -> None:
        self._learner.hear_block(state, speaking, rows.astype(np.int64), agents)

    def memory(self, games: Games, row: int, side: int) -> None:
        """No game stays open."""

    def remember(self, games: Games, row: int, side: int, memory: Any) -> None:
        """No game stays open."""

    def grow(self, setup: Setup) -> None:
        """All that grows is in the learner's state."""
