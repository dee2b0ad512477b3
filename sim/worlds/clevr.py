"""CLEVR's and CoGenT's own scene graphs, read through the simulated sensors."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from sim.errors import InputError
from sim.inputs.tables import Layout, check_file, read_text
from sim.worlds.columns import counted
from sim.worlds.limits import MAX_SCENE_SIZE
from sim.worlds.splits import fixed_splits, hold_out
from sim.worlds.vision.camera import POSITION, SHAPES, Objects, project
from sim.worlds.vision.lighting import COLOURS
from sim.worlds.vision.sensors import MATERIALS, SIZES, labels, measure
from sim.worlds.world import Entities, World

ATTRIBUTES = {"shape": SHAPES, "color": tuple(COLOURS), "material": MATERIALS, "size": SIZES}
Scene = list[list[float]]
"""Per object: the four attributes as numbers, its centre, its rotation and its pixel."""


class Clevr(World):
    """The scenes of CLEVR or CoGenT scene-graph files, read through 20 simulated sensors.

    Example:
        Clevr(path="CLEVR_train_scenes.json", test_path="CLEVR_val_scenes.json")
    """

    kind: ClassVar[str] = "clevr"

    path: Path
    """The scenes for training, such as `CLEVR_train_scenes.json`."""
    test_path: Path | None = None
    """The scenes for the test. By default, some of those of `path` are held out."""
    test_share: float = Field(default=0.1, ge=0, le=1)
    """The share of the scenes that is held out if there is no `test_path`."""

    def load(self, random: np.random.Generator) -> Entities:
        """Read the scene files, simulate each object's sensors and split the scenes."""
        scenes, notices = _read_scenes(self.path, "path")
        source = self.path.name
        if self.test_path:
            held_out, more = _read_scenes(self.test_path, "test_path")
            for_training = np.arange(len(scenes) + len(held_out)) < len(scenes)
            scenes, notices = scenes + held_out, notices + more
            source += f" and {self.test_path.name}"
        else:
            for_training = hold_out(len(scenes), self.test_share, random)
        objects = _objects(scenes)
        readings = measure(objects, random)
        training = for_training[objects.scene]
        splits = fixed_splits(source, training, objects.scene, by_share=not self.test_path)
        summary = (
            f"{source}: {counted(len(scenes), 'scene')} ({for_training.sum():,} train, "
            f"{(~for_training).sum():,} test), {len(training):,} objects, "
            f"{readings.width} simulated sensors."
        )
        return Entities(readings, labels(objects), *splits, training, notices=(summary, *notices))


def _read_scenes(path: Path, setting: str) -> tuple[list[Scene], list[str]]:
    check_file(path, "world", setting)
    try:
        content = json.loads(read_text(path, Layout(), "world"), object_hook=_without_relations)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"world.{setting}: {path.name} is not JSON: {error}.") from error
    if isinstance(content, dict):
        # CLEVR's generator also writes one file for each scene.
        content = [content] if "objects" in content else content.get("scenes")
    if not isinstance(content, list):
        raise InputError(
            f"world.{setting}: {path.name} has no `scenes`. Give a file from CLEVR's scenes "
            "folder, such as CLEVR_train_scenes.json."
        )
    scenes = []
    for number, scene in enumerate(content):
        try:
            scenes.append([_describe(thing) for thing in scene["objects"]])
            if len(scenes[-1]) > MAX_SCENE_SIZE:
                raise ValueError(f"it has more than {MAX_SCENE_SIZE} objects, which is the limit")
        except KeyError as error:
            raise InputError(f"{path.name}, scene {number}: {error} is missing.") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path.name}, scene {number}: {error}.") from error
    playable = [scene for scene in scenes if len(scene) > 1]
    if not playable:
        raise InputError(f"world.{setting}: {path.name} has no scene of two or more objects.")
    few = len(scenes) - len(playable)
    notice = f"{path.name}: left out {counted(few, 'scene')} of fewer than two objects."
    return playable, [notice] if few else []


def _without_relations(mapping: dict[str, Any]) -> dict[str, Any]:
    """Let go at once of what takes most of a file's memory and is never used."""
    mapping.pop("relationships", None)
    mapping.pop("directions", None)
    return mapping


def _describe(thing: dict[str, Any]) -> list[float]:
    codes = []
    for attribute, known in ATTRIBUTES.items():
        if (value := str(thing[attribute]).strip().lower()) not in known:
            raise ValueError(f"the {attribute} {value!r} is none of {', '.join(known)}")
        codes.append(known.index(value))
    x, y, z = map(float, thing["3d_coords"])
    if not (abs(x) <= 5 and abs(y) <= 5 and 0.05 <= z <= 2):
        raise ValueError(f"the 3d_coords {[x, y, z]} are not on CLEVR's floor")
    if "pixel_coords" in thing:
        across, down, depth = map(float, thing["pixel_coords"])
    else:
        across, down, depth = project(np.array([[x], [y], [z]]), POSITION[:, None])[:, 0]
    rotation = float(thing["rotation"])
    if not (abs(across) <= 2000 and abs(down) <= 2000 and 1 <= depth <= 100):
        raise ValueError(f"the pixel_coords {[across, down, depth]} are not in CLEVR's view")
    if not abs(rotation) <= 1e6:
        raise ValueError(f"the rotation {rotation} is no angle in degrees")
    return [*codes, x, y, z, rotation, across, down, depth]


def _objects(scenes: list[Scene]) -> Objects:
    columns = np.array([thing for scene in scenes for thing in scene], np.float32).T.copy()
    shape, colour, material, size = columns[:4].astype(np.intp)
    return Objects(
        scene=np.repeat(np.arange(len(scenes)), [len(scene) for scene in scenes]),
        shape=shape,
        colour=colour,
        metal=material == MATERIALS.index("metal"),
        large=size == SIZES.index("large"),
        centre=columns[4:7],
        rotation=np.radians(columns[7]),
        pixel=columns[8:],
    )
