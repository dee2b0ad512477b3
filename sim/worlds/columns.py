"""Which columns of a table become sensors, of which kind, and why the others do not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from sim.core.arrays import Mask
from sim.errors import InputError, counted, listing, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records, read_table

MAX_SENSORS = 10_000
MAX_READINGS = 250_000_000
"""Entities times sensors."""
MAX_CATEGORIES = 1_000
"""In one sensor."""
MAX_CATEGORIES_IN_ALL = 20_000

TRAIN = ("train", "training")
TEST = ("test", "testing", "val", "valid", "validation", "dev")
UNSENSED = {"dates": "dates or times", "other": "neither numbers nor text"}


def _as_names(names: Any) -> Any:
    names = [names] if isinstance(names, str | int) else names
    if not isinstance(names, list | tuple):
        return names
    return [str(name) if type(name) is int else name for name in names]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


def check_size(source: str, entities: int, sensors: int, fix: str) -> None:
    """Refuse a world that is too large. `fix` tells the user how to make it smaller."""
    refuse_above(MAX_SENSORS, sensors, source, "sensors", fix)
    refuse_above(MAX_READINGS, entities * sensors, source, f"readings in {entities:,} rows", fix)


def refuse_above(limit: int, count: int, source: str, things: str, fix: str) -> None:
    """Refuse a source that has more of these things than the limit."""
    if count > limit:
        raise InputError(f"{source} has {count:,} {things}, and the limit is {limit:,}. {fix}")


def records_of(path: Path | None, frame: pl.DataFrame | None, layout: Layout) -> Records:
    """Read a world's `path` or its `frame`."""
    if frame is not None and path is None:
        return frame_records(frame, Source("world.frame", "world", layout))
    if path is None or frame is not None:
        raise InputError("Give either world.path or world.frame, not both.")
    return read_table(path, layout)


def find(records: Records, setting: str, names: Sequence[str] | str | bool | None) -> list[str]:
    """Look up the columns that a setting names, whatever their letter case if that is clear."""
    if not names or isinstance(names, bool):
        return []
    columns, by_case = records.cells.columns, defaultdict(list)
    for column in columns:
        by_case[column.casefold()].append(column)
    found = []
    for given in _as_names(names):
        name = " ".join(normalize("NFC", given).split())
        if name not in (alike := by_case[name.casefold()]) and len(alike) != 1:
            problem = f"{records.source.name} has no column {given!r}"
            raise InputError(f"world.{setting}: {problem}. {suggest(name, columns)}")
        found.append(name if name in alike else alike[0])
    return list(dict.fromkeys(found))


