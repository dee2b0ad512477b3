"""The 20 simulated sensors: what segmenting a lit and rendered scene would measure."""

from typing import Any

import numpy as np
import polars as pl

from sim.core.arrays import Floats32
from sim.worlds.vision import camera
from sim.worlds.vision.camera import COLOURS, DIRECTIONS, POSITION, Objects, turned

SENSORS = (
    *("xpos", "ypos", "width", "height", "angle", "corners", "area", "relative-area", "bb-area"),
    *("bb-area-ratio", "wh-ratio", "circle-distance", "white-level", "black-level"),
    *("red-mean", "green-mean", "blue-mean", "red-std", "green-std", "blue-std"),
)
MAX_CORNERS = 8

EDGE_ERROR = 0.5
"""The standard deviation of a measured length, in pixels."""
COLOUR_ERROR = 1.0
"""The standard deviation of a measured colour, out of 255."""
MAX_HIDDEN = 0.8
"""CLEVR has no scene in which an object is hidden almost entirely."""

LAMPS = np.array([[6.4, -2.9, 4.3], [-4.7, -4.0, 3.0], [-1.2, 2.6, 5.8]], np.float32)
"""Key, fill and back light. Each moves by up to 1 on each axis from scene to scene."""
POWERS = (30.0, 12.0, 15.0)
"""Relative to each other. The strengths below are fitted to the colours in official pictures."""
DIRECT, AMBIENT = 0.29, 0.15
"""How strongly rubber is lit by the lamps, and from all around."""
FLOOR, CEILING = 0.24, 0.085
"""The light that metal mirrors from below and from above the horizon."""
SHEEN = 0.026
"""The share of the light that a surface returns whatever its colour."""
GLOSS, GLINT = 8.6, 0.052
"""How tightly highlights gather around a lamp's mirror image, and the most that they cover."""
RIM, BACKDROP = 1.8, 115.0
"""An outline takes in a rim of the floor: its area over the root of the object's, and its grey."""
BLACK, BLUR = 51.0, 50.0
"""The brightness below which a pixel is black, and the range of brightness within a patch."""


def simulate(objects: Objects, random: np.random.Generator) -> pl.DataFrame:
    """Simulate the 20 sensors, with one row for each object."""
    area, extent = camera.outlines(objects)
    overlaps = camera.Overlaps(objects.scene, objects.pixel, area)
    hidden = np.minimum(overlaps.hidden, MAX_HIDDEN)
    area, count = area * (1 - hidden), len(area)
    levels, colours = np.split(_appearance(objects, area, random), [2])

    # Evenly spread errors of this standard deviation are several times cheaper than normal ones.
    errors = (random.random(extent.shape, np.float32) - 0.5) * (EDGE_ERROR * 12**0.5)
    extent = np.maximum(overlaps.visible(extent) + errors, 1)
    quarter = len(DIRECTIONS) // 2
    best = (extent[:quarter] * extent[quarter:]).argmin(axis=0)
    sides = extent[best, np.arange(count)], extent[best + quarter, np.arange(count)]
    tilt = np.degrees(DIRECTIONS[best])
    upright = tilt <= 45
    width, height = np.where(upright, sides, sides[::-1])
    angle = np.where(upright, tilt, tilt - 90).round()
    # An object in front adds a corner where its edge enters and one where it leaves.
    corners = np.where((objects.shape == camera.CUBE) & (hidden < 0.02), 6, MAX_CORNERS)
    area = area + EDGE_ERROR * np.sqrt(area) * random.standard_normal(count)
    circle = np.pi / 4 * extent.max(axis=0) ** 2
    filling = fullness(area.clip(1, width * height), width, height, circle)
    colours = (colours + COLOUR_ERROR * random.standard_normal((6, count))).clip(0, 255)
    readings = *objects.pixel[:2], width, height, angle, corners, *filling, *levels, *colours
    return pl.DataFrame(np.array(readings, np.float64), SENSORS, orient="col")


def fullness(area: Any, width: Any, height: Any, circle: Any) -> tuple[Any, ...]:
    """The sensors `area` to `circle-distance`, given the enclosing rectangle and circle's area."""
    box, picture = width * height, camera.WIDTH * camera.HEIGHT
    return area, area / picture, box, area / box, width / height, np.maximum(1 - area / circle, 0)


