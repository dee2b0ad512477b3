"""Where each object of a real scene lies in its picture, from the scene graph alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats32
from sim.worlds.vision.camera import BEVEL, CUBE, CYLINDER, POSITION, Objects, project, turned

DEPTH_WEIGHT = 100.0
"""Pixels that an error of 1 in depth counts for. Depths are exact, and pixels are rounded."""
NEWTON_STEPS = 5
POINTS = 96
"""On the surface of each solid. Their convex hull in the picture is its silhouette."""


class Cameras(NamedTuple):
    """The camera of each scene."""

    position: Floats32
    """3 by scenes."""
    error: Floats32
    """The farthest, in pixels, that it puts an object from where the scene graph says it is."""


def fit_cameras(objects: Objects) -> Cameras:
    """Find each scene's camera from its `pixel_coords`, by Gauss-Newton on all scenes at once."""
    starts = np.flatnonzero(np.diff(objects.scene, prepend=-1))
    weights: Floats32 = np.array([[1], [1], [DEPTH_WEIGHT]], np.float32)

    def misses(position: Floats32) -> Floats32:
        return weights * (project(objects.centre, position[:, objects.scene]) - objects.pixel)

    position = np.tile(POSITION[:, None].astype(float), len(starts))
    for _ in range(NEWTON_STEPS):
        miss = misses(position)
        slopes = np.stack([misses(position + 1e-4 * axis[:, None]) - miss for axis in np.eye(3)])
        slopes /= 1e-4
        normal = np.add.reduceat(np.einsum("iko,jko->oij", slopes, slopes), starts)
        gradient = np.add.reduceat(np.einsum("iko,ko->oi", slopes, miss), starts)
        position = position - (np.linalg.pinv(normal) @ gradient[:, :, None])[:, :, 0].T
    return Cameras(position, np.maximum.reduceat(np.abs(misses(position)).max(axis=0), starts))


def surface_pixels(objects: Objects, cameras: Cameras) -> Floats32:
    """Objects by `POINTS` by 2: where points that span each solid fall in its picture."""
    camera, radius = cameras.position[:, objects.scene], objects.centre[2]
    step = np.arange(POINTS)[:, None]
    cos, sin = np.cos(2 * np.pi * step / POINTS), np.sin(2 * np.pi * step / POINTS)
    signs = np.stack([(-1.0) ** (step // 2**axis) for axis in range(3)])
    # A sphere's silhouette, which also rounds the corners of a cube.
    offsets = _horizon((camera - objects.centre) / radius, cos, sin)
    offsets[:, :, objects.shape == CYLINDER] = np.stack([cos, sin, signs[0]])
    cubes = objects.shape == CUBE
    corners = turned(signs.repeat(cubes.sum(), axis=2), -objects.rotation[cubes])
    offsets[:, :, cubes] = (1 - BEVEL) * corners + BEVEL * offsets[:, :, cubes]
    points = objects.centre[:, None] + radius * offsets
    return project(points, camera[:, None])[:2].T.astype(np.float32, order="C")


def _horizon(eye: Floats32, cos: Floats32, sin: Floats32) -> Floats32:
    """The circle along which the lines of sight from `eye` touch a unit sphere."""
    distance = np.linalg.norm(eye, axis=0)
    level = np.stack([eye[1], -eye[0], np.zeros_like(distance)]) / np.hypot(*eye[:2])
    upward = np.cross(eye / distance, level, axis=0)
    circle = np.sqrt(1 - distance**-2) * (cos * level[:, None] + sin * upward[:, None])
    points: Floats32 = (eye / distance**2)[:, None] + circle
    return points


def far_to_near(objects: Objects, cameras: Cameras) -> NDArray[np.intp]:
    """The objects scene by scene, each before any that can hide it.

    They stand on separate discs of the floor, and a line of sight meets such discs in the order
    of the lengths of their tangents from the camera's foot.
    """
    away = (objects.centre - cameras.position[:, objects.scene])[:2]
    return np.lexsort((objects.centre[2] ** 2 - (away**2).sum(axis=0), objects.scene))
