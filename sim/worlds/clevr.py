"""CLEVR's and CoGenT's own scenes, measured on their pictures or read through simulated sensors."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from sim.core.checksums import checksum
from sim.errors import InputError, require_extra, suggest
from sim.worlds.scenes import SceneSize, as_grouped, at_random
from sim.worlds.vision.scene_files import SceneFiles
from sim.worlds.vision.sensors import SENSORS
from sim.worlds.world import Entities, World, divided, hold_out, split_sizes

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim.worlds.vision.pictures import PicturedScenes

SCENE_SIZE = (3, 10)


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
        files = self._pictured() if self.images else SceneFiles(self.path, self.test_path)
        # Which scenes have a picture does not change their split.
        for_training = files.in_first
        if not self.test_path:
            for_training = hold_out(len(files.scenes), self.test_share, random)
        table = files.observed(random)
        source = " and ".join(path.name for path in (self.path, self.test_path) if path)
        scene, by_share = table["scene"].to_numpy(), not self.test_path
        unit, origin = ("picture", "measured") if self.images else ("scene", "simulated")
        summary = (
            f"{source}: {split_sizes(for_training[np.unique(scene)], unit)}, {len(scene):,} "
            f"objects{' in recombined scenes' * self.recombine}, {len(SENSORS)} {origin} sensors."
        )
        entity = pl.int_range(pl.len(), dtype=pl.Int32).alias("entity")
        tables = {"cutouts": table.select(entity, "jpeg").drop_nulls()} if self.images else {}
        readings, labels = table.select(SENSORS), table.select(pl.col(pl.String))
        training, notices = for_training[scene], (summary, *files.notices)
        entities = Entities(readings, labels, {}, {}, training, notices=notices, tables=tables)
        if self.recombine:
            return divided(entities, at_random(source, self.scene_size, by_share))
        return divided(entities, as_grouped(source, scene, by_share))

    def measurements(self) -> pl.DataFrame:
        """Measure the pictures, and return a row for each visible object.

        The columns are `scene` (the picture's name), `split` if there is a `test_path`, the labels
        `size`, `colour`, `material` and `shape`, and the 20 sensors. `Table` can read it back.

        Example:
            Clevr(path="scenes.json", images="images").measurements().write_csv("clevr.csv")
        """
        files = self._pictured()
        scene = files.measured["scene"].to_numpy()
        columns = {"scene": pl.Series([graph.picture for graph in files.scenes]).gather(scene)}
        if self.test_path:
            columns["split"] = pl.Series(np.where(files.in_first[scene], "train", "test"))
        return pl.DataFrame(columns).hstack(files.measured.drop("scene", "jpeg"))

    def outlines(self, picture: str | int = 0) -> "Image":
        """Draw a picture with a white line around what is measured, to check the fit by eye.

        Args:
            picture: Its file name, or its number among the pictures that are found, from 0.

        Example:
            Clevr(path="scenes.json", images="images").outlines(3).save("outlines.png")
        """
        named = {one.path.name: one for one in self._pictured().pictures.values()}
        if isinstance(picture, str):
            if picture not in named:
                raise InputError(f"There is no picture {picture!r}. {suggest(picture, named)}")
            return named[picture].outlined()
        if not 0 <= picture < len(named):
            raise InputError(f"There is no picture {picture}: give 0 to {len(named) - 1}.")
        return list(named.values())[picture].outlined()

    def _pictured(self) -> "PicturedScenes":
        if not self.images:
            raise InputError("This needs the pictures. Give their folder as `images`.")
        require_extra("pictures", "Measuring pictures", cv2="OpenCV", joblib="joblib")
        from sim.worlds.vision.pictures import shared

        paths = [p and p.expanduser().resolve() for p in (self.path, self.test_path, self.images)]
        return shared(tuple(checksum(path) for path in paths if path and path.exists()), *paths)