def _patches() -> list[tuple[Floats32, Floats32]]:
    """For each shape, the normals (patches by 3) and areas of the pieces of its surface."""
    cube = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1]])
    around = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    cylinder = np.vstack([np.column_stack([np.cos(around), np.sin(around), 0 * around]), [0, 0, 1]])
    height = 1 - (np.arange(48) + 0.5) / 24
    spiral, ring = np.arange(48) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - height**2)
    sphere = np.column_stack([ring * np.cos(spiral), ring * np.sin(spiral), height])
    areas = [np.ones(5), np.append(np.ones(20), 5), np.ones(48)]
    return [
        (normals.astype(np.float32), area.astype(np.float32)[:, None])
        for normals, area in zip([cube, cylinder, sphere], areas, strict=True)
    ]


def _appearance(objects: Objects, area: Floats32, random: np.random.Generator) -> Floats32:
    """The last eight sensors by objects, which show `area` pixels under lamps that move."""
    shifts = random.uniform(-1, 1, (3, 3, objects.scene.max() + 1)).astype(np.float32)
    lamps = LAMPS[:, :, None] + shifts
    # The colours are shares of the light, and a screen's gamma is close to 2.
    paints = 255 * np.sqrt(np.array(list(COLOURS.values()), np.float32).T / 255 + SHEEN)
    inside = 1 - np.minimum(RIM / np.sqrt(area), 0.5)
    readings = np.empty((8, len(area)), np.float32)
    for shape, (normals, areas) in enumerate(_patches()):
        for material, name in enumerate(camera.MATERIALS):
            alike = np.flatnonzero((objects.shape == shape) & (objects.material == material))
            # A thousand at a time stay in the processor's cache.
            for these in np.array_split(alike, len(alike) // 1024 + 1):
                centre, rotation = objects.centre.take(these, axis=1), objects.rotation[these]
                lit_by = lamps.take(objects.scene[these], axis=2)
                view = turned(POSITION[:, None] - centre, rotation)
                rays = [turned(lamp - centre, rotation) for lamp in lit_by]
                facing, shade, glint = _shading(normals, view, rays, name == "metal")
                weight = areas * np.maximum(facing, 0)
                weight *= inside[these] / weight.sum(axis=0)
                readings[:, these] = _pooled(paints[:, objects.colour[these]], shade, glint, weight)
    return readings


def _pooled(paint: Floats32, lit: Floats32, glint: Floats32, weight: Floats32) -> Floats32:
    """Statistics over patches that are white for a share `glint`, and `paint * lit` elsewhere.

    What the weights lack of 1 is the backdrop.
    """
    white, rim = (weight * glint).sum(axis=0), 1 - weight.sum(axis=0)
    plain = weight * (1 - glint)
    mean = paint * (plain * lit).sum(axis=0) + 255 * white + BACKDROP * rim
    square = paint**2 * (plain * lit**2).sum(axis=0) + 255**2 * white + BACKDROP**2 * rim
    dark = (0.5 + (BLACK - paint.max(axis=0) * lit) / BLUR).clip(0, 1)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return np.vstack([white, (plain * dark).sum(axis=0), mean, deviation])


def _shading(
    normals: Floats32, view: Floats32, rays: list[Floats32], metal: bool
) -> tuple[Floats32, Floats32, Floats32]:
    """Patches by objects: the cosine to the camera, the brightness and the whiteness.

    Rubber scatters light by Lambert's law. Metal mirrors the floor, the ceiling and the lamps.
    """
    view = view / np.linalg.norm(view, axis=0)
    facing = normals @ view
    light = np.full_like(facing, AMBIENT)
    glint = np.zeros_like(facing)
    if metal:
        mirrored_height = 2 * facing * normals[:, 2:] - view[2]
        light = CEILING + (FLOOR - CEILING) * (0.5 - 2 * mirrored_height).clip(0, 1)
    for ray, power in zip(rays, POWERS, strict=True):
        distance = np.maximum(np.linalg.norm(ray, axis=0), 1)
        incidence = normals @ (ray / distance)
        if metal:
            alignment = 2 * facing * incidence - (view * ray).sum(axis=0) / distance
            # The floor keeps out numbers so tiny that arithmetic on them is slow.
            glint += np.exp(GLOSS * (np.maximum(alignment, 0) - 1))
        else:
            light += DIRECT * power / distance**2 * np.maximum(incidence, 0)
    return facing, np.sqrt(np.minimum(light, 1)), GLINT * np.minimum(glint, 1)
