"""CLEVR's objects and its camera, and the silhouettes that it sees of them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sim.core.arrays import Floats32, Indices

WIDTH, HEIGHT = 480, 320
FOCAL_LENGTH = 525.0
"""In pixels: a 35 mm lens on a sensor 32 mm wide."""
POSITION = np.array([7.48, -6.51, 5.34], np.float32)
"""Where the camera stands, give or take `JITTER` on each axis. It looks at the origin."""
JITTER = 0.5

SHAPES = ("cube", "cylinder", "sphere")
CUBE, CYLINDER, SPHERE = range(3)
COLOURS = {
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}
MATERIALS, SIZES = ("rubber", "metal"), ("small", "large")
BEVEL = 0.15
"""The radius of a cube's rounded edges, as a share of half its side."""

DIRECTIONS = np.linspace(0, np.pi, 30, endpoint=False, dtype=np.float32)
"""In the image. The second half is at right angles to the first."""
THINNEST = 0.25
"""The least share of its extent that an object keeps: CLEVR hides none almost entirely."""

DEPTH_WEIGHT = 100.0
"""Pixels that an error of 1 in depth counts for. Depths are exact, and pixels are rounded."""
NEWTON_STEPS = 5
POINTS = 96
"""On the surface of each solid. Their convex hull in the picture is its silhouette."""


class Objects(NamedTuple):
    """Objects on the floor, in scene order. Vectors are arrays of 3 by objects."""

    scene: Indices
    shape: Indices
    colour: Indices
    material: Indices
    size: Indices
    centre: Floats32
    """In the scene. The height of an object's centre is also its radius, or half its side."""
    rotation: Floats32
    """About the vertical, in radians."""
    pixel: Floats32
    """The centre in the image: across, down, and the depth along the camera's axis."""

    def labels(self) -> pl.DataFrame:
        """The size, colour, material and shape of each object, as text."""
        values = {"size": SIZES, "colour": (*COLOURS,), "material": MATERIALS, "shape": SHAPES}
        return pl.DataFrame(pl.Series(k, names)[getattr(self, k)] for k, names in values.items())


def axes(camera: Floats32) -> tuple[Floats32, Floats32, Floats32]:
    """The directions right, down and forward for cameras (3 by n) that look at the origin."""
    forward = -camera / np.linalg.norm(camera, axis=0)
    right = np.stack([forward[1], -forward[0], np.zeros_like(forward[0])])
    right /= np.linalg.norm(right, axis=0)
    return right, np.cross(forward, right, axis=0), forward


def project(points: Floats32, camera: Floats32) -> Floats32:
    """Where points appear, as CLEVR's `pixel_coords` before rounding."""
    across, down, depth = (((points - camera) * axis).sum(axis=0) for axis in axes(camera))
    zoom = FOCAL_LENGTH / depth
    return np.stack([WIDTH / 2 + zoom * across, HEIGHT / 2 + zoom * down, depth])


def turned(vectors: Floats32, rotation: Floats32) -> Floats32:
    """Express vectors along the objects' own axes."""
    cos, sin = np.cos(rotation), np.sin(rotation)
    x, y, z = vectors
    return np.stack([cos * x + sin * y, cos * y - sin * x, z])


def outlines(objects: Objects) -> tuple[Floats32, Floats32]:
    """Each whole silhouette's area, and its extent along each of `DIRECTIONS` (by objects).

    The projection is taken as linear around the object's centre.
    """
    right, down, forward = axes(POSITION[:, None])
    x, y, depth = objects.pixel
    zoom = objects.centre[2] / depth
    # How many pixels across and down a step of one radius along each axis moves a point.
    across = turned(zoom * (FOCAL_LENGTH * right - (x - WIDTH / 2) * forward), objects.rotation)
    below = turned(zoom * (FOCAL_LENGTH * down - (y - HEIGHT / 2) * forward), objects.rotation)
    # The area in the image of a unit square that faces each axis.
    faces = np.abs(np.cross(across, below, axis=0))
    area = np.empty_like(x)
    extent = np.empty((len(DIRECTIONS), len(x)), np.float32)
    cos, sin = np.cos(DIRECTIONS)[:, None], np.sin(DIRECTIONS)[:, None]
    for shape in range(len(SHAPES)):
        these = np.flatnonzero(objects.shape == shape)
        a, b, up = (np.abs(cos * across[i, these] + sin * below[i, these]) for i in range(3))
        face_a, face_b, top = faces[:, these]
        if shape == CUBE:
            # A smaller cube, padded all round by a ball. Its area follows from Steiner's formula.
            core, ball = 1 - BEVEL, np.sqrt(face_a**2 + face_b**2 + top**2)
            edges = np.hypot(face_a, face_b) + np.hypot(face_a, top) + np.hypot(face_b, top)
            rounding = np.sqrt(a * a + b * b + up * up)
            extent[:, these] = 2 * (core * (a + b + up) + BEVEL * rounding)
            area[these] = 4 * core * (core * (face_a + face_b + top) + BEVEL * edges)
            area[these] += np.pi * BEVEL**2 * ball
        elif shape == CYLINDER:
            extent[:, these] = 2 * (np.sqrt(a * a + b * b) + up)
            area[these] = 4 * np.hypot(face_a, face_b) + np.pi * top
        else:
            extent[:, these] = 2 * np.sqrt(a * a + b * b + up * up)
            area[these] = np.pi * np.sqrt(face_a**2 + face_b**2 + top**2)
    return area, extent


