"""Placing objects on the floor by CLEVR's rules."""

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats32
from sim.worlds.vision.camera import FOCAL_LENGTH, POSITION, hidden_share, overlaps, project
from sim.worlds.vision.sensors import MAX_HIDDEN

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


def place(sizes: NDArray[np.int64], cameras: Floats32, random: np.random.Generator) -> Floats32:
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


def _flattened(centres: Floats32, sizes: NDArray[np.int64]) -> Floats32:
    """From 3 by slots by scenes to 3 by objects."""
    filled = np.arange(centres.shape[1]) < sizes[:, None]
    return np.stack([axis.T[filled] for axis in centres])


def _scatter(
    sizes: NDArray[np.int64], random: np.random.Generator
) -> tuple[Floats32, NDArray[np.bool_]]:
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


def _in_view(centres: Floats32, sizes: NDArray[np.int64], cameras: Floats32) -> NDArray[np.bool_]:
    """Whether a part of every object of a scene shows, whatever shapes they are given."""
    scene = np.repeat(np.arange(len(sizes)), sizes)
    points = _flattened(centres, sizes)
    pixel = project(points, cameras.take(scene, axis=1))
    area = TYPICAL_AREA * (FOCAL_LENGTH * points[2] / pixel[2]) ** 2
    hidden = hidden_share(overlaps(scene, pixel, area), area) > MAX_HIDDEN
    return np.bincount(scene[hidden], minlength=len(sizes)) == 0  # type: ignore[no-any-return]
