"""A user's table: one entity per row, one sensor per column."""

from dataclasses import replace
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
from sim.worlds.splits import Mask, as_grouped, at_random, hold_out, split_sizes, tested_on_unseen
from sim.worlds.world import Entities, World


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
        ranked = self._ranked(readings, roles["rank"])

        training = read_split(records, *roles["split"]) if self.split else None
        divide, notes = at_random(source, self.scene_size, not self.split), list[str]()
        if self.scene:
            (column,), share = roles["scene"], self.test_share
            training, scene, notes = _given_scenes(records, column, training, share, random)
            divide = as_grouped(source, scene, not self.split)
        elif training is None:
            training = hold_out(readings.height, self.test_share, random)
        labels = pl.DataFrame([records.text(name) for name in roles["labels"]])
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
        sensing, roles = self._sensing()
        used = sensing.usable(roles["columns"]) + roles["labels"] + roles["scene"] + roles["split"]
        return {"frame": blanked(self.frame, sensing.records, set(used))}

    def _sensing(self) -> tuple[Sensing, dict[str, list[str]]]:
        """The table, and the columns of each setting. `columns` has those left to sense."""
        records = records_of(self.path or self.frame, self)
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
        claimed = {name for role in ("drop", "labels", "scene", "split") for name in roles[role]}
        wanted = records.cells.columns if self.columns is None else roles["columns"]
        roles["columns"] = [name for name in wanted if name not in claimed]
        return Sensing(records, set(roles["categories"]), set(roles["numbers"])), roles

    def _ranked(self, readings: pl.DataFrame, named: list[str]) -> frozenset[str]:
        numeric = frozenset(sensor.name for sensor in readings if sensor.dtype != pl.String)
        if textual := [name for name in named if name in readings and name not in numeric]:
            raise InputError(
                f"world.rank: the column {textual[0]!r} holds categories, which have no rank. "
                "Take it out of world.rank."
            )
        return numeric if self.rank is True else numeric.intersection(named)


def _given_scenes(
    records: Records, column: str, training: Mask | None, share: float, random: np.random.Generator
) -> tuple[Mask, NDArray[np.intp], list[str]]:
    """Split whole scenes. Returns each row's split, its scene's number, and notices."""
    names = records.required(column)
    distinct = names.unique(maintain_order=True)
    scene = names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
    notes = []
    if training is None:
        training = hold_out(len(distinct), share, random)[scene]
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
    if not (playable := sizes > 1).any():
        raise InputError(
            f"world.scene: each row of {records.source.name} has its own {column!r}, so no "
            "scene has two entities to tell apart. Check that it names the right column."
        )
    count = len(np.unique(scene[playable]))
    notes.insert(0, f"{counted(count, 'scene')} of {sizes[playable].min()} to {sizes.max()} rows.")
    if not playable.all():
        notes.append(
            f"Left out {counted((~playable).sum(), 'scene')} of one row, where there is "
            f"nothing to tell apart. The first is at {records.at(playable.argmin())}."
        )
    return training, scene, notes
