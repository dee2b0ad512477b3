"""Reading CLEVR's and CoGenT's scene graphs."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sim.core.arrays import Floats32
from sim.errors import InputError, counted
from sim.inputs.tables import File, Layout
from sim.inputs.tables.files import check_file
from sim.worlds.scenes import MAX_SCENE_SIZE
from sim.worlds.vision.camera import COLOURS, MATERIALS, POSITION, SHAPES, SIZES, Objects, project
from sim.worlds.vision.sensors import simulate

ATTRIBUTES = {"shape": SHAPES, "color": tuple(COLOURS), "material": MATERIALS, "size": SIZES}


class SceneGraph(NamedTuple):
    """One scene of a file."""

    objects: Floats32
    """A row for each object: its four attributes as numbers, centre, rotation and pixel."""
    picture: str | None
    """The name of its picture, if the scene gives that and the `pixel_coords` of every object."""


class SceneFiles:
    """The scenes of two or more objects, numbered through a world's one or two files."""

    def __init__(self, path: Path, test_path: Path | None = None) -> None:
        self.notices: list[str] = []
        self.scenes = self._read(path, "path")
        first = len(self.scenes)
        self.files = [(path.name, range(first))]
        """Each file's name, and the numbers of its scenes."""
        if test_path:
            held_out = self._read(test_path, "test_path")
            trained = {scene.objects.tobytes() for scene in self.scenes}
            unseen = [scene for scene in held_out if scene.objects.tobytes() not in trained]
            if not unseen:
                raise InputError(
                    f"world.test_path: every scene of {test_path.name} is also in {path.name}. "
                    "Give other scenes, or leave it out to hold some out."
                )
            self._left_out(test_path.name, len(held_out) - len(unseen), f"also in {path.name}")
            self.scenes += unseen
            self.files.append((test_path.name, range(first, len(self.scenes))))
        self.in_first = np.arange(len(self.scenes)) < first

    def observed(self, random: np.random.Generator) -> pl.DataFrame:
        """A row for each object: its labels, its sensors and the number of its `scene`."""
        objects = objects_of(self.scenes)
        return objects.labels().hstack(simulate(objects, random)).with_columns(scene=objects.scene)

    def _left_out(self, source: str, scenes: int, which: str) -> None:
        if scenes:
            self.notices.append(f"{source}: left out {counted(scenes, 'scene')} {which}.")

    def _read(self, path: Path, setting: str) -> list[SceneGraph]:
        check_file(path, "world", setting)
        try:
            content = json.loads(File(path, Layout(), "world").text(), object_hook=_compact)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"world.{setting}: {path.name} is not JSON: {error}.") from error
        # CLEVR's generator also writes one file for each scene.
        content = [content] if isinstance(content, SceneGraph | ValueError) else content
        content = content.get("scenes") if isinstance(content, dict) else content
        if not isinstance(content, list):
            raise InputError(
                f"world.{setting}: {path.name} has no `scenes`. Give a file from CLEVR's scenes "
                "folder, such as CLEVR_train_scenes.json."
            )
        for number, scene in enumerate(content):
            if not isinstance(scene, SceneGraph):
                fault = scene if isinstance(scene, ValueError) else "'objects' is missing"
                raise InputError(f"{path.name}, scene {number}: {fault}.")
        if not (playable := [scene for scene in content if len(scene.objects) > 1]):
            raise InputError(f"world.{setting}: {path.name} has no scene of two or more objects.")
        self._left_out(path.name, len(content) - len(playable), "of fewer than two objects")
        return playable


def _compact(mapping: dict[str, Any]) -> dict[str, Any] | SceneGraph | ValueError:
    """Turn each scene into an array, or into its fault, as soon as it is parsed.

    As dictionaries, the scenes of an official file would take a gigabyte.
    """
    if "objects" not in mapping:
        return mapping
    things, picture = mapping["objects"], mapping.get("image_filename")
    try:
        if len(things) > MAX_SCENE_SIZE:
            return ValueError(f"it has more than {MAX_SCENE_SIZE} objects, which is the limit")
        objects = np.array([_describe(thing) for thing in things], np.float32)
    except KeyError as error:
        return ValueError(f"{error} is missing")
    except (TypeError, ValueError, OverflowError) as error:
        return ValueError(error)
    located = isinstance(picture, str) and all("pixel_coords" in thing for thing in things)
    return SceneGraph(objects, picture if located else None)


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
    if not (abs(across) <= 2000 and abs(down) <= 2000 and 1 <= depth <= 100):
        raise ValueError(f"the pixel_coords {[across, down, depth]} are not in CLEVR's view")
    # It runs from 0 to 360, but Blender was given it as radians, and the pictures show that.
    if not abs(rotation := float(thing["rotation"])) <= 1e6:
        raise ValueError(f"the rotation {rotation} is no angle")
    return [*codes, x, y, z, rotation, across, down, depth]


def objects_of(scenes: list[SceneGraph]) -> Objects:
    """The objects of these scenes, which are numbered from 0."""
    columns = np.concatenate([scene.objects for scene in scenes]).T.copy()
    scene = np.repeat(np.arange(len(scenes)), [len(scene.objects) for scene in scenes])
    shape, colour, material, size = columns[:4].astype(np.intp)
    return Objects(scene, shape, colour, material, size, columns[4:7], columns[7], columns[8:])
