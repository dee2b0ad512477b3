"""Ways to draw a scene: from a world's entities, or anew by a function.

A draw from entities is exactly uniform, and row i uses only `uniforms[i]`.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from sim.core.arrays import Floats, Ids, Indices, Mask
from sim.errors import InputError, counted
from sim.randomness import Streams
from sim.worlds.scale import FARTHEST

MAX_SCENE_SIZE = 100
# These fix what every game sees: changing them changes the result of every seed.
SAMPLE_SCENES, PAGE_SCENES, PAGE_READINGS = 256, 4096, 2**17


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


class Scenes(Protocol):
    """The scenes of one split."""

    largest: int
    """The most entities in a scene."""
    width: int
    """How many uniform numbers one scene uses."""

    def draw(self, uniforms: Floats) -> Ids:
        """Turn each row of numbers into a row of `largest` entities, padded at the end with -1."""


Divide = Callable[[str, Indices, Mask], Scenes | str]
"""Makes a split's scenes of these entities, given which are for training, or says why it cannot."""


def _distinct(uniforms: Floats, left: Floats) -> Ids:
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

    def __init__(self, entities: Indices, smallest: int, largest: int) -> None:
        self.largest = largest
        self.width = largest + 1
        self._entities = entities.astype(np.int32)
        self._left = len(entities) - np.arange(largest, dtype=np.float64)
        sizes = np.arange(smallest, largest + 1)
        self._padding = -(np.arange(largest) >= sizes[:, None]).astype(np.int32)

    def draw(self, uniforms: Floats) -> Ids:
        picks = _distinct(uniforms[:, 1 : self.width], self._left)
        scenes = self._padding.take((uniforms[:, 0] * len(self._padding)).astype(np.intp), axis=0)
        scenes |= self._entities.take(picks).T
        return scenes


class FixedScenes:
    """Scenes that the data defines. Each is equally likely."""

    width = 1

    def __init__(self, entities: Indices, scene: Indices) -> None:
        """Put `entities[i]` in the scene numbered `scene[i]`."""
        order = np.argsort(scene, kind="stable")
        sizes = np.unique(scene, return_counts=True)[1]
        self.largest = int(sizes.max())
        self._members = np.full((len(sizes), self.largest), -1, np.int32)
        self._members[np.arange(self.largest) < sizes[:, None]] = entities[order]

    def draw(self, uniforms: Floats) -> Ids:
        return self._members.take((uniforms[:, 0] * len(self._members)).astype(np.intp), axis=0)


class ClassScenes:
    """One entity from each of several classes, in random order. Each class is equally likely."""

    def __init__(self, classes: Sequence[Indices], candidates: int) -> None:
        self.largest = candidates
        self.width = 2 * candidates
        self._entities = np.concatenate(classes).astype(np.int32)
        self._sizes = np.array([len(members) for members in classes])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._left = len(classes) - np.arange(candidates, dtype=np.float64)

    def draw(self, uniforms: Floats) -> Ids:
        classes = _distinct(uniforms[:, : self.largest], self._left).T
        members = uniforms[:, self.largest : self.width] * self._sizes.take(classes)
        rows: Indices = self._starts.take(classes) + members.astype(np.intp)
        return self._entities.take(rows)


class NewTopicScenes:
    """One of `topics`, among distinct distractors that are any other of the world's entities."""

    topic_first = True
    """The topic is drawn first in its scene, and the sampler moves it to a random position."""

    def __init__(self, topics: Indices, entities: int, smallest: int, largest: int) -> None:
        self._topics = topics.astype(np.int32)
        self._distractors = RandomScenes(np.arange(entities - 1), smallest - 1, largest - 1)
        self.largest, self.width = largest, self._distractors.width + 1

    def draw(self, uniforms: Floats) -> Ids:
        topic = self._topics.take((uniforms[:, :1] * len(self._topics)).astype(np.intp))
        distractors = self._distractors.draw(uniforms[:, 1:])
        return np.hstack([topic, distractors + (distractors >= topic)])


def shortage(source: str, split: str, by_share: bool, what: str) -> str:
    """Say what a split has, and how to fill it. `by_share`: whether `test_share` made the split."""
    change = "Lower" if split == "train" else "Raise"
    fix = f"{change} world.test_share" if by_share else f"Put more of the data in the {split} split"
    fix += "." if split == "train" else ", or skip the test with test_games = 0."
    return f"The {split} split of {source} has {what}. {fix}"


