"""The 20 simulated sensors: what segmenting a rendered image would measure of each object."""

import numpy as np
import polars as pl

from sim.worlds.vision.camera import (
    CUBE,
    DIRECTIONS,
    HEIGHT,
    SHAPES,
    WIDTH,
    Objects,
    hidden_share,
    outlines,
    overlaps,
    visible_extent,
)
from sim.worlds.vision.lighting import COLOURS, appearance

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
