"""Scenes that a function draws anew for each game, a page of them at a time."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, counted
from sim.randomness import Streams
from sim.worlds.limits import MAX_SCENE_SIZE
from sim.worlds.scale import FARTHEST

# These fix what every game sees: changing them changes the result of every seed.
SAMPLE_SCENES, PAGE_SCENES, PAGE_READINGS = 256, 4096, 2**17

Draw = Callable[[np.random.Generator, int], Any]


class FreshScenes:
    """Games take their scenes from numbered pages, so a scene is the same however it is asked for.

    Scenes come as an array of scenes by entities by sensors, in which NaN is a missing reading.
    The entities that have no reading at all are absent, and come last.
    """

    def __init__(self, draw: Draw, sensors: int, random: np.random.Generator) -> None:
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
        self._last: tuple[object, NDArray[np.float64]] = None, self.sample

    def of_games(self, streams: Streams, first: int, count: int) -> NDArray[np.float64]:
        """The scenes of the games numbered from `first`."""
        pages = []
        for number in range(first // self._rows, (first + count - 1) // self._rows + 1):
            if self._last[0] != (key := (streams.seed, streams.scope, number)):
                self._last = key, self._checked(streams.generator("drawn", number), self._rows)
            start = first - number * self._rows
            pages.append(self._last[1][max(start, 0) : start + count])
        return np.concatenate(pages)

    def _checked(self, random: np.random.Generator, count: int) -> NDArray[np.float64]:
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
        sizes = np.array([shape[1]])
        if (missing := np.isnan(scenes)).any():
            absent = missing.all(axis=2)
            sizes = (~absent).sum(axis=1)
            scenes = np.take_along_axis(scenes, absent.argsort(1, kind="stable")[:, :, None], 1)
        if sizes.min() < 2 or shape[1] > MAX_SCENE_SIZE:
            raise InputError(
                f"A scene needs 2 to {MAX_SCENE_SIZE} entities with a reading, and world.function "
                f"returned one of {sizes.min() if sizes.min() < 2 else shape[1]}."
            )
        return scenes
