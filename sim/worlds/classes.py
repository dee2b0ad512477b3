"""Labelled feature vectors, in scenes whose candidates are all of different classes."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import Field

from sim.errors import InputError, listing, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records, read_table
from sim.inputs.tables.packing import check_file
from sim.worlds.columns import Names, Sensing, blanked, find, read_split, records_of
from sim.worlds.limits import MAX_CATEGORIES, MAX_SCENE_SIZE, MAX_SENSORS, check_size
from sim.worlds.scenes import ClassScenes
from sim.worlds.splits import Mask, hold_out, members, shortage, split_sizes, tested_on_unseen
from sim.worlds.world import Divide, Entities, Scenes, SplitName, World

LABEL_NAMES = ("class", "label", "labels", "target", "category", "species", "y")
SEPARATION = 4.0
"""The distance between the centres of generated classes, in standard deviations within one."""
ALIASES = {"x": "features", "y": "labels"}
ARRAYS = ("features", "labels", "class_names", "split")
"""What a NumPy archive may hold, such as the one that `koinesim features` writes."""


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
        (label, split, sensed), source = self._roles(whole), whole.source.name
        records, kept = self._chosen(whole, label)
        labels = records.text(label).alias("class")
        fix = "Fill it in or remove the row; if it is a class's name, take it out of world.missing."
        records.refuse(labels.is_null(), f"the class is missing in {label!r}. {fix}")
        rows = rows_by_class(labels)
        if not self.candidates <= len(rows) <= MAX_CATEGORIES:
            raise InputError(
                f"{source} has {len(rows):,} classes in {label!r}. There must be at least "
                f"world.candidates = {self.candidates}, and at most {MAX_CATEGORIES:,}. "
                "Change world.candidates or world.label."
            )
        sensing = Sensing(records)
        readings = sensing.readings(sensed)
        if split:
            training = read_split(records, split)
        else:
            training = self._hold_out(whole, label, random)[kept]
        divide = _one_of_each(source, [*rows.values()], self.candidates, by_share=not split)
        entities = tested_on_unseen(source, readings, labels.to_frame(), training, divide)
        sizes = split_sizes(training, "row", ", by its own split" if split else "")
        notices = [
            f"{source}: {sizes} in {len(rows):,} classes: {listing(list(rows))}.",
            *entities.notices,
            *records.notices,
        ]
        left_out = False if entities.tests_seen or entities.seen is None else entities.seen
        for name, in_split in members(training, left_out).items():
            lost = sorted(set(rows) - set(labels.gather(in_split).unique()))
            if lost and name in entities.scenes:
                notices.append(f"Classes with no row in the {name} split: {listing(lost)}.")
        notices += sensing.notices(readings)
        return replace(entities, notices=tuple(notices), split_is_given=bool(split))

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frame without the values of unused columns, or the features of unused classes."""
        if self.frame is None:
            return {}
        whole = self._records(np.random.default_rng(0))
        label, split, sensed = self._roles(whole)
        records, kept = self._chosen(whole, label)
        sensed = Sensing(records).usable(sensed)
        frame = blanked(self.frame, whole, {*sensed, label, split or label})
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

    def _hold_out(self, records: Records, label: str, random: np.random.Generator) -> Mask:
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

    def _records(self, random: np.random.Generator) -> Records:
        if self.path is not None and self.frame is not None:
            raise InputError("Give either world.path or world.frame, not both.")
        if self.frame is not None:
            return records_of(self.frame, self)
        if self.path is None:
            return frame_records(self._generate(random), Source("Generated data", "world", self))
        if self.path.is_dir():
            raise InputError(
                f"world.path: {self.path} is a folder. Give a table or an .npz file. "
                "`koinesim features` makes one from a folder of images."
            )
        if self.path.suffix.lower() == ".npz":
            return frame_records(_read_archive(self.path), Source(self.path.name, "world", self))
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

    def _roles(self, records: Records) -> tuple[str, str | None, list[str]]:
        """Which column holds the classes, which the split, and which are sensors."""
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
        return label, split, [name for name in columns if name not in claimed]

    def _chosen(self, records: Records, label: str) -> tuple[Records, Mask]:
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
        kept: Mask = labels.is_in(self.only).to_numpy()
        return replace(records, cells=records.cells.filter(kept), lines=records.lines[kept]), kept


