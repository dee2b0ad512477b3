"""Small CLEVR-like data sets, drawn by a ray caster that shares no code with the product."""

import json

import numpy as np
from PIL import Image

PAINTS = {"red": (200, 30, 40), "green": (20, 140, 60), "blue": (40, 70, 220)}
FLOOR = (120, 120, 120)
CAMERA = (7.7, -6.2, 5.1)


def thing(shape, x, y, color="red", size="large", rotation=0.0):
    centre = [x, y, 0.7 if size == "large" else 0.35]
    described = {"shape": shape, "color": color, "size": size, "material": "rubber"}
    return described | {"3d_coords": centre, "rotation": rotation}


def _frame(camera):
    forward = -np.array(camera) / np.linalg.norm(camera)
    right = np.cross(forward, [0, 0, 1])
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(forward, right), forward])


def _distance(shape, points):
    """From the surface of a solid of radius 1. The cube's edges are rounded, as CLEVR's are."""
    if shape == "sphere":
        return np.linalg.norm(points, axis=1) - 1
    if shape == "cube":
        return np.linalg.norm(np.maximum(np.abs(points) - 0.85, 0), axis=1) - 0.15
    outside = np.column_stack([np.hypot(*points.T[:2]), np.abs(points[:, 2])]) - 1
    return np.linalg.norm(np.maximum(outside, 0), axis=1)


def cast(things, camera=CAMERA):
    """Rows by columns: the index of the thing that each pixel's ray meets first, or -1."""
    across, down = np.meshgrid(np.arange(480) - 239.5, np.arange(320) - 159.5)
    rays = np.column_stack([across.ravel(), down.ravel(), np.full(across.size, 525)])
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ _frame(camera)
    nearest, owner = np.full(len(rays), np.inf), np.full(len(rays), -1)
    for index, one in enumerate(things):
        radius, cos, sin = one["3d_coords"][2], np.cos(one["rotation"]), np.sin(one["rotation"])
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        eye = np.subtract(camera, one["3d_coords"]) / radius
        close = np.flatnonzero(eye @ eye - (rays @ eye) ** 2 < 3)
        eye, aims = eye @ turn, rays[close] @ turn
        travelled = np.full(len(close), np.linalg.norm(eye) - 2)
        for _ in range(45):
            gap = _distance(one["shape"], eye + travelled[:, None] * aims)
            travelled += np.where(gap < 0.003, 0, np.maximum(gap, 0.08))
        hit = (gap < 0.003) & (travelled * radius < nearest[close])
        nearest[close[hit]], owner[close[hit]] = travelled[hit] * radius, index
    return owner.reshape(320, 480)


def write_scenes(path, images, scenes, split="train", camera=CAMERA):
    """Write a scene file as CLEVR's generator does, and each scene's picture into `images`."""
    images.mkdir(parents=True, exist_ok=True)
    graphs = []
    for number, things in enumerate(scenes):
        name, objects = f"CLEVR_{split}_{number:06}.png", []
        paints = np.array([*(PAINTS[one["color"]] for one in things), FLOOR], np.uint8)
        Image.fromarray(paints[cast(things, camera)]).save(images / name)
        for one in things:
            x, y, depth = _frame(camera) @ np.subtract(one["3d_coords"], camera)
            pixel = [round(240 + 525 * x / depth), round(160 + 525 * y / depth), depth]
            objects.append(one | {"pixel_coords": pixel})
        graphs.append({"image_filename": name, "objects": objects})
    path.write_text(json.dumps({"scenes": graphs}))
    return path


def scattered(count, seed):
    """Scenes of four small things, each in its own quarter of the floor."""
    random = np.random.default_rng(seed)
    return [
        [
            thing(
                str(random.choice(["cube", "cylinder", "sphere"])),
                *(np.array(spot) + random.uniform(-0.5, 0.5, 2)).tolist(),
                color=str(random.choice(list(PAINTS))),
                size="small",
                rotation=random.uniform(0, 360),
            )
            for spot in [(-2, -2), (-2, 2), (2, -2), (2, 2)]
        ]
        for _ in range(count)
    ]
