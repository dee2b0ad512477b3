"""CLEVR's and CoGenT's own scenes, measured on their pictures or read through simulated sensors."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim.core.checksums import checksum
from sim.errors import InputError, counted, require_extra, suggest
from sim.worlds.scenes import SceneSize
from sim.worlds.splits import as_grouped, at_random, divided, hold_out, split_sizes
from sim.worlds.vision import pictures
from sim.worlds.vision.scene_files import SceneGraph, objects_of, read_scenes
from sim.worlds.vision.sensors import SENSORS, labels, simulate
from sim.worlds.world import Entities, World

if TYPE_CHECKING:
    from PIL.Image import Image

SCENE_SIZE = (3, 10)


class Observed(NamedTuple):
    """The objects of the scene files that agents can see, before they are split."""

    scenes_in: list[int]
    """How many scenes each file has, with or without a picture."""
    scene: NDArray[np.intp]
    """Per object: the number of its scene, counted through the files."""
    table: pl.DataFrame
    """Per object: the labels, and where pictures are measured `picture`, `jpeg` and the sensors."""
    notices: list[str]


class Clevr(World):
    """The objects of CLEVR or CoGenT scenes, with 20 sensors measured on their pictures.

    Without `images`, the sensors are simulated from the scene graphs.

    Example:
        Clevr(path="scenes/CLEVR_train_scenes.json", images="images", recombine=True)
    """

    kind: ClassVar[str] = "clevr"

    path: Path
    """The scenes for training, such as `CLEVR_train_scenes.json`."""
    test_path: Path | None = None
    """The scenes for the test. By default, some of those of `path` are held out."""
    test_share: float = Field(default=0.1, ge=0, le=1)
    """The share of the scenes that is held out if there is no `test_path`."""
    images: Path | None = None
    """The folder with the scenes' pictures, at any depth. Without it, sensors are simulated."""
    recombine: bool = False
    """Draw each scene from all the objects of a split, in place of showing the files' scenes."""
    scene_size: SceneSize = SCENE_SIZE
    """The fewest and the most objects in a recombined scene."""

    @model_validator(mode="after")
    def _sized_only_if_recombined(self) -> Self:
        if self.scene_size != SCENE_SIZE and not self.recombine:
            raise InputError(
                "the files' scenes keep their sizes: scene_size needs recombine = true"
            )
        return self

    def load(self, random: np.random.Generator) -> Entities:
        """Measure or simulate the sensors, and put each scene's objects in one split."""
        if self.images:
            seen = _measure(*self._inputs())
            for_training = self._split(seen.scenes_in, random)
        else:
            files, notices = _read(self.path, self.test_path)
            for_training = self._split([len(scenes) for scenes in files], random)
            objects = objects_of([scene for scenes in files for scene in scenes])
            table = labels(objects).hstack(simulate(objects, random))
            seen = Observed([len(scenes) for scenes in files], objects.scene, table, notices)
        source = " and ".join(path.name for path in (self.path, self.test_path) if path)
        training, by_share = for_training[seen.scene], not self.test_path
        anew = at_random(source, self.scene_size, by_share)
        divide = anew if self.recombine else as_grouped(source, seen.scene, by_share)
        used = for_training[np.unique(seen.scene)]
        unit, origin = ("picture", "measured") if self.images else ("scene", "simulated")
        summary = (
            f"{source}: {split_sizes(used, unit)}, "
            f"{len(training):,} objects{' in recombined scenes' * self.recombine}, "
            f"{len(SENSORS)} {origin} sensors."
        )
        tables = {}
        if self.images:
            entity = pl.int_range(pl.len(), dtype=pl.Int32).alias("entity")
            tables["cutouts"] = seen.table.select(entity, "jpeg").drop_nulls()
        known = seen.table.drop(*SENSORS, "picture", "jpeg", strict=False)
        splits, notices = divided(divide, training), [summary, *seen.notices]
        readings = seen.table.select(SENSORS)
        return Entities(readings, known, *splits, training, notices=(*notices,), tables=tables)

    def measurements(self) -> pl.DataFrame:
        """Measure the pictures, and return a row for each visible object.

        The columns are `scene` (the picture's name), `split` if there is a `test_path`, the labels
        `size`, `colour`, `material` and `shape`, and the 20 sensors. `Table` can read it back.

        Example:
            Clevr(path="scenes.json", images="images").measurements().write_csv("clevr.csv")
        """
        seen = _measure(*self._inputs())
        columns = [seen.table["picture"].alias("scene")]
        if self.test_path:
            held_out = seen.scene >= seen.scenes_in[0]
            columns.append(pl.Series("split", ["train", "test"]).gather(held_out.astype(np.intp)))
        return seen.table.select(*columns, pl.exclude("picture", "jpeg"))

    def outlines(self, picture: str | int = 0) -> "Image":
        """Draw a picture with a white line around what is measured, to check the fit by eye.

        Args:
            picture: Its file name, or its number among the pictures that are found, from 0.

        Example:
            Clevr(path="scenes.json", images="images").outlines(3).save("outlines.png")
        """
        inputs = self._inputs()
        from sim.worlds.vision.pixels import outlined

        _, found, _ = _find(*inputs)
        named = {one.path.name: one for file in found for one in file.pictures}
        if isinstance(picture, str):
            if picture not in named:
                raise InputError(f"There is no picture {picture!r}. {suggest(picture, named)}")
            return outlined(named[picture])
        if not 0 <= picture < len(named):
            raise InputError(f"There is no picture {picture}: give 0 to {len(named) - 1}.")
        return outlined(list(named.values())[picture])

    def _split(self, scenes_in: list[int], random: np.random.Generator) -> NDArray[np.bool_]:
        """Whether each scene is for training. Which scenes have a picture does not change it."""
        if self.test_path:
            return np.arange(sum(scenes_in)) < scenes_in[0]
        return hold_out(scenes_in[0], self.test_share, random)

    def _inputs(self) -> tuple[Path, Path | None, Path, tuple[str, ...]]:
        """The scene files, the folder of pictures, and their checksums."""
        if not self.images:
            raise InputError("This needs the pictures. Give their folder as `images`.")
        require_extra("pictures", "Measuring pictures", cv2="OpenCV", joblib="joblib")
        path, images = self.path.expanduser().resolve(), self.images.expanduser().resolve()
        test_path = self.test_path and self.test_path.expanduser().resolve()
        present = (one for one in (path, test_path, images) if one and one.exists())
        return path, test_path, images, tuple(map(checksum, present))