def _one_of_each(source: str, classes: list[NDArray[np.intp]], size: int, by_share: bool) -> Divide:
    """Scenes of one entity from each of `size` classes."""

    def divide(split: SplitName, rows: NDArray[np.intp], training: Mask) -> Scenes | str:
        playing = np.isin(np.arange(len(training)), rows)
        present = [these[playing[these]] for these in classes if playing[these].any()]
        if len(present) >= size:
            return ClassScenes(present, size)
        few = f"{len(present)} of the {len(classes)} classes, too few for world.candidates = {size}"
        return shortage(source, split, by_share, few)

    return divide


def rows_by_class(labels: pl.Series) -> dict[str, NDArray[np.intp]]:
    """The rows of each class, with the classes in the order of their first rows."""
    numbered = labels.to_frame("class").with_row_index("row")
    groups = numbered.group_by("class", maintain_order=True).agg("row")
    return {name: rows.to_numpy() for name, rows in zip(*groups, strict=True)}


def _likely_labels(columns: Sequence[str]) -> list[str]:
    """The columns whose names say that they hold classes."""
    by_case = {name.lower(): name for name in reversed(columns)}
    # Beside an `x`, `y` is a coordinate.
    names = [name for name in LABEL_NAMES if name != "y" or "x" not in by_case]
    return [by_case[name] for name in names if name in by_case]


def _read_archive(path: Path) -> pl.DataFrame:
    """Return one column per feature, then `class`, and `split` if the file has one."""
    check_file(path, "world")
    try:
        with ZipFile(path) as archive:
            arrays = _arrays(archive, path.name)
    except InputError:
        raise
    except (BadZipFile, OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"world.path: cannot read {path} as a NumPy archive: {error}") from error
    features = arrays["features"]
    if features.dtype.kind not in "fiub":
        raise InputError(f"{path.name}: `features` must be numbers, not {features.dtype}.")
    values = features.reshape(len(features), -1).astype(np.float64, order="F")
    columns = [f"feature_{number + 1}" for number in range(values.shape[1])]
    frame = pl.DataFrame(values, columns, orient="row")
    labels = _per_row(arrays, "labels", path.name)
    if "class_names" in arrays and labels.dtype.is_numeric():
        names = pl.Series(arrays["class_names"].astype(str).ravel())
        if not labels.is_in(pl.Series(np.arange(len(names))).cast(labels.dtype).implode()).all():
            raise InputError(
                f"{path.name}: `labels` must be whole numbers from 0 to {len(names) - 1}, one for "
                "each of the `class_names`."
            )
        labels = names.gather(labels.cast(pl.Int64))
    split = [_per_row(arrays, "split", path.name)] if "split" in arrays else []
    return frame.with_columns(labels.alias("class"), *split)


def _arrays(archive: ZipFile, source: str) -> dict[str, NDArray[Any]]:
    stems = {Path(member).stem.lower(): member for member in archive.namelist()}
    members = {ALIASES[stem]: stems[stem] for stem in stems if stem in ALIASES} | stems
    if "features" not in members or "labels" not in members:
        raise InputError(
            f"{source} must hold the arrays `features` and `labels`, and has: {', '.join(stems)}. "
            "Save it with numpy.savez(path, features=..., labels=...)."
        )
    arrays = {}
    for name in (name for name in ARRAYS if name in members):
        with archive.open(members[name]) as file:
            first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            if dtype.hasobject:
                raise InputError(
                    f"{source}: `{name}` holds Python objects, and loading those could run code. "
                    "Save it as numbers or text, with `.astype(str)` for instance."
                )
            if not shape or 0 in shape:
                raise InputError(f"{source}: `{name}` has the shape {shape}, so it holds no rows.")
            check_size(source, shape[0], math.prod(shape[1:]), "Save a part of it.")
            file.seek(0)
            arrays[name] = npy.read_array(file, allow_pickle=False)
    return arrays


def _per_row(arrays: dict[str, NDArray[Any]], name: str, source: str) -> pl.Series:
    values, rows = arrays[name], len(arrays["features"])
    if values.size != rows:
        raise InputError(
            f"{source}: `{name}` has the shape {values.shape}. It needs one value for each of the "
            f"{rows:,} rows of `features`."
        )
    return pl.Series(name, values.ravel().astype(np.float64 if values.dtype.kind in "fiu" else str))
