"""Objects that are combinations of attribute values, some of which are held out."""

from math import prod
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from sim.core.arrays import Indices, Mask
from sim.errors import InputError, counted, listing
from sim.inputs.tables import Layout
from sim.worlds.columns import MAX_CATEGORIES, Names, find, records_of
from sim.worlds.scenes import MAX_SCENE_SIZE, NewTopicScenes, RandomScenes, Scenes
from sim.worlds.world import Entities, World, divided, split_sizes

MAX_OBJECTS = 1_000_000
Values = Annotated[int, Field(ge=2, le=MAX_CATEGORIES)]


class Attributes(World, Layout):
    """Every combination of some attributes' values. The test's topics are combinations never seen.

    Each attribute is a categorical sensor, and a label for `compositionality()`.

    Example:
        Attributes(attributes=4, values=5, candidates=5)
    """

    kind: ClassVar[str] = "attributes"

    attributes: int = Field(default=4, ge=1, le=19)
    """The number of attributes, if `values` is one number."""
    values: Values | tuple[Values, ...] = 5
    """The number of values of each attribute, or a list with one number for each, as in [8, 4]."""
    candidates: int = Field(default=5, ge=2, le=MAX_SCENE_SIZE)
    """The number of objects in a scene."""
    test_share: float = Field(default=0.2, ge=0, lt=1)
    """The share of the objects that is held out. Every single value still occurs in training."""
    path: Path | None = None
    """A table of your own objects, with a column for each attribute, in place of generated ones."""
    frame: pl.DataFrame | None = None
    """A polars frame, in place of that file."""
    drop: Names = ()
    """Columns of that table to ignore."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self._counts:
            raise InputError("`values` needs a number for each attribute, as in [8, 4]")
        default = Attributes.model_fields["attributes"].default
        if self.attributes not in (len(self._counts), default):
            raise InputError(
                f"`values` lists {counted(len(self._counts), 'attribute')}, but `attributes` is "
                f"{self.attributes}. Leave `attributes` out"
            )
        if (objects := prod(self._counts)) > MAX_OBJECTS:
            raise InputError(
                f"that makes {objects:,} objects, and the limit is {MAX_OBJECTS:,}. "
                "Lower `attributes` or `values`"
            )
        return self

    @property
    def _counts(self) -> tuple[int, ...]:
        return (self.values,) * self.attributes if isinstance(self.values, int) else self.values

    def load(self, random: np.random.Generator) -> Entities:
        """Make or read the objects, and hold some out with `random`."""
        generated = self.path is None and self.frame is None
        objects, notices = (self._generated(), []) if generated else self._read()
        order = random.permutation(objects.height)
        # The first object to show a value is never held out.
        needed = objects[order].select(pl.any_horizontal(pl.all().is_first_distinct())).to_series()
        spare = random.permutation(order[~needed.to_numpy()])
        training = np.ones(objects.height, np.bool_)
        training[spare[: round(objects.height * self.test_share)]] = False
        sizes = split_sizes(training, "object")
        lines = f"{sizes} with the attributes {listing(objects.columns)}.", *notices
        entities = Entities(objects, objects, {}, {}, training, notices=lines, divide=self._divide)
        return divided(entities, self._divide)

    def _divide(self, split: str, rows: Indices, training: Mask) -> Scenes | str:
        size = self.candidates
        if training.sum() < size:
            return (
                f"The world has {counted(training.sum(), 'object')} for training, too few for "
                f"world.candidates = {size}. Lower that or world.test_share, or add values."
            )
        if split == "train":
            return RandomScenes(rows, size, size)
        if len(rows):
            return NewTopicScenes(rows, len(training), size, size)
        return (
            "No object is held out. Raise world.test_share, use at least two attributes, or skip "
            "the test with test_games = 0."
        )

    def _generated(self) -> pl.DataFrame:
        """Attributes are a, b, c and so on, and the values of `a` are a1, a2 and so on."""
        columns = []
        for number, codes in enumerate(np.indices(self._counts)):
            name, count = chr(ord("a") + number), self._counts[number]
            values = [f"{name}{value + 1:0{len(str(count))}}" for value in range(count)]
            columns.append(pl.Series(name, values).gather(codes.ravel()))
        return pl.DataFrame(columns)

    def _read(self) -> tuple[pl.DataFrame, list[str]]:
        records = records_of(self.path, self.frame, self)
        dropped, source = find(records, "drop", self.drop), records.source.name
        rows = pl.DataFrame(records.required(c) for c in records.cells.columns if c not in dropped)
        if not rows.width:
            raise InputError(f"world.drop leaves {source} no column.")
        objects = rows.unique(maintain_order=True)
        for column in objects:
            count = column.n_unique()
            if count > MAX_CATEGORIES or (count == objects.height > 1 and objects.width > 1):
                raise InputError(
                    f"The column {column.name!r} of {source} has {count:,} values in "
                    f"{objects.height:,} objects, so it is no attribute. Put it in world.drop."
                )
        repeats = rows.height - objects.height
        notes = [f"Left out {counted(repeats, 'repeated row')} of {source}."] if repeats else []
        return objects, [*records.notices, *notes]
