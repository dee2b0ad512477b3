"""The 20 simulated sensors: what segmenting a lit and rendered scene would measure."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sim.core.arrays import Floats32
from sim.worlds.vision.camera import (
    CUBE,
    DIRECTIONS,
    HEIGHT,
    POSITION,
    SHAPES,
    WIDTH,
    Objects,
    hidden_share,
    outlines,
    overlaps,
    turned,
    visible_extent,
)

SIZES = ("small", "large")
MATERIALS = ("rubber", "metal")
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
    count = len(objects.scene)
    whole = outlines(objects)
    covered = overlaps(objects.scene, objects.pixel, whole.area)
    hidden = np.minimum(hidden_share(covered, whole.area), MAX_HIDDEN)
    colours = appearance(objects, whole.area * (1 - hidden), random)

    # Evenly spread errors of this standard deviation are several times cheaper than normal ones.
    errors = (random.random(whole.extent.shape, np.float32) - 0.5) * (EDGE_ERROR * 12**0.5)
    extent = np.maximum(visible_extent(covered, whole.extent) + errors, 1)
    quarter = len(DIRECTIONS) // 2
    best = (extent[:quarter] * extent[quarter:]).argmin(axis=0)
    sides = extent[best, np.arange(count)], extent[best + quarter, np.arange(count)]
    tilt = np.degrees(DIRECTIONS[best])
    upright = tilt <= 45
    width, height = np.where(upright, sides, sides[::-1])
    box = width * height
    area = whole.area * (1 - hidden)
    area = (area + EDGE_ERROR * np.sqrt(area) * random.standard_normal(count)).clip(1, box)
    circle = np.pi / 4 * extent.max(axis=0) ** 2

    readings = {
        "xpos": objects.pixel[0],
        "ypos": objects.pixel[1],
        "width": width,
        "height": height,
        "angle": np.where(upright, tilt, tilt - 90).round(),
        # An object in front adds a corner where its edge enters and one where it leaves.
        "corners": np.where((objects.shape == CUBE) & (hidden < 0.02), 6, MAX_CORNERS),
        "area": area,
        "relative-area": area / (WIDTH * HEIGHT),
        "bb-area": box,
        "bb-area-ratio": area / box,
        "wh-ratio": width / height,
        "circle-distance": np.maximum(1 - area / circle, 0),
        "white-level": colours.white,
        "black-level": colours.black,
    }
    for statistic, values in (("mean", colours.mean), ("std", colours.deviation)):
        measured = (values + COLOUR_ERROR * random.standard_normal(values.shape)).clip(0, 255)
        for primary, row in zip(("red", "green", "blue"), measured, strict=True):
            readings[f"{primary}-{statistic}"] = row
    return pl.DataFrame({name: values.astype(np.float64) for name, values in readings.items()})


def labels(objects: Objects) -> pl.DataFrame:
    """The size, colour, material and shape of each object, as text."""
    return pl.DataFrame(
        [
            pl.Series("size", SIZES).gather(objects.large.astype(np.intp)),
            pl.Series("colour", list(COLOURS)).gather(objects.colour),
            pl.Series("material", MATERIALS).gather(objects.metal.astype(np.intp)),
            pl.Series("shape", SHAPES).gather(objects.shape),
        ]
    )


class Appearance(NamedTuple):
    """Colour statistics over the visible surface of each object."""

    mean: Floats32
    """Red, green and blue by objects, from 0 to 255."""
    deviation: Floats32
    white: Floats32
    """The share of the visible surface that is highlight."""
    black: Floats32


def patches() -> list[tuple[Floats32, Floats32]]:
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


def appearance(objects: Objects, area: Floats32, random: np.random.Generator) -> Appearance:
    """Light objects that show `area` pixels, with lamps that `random` moves for each scene."""
    shifts = random.uniform(-1, 1, (3, 3, objects.scene.max() + 1)).astype(np.float32)
    lamps = LAMPS[:, :, None] + shifts
    # The colours are shares of the light, and a screen's gamma is close to 2.
    paints = 255 * np.sqrt(np.array(list(COLOURS.values()), np.float32).T / 255 + SHEEN)
    inside = 1 - np.minimum(RIM / np.sqrt(area), 0.5)
    count = len(objects.scene)
    mean, deviation = np.empty((2, 3, count), np.float32)
    white, black = np.empty((2, count), np.float32)
    for shape, (normals, areas) in enumerate(patches()):
        for metal in (False, True):
            alike = np.flatnonzero((objects.shape == shape) & (objects.metal == metal))
            # A thousand at a time stay in the processor's cache.
            for these in np.array_split(alike, len(alike) // 1024 + 1):
                centre, rotation = objects.centre.take(these, axis=1), objects.rotation[these]
                lit_by = lamps.take(objects.scene[these], axis=2)
                view = turned(POSITION[:, None] - centre, rotation)
                rays = [turned(lamp - centre, rotation) for lamp in lit_by]
                facing, shade, glint = _shading(normals, view, rays, metal)
                weight = areas * np.maximum(facing, 0)
                weight *= inside[these] / weight.sum(axis=0)
                paint = paints[:, objects.colour[these]]
                mean[:, these], deviation[:, these], white[these], black[these] = _pooled(
                    paint, shade, glint, weight
                )
    return Appearance(mean, deviation, white, black)


def _pooled(paint: Floats32, lit: Floats32, glint: Floats32, weight: Floats32) -> Appearance:
    """Statistics over patches that are white for a share `glint`, and `paint * lit` elsewhere.

    What the weights lack of 1 is the backdrop.
    """
    white, rim = (weight * glint).sum(axis=0), 1 - weight.sum(axis=0)
    plain = weight * (1 - glint)
    mean = paint * (plain * lit).sum(axis=0) + 255 * white + BACKDROP * rim
    square = paint**2 * (plain * lit**2).sum(axis=0) + 255**2 * white + BACKDROP**2 * rim
    dark = (0.5 + (BLACK - paint.max(axis=0) * lit) / BLUR).clip(0, 1)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return Appearance(mean, deviation, white, (plain * dark).sum(axis=0))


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
