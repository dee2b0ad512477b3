"""Ways to draw a scene. Each is exactly uniform, and row i uses only `uniforms[i]`."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator

from sim.errors import InputError
from sim.worlds.limits import MAX_SCENE_SIZE


def _as_range(size: Any) -> Any:
    return (size, size) if isinstance(size, int | np.integer) else size


def _check_range(size: tuple[int, int]) -> tuple[int, int]:
    if not 2 <= size[0] <= size[1] <= MAX_SCENE_SIZE:
        raise InputError(
            f"give a number of entities from 2 to {MAX_SCENE_SIZE}, or the fewest and the most, "
            "such as [3, 10]"
        )
    return size


SceneSize = Annotated[tuple[int, int], BeforeValidator(_as_range), AfterValidator(_check_range)]


def _distinct(uniforms: NDArray[np.float64], left: NDArray[np.float64]) -> NDArray[np.int32]:
    """Draw without replacement, in random order: one row per draw and one column per scene.

    Draw j picks among the `left[j]` items that remain. Stepping over the earlier picks, from the
    last to the first, turns that into an index among all items (it decodes a Lehmer code).
    """
    picks = np.ascontiguousarray((uniforms * left).astype(np.int32).T)
    for draw in range(len(picks) - 2, -1, -1):
        later = picks[draw + 1 :]
        later += later >= picks[draw]
    return picks


class RandomScenes:
    """Any distinct entities of a split. Each size of scene is equally likely."""

    def __init__(self, entities: NDArray[np.integer], smallest: int, largest: int) -> None:
        self.largest = largest
        self.width = largest + 1
        self._entities = entities.astype(np.int32)
        self._left = len(entities) - np.arange(largest, dtype=np.float64)
        sizes = np.arange(smallest, largest + 1)
        self._padding = -(np.arange(largest) >= sizes[:, None]).astype(np.int32)

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.int32]:
        picks = _distinct(uniforms[:, 1 : self.width], self._left)
        scenes = self._padding.take((uniforms[:, 0] * len(self._padding)).astype(np.intp), axis=0)
        scenes |= self._entities.take(picks).T
        return scenes


class FixedScenes:
    """Scenes that the data defines. Each is equally likely."""

    width = 1

    def __init__(self, entities: NDArray[np.integer], scene: NDArray[np.integer]) -> None:
        """Put `entities[i]` in the scene numbered `scene[i]`."""
        order = np.argsort(scene, kind="stable")
        sizes = np.unique(scene, return_counts=True)[1]
        self.largest = int(sizes.max())
        self._members = np.full((len(sizes), self.largest), -1, np.int32)
        self._members[np.arange(self.largest) < sizes[:, None]] = entities[order]

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.int32]:
        return self._members.take((uniforms[:, 0] * len(self._members)).astype(np.intp), axis=0)


class ClassScenes:
    """One entity from each of several classes, in random order. Each class is equally likely."""

    def __init__(self, classes: Sequence[NDArray[np.integer]], candidates: int) -> None:
        self.largest = candidates
        self.width = 2 * candidates
        self._entities = np.concatenate(classes).astype(np.int32)
        self._sizes = np.array([len(members) for members in classes])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._left = len(classes) - np.arange(candidates, dtype=np.float64)

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.int32]:
        classes = _distinct(uniforms[:, : self.largest], self._left).T
        members = uniforms[:, self.largest : self.width] * self._sizes.take(classes)
        rows: NDArray[np.intp] = self._starts.take(classes) + members.astype(np.intp)
        return self._entities.take(rows)


class NewTopicScenes:
    """One of `topics`, among distinct distractors that are any other of `others`."""

    topic_first = True
    """The topic is drawn first in its scene, and the sampler moves it to a random position."""

    def __init__(
        self, topics: NDArray[np.integer], others: NDArray[np.integer], smallest: int, largest: int
    ) -> None:
        """`others` is in ascending order, and includes the topics."""
        self._others = np.append(others, -1).astype(np.int32)
        self._topics = np.searchsorted(others, topics)
        self._distractors = RandomScenes(np.arange(len(others) - 1), smallest - 1, largest - 1)
        self.largest, self.width = largest, self._distractors.width + 1

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.int32]:
        topic = self._topics.take((uniforms[:, :1] * len(self._topics)).astype(np.intp))
        distractors = self._distractors.draw(uniforms[:, 1:])
        return self._others.take(np.hstack([topic, distractors + (distractors >= topic)]))
