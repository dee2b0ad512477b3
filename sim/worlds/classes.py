"""Labelled feature vectors, in scenes whose candidates are all of different classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from sim.errors import InputError, listing, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records, read_table
from sim.worlds.archive import read_archive
from sim.worlds.columns import Names, Sensing, blanked, find, read_split, records_of
from sim.worlds.limits import MAX_CATEGORIES, MAX_SCENE_SIZE, MAX_SENSORS, check_size
from sim.worlds.scenes import ClassScenes
from sim.worlds.splits import hold_out, members, remedy, split_sizes, tested_on_unseen
from sim.worlds.world import Entities, Splits, World

LABEL_NAMES = ("class", "label", "labels", "target", "category", "species", "y")
SEPARATION = 4.0
"""The distance between the centres of generated classes, in standard deviations within one."""


class Roles(NamedTuple):
    """Which column holds the classes, which the split, and which are sensors."""

    label: str
    split: str | None
    sensed: list[str]


class Classes(World, Layout):
    """Feature vectors with a class each: from a NumPy archive, from a table, or generated.

    The entities of a scene are all of different classes.

    Example:
        Classes(path="features.npz", only=["cat", "dog", "ship"], candidates=3)
    """

    kind: ClassVar[str] = "classes"

    path: Path | None = None
    """An `.npz` file with `features` and `labels`, or a table. By default, data is generated."""
    frame: pl.DataFrame | None = None
    """A polars frame, in place of a file."""
    candidates: int = Field(default=3, ge=2, le=MAX_SCENE_SIZE)
    """The number of entities in a scene, each of a different class."""
    label: str | None = None
    """The column of classes. By default, the one named `class`, `label`, `target` or the like."""
    split: str | None = None
    """The column that says `train` or `test`. By default, the one named `split`, if any."""
    drop: Names = ()
    """Columns to ignore."""
    only: Names | None = None
    """The classes to play with. By default, all."""
    test_share: float = Field(default=0.1, ge=0, le=1)
    """The share of each class that is held out for the test, if the data has no split."""
    classes: int = Field(default=5, ge=2, le=MAX_CATEGORIES)
    """Generated data: the number of classes."""
    features: int = Field(default=32, ge=1, le=MAX_SENSORS)
    """Generated data: the length of a vector."""
    examples: int = Field(default=600, ge=1)
    """Generated data: the number of vectors in each class."""

    def load(self, random: np.random.Generator) -> Entities:
        """Read or generate the vectors, and hold some of each class out with `random`."""
        whole = self._records(random)
        roles, source = self._roles(whole), whole.source.name
        records, kept = self._chosen(whole, roles.label)
        labels = self._labels(records, roles.label)
        rows = rows_by_class(labels)
        if not self.candidates <= len(rows) <= MAX_CATEGORIES:
            raise InputError(
                f"{source} has {len(rows):,} classes in {roles.label!r}. There must be at least "
                f"world.candidates = {self.candidates}, and at most {MAX_CATEGORIES:,}. "
                "Change world.candidates or world.label."
            )
        sensing = Sensing(records)
        readings = sensing.readings(roles.sensed)
        if roles.split:
            training = read_split(records, roles.split)
        else:
            training = self._hold_out(whole, roles.label, random)[kept]
        divide = partial(self._divide, source, rows, not roles.split)
        entities = tested_on_unseen(source, readings, labels.to_frame(), training, divide)
        sizes = split_sizes(training, "row", ", by its own split" if roles.split else "")
        notices = [
            f"{source}: {sizes} in {len(rows):,} classes: {listing(list(rows))}.",
            *entities.notices,
            *records.notices,
        ]
        for split, in_split in members(
            training, None if entities.tests_seen else entities.seen
        ).items():
            lost = set(rows) - set(labels.gather(in_split).unique())
            if lost and split in entities.scenes:
                notices.append(
                    f"Classes with no row in the {split} split: {listing(sorted(lost))}."
                )
        notices += sensing.notices(readings)
        return replace(entities, notices=tuple(notices), split_is_given=bool(roles.split))

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frame without the values of unused columns, or the features of unused classes."""
        if self.frame is None:
            return {}
        whole = self._records(np.random.default_rng(0))
        roles = self._roles(whole)
        records, kept = self._chosen(whole, roles.label)
        sensed = Sensing(records).usable(roles.sensed)
        frame = blanked(self.frame, whole, {*sensed, roles.label, roles.split or roles.label})
        if kept.all():
            return {"frame": frame}
        # The other rows keep their place and class, on which the split of these depends.
        features = set(sensed) - set(_likely_labels(whole.cells.columns))
        chosen = (
            pl.when(pl.Series(kept)).then(pl.nth(number)).alias(frame.columns[number])
            for number, name in enumerate(whole.cells.columns)
            if name in features
        )
        return {"frame": frame.with_columns(chosen)}

    def _hold_out(
        self, records: Records, label: str, random: np.random.Generator
    ) -> NDArray[np.bool_]:
        """Split all the rows of the data, so that `only`, `drop` and `label` move none of them.

        Each class of the data's own class column gives its share.
        """
        count, share = records.cells.height, self.test_share
        likely = _likely_labels(records.cells.columns)
        readable = len(likely) == 1 and records.kind(likely[0]) in ("numbers", "text")
        groups = [*rows_by_class(records.text(likely[0])).values()] if readable else []
        if len(groups) > MAX_CATEGORIES or not any(round(len(rows) * share) for rows in groups):
            groups = [np.arange(count)]
        training = np.empty(count, np.bool_)
        for rows in groups:
            training[rows] = hold_out(len(rows), share, random)
        # In a small table without such a column, chance could leave a class out of the test.
        for rows in () if readable else rows_by_class(records.text(label)).values():
            if training[rows].all() and round(len(rows) * share):
                training[random.choice(rows)] = False
        return training

    def _divide(
        self,
        source: str,
        rows: dict[str, NDArray[np.intp]],
        by_share: bool,
        training: NDArray[np.bool_],
        left_out: NDArray[np.bool_],
    ) -> Splits:
        splits = Splits({}, {})
        for split in members(training):
            playing = (training == (split == "train")) & ~left_out
            present = [these[playing[these]] for these in rows.values() if playing[these].any()]
            if len(present) >= self.candidates:
                splits.scenes[split] = ClassScenes(present, self.candidates)
            else:
                splits.lacking[split] = (
                    f"The {split} split of {source} has {len(present)} of the {len(rows)} classes, "
                    f"too few for world.candidates = {self.candidates}. {remedy(split, by_share)}"
                )
        return splits

    def _records(self, random: np.random.Generator) -> Records:
        if self.path is not None and self.frame is not None:
            raise InputError("Give either world.path or world.frame, not both.")
        if self.frame is not None:
            return records_of(self.frame, self)
        if self.path is None:
            source = Source("Generated data", "world", "row")
            return frame_records(self._generate(random), self, source)
        if self.path.is_dir():
            raise InputError(
                f"world.path: {self.path} is a folder. Give a table or an .npz file. "
                "`koinesim features` makes one from a folder of images."
            )
        if self.path.suffix.lower() == ".npz":
            source = Source(self.path.name, "world", "row")
            return frame_records(read_archive(self.path), self, source)
        return read_table(self.path, self)

    def _generate(self, random: np.random.Generator) -> pl.DataFrame:
        """Gaussian clouds that overlap a little, so that no single feature tells them apart."""
        rows = self.classes * self.examples
        check_size("The generated data", rows, self.features, "Lower world.examples.")
        centres = random.standard_normal((self.classes, self.features))
        centres *= SEPARATION / np.sqrt(2) / np.linalg.norm(centres, axis=1, keepdims=True)
        which = np.repeat(np.arange(self.classes), self.examples)
        vectors = centres[which] + random.standard_normal((rows, self.features))
        digits = len(str(self.classes))
        names = pl.Series("class", [f"class {n + 1:0{digits}}" for n in range(self.classes)])
        columns = [f"feature_{n + 1}" for n in range(self.features)]
        return pl.DataFrame(vectors, schema=columns, orient="row").with_columns(names.gather(which))

    def _roles(self, records: Records) -> Roles:
        columns = records.cells.columns
        dropped = find(records, "drop", self.drop)
        by_case = {name.lower(): name for name in reversed(columns) if name not in dropped}
        likely = _likely_labels([name for name in columns if name not in dropped])
        if self.label:
            (label,) = find(records, "label", [self.label])
        elif len(likely) == 1:
            label = likely[0]
        else:
            raise InputError(
                f"Set world.label to the column of {records.source.name} that holds the classes: "
                f"{listing(likely or columns, 30)}."
            )
        split = find(records, "split", [self.split])[0] if self.split else by_case.get("split")
        claimed = {label, split, *dropped}
        return Roles(label, split, [name for name in columns if name not in claimed])

    def _chosen(self, records: Records, label: str) -> tuple[Records, NDArray[np.bool_]]:
        """The records of the classes in `only`, and for each row whether it is among them."""
        if self.only is None:
            return records, np.ones(records.cells.height, np.bool_)
        labels = records.required(label)
        known = labels.unique(maintain_order=True).to_list()
        if unknown := [name for name in self.only if name not in known]:
            raise InputError(
                f"world.only: {records.source.name} has no class {unknown[0]!r}. "
                + suggest(unknown[0], known)
            )
        kept: NDArray[np.bool_] = labels.is_in(self.only).to_numpy()
        return replace(records, cells=records.cells.filter(kept), lines=records.lines[kept]), kept

    @staticmethod
    def _labels(records: Records, column: str) -> pl.Series:
        labels = records.text(column).alias("class")
        if labels.has_nulls():
            raise InputError(
                f"{records.at(labels.is_null().arg_true()[0])}: the class is missing in "
                f"{column!r}. Fill it in or remove the row; if it is a class's name, take it out "
                "of world.missing."
            )
        return labels


def rows_by_class(labels: pl.Series) -> dict[str, NDArray[np.intp]]:
    """The rows of each class, with the classes in the order of their first rows."""
    numbered = labels.to_frame("class").with_row_index("row")
    groups = numbered.group_by("class", maintain_order=True).agg("row")
    return {
        name: rows.to_numpy() for name, rows in zip(groups["class"], groups["row"], strict=True)
    }


def _likely_labels(columns: Sequence[str]) -> list[str]:
    """The columns whose names say that they hold classes."""
    by_case = {name.lower(): name for name in reversed(columns)}
    # Beside an `x`, `y` is a coordinate.
    names = [name for name in LABEL_NAMES if name != "y" or "x" not in by_case]
    return [by_case[name] for name in names if name in by_case]
