"""Worlds without a list of entities, whose scenes are drawn anew for each game."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from sim.core.arrays import Floats
from sim.errors import InputError, listing
from sim.worlds.columns import MAX_SENSORS, Names
from sim.worlds.scale import Scale
from sim.worlds.scenes import FreshScenes
from sim.worlds.world import Entities, World

UNSCALED = Scale(raw=np.array([0.0, 1.0]), scaled=np.array([0.0, 1.0]))


class Drawn(World):
    """Scenes that your function draws anew for each game, in its own units.

    Example::

        def points(random, count):
            return random.random((count, 4, 2))

        Drawn(function=points, sensors=["x", "y"])
    """

    kind: ClassVar[str] = "drawn"

    function: Callable[..., Any]
    """`function(random, count)` returns `count` scenes, as an array of scenes by entities by
    sensors. NaN is a missing reading, and an entity without any reading is not in the scene."""
    sensors: Names
    """The names of the sensors, in the order of the array's last axis."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """The function's other arguments. Sweep one as `world.parameters.NAME`."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not 0 < len(set(self.sensors)) == len(self.sensors) <= MAX_SENSORS:
            raise InputError(f"`sensors` needs 1 to {MAX_SENSORS:,} names, all different")
        try:
            inspect.signature(self.function).bind("random", "count", **self.parameters)
        except TypeError as error:
            raise InputError(
                "`function` is called as function(random, count, **parameters), and returns "
                f"`count` scenes at once: {error}"
            ) from None
        return self

    def load(self, random: np.random.Generator) -> Entities:
        """A sample stands for the world where its sensors' means and spreads are needed."""
        fresh = FreshScenes(partial(self.function, **self.parameters), len(self.sensors), random)
        rows = fresh.sample.reshape(-1, len(self.sensors))
        return Entities(
            pl.DataFrame(rows, self.sensors, orient="row"),
            pl.DataFrame(),
            {"train": fresh, "test": fresh},
            {},
            np.ones(len(rows), np.bool_),
            notices=(f"Each game has a new scene, with readings of {listing(self.sensors)}.",),
            scales=dict.fromkeys(self.sensors, UNSCALED),
        )


class Line(World):
    """Two stimuli between 0 and 1, on the one sensor `x`. It is the category game's default."""

    kind: ClassVar[str] = "line"

    distance: float = Field(default=0.01, ge=0, lt=1)
    """The least distance between the two. All such pairs are equally likely."""

    def load(self, random: np.random.Generator) -> Entities:
        return Drawn(function=self._pairs, sensors=("x",)).load(random)

    def _pairs(self, random: np.random.Generator, count: int) -> Floats:
        pairs = random.random((count, 2)) * (1 - self.distance)
        pairs[np.arange(count), (pairs[:, 1] > pairs[:, 0]).astype(np.intp)] += self.distance
        return pairs