def _read(path: Path, test_path: Path | None) -> tuple[list[list[SceneGraph]], list[str]]:
    scenes, notices = read_scenes(path, "path")
    if not test_path:
        return [scenes], notices
    held_out, more = read_scenes(test_path, "test_path")
    trained = {scene.objects.tobytes() for scene in scenes}
    unseen = [scene for scene in held_out if scene.objects.tobytes() not in trained]
    if not unseen:
        raise InputError(
            f"world.test_path: every scene of {test_path.name} is also in {path.name}. Give other "
            "scenes, or leave it out to hold some out."
        )
    if repeats := len(held_out) - len(unseen):
        more.append(f"{test_path.name}: left out {counted(repeats, 'scene')} also in {path.name}.")
    return [scenes, unseen], notices + more


@lru_cache(maxsize=1)
def _find(
    path: Path, test_path: Path | None, images: Path, _checksums: tuple[str, ...]
) -> tuple[list[int], list[pictures.Found], list[str]]:
    """How many scenes each file has, their pictures, and notices."""
    files, notices = _read(path, test_path)
    found = []
    for file, scenes in zip(filter(None, (path, test_path)), files, strict=True):
        found.append(pictures.find_pictures(scenes, images, file.name))
        if absent := len(scenes) - len(found[-1].scenes):
            notices.append(f"{file.name}: left out {counted(absent, 'scene')} without a picture.")
    return [len(scenes) for scenes in files], found, notices


@lru_cache(maxsize=2)
def _measure(
    path: Path, test_path: Path | None, images: Path, checksums: tuple[str, ...]
) -> Observed:
    """The runs of a sweep share the result for as long as the files' checksums stay the same."""
    scenes_in, found, notices = _find(path, test_path, images, checksums)
    graphs = [picture.scene for file in found for picture in file.pictures]
    objects = objects_of(graphs)
    numbers = np.concatenate([np.add(f.scenes, sum(scenes_in[:n])) for n, f in enumerate(found)])
    names = pl.Series("picture", [graph.picture for graph in graphs]).gather(objects.scene)
    table = labels(objects).hstack(pictures.measurements(found)).with_columns(names)
    visible = table["area"].is_not_null()
    if hidden := table["area"].null_count():
        notices = [*notices, f"Left out as wholly hidden: {counted(hidden, 'object')}."]
    scene = numbers[objects.scene[visible.to_numpy()]]
    return Observed(scenes_in, scene, table.filter(visible), notices)
