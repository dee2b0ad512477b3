"""What agents have lived through or been told, until they train on it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays


class Situations(NamedTuple):
    """What one side sees of some games, one row each."""

    inputs: NDArray[np.int16]
    """Games by entities by inputs: the topic alone for a speaker, the scene for a listener."""
    size: NDArray[np.int32]
    """How many of those entities are real."""
    cue: NDArray[np.int32]
    """For a speaker, the place plus one; for a listener, the token heard."""


class Episodes(NamedTuple):
    """One side of some games: the situation, what was done, and what came of it."""

    game: NDArray[np.int64]
    inputs: NDArray[np.int16]
    size: NDArray[np.int32]
    cue: NDArray[np.int32]
    action: NDArray[np.int32]
    probability: NDArray[np.float32]
    """Of that action, under the policy of the agent who played."""
    reward: NDArray[np.float32]

    def take(self, rows: NDArray[Any]) -> "Episodes":
        return Episodes(*(column[rows] for column in self))


class Lessons(NamedTuple):
    """Who is to learn from which game."""

    agent: NDArray[np.int32]
    game: NDArray[np.int64]
    own: NDArray[np.bool_]
    """False for advice."""

    def take(self, rows: NDArray[Any]) -> "Lessons":
        return Lessons(*(column[rows] for column in self))


class Experience:
    """The episodes that wait for an update. Each is held once, however many agents hear of it."""

    def __init__(self) -> None:
        self.episodes: list[Episodes] = []
        self.lessons: list[Lessons] = []
        self.games: set[int] = set()

    def add(self, episodes: Episodes, lessons: Lessons) -> None:
        """Note the lessons, and keep those of the episodes that they need."""
        if not len(lessons.game):
            return
        self.lessons.append(lessons)
        if new := set(lessons.game.tolist()) - self.games:
            self.games |= new
            if len(new) < len(episodes.game):
                episodes = episodes.take(np.flatnonzero(np.isin(episodes.game, list(new))))
            self.episodes.append(episodes)

    def gathered(self) -> tuple[Episodes, Lessons]:
        """Return all that is held: episodes by game, and lessons by agent, then game.

        That order is the same however the games were cut into blocks or messages.
        """
        shape = np.max([part.inputs.shape[1:] for part in self.episodes], axis=0)
        parts = [_widened(part, *shape) for part in self.episodes]
        episodes = (
            Episodes(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        )
        if (np.diff(episodes.game) < 0).any():
            episodes = episodes.take(np.argsort(episodes.game))
        lessons = Lessons(*map(np.concatenate, zip(*self.lessons, strict=True)))
        return episodes, lessons.take(np.lexsort((lessons.own, lessons.game, lessons.agent)))

    def keep(self, episodes: Episodes, lessons: Lessons) -> None:
        """Drop everything but these lessons."""
        self.episodes, self.lessons, self.games = [], [], set()
        self.add(episodes, lessons)

    def save(self) -> Arrays:
        if not self.lessons:
            return {}
        episodes, lessons = self.gathered()
        return {f"episode.{name}": column for name, column in episodes._asdict().items()} | {
            f"lesson.{name}": column for name, column in lessons._asdict().items()
        }

    def restore(self, arrays: Arrays) -> None:
        if "lesson.game" in arrays:
            self.keep(
                Episodes(*(arrays[f"episode.{name}"] for name in Episodes._fields)),
                Lessons(*(arrays[f"lesson.{name}"] for name in Lessons._fields)),
            )


def _widened(episodes: Episodes, entities: int, inputs: int) -> Episodes:
    """Pad episodes from a smaller scene, or from before a world brought new sensors."""
    games, held_entities, held_inputs = episodes.inputs.shape
    if (held_entities, held_inputs) == (entities, inputs):
        return episodes
    wider = np.zeros((games, entities, inputs), np.int16)
    wider[:, :held_entities, :held_inputs] = episodes.inputs
    return episodes._replace(inputs=wider)