def at_random(source: str, size: tuple[int, int], by_share: bool) -> Divide:
    """Scenes of any `size` entities of a split.

    Where too few rows are held out to fill a scene, a test scene has a held-out topic among any.
    """

    def divide(split: str, rows: Indices, training: Mask) -> Scenes | str:
        if (count := len(rows)) >= size[1]:
            return RandomScenes(rows, *size)
        if split == "test" and count and (~training).sum() < size[1] <= training.sum():
            return NewTopicScenes(rows, len(training), *size)
        few = f"{count} of its {len(training)} rows, too few for a scene of {size[1]}"
        reason = shortage(source, split, by_share, f"{few} (world.scene_size)")
        smaller = f" Smaller scenes would fit: world.scene_size = {[min(size[0], count), count]}."
        return reason + smaller * (count > 1)

    return divide


def as_grouped(source: str, scene: Indices, by_share: bool) -> Divide:
    """Scenes as the data groups them. An entity that is alone in its `scene` is in none."""

    def divide(split: str, rows: Indices, _: Mask) -> Scenes | str:
        if len(rows := rows[np.bincount(scene[rows])[scene[rows]] > 1]):
            return FixedScenes(rows, scene[rows])
        return shortage(source, split, by_share, "no scene")

    return divide


class FreshScenes:
    """Games take their scenes from numbered pages, so a scene is the same however it is asked for.

    Scenes come as an array of scenes by entities by sensors, in which NaN is a missing reading.
    The entities that have no reading at all are absent, and come last.
    """

    def __init__(self, draw: Callable[..., Any], sensors: int, random: np.random.Generator) -> None:
        self._draw, self._sensors = draw, sensors
        self.largest = 0
        """The most entities in a scene."""
        self.sample = self._checked(deepcopy(random), SAMPLE_SCENES)
        """Some scenes that no game is about."""
        self.largest = self.sample.shape[1]
        if not np.array_equal(self.sample, self._checked(random, SAMPLE_SCENES), equal_nan=True):
            raise InputError(
                "world.function gave other scenes for the same seed, so the run could not be "
                "repeated. Take all chance from its first argument, and keep nothing between calls."
            )
        self._rows = min(max(PAGE_READINGS // (self.largest * sensors), 1), PAGE_SCENES)
        self._last: tuple[object, Floats] = None, self.sample

    def of_games(self, streams: Streams, first: int, count: int) -> Floats:
        """The scenes of the games numbered from `first`."""
        pages = []
        for number in range(first // self._rows, (first + count - 1) // self._rows + 1):
            if self._last[0] != (key := (streams.seed, streams.scope, number)):
                self._last = key, self._checked(streams.generator("drawn", number), self._rows)
            start = first - number * self._rows
            pages.append(self._last[1][max(start, 0) : start + count])
        return np.concatenate(pages)

    def _checked(self, random: np.random.Generator, count: int) -> Floats:
        given = self._draw(random, count)
        wanted = (
            f"world.function was asked for {count} scenes on {counted(self._sensors, 'sensor')}, "
            f"and must return numbers of shape ({count}, {self.largest or 'entities'}, "
            f"{self._sensors})."
        )
        try:
            scenes = np.asarray(given).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(
                f"{wanted} It returned {type(given).__name__}, which is not all numbers, or not of "
                "one shape. Fill up a smaller scene with NaN."
            ) from None
        shape = scenes.shape
        if scenes.ndim == 2:
            scenes = scenes[:, :, None]
        if scenes.ndim != 3 or scenes.shape != (count, self.largest or shape[1], self._sensors):
            raise InputError(f"{wanted} It returned the shape {shape}.")
        if (far := np.abs(scenes) > FARTHEST).any():
            raise InputError(
                f"world.function returned the reading {scenes[far][0]:g}, and the limit is "
                f"±{FARTHEST:,.0f}. Use larger units, or NaN for a missing reading."
            )
        fewest = most = shape[1]
        if (missing := np.isnan(scenes)).any():
            absent = missing.all(axis=2)
            fewest = (~absent).sum(axis=1).min()
            scenes = np.take_along_axis(scenes, absent.argsort(1, kind="stable")[:, :, None], 1)
        if fewest < 2 or most > MAX_SCENE_SIZE:
            raise InputError(
                f"A scene needs 2 to {MAX_SCENE_SIZE} entities with a reading, and world.function "
                f"returned one of {fewest if fewest < 2 else most}."
            )
        return scenes
