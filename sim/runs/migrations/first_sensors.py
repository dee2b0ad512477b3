"""The simulated sensors as format 1 had them, so that its runs go on in the world that they knew.

This is a frozen copy. The model in `sim.worlds.vision` replaced it, being closer to real pictures.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from sim.core.arrays import Floats
from sim.errors import InputError
from sim.worlds import Clevr, Entities, Shapes, World
from sim.worlds.splits import hold_out
from sim.worlds.vision.camera import (
    CUBE,
    CYLINDER,
    DIRECTIONS,
    FOCAL_LENGTH,
    HEIGHT,
    POSITION,
    SHAPES,
    WIDTH,
    Objects,
    axes,
    hidden_share,
    overlaps,
    turned,
)
from sim.worlds.vision.lighting import COLOURS, LAMPS, POWERS, Appearance, patches
from sim.worlds.vision.scene_files import objects_of, read_scenes

AMBIENT, FLOOR, CEILING, GLOSS, DARK = 0.15, 0.45, 0.06, 40.0, 80.0
EDGE_ERROR, COLOUR_ERROR, MAX_HIDDEN = 0.5, 1.0, 0.8


def with_first_readings(world: World, entities: Entities, random: np.random.Generator) -> Entities:
    """A world's entities with the readings of format 1. `random` is the one that splits it."""
    if isinstance(world, Shapes):
        random = np.random.default_rng(world.seed)
        return replace(entities, readings=_simulate(world.generate(random), random))
    if not isinstance(world, Clevr) or world.images:
        return entities
    scenes, _ = read_scenes(world.path, "path")
    if world.test_path:
        scenes += read_scenes(world.test_path, "test_path")[0]
    else:
        hold_out(len(scenes), world.test_share, random)
    objects = objects_of(scenes)
    if len(objects.scene) != len(entities.training):
        raise InputError(
            "This run is tested on scenes that it also trains on, and cannot be continued. "
            "Start it again in a new folder."
        )
    in_degrees = objects._replace(rotation=np.radians(objects.rotation))
    return replace(entities, readings=_simulate(in_degrees, random))


def _simulate(objects: Objects, random: np.random.Generator) -> pl.DataFrame:
    count = len(objects.scene)
    whole_area, whole_extent, corners = _outlines(objects)
    hidden = np.minimum(
        hidden_share(overlaps(objects.scene, objects.pixel, whole_area), whole_area), MAX_HIDDEN
    )
    colours = _appearance(objects, random)

    # Evenly spread errors of this standard deviation are several times cheaper than normal ones.
    errors = (random.random(whole_extent.shape, np.float32) - 0.5) * (EDGE_ERROR * 12**0.5)
    # A bite out of one side takes more of the area than of the extent.
    extent = np.maximum(whole_extent * (1 - hidden) ** 0.25 + errors, 1)
    quarter = len(DIRECTIONS) // 2
    best = (extent[:quarter] * extent[quarter:]).argmin(axis=0)
    sides = extent[best, np.arange(count)], extent[best + quarter, np.arange(count)]
    tilt = np.degrees(DIRECTIONS[best])
    upright = tilt <= 45
    width, height = np.where(upright, sides, sides[::-1])
    box = width * height
    area = whole_area * (1 - hidden)
    area = (area + EDGE_ERROR * np.sqrt(area) * random.standard_normal(count)).clip(1, box)
    circle = np.pi / 4 * extent.max(axis=0) ** 2

    readings = {
        "xpos": objects.pixel[0],
        "ypos": objects.pixel[1],
        "width": width,
        "height": height,
        "angle": np.where(upright, tilt, tilt - 90).round(),
        # An object in front adds a corner where its edge enters and one where it leaves.
        "corners": corners + 2 * (hidden > 0.1),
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


def _outlines(objects: Objects) -> tuple[Floats, Floats, Floats]:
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
    return area, extent, corners


def _appearance(objects: Objects, random: np.random.Generator) -> Appearance:
    shifts = random.uniform(-1, 1, (3, 3, objects.scene.max() + 1)).astype(np.float32)
    lamps = LAMPS[:, :, None] + shifts
    paints = np.array(list(COLOURS.values()), np.float32).T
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
                weight /= weight.sum(axis=0)
                paint = paints[:, objects.colour[these]]
                mean[:, these], deviation[:, these], white[these], black[these] = _pooled(
                    paint, shade * (1 - glint), glint, weight
                )
    return Appearance(mean, deviation, white, black)


def _pooled(paint: Floats, lit: Floats, glint: Floats, weight: Floats) -> Appearance:
    """Statistics over patches whose colour is `paint * lit + 255 * glint`."""

    def total(first: Floats, second: Floats) -> Floats:
        return np.einsum("po,po->o", first, second)  # type: ignore[no-any-return]

    weighted, white = weight * lit, total(weight, glint)
    mean = paint * weighted.sum(axis=0) + 255 * white
    square = paint * (paint * total(weighted, lit) + 2 * 255 * total(weighted, glint))
    square += 255**2 * total(weight * glint, glint)
    darkness = np.maximum(1 - (paint.max(axis=0) * lit + 255 * glint) / DARK, 0)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return Appearance(mean, deviation, white, total(weight, darkness))


def _shading(
    normals: Floats, view: Floats, rays: list[Floats], metal: bool
) -> tuple[Floats, Floats, Floats]:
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
            glint += np.exp(GLOSS * (np.maximum(alignment, 0.5) - 1))
        else:
            light += power / distance**2 * np.maximum(incidence, 0)
    # A screen's gamma is close to 2.
    return facing, np.sqrt(np.minimum(light, 1)), np.minimum(glint, 1)