class Sensing:
    """Turns columns into readings, and keeps an account of it for the user."""

    def __init__(
        self, records: Records, categories: Iterable[str] = (), numbers: Iterable[str] = ()
    ) -> None:
        self.records = records
        self._chosen = dict.fromkeys(categories, "text") | dict.fromkeys(numbers, "numbers")
        """The kinds that the user gave to columns."""
        self._left_out: dict[str, list[str]] = defaultdict(list)
        """Columns by the reason that they are no sensors."""
        self._doubts: list[str] = []

    def readings(self, columns: Sequence[str]) -> pl.DataFrame:
        """Read those of these columns that can be sensors."""
        name, fix = self.records.source.name, "Choose fewer with world.columns or world.drop."
        check_size(name, self.records.cells.height, len(columns), fix)
        sensors = [sensor for column in columns if (sensor := self._sensor(column)) is not None]
        if not sensors:
            raise InputError(
                " ".join([f"{name} has no column that can be a sensor.", *_lines(self._left_out)])
                + " Check world.columns, world.drop, world.labels and world.separator."
            )
        categories = sum(s.drop_nulls().n_unique() for s in sensors if s.dtype == pl.String)
        refuse_above(MAX_CATEGORIES_IN_ALL, categories, name, "categories in all", fix)
        return pl.DataFrame(sensors)

    def training(self, column: str) -> Mask:
        """Say for each row whether its cell in this column puts it in the training split."""
        cells = self.records.required(column).str.to_lowercase()
        fix = "Write train or test in each row, or choose another column with world.split."
        wrong = ~cells.is_in([*TRAIN, *TEST])
        self.records.refuse(wrong, f"in the column {column!r} names no split. {fix}", cells)
        return cells.is_in(TRAIN).to_numpy()

    def blanked(
        self, frame: pl.DataFrame, sensed: Iterable[str], others: Iterable[str]
    ) -> pl.DataFrame:
        """The frame behind these records, with only the names left of columns that are not used.

        Of those offered to be `sensed`, that means names or dates, say, and never numbers.
        """
        types = self.records.cells.schema
        used = {c for c in sensed if types[c].is_numeric() or self._sensor(c) is not None}
        used.update(others)
        names = zip(frame.columns, types, strict=True)
        return frame.with_columns(pl.lit(None).alias(own) for own, c in names if c not in used)

    def notices(self, readings: pl.DataFrame, ranked: Collection[str] = ()) -> list[str]:
        """Say which sensors there are, and what was left out or looks doubtful."""
        numeric, textual = readings.select(pl.col(pl.Float64)), readings.select(pl.col(pl.String))
        categories = [f"{sensor.name} ({sensor.drop_nulls().n_unique()})" for sensor in textual]
        gaps = [f"{s.name} ({s.null_count():,})" for s in readings if s.has_nulls()]
        sensors = {
            counted(numeric.width, "numeric sensor"): numeric.columns,
            "Scaled by rank": [name for name in numeric.columns if name in ranked],
            counted(textual.width, "categorical sensor"): categories,
            "Gaps": gaps,
        }
        lines = _lines(sensors)
        if squeezed := [s.name for s in numeric if s.name not in ranked and _squeezed(s)]:
            lines.append(
                f"Extreme values squeeze most readings into 1% of the range: {listing(squeezed)}. "
                "Codes for a gap, such as -999, go in world.missing. A table can scale heavy tails "
                "with world.rank."
            )
        if len(gaps) == readings.width:
            blank = np.logical_and.reduce([sensor.is_null().to_numpy() for sensor in readings])
            if blank.any():
                lines.append(
                    f"No sensor reads anything in {counted(blank.sum(), 'row')}, which no word can "
                    f"pick out. The first is at {self.records.at(blank.argmax())}."
                )
        return lines + _lines(self._left_out) + self._doubts

    def _sensor(self, column: str) -> pl.Series | None:
        records, chosen = self.records, column in self._chosen
        kind = self._chosen.get(column) or records.kind(column)
        if not (why_not := UNSENSED.get(kind)):
            fix = "If the column holds categories, list it under world.categories." * (not chosen)
            values = records.numbers(column, fix) if kind == "numbers" else records.text(column)
            check = self._check_numbers if kind == "numbers" else self._check_categories
            if values.min() == values.max():
                why_not = "constant" if values.count() else "empty"
            elif not (why_not := check(values, chosen)):
                return values
        self._left_out[f"Left out as {why_not}"].append(column)
        return None

    def _check_numbers(self, values: pl.Series, chosen: bool) -> str | None:
        """Note what is doubtful, and return any reason to leave the column out."""
        name, records = values.name, self.records
        counts_rows = values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
        counts_rows = counts_rows and (values.diff() == 1).sum() == len(values) - 1
        if not chosen and name in records.unnamed and name == records.cells.columns[0]:
            whole = (values == values.floor()).all() and values.n_unique() == len(values)
            # Under a header, a column without a name is an index even if rows were shuffled.
            if counts_rows or (whole and records.named):
                return "an unnamed index"
        if not chosen and counts_rows and len(values) > 10:
            self._doubts.append(
                f"The sensor {name} only counts the rows. To leave it out, use world.drop."
            )
        return None

    def _check_categories(self, values: pl.Series, chosen: bool) -> str | None:
        """Note what is doubtful, and return any reason to leave the column out."""
        name, distinct = values.name, values.drop_nulls().unique(maintain_order=True)
        if not chosen and len(distinct) == values.count() > 2:
            return "text that is unique to each row"
        if not chosen and len(distinct) > max(20, 0.9 * values.count()):
            return "text that is unique to almost every row"
        column = f"{self.records.source.name}: the column {name!r}"
        fix = "List it under world.labels or world.drop."
        refuse_above(MAX_CATEGORIES, len(distinct), column, "categories", fix)
        folded = distinct.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s._]", "")
        alike = distinct.filter(folded.is_duplicated()).to_list()
        if any(len(category) > 1 for category in alike):
            self._doubts.append(
                f"In {name}, these categories look alike but are kept apart: {listing(alike)}."
            )
        if not chosen and distinct.cast(pl.Float64, strict=False).is_finite().any():
            self._doubts.append(
                f"{name} holds some numbers but more words, so it is read as categories. To make "
                "it numeric, list it under world.numbers and its words under world.missing."
            )
        return None


def _lines(lists: dict[str, list[str]]) -> list[str]:
    return [f"{what}: {listing(names)}." for what, names in lists.items() if names]


def _squeezed(values: pl.Series) -> bool:
    """Whether the middle 80% of the readings differ, but by under 1% of the whole range."""
    known = values.drop_nulls().to_numpy() / 2  # Halved, so that no difference overflows.
    sample = np.sort(known[:: len(known) // 1000 + 1])
    tenth = len(sample) // 10
    return bool(0 < sample[-1 - tenth] - sample[tenth] < 0.01 * (known.max() - known.min()))
