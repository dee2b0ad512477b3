"""CLEVR's camera, and the outlines that it sees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WIDTH, HEIGHT = 480, 320
FOCAL_LENGTH = 525.0
"""In pixels: a 35 mm lens on a sensor 32 mm wide."""
POSITION = np.array([7.48, -6.51, 5.34], np.float32)
"""Where the camera stands, give or take `JITTER` on each axis. It looks at the origin."""
JITTER = 0.5

SHAPES = ("cube", "cylinder", "sphere")
CUBE, CYLINDER, SPHERE = range(3)

DIRECTIONS = np.linspace(0, np.pi, 30, endpoint=False, dtype=np.float32)
"""In the image. The second half is at right angles to the first."""


class Objects(NamedTuple):
    """Objects on the floor, in scene order. Vectors are arrays of 3 by objects."""

    scene: NDArray[np.intp]
    shape: NDArray[np.intp]
    colour: NDArray[np.intp]
    metal: NDArray[np.bool_]
    large: NDArray[np.bool_]
    centre: Floats
    """In the scene. The height of an object's centre is also its radius, or half its side."""
    rotation: Floats
    """About the vertical, in radians."""
    pixel: Floats
    """The centre in the image: across, down, and the depth along the camera's axis."""


class Outlines(NamedTuple):
    """Whole silhouettes, in pixels."""

    area: Floats
    extent: Floats
    """Directions by objects: how far the silhouette stretches along each of `DIRECTIONS`."""
    corners: Floats


def axes(camera: Floats) -> tuple[Floats, Floats, Floats]:
    """The directions right, down and forward for cameras (3 by n) that look at the origin."""
    forward = -camera / np.linalg.norm(camera, axis=0)
    right = np.stack([forward[1], -forward[0], np.zeros_like(forward[0])])
    right /= np.linalg.norm(right, axis=0)
    return right, np.cross(forward, right, axis=0), forward


def project(points: Floats, camera: Floats) -> Floats:
    """Where points appear, as CLEVR's `pixel_coords` before rounding."""
    across, down, depth = (((points - camera) * axis).sum(axis=0) for axis in axes(camera))
    zoom = FOCAL_LENGTH / depth
    return np.stack([WIDTH / 2 + zoom * across, HEIGHT / 2 + zoom * down, depth])


def turned(vectors: Floats, rotation: Floats) -> Floats:
    """Express vectors along the objects' own axes."""
    cos, sin = np.cos(rotation), np.sin(rotation)
    x, y, z = vectors
    return np.stack([cos * x + sin * y, cos * y - sin * x, z])


def outlines(objects: Objects) -> Outlines:
    """Measure each solid through the projection, taken as linear around the object's centre."""
    right, down, forward = axes(POSITION[:, None])
    x, y, depth = objects.pixel
    zoom = objects.centre[2] / depth
    # How many pixels across and down a step of one radius along each axis moves a point.
    across = turned(zoom * (FOCAL_LENGTH * right - (x - WIDTH / 2) * forward), objects.rotation)
    below = turned(zoom * (FOCAL_LENGTH * down - (y - HEIGHT / 2) * forward), objects.rotation)
    # The area in the image of a unit square that faces each axis.
    faces = np.abs(np.cross(across, below, axis=0))
    area, corners = np.empty_like(x), np.empty_like(x)
    extent = np.empty((len(DIRECTIONS), len(x)), np.float32)
    cos, sin = np.cos(DIRECTIONS)[:, None], np.sin(DIRECTIONS)[:, None]
    for shape in range(len(SHAPES)):
        these = np.flatnonzero(objects.shape == shape)
        a, b, up = (np.abs(cos * across[i, these] + sin * below[i, these]) for i in range(3))
        face_a, face_b, top = faces[:, these]
        if shape == CUBE:
            extent[:, these] = 2 * (a + b + up)
            area[these] = 4 * (face_a + face_b + top)
            # Seen almost face on, the hexagon passes for a rectangle.
            edge_on = np.minimum(face_a, face_b) < 0.15 * np.maximum(face_a, face_b)
            corners[these] = np.where(edge_on, 4, 6)
        elif shape == CYLINDER:
            extent[:, these] = 2 * (np.sqrt(a * a + b * b) + up)
            area[these] = 4 * np.hypot(face_a, face_b) + np.pi * top
            # Two straight sides, and two arcs that each take a third corner once they bulge.
            corners[these] = np.where(top > 0.4 * np.hypot(face_a, face_b), 6, 4)
        else:
            extent[:, these] = 2 * np.sqrt(a * a + b * b + up * up)
            area[these] = np.pi * np.sqrt(face_a**2 + face_b**2 + top**2)
            corners[these] = 8
    return Outlines(area, extent, corners)


def hidden_share(scene: NDArray[np.intp], pixel: Floats, area: Floats) -> Floats:
    """How much of each silhouette nearer objects cover, with each taken as a disc."""
    x, y, depth = pixel
    radius = np.sqrt(area / np.pi)
    covered = np.zeros_like(area)
    for step in range(1, np.bincount(scene).max()):
        apart = np.hypot(x[step:] - x[:-step], y[step:] - y[:-step])
        together = scene[step:] == scene[:-step]
        first = np.flatnonzero(together & (apart < radius[step:] + radius[:-step]))
        second = first + step
        lens = _lens(radius[first], radius[second], np.maximum(apart[first], 1e-3))
        np.add.at(covered, np.where(depth[first] > depth[second], first, second), lens)
    return covered / area


def _lens(a: Floats, b: Floats, apart: Floats) -> Floats:
    """The area that two discs share."""
    angle_a = np.arccos(((apart**2 + a**2 - b**2) / (2 * apart * a)).clip(-1, 1))
    angle_b = np.arccos(((apart**2 + b**2 - a**2) / (2 * apart * b)).clip(-1, 1))
    segment_a = a**2 * (angle_a - np.sin(2 * angle_a) / 2)
    lens: Floats = segment_a + b**2 * (angle_b - np.sin(2 * angle_b) / 2)
    return lens
