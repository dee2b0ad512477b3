"""A user's table: one entity per row, one sensor per column."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from sim.core.arrays import Indices, Mask
from sim.errors import InputError, counted, listing
from sim.inputs.tables import Layout, Records
from sim.worlds.columns import Names, Sensing, find, records_of, refuse_above
from sim.worlds.scenes import MAX_SCENE_SIZE, NewTopicScenes, SceneSize, as_grouped, at_random
from sim.worlds.world import Entities, World, hold_out, redivided, split_sizes

CLAIMING = ("drop", "labels", "scene", "split")
"""The settings whose columns are not sensed."""


class Table(World, Layout):
    """Your own data: each row is an entity, and each column of numbers or categories a sensor.

    It reads delimited text, a workbook, Parquet or a polars frame.

    Example:
        Table(path="winequality-white.csv", labels=["quality"], scene_size=(3, 6))
    """

    kind: ClassVar[str] = "table"

    path: Path | None = None
    """The file."""
    frame: pl.DataFrame | None = None
    """A polars frame, in place of a file."""
    columns: Names | None = None
    """The columns to sense. By default, all that no other setting claims."""
    drop: Names = ()
    """Columns to ignore."""
    labels: Names = ()
    """Columns that agents do not sense, kept to describe what words are used for."""
    categories: Names = ()
    """Columns to read as categories, even if they hold numbers."""
    numbers: Names = ()
    """Columns to read as numbers, even if they mostly hold words for a missing value."""
    rank: bool | Names = False
    """The numeric columns to scale by rank and not by range, for heavy tails. True means all."""
    scene: str | None = None
    """A column whose equal cells put rows in one scene. By default, scenes are drawn at random."""
    split: str | None = None
    """A column that says `train` or `test` in each row, in place of `test_share`."""
    test_share: float = Field(default=0.1, ge=0, le=1)
    """The share of the rows, or of the scenes of a scene column, held out for the test."""
    scene_size: SceneSize = (3, 10)
    """The fewest and the most rows in a random scene, or one number for both."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.frame is None):
            raise InputError("give the table either a `path` or a `frame`")
        return self

    def load(self, random: np.random.Generator) -> Entities:
        """Read the table, choose its sensors, and hold rows out with `random`."""
        sensing, roles = self._sensing()
        records, source = sensing.records, sensing.records.source.name
        readings = sensing.readings(roles["columns"])
        numeric = frozenset(sensor.name for sensor in readings if sensor.dtype != pl.String)
        if textual := [name for name in roles["rank"] if name not in numeric and name in readings]:
            raise InputError(
                f"world.rank: the column {textual[0]!r} holds categories, which have no rank. "
                "Take it out of world.rank."
            )
        ranked = numeric if self.rank is True else numeric.intersection(roles["rank"])

        training = sensing.training(*roles["split"]) if self.split else None
        divide, notes = at_random(source, self.scene_size, not self.split), list[str]()
        if self.scene:
            training, scene, notes = self._scenes(records, roles["scene"][0], training, random)
            divide = as_grouped(source, scene, not self.split)
        elif training is None:
            training = hold_out(readings.height, self.test_share, random)
        labels = pl.DataFrame([records.text(name) for name in roles["labels"]])
        entities = Entities(readings, labels, {}, {}, training, ranked, source=source)
        entities = redivided(replace(entities, divide=divide), training)
        if isinstance(entities.scenes.get("test"), NewTopicScenes):
            notes += ["Too few rows are held out to fill a scene, so only the test's topics are."]
        notes += sensing.notices(readings, ranked)
        if labels.width:
            notes.append(f"Labels only: {listing(labels.columns)}.")
        summary = f"{source}: {split_sizes(training, 'row')}."
        notices = summary, *entities.notices, *records.notices, *notes
        return replace(entities, notices=notices, split_is_given=bool(self.split or self.scene))

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frame without the values of the columns that the run does not use."""
        if self.frame is None:
            return {}
        sensing, roles = self._sensing()
        others = roles["labels"] + roles["scene"] + roles["split"]
        return {"frame": sensing.blanked(self.frame, roles["columns"], others)}

    def _sensing(self) -> tuple[Sensing, dict[str, list[str]]]:
        """The table, and the columns of each setting. `columns` has those left to sense."""
        records, roles = records_of(self.path, self.frame, self), {}
        for setting in ("columns", "categories", "numbers", "rank", *CLAIMING):
            roles[setting] = find(records, setting, getattr(self, setting))
        for one, other in (("categories", "numbers"), ("drop", "labels"), ("scene", "split")):
            if both := [name for name in roles[one] if name in roles[other]]:
                raise InputError(
                    f"The column {both[0]!r} is in both world.{one} and world.{other}. "
                    "Take it out of one."
                )
        claimed = {name for setting in CLAIMING for name in roles[setting]}
        wanted = records.cells.columns if self.columns is None else roles["columns"]
        roles["columns"] = [name for name in wanted if name not in claimed]
        return Sensing(records, roles["categories"], roles["numbers"]), roles

    def _scenes(
        self, records: Records, column: str, training: Mask | None, random: np.random.Generator
    ) -> tuple[Mask, Indices, list[str]]:
        """Split whole scenes. Returns each row's split, its scene's number, and notices."""
        names, notes = records.required(column), []
        distinct = names.unique(maintain_order=True)
        scene = names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
        if training is None:
            training = hold_out(len(distinct), self.test_share, random)[scene]
        else:
            # Data sets such as CLEVR number their scenes afresh in each split.
            scene = np.unique(2 * scene + training, return_inverse=True)[1]
        if shared := scene.max() + 1 - len(distinct):
            notes.append(
                f"Both splits use {counted(shared, 'value')} of {column}. Each is taken as "
                "one scene for training and another for the test."
            )
        sizes, fix = np.bincount(scene)[scene], "Check that world.scene names the right column."
        row, playable = int(sizes.argmax()), sizes > 1
        largest = f"{records.at(row)}: the scene {names[row]!r}"
        refuse_above(MAX_SCENE_SIZE, sizes[row], largest, "rows", fix)
        if not playable.any():
            raise InputError(
                f"Each row of {records.source.name} has its own {column!r}, so no scene has two "
                f"entities to tell apart. {fix}"
            )
        if not playable.all():
            notes.append(
                f"Left out {counted((~playable).sum(), 'scene')} of one row, where there is "
                f"nothing to tell apart. The first is at {records.at(playable.argmin())}."
            )
        count = counted(len(np.unique(scene[playable])), "scene")
        summary = f"{count} of {sizes[playable].min()} to {sizes[row]} rows."
        return training, scene, [summary, *notes]