class Overlaps:
    """The silhouettes of a scene of which one covers part of another, with each taken as a disc."""

    def __init__(self, scene: Indices, pixel: Floats32, area: Floats32) -> None:
        x, y, depth = pixel
        radius = np.sqrt(area / np.pi)
        pairs = [np.empty((2, 0), np.intp)]
        for step in range(1, np.bincount(scene).max()):
            apart = np.hypot(x[step:] - x[:-step], y[step:] - y[:-step])
            together = scene[step:] == scene[:-step]
            first = np.flatnonzero(together & (apart < radius[step:] + radius[:-step]))
            pairs.append(np.stack([first, first + step]))
        both = np.hstack(pairs)
        far, near = np.where(depth[both[0]] > depth[both[1]], both, both[::-1])
        across, down = x[near] - x[far], y[near] - y[far]
        a, b, apart = radius[far], radius[near], np.maximum(np.hypot(across, down), 1e-3)
        arc_a = np.arccos(((apart**2 + a**2 - b**2) / (2 * apart * a)).clip(-1, 1))
        arc_b = np.arccos(((apart**2 + b**2 - a**2) / (2 * apart * b)).clip(-1, 1))
        lens = a**2 * (arc_a - np.sin(2 * arc_a) / 2) + b**2 * (arc_b - np.sin(2 * arc_b) / 2)
        covered = np.zeros_like(area)
        np.add.at(covered, far, lens)
        self.hidden: Floats32 = covered / area
        """The share of each silhouette that nearer objects cover."""
        self._far, self._bearing, self._arc = far, np.arctan2(down, across), arc_a
        """Per pair: the farther one, whose edge is covered for an arc either side of a bearing."""

    def visible(self, extent: Floats32) -> Floats32:
        """Shorten whole silhouettes on the sides where nearer objects cover their edges."""
        partly, which = np.unique(self._far, return_inverse=True)
        around = np.concatenate([DIRECTIONS, DIRECTIONS + np.pi])
        aside = np.abs((around - self._bearing[:, None] + np.pi) % (2 * np.pi) - np.pi)
        # Where the edge is covered, what is left reaches to the nearer end of the covered arc.
        reach = np.ones((len(partly), len(around)), np.float32)
        np.minimum.at(reach, which, np.cos(np.maximum(self._arc[:, None] - aside, 0)))
        forwards, backwards = np.split(reach.T, 2)
        visible = extent.copy()
        visible[:, partly] *= np.maximum((forwards + backwards) / 2, THINNEST)
        return visible


def fit_cameras(objects: Objects) -> tuple[Floats32, Floats32]:
    """Find each scene's camera from its `pixel_coords`, by Gauss-Newton on all scenes at once.

    Returns the cameras (3 by scenes), and the most pixels by which each misses an object.
    """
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
    return position, np.maximum.reduceat(np.abs(misses(position)).max(axis=0), starts)


def surface_pixels(objects: Objects, camera: Floats32) -> Floats32:
    """Objects by `POINTS` by 2: where points that span each solid fall, seen from its camera."""
    radius, step = objects.centre[2], np.arange(POINTS)[:, None]
    cos, sin = np.cos(2 * np.pi * step / POINTS), np.sin(2 * np.pi * step / POINTS)
    signs = np.stack([(-1.0) ** (step // 2**axis) for axis in range(3)])
    # Lines of sight touch a sphere along a circle, which also rounds the corners of a cube.
    eye = (camera - objects.centre) / radius
    distance = np.linalg.norm(eye, axis=0)
    level = np.stack([eye[1], -eye[0], np.zeros_like(distance)]) / np.hypot(*eye[:2])
    upward = np.cross(eye / distance, level, axis=0)
    circle = np.sqrt(1 - distance**-2) * (cos * level[:, None] + sin * upward[:, None])
    offsets = (eye / distance**2)[:, None] + circle
    offsets[:, :, objects.shape == CYLINDER] = np.stack([cos, sin, signs[0]])
    cubes = objects.shape == CUBE
    corners = turned(signs.repeat(cubes.sum(), axis=2), -objects.rotation[cubes])
    offsets[:, :, cubes] = (1 - BEVEL) * corners + BEVEL * offsets[:, :, cubes]
    points = objects.centre[:, None] + radius * offsets
    return project(points, camera[:, None])[:2].T.astype(np.float32, order="C")
