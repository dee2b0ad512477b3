"""The default world: generated scenes like CLEVR's, which need no file."""

from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, field_validator

from sim.worlds.scenes import SceneSize
from sim.worlds.splits import fixed_splits, hold_out
from sim.worlds.vision.camera import (
    CUBE,
    CYLINDER,
    JITTER,
    POSITION,
    SHAPES,
    Objects,
    project,
)
from sim.worlds.vision.lighting import COLOURS
from sim.worlds.vision.placing import LARGE, SMALL, place
from sim.worlds.vision.sensors import labels, simulate
from sim.worlds.world import Entities, World

MAX_OBJECTS = 10
COGENT = (("gray", "blue", "brown", "yellow"), ("red", "green", "purple", "cyan"))
"""The colours of cubes and of cylinders in condition A. Condition B swaps them."""


class Shapes(World):
    """Generated scenes of cubes, cylinders and spheres, read through 20 simulated sensors.

    It is the default world, and needs no file.

    Example:
        Shapes(scenes=2_000, scene_size=(3, 6), cogent="A")
    """

    kind: ClassVar[str] = "shapes"

    scenes: int = Field(default=5_000, ge=1, le=200_000)
    """How many scenes to generate."""
    scene_size: SceneSize = (3, 10)
    """The fewest and the most objects in a scene: at most 10."""
    test_share: float = Field(default=0.1, ge=0, le=1)
    """The share of the scenes that is held out for the test."""
    cogent: Literal["A", "B"] | None = None
    """Give cubes four of the colours and cylinders the other four, as CoGenT's A or B does."""
    seed: int = Field(default=0, ge=0)
    """The seed of the scenes. Like a data set they are the same in every run; the split is not."""

    @field_validator("scene_size")
    @classmethod
    def _fits_the_floor(cls, size: tuple[int, int]) -> tuple[int, int]:
        if size[1] > MAX_OBJECTS:
            raise ValueError(f"the floor has room for at most {MAX_OBJECTS} objects")
        return size

    def load(self, random: np.random.Generator) -> Entities:
        """Generate the scenes, and hold some of them out with `random`."""
        scene, readings, known = _generated(self)
        for_training = hold_out(self.scenes, self.test_share, random)
        training = for_training[scene]
        scenes, lacking = fixed_splits("shapes", training, scene, by_share=True)
        colours = f" with the colours of CoGenT {self.cogent}" if self.cogent else ""
        notice = (
            f"shapes: {self.scenes:,} generated scenes{colours} ({for_training.sum():,} train, "
            f"{(~for_training).sum():,} test), {len(training):,} objects, "
            f"{readings.width} simulated sensors."
        )
        return Entities(readings, known, scenes, lacking, training, notices=(notice,))

    def generate(self, random: np.random.Generator) -> Objects:
        """Place the objects of all scenes, before any sensor reads them."""
        sizes = random.integers(*self.scene_size, self.scenes, endpoint=True)
        scene = np.repeat(np.arange(self.scenes), sizes)
        jitter = random.uniform(-JITTER, JITTER, (3, self.scenes)).astype(np.float32)
        cameras = POSITION[:, None] + jitter
        centre = place(sizes, cameras, random)
        shape = random.integers(len(SHAPES), size=len(scene))
        return Objects(
            scene=scene,
            shape=shape,
            colour=self._palettes()[shape, random.integers(len(COLOURS), size=len(scene))],
            metal=random.random(len(scene)) < 0.5,
            large=centre[2] > (SMALL + LARGE) / 2,
            centre=centre,
            rotation=random.uniform(0, 2 * np.pi, len(scene)).astype(np.float32),
            pixel=project(centre, cameras.take(scene, axis=1)),
        )

    def _palettes(self) -> NDArray[np.intp]:
        """For each shape, eight equally likely colours."""
        palettes = np.tile(np.arange(len(COLOURS)), (len(SHAPES), 1))
        if self.cogent:
            shapes = (CUBE, CYLINDER) if self.cogent == "A" else (CYLINDER, CUBE)
            for shape, names in zip(shapes, COGENT, strict=True):
                palettes[shape] = [list(COLOURS).index(name) for name in names] * 2
        return palettes


@lru_cache(maxsize=4)
def _generated(world: Shapes) -> tuple[NDArray[np.intp], pl.DataFrame, pl.DataFrame]:
    """Each object's scene, readings and labels, which the runs of a sweep need not make again."""
    random = np.random.default_rng(world.seed)
    objects = world.generate(random)
    return objects.scene, simulate(objects, random), labels(objects)
