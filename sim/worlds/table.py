"""A user's table: one entity per row, one sensor per column."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim.errors import InputError, counted, listing
from sim.inputs.tables import Layout, Records
from sim.worlds.columns import Names, Sensing, blanked, find, read_split, records_of
from sim.worlds.limits import MAX_SCENE_SIZE
from sim.worlds.scenes import NewTopicScenes, SceneSize
from sim.worlds.splits import fixed_splits, hold_out, random_splits, split_sizes, tested_on_unseen
from sim.worlds.world import Entities, Splits, World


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
        records = records_of(self.path or self.frame, self)
        roles, source = self._roles(records), records.source.name
        sensing = Sensing(records, set(roles["categories"]), set(roles["numbers"]))
        readings = sensing.readings(self._sensed(records, roles))
        ranked = self._ranked(readings, roles["rank"])

        training = read_split(records, *roles["split"]) if self.split else None
        scene, notes = None, list[str]()
        if self.scene:
            training, scene, notes = self._given_scenes(
                records, roles["scene"][0], training, random
            )
        elif training is None:
            training = hold_out(readings.height, self.test_share, random)
        labels = pl.DataFrame([records.text(name) for name in roles["labels"]])
        divide = partial(self._divide, source, scene)
        entities = tested_on_unseen(source, readings, labels, training, divide)
        if isinstance(entities.scenes.get("test"), NewTopicScenes):
            notes.append(
                "Too few rows are held out to fill a scene, so only the test's topics are."
            )
        notices = [
            f"{source}: {split_sizes(training, 'row')}.",
            *entities.notices,
            *records.notices,
            *notes,
            *sensing.notices(readings, ranked),
            *([f"Labels only: {listing(roles['labels'])}."] if roles["labels"] else []),
        ]
        given = bool(self.split or self.scene)
        return replace(entities, ranked=ranked, notices=tuple(notices), split_is_given=given)

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frame without the values of the columns that the run does not use."""
        if self.frame is None:
            return {}
        records = records_of(self.path or self.frame, self)
        roles = self._roles(records)
        sensing = Sensing(records, set(roles["categories"]), set(roles["numbers"]))
        used = {*sensing.usable(self._sensed(records, roles))}
        used |= {*roles["labels"], *roles["scene"], *roles["split"]}
        return {"frame": blanked(self.frame, records, used)}

    def _sensed(self, records: Records, roles: dict[str, list[str]]) -> list[str]:
        claimed = {name for role in ("drop", "labels", "scene", "split") for name in roles[role]}
        wanted = records.cells.columns if self.columns is None else roles["columns"]
        return [name for name in wanted if name not in claimed]

    def _divide(
        self,
        source: str,
        scene: NDArray[np.intp] | None,
        training: NDArray[np.bool_],
        left_out: NDArray[np.bool_],
    ) -> Splits:
        if scene is None:
            return random_splits(source, training, self.scene_size, not self.split, left_out)
        part = 2 * scene + training
        sizes = np.bincount(part, weights=~left_out)[part]
        playable = np.where((sizes > 1) & ~left_out, scene, -1)
        return fixed_splits(source, training, playable, not self.split)

    def _roles(self, records: Records) -> dict[str, list[str]]:
        """The columns that each setting names, once it is clear that they do not conflict."""
        named = {
            "columns": self.columns or (),
            "drop": self.drop,
            "labels": self.labels,
            "categories": self.categories,
            "numbers": self.numbers,
            "rank": () if isinstance(self.rank, bool) else self.rank,
            "scene": [self.scene] if self.scene else [],
            "split": [self.split] if self.split else [],
        }
        roles = {setting: find(records, setting, names) for setting, names in named.items()}
        for one, other in (("categories", "numbers"), ("drop", "labels"), ("scene", "split")):
            if both := [name for name in roles[one] if name in roles[other]]:
                raise InputError(
                    f"The column {both[0]!r} is in both world.{one} and world.{other}. "
                    "Take it out of one."
                )
        return roles

    def _ranked(self, readings: pl.DataFrame, named: list[str]) -> frozenset[str]:
        numeric = frozenset(sensor.name for sensor in readings if sensor.dtype != pl.String)
        if textual := [name for name in named if name in readings and name not in numeric]:
            raise InputError(
                f"world.rank: the column {textual[0]!r} holds categories, which have no rank. "
                "Take it out of world.rank."
            )
        return numeric if self.rank is True else numeric.intersection(named)

    def _given_scenes(
        self,
        records: Records,
        column: str,
        training: NDArray[np.bool_] | None,
        random: np.random.Generator,
    ) -> tuple[NDArray[np.bool_], NDArray[np.intp], list[str]]:
        """Split whole scenes. Returns each row's split, its scene's number, and notices."""
        names = records.required(column)
        distinct = names.unique(maintain_order=True)
        scene = names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
        notes = []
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
        sizes = np.bincount(scene)[scene]
        if sizes.max() > MAX_SCENE_SIZE:
            row = int(sizes.argmax())
            raise InputError(
                f"{records.at(row)}: the scene {names[row]!r} has {sizes[row]:,} rows, and the "
                f"limit is {MAX_SCENE_SIZE}. Check that world.scene names the right column."
            )
        playable = sizes > 1
        if not playable.any():
            raise InputError(
                f"world.scene: each row of {records.source.name} has its own {column!r}, so no "
                "scene has two entities to tell apart. Check that it names the right column."
            )
        count = len(np.unique(scene[playable]))
        notes.insert(
            0, f"{counted(count, 'scene')} of {sizes[playable].min()} to {sizes.max()} rows."
        )
        if not playable.all():
            notes.append(
                f"Left out {counted((~playable).sum(), 'scene')} of one row, where there is "
                f"nothing to tell apart. The first is at {records.at(playable.argmin())}."
            )
        return training, scene, notes
