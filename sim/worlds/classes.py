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

from sim.core.arrays import Floats, Indices, Mask
from sim.errors import InputError, listing, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records
from sim.worlds.columns import (
    MAX_CATEGORIES,
    MAX_SENSORS,
    Names,
    Sensing,
    check_size,
    find,
    records_of,
)
from sim.worlds.scenes import MAX_SCENE_SIZE, ClassScenes, Scenes, shortage
from sim.worlds.world import Entities, World, hold_out, redivided, split_sizes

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

        def divide(name: str, members: Indices, training: Mask) -> Scenes | str:
            playing, size = np.isin(np.arange(len(training)), members), self.candidates
            present = [these[playing[these]] for these in rows.values() if playing[these].any()]
            if len(present) >= size:
                return ClassScenes(present, size)
            few = f"{len(present)} of the {len(rows)} classes, too few for world.candidates"
            return shortage(source, name, not split, f"{few} = {size}")

        sensing = Sensing(records)
        readings = sensing.readings(sensed)
        training = sensing.training(split) if split else self._split(whole, label, random)[kept]
        entities = Entities(readings, labels.to_frame(), {}, {}, training, source=source)
        entities = redivided(replace(entities, divide=divide), training)
        sizes = split_sizes(training, "row", ", by its own split" if split else "")
        summary = f"{source}: {sizes} in {len(rows):,} classes: {listing(list(rows))}."
        notices = [summary, *entities.notices, *records.notices]
        tested = ~training & (entities.tests_seen | ~np.asarray(entities.seen))
        for name, members in ("train", training), ("test", tested):
            lost = sorted(set(rows) - set(labels.filter(members).unique()))
            if lost and name in entities.scenes:
                notices.append(f"Classes with no row in the {name} split: {listing(lost)}.")
        notices += sensing.notices(readings)
        return replace(entities, notices=tuple(notices), split_is_given=bool(split))

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frame without the values of unused columns, or the features of unused classes."""
        if self.frame is None:
            return {}
        whole = records_of(self.path, self.frame, self)
        label, split, sensed = self._roles(whole)
        records, kept = self._chosen(whole, label)
        frame = Sensing(records).blanked(self.frame, sensed, [label, split or label])
        if not kept.all():
            # The other rows keep their place and class, on which the split of these depends.
            features = set(sensed) - set(_likely_labels(whole.cells.columns))
            numbers = [n for n, name in enumerate(whole.cells.columns) if name in features]
            frame = frame.with_columns(pl.when(pl.Series(kept)).then(pl.nth(numbers)))
        return {"frame": frame}

    def _split(self, records: Records, label: str, random: np.random.Generator) -> Mask:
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
        path = self.path
        if path is None and self.frame is None:
            return frame_records(self._generate(random), Source("Generated data", "world", self))
        if path and path.is_dir():
            raise InputError(
                f"world.path: {path} is a folder. Give a table or an .npz file. "
                "`koinesim features` makes one from a folder of images."
            )
        if path and path.suffix.lower() == ".npz" and self.frame is None:
            return frame_records(_read_archive(path), Source(path.name, "world", self))
        return records_of(path, self.frame, self)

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
        return _features(vectors).with_columns(names.gather(which))

    def _roles(self, records: Records) -> tuple[str, str | None, list[str]]:
        """Which column holds the classes, which the split, and which are sensors."""
        dropped = set(find(records, "drop", self.drop))
        columns = [name for name in records.cells.columns if name not in dropped]
        likely = find(records, "label", self.label) or _likely_labels(columns)
        if len(likely) != 1:
            raise InputError(
                f"Set world.label to the column of {records.source.name} that holds the classes: "
                f"{listing(likely or columns, 30)}."
            )
        splits = find(records, "split", self.split) or [c for c in columns if c.lower() == "split"]
        label, split = likely[0], splits[0] if splits else None
        return label, split, [name for name in columns if name not in (label, split)]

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


def rows_by_class(labels: pl.Series) -> dict[str, Indices]:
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


def _features(vectors: Floats) -> pl.DataFrame:
    names = [f"feature_{number + 1}" for number in range(vectors.shape[1])]
    return pl.DataFrame(vectors, names, orient="row")


def _read_archive(path: Path) -> pl.DataFrame:
    """Return one column per feature, then `class`, and `split` if the file has one."""
    try:
        with ZipFile(path) as archive:
            arrays = _arrays(archive, path.name)
    except InputError:
        raise
    except (BadZipFile, OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"world.path: cannot read {path} as a NumPy archive: {error}") from error
    features, class_names = arrays.pop("features"), arrays.pop("class_names", None)
    if features.dtype.kind not in "fiub":
        raise InputError(f"{path.name}: `features` must be numbers, not {features.dtype}.")
    frame = _features(features.reshape(len(features), -1).astype(np.float64, order="F"))
    for name, values in arrays.items():
        if values.size != len(features):
            raise InputError(
                f"{path.name}: `{name}` has the shape {values.shape}. It needs one value for each "
                f"of the {len(features):,} rows of `features`."
            )
        cells = values.ravel().astype(np.float64 if values.dtype.kind in "fiu" else str)
        if name == "labels" and class_names is not None and cells.dtype == np.float64:
            if not np.isin(cells, np.arange(class_names.size)).all():
                raise InputError(
                    f"{path.name}: `labels` must be whole numbers from 0 to "
                    f"{class_names.size - 1}, one for each of the `class_names`."
                )
            cells = class_names.astype(str).take(cells.astype(np.intp))
        frame = frame.with_columns(pl.Series(name, cells))
    return frame.rename({"labels": "class"})


def _arrays(archive: ZipFile, source: str) -> dict[str, NDArray[Any]]:
    """Read those of `ARRAYS` that an archive has, each once its header has passed the checks."""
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
