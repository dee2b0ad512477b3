"""The default world: generated scenes like CLEVR's, placed by its rules, which need no file."""

from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from sim.core.arrays import Floats32, Indices, Mask
from sim.worlds.scenes import SceneSize, as_grouped
from sim.worlds.vision import camera
from sim.worlds.vision.camera import COLOURS, POSITION, Objects, project
from sim.worlds.vision.sensors import MAX_HIDDEN, simulate
from sim.worlds.world import Entities, World, divided, hold_out, split_sizes

MAX_OBJECTS = 10
COGENT = (("gray", "blue", "brown", "yellow"), ("red", "green", "purple", "cyan"))
"""The colours of cubes and of cylinders in condition A. Condition B swaps them."""

SMALL, LARGE = 0.35, 0.7
FLOOR = 3.0
"""Centres lie within this distance of the origin on both axes."""
CLEARANCE = 0.25
MARGIN = 0.4
"""CLEVR keeps centres this far apart both across and along the camera's view."""
TRIES = (3, 12, 48, 192)
"""The spots that are tried for an object, in batches, before its scene is given up."""
TYPICAL_AREA = 4.8
"""Of a silhouette, in squared radii: the mean over the three shapes."""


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
        scene, readings, labels = _generated(self)
        for_training = hold_out(self.scenes, self.test_share, random)
        colours = f" with the colours of CoGenT {self.cogent}" if self.cogent else ""
        notice = (
            f"shapes: {split_sizes(for_training, 'generated scene')}{colours}, "
            f"{len(scene):,} objects, {readings.width} simulated sensors."
        )
        entities = Entities(readings, labels, {}, {}, for_training[scene], notices=(notice,))
        return divided(entities, as_grouped("shapes", scene, by_share=True))


@lru_cache(maxsize=4)
def _generated(world: Shapes) -> tuple[Indices, pl.DataFrame, pl.DataFrame]:
    """Each object's scene, readings and labels, which the runs of a sweep need not make again."""
    # For each shape, eight equally likely colours.
    palettes = np.tile(np.arange(len(COLOURS)), (len(camera.SHAPES), 1))
    if world.cogent:
        in_a = [[list(COLOURS).index(name) for name in names] * 2 for names in COGENT]
        palettes[[camera.CUBE, camera.CYLINDER]] = in_a if world.cogent == "A" else in_a[::-1]
    random = np.random.default_rng(world.seed)
    sizes = random.integers(*world.scene_size, world.scenes, endpoint=True)
    scene = np.repeat(np.arange(world.scenes), sizes)
    jitter = random.uniform(-camera.JITTER, camera.JITTER, (3, world.scenes)).astype(np.float32)
    cameras = POSITION[:, None] + jitter
    centre = _place(sizes, cameras, random)
    shape = random.integers(len(palettes), size=len(scene))
    objects = Objects(
        scene=scene,
        shape=shape,
        colour=palettes[shape, random.integers(len(COLOURS), size=len(scene))],
        material=(random.random(len(scene)) < 0.5).astype(np.intp),
        size=(centre[2] > (SMALL + LARGE) / 2).astype(np.intp),
        centre=centre,
        rotation=random.uniform(0, 2 * np.pi, len(scene)).astype(np.float32),
        pixel=project(centre, cameras.take(scene, axis=1)),
    )
    return scene, simulate(objects, random), objects.labels()


def _place(sizes: Indices, cameras: Floats32, random: np.random.Generator) -> Floats32:
    """Return the objects' centres. As in CLEVR, a scene that does not work out starts again."""
    centres = np.empty((3, sizes.max(), len(sizes)), np.float32)
    pending = np.arange(len(sizes))
    while len(pending):
        # The last few scenes get many attempts at once, since a round costs more than they do.
        scenes = np.repeat(pending, max(1, min(20, 1000 // len(pending))))
        attempts, fitted = _scatter(sizes[scenes], random)
        scenes, attempts = scenes[fitted], attempts[:, :, fitted]
        if len(scenes):
            clear = np.flatnonzero(_in_view(attempts, sizes[scenes], cameras[:, scenes]))
            done, first = np.unique(scenes[clear], return_index=True)
            centres[:, : attempts.shape[1], done] = attempts[:, :, clear[first]]
            pending = np.setdiff1d(pending, done, assume_unique=True)
    return _flattened(centres, sizes)


def _flattened(centres: Floats32, sizes: Indices) -> Floats32:
    """From 3 by slots by scenes to 3 by objects."""
    filled = np.arange(centres.shape[1]) < sizes[:, None]
    return np.stack([axis.T[filled] for axis in centres])


def _scatter(sizes: Indices, random: np.random.Generator) -> tuple[Floats32, Mask]:
    """Drop each object at random until it is clear of the others, and say which scenes had room."""
    centres = np.zeros((3, sizes.max(), len(sizes)), np.float32)
    centres[2] = random.choice([SMALL, LARGE], centres.shape[1:])
    # Turned to the camera's view, the margins are distances along the axes.
    turn = np.array([[POSITION[0], POSITION[1]], [-POSITION[1], POSITION[0]]])
    turn /= np.hypot(*POSITION[:2])
    fitted = np.ones(len(sizes), np.bool_)
    for slot in range(sizes.max()):
        waiting = np.flatnonzero(fitted & (sizes > slot))
        for tries in TRIES:
            spots = FLOOR * (2 * random.random((2, tries * len(waiting)), np.float32) - 1)
            spots = (turn @ spots).reshape(2, tries, len(waiting))
            u, v, radius = centres[:, : slot + 1].take(waiting, axis=2)
            free = np.ones(spots.shape[1:], np.bool_)
            for other in range(slot):
                along, across = (spots[0] - u[other]) ** 2, (spots[1] - v[other]) ** 2
                free &= np.minimum(along, across) >= MARGIN**2
                free &= along + across >= (radius[other] + radius[slot] + CLEARANCE) ** 2
            centres[:2, slot, waiting] = spots[:, free.argmax(axis=0), np.arange(len(waiting))]
            waiting = waiting[~free.any(axis=0)]
        fitted[waiting] = False
    centres[:2] = np.tensordot(turn.T, centres[:2], 1)
    return centres, fitted


def _in_view(centres: Floats32, sizes: Indices, cameras: Floats32) -> Mask:
    """Whether a part of every object of a scene shows, whatever shapes they are given."""
    scene = np.repeat(np.arange(len(sizes)), sizes)
    points = _flattened(centres, sizes)
    pixel = project(points, cameras.take(scene, axis=1))
    area = TYPICAL_AREA * (camera.FOCAL_LENGTH * points[2] / pixel[2]) ** 2
    hidden = camera.Overlaps(scene, pixel, area).hidden > MAX_HIDDEN
    return np.bincount(scene[hidden], minlength=len(sizes)) == 0  # type: ignore[no-any-return]
