"""Which columns of a table become sensors, of which kind, and why the others do not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BeforeValidator

from sim.errors import InputError, counted, listing, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records, read_table
from sim.worlds.limits import MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL, check_size

TRAIN = ("train", "training")
TEST = ("test", "testing", "val", "valid", "validation", "dev")
UNSENSED = {"dates": "dates or times", "other": "neither numbers nor text"}


def _as_names(names: Any) -> Any:
    names = [names] if isinstance(names, str | int) else names
    if not isinstance(names, list | tuple):
        return names
    return [str(name) if type(name) is int else name for name in names]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


def records_of(given: Path | pl.DataFrame | None, layout: Layout) -> Records:
    """Read a world's `path` or its `frame`, one of which is given."""
    if isinstance(given, pl.DataFrame):
        return frame_records(given, Source("world.frame", "world", layout))
    assert given is not None
    return read_table(given, layout)


def find(records: Records, setting: str, names: Iterable[str]) -> list[str]:
    """Look up the columns that a setting names, whatever their letter case if that is clear."""
    columns = records.cells.columns
    exact, by_case = set(columns), defaultdict(list)
    for column in columns:
        by_case[column.casefold()].append(column)
    found = []
    for given in names:
        name = " ".join(normalize("NFC", given).split())
        matches = [name] if name in exact else by_case[name.casefold()]
        if len(matches) != 1:
            raise InputError(
                f"world.{setting}: {records.source.name} has no column {given!r}. "
                + suggest(name, columns)
            )
        found += matches
    return list(dict.fromkeys(found))


def read_split(records: Records, column: str) -> NDArray[np.bool_]:
    """Say for each row whether its cell puts it in the training split."""
    cells = records.required(column).str.to_lowercase()
    fix = "Write train or test in each row, or choose another column with world.split."
    wrong = ~cells.is_in([*TRAIN, *TEST])
    records.refuse(wrong, f"in the column {column!r} names no split. {fix}", cells)
    return cells.is_in(TRAIN).to_numpy()


def blanked(frame: pl.DataFrame, records: Records, used: Collection[str]) -> pl.DataFrame:
    """The frame behind these records, with only the names left of the columns that are not used."""
    names = zip(frame.columns, records.cells.columns, strict=True)
    return frame.with_columns(
        pl.lit(None).alias(given) for given, name in names if name not in used
    )


@dataclass
class Sensing:
    """Turns columns into readings, and keeps an account of it for the user."""

    records: Records
    categories: Collection[str] = ()
    numbers: Collection[str] = ()
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Columns by the reason that they are no sensors."""
    doubts: list[str] = field(default_factory=list)

    def readings(self, columns: Sequence[str]) -> pl.DataFrame:
        """Read those of these columns that can be sensors."""
        name = self.records.source.name
        fix = "Choose fewer with world.columns or world.drop."
        check_size(name, self.records.cells.height, len(columns), fix)
        sensors = [sensor for column in columns if (sensor := self._sensor(column)) is not None]
        if not sensors:
            raise InputError(
                " ".join([f"{name} has no column that can be a sensor.", *self._reasons()])
                + " Check world.columns, world.drop, world.labels and world.separator."
            )
        categories = sum(s.drop_nulls().n_unique() for s in sensors if s.dtype == pl.String)
        if categories > MAX_CATEGORIES_IN_ALL:
            raise InputError(
                f"{name} has {categories:,} categories in all, and the limit is "
                f"{MAX_CATEGORIES_IN_ALL:,}. {fix}"
            )
        return pl.DataFrame(sensors)

    def usable(self, columns: Sequence[str]) -> list[str]:
        """Those of these columns that hold numbers or make a sensor: not names or dates, say."""
        types = self.records.cells.schema
        return [c for c in columns if types[c].is_numeric() or self._sensor(c) is not None]

    def notices(self, readings: pl.DataFrame, ranked: Collection[str] = ()) -> list[str]:
        """Say which sensors there are, and what was left out or looks doubtful."""
        numeric = [sensor.name for sensor in readings if sensor.dtype != pl.String]
        textual = [
            f"{sensor.name} ({sensor.drop_nulls().n_unique()})"
            for sensor in readings
            if sensor.dtype == pl.String
        ]
        gaps = [
            f"{sensor.name} ({sensor.null_count():,})" for sensor in readings if sensor.has_nulls()
        ]
        lines = {
            counted(len(numeric), "numeric sensor"): numeric,
            "Scaled by rank": [name for name in numeric if name in ranked],
            counted(len(textual), "categorical sensor"): textual,
            "Gaps": gaps,
        }
        understood = [f"{what}: {listing(names)}." for what, names in lines.items() if names]
        if squeezed := [n for n in numeric if n not in ranked and _squeezed(readings[n])]:
            understood.append(
                f"Extreme values squeeze most readings into 1% of the range: {listing(squeezed)}. "
                "Codes for a gap, such as -999, go in world.missing. A table can scale heavy tails "
                "with world.rank."
            )
        if len(gaps) == readings.width:
            blank = np.logical_and.reduce([sensor.is_null().to_numpy() for sensor in readings])
            if blank.any():
                understood.append(
                    f"No sensor reads anything in {counted(blank.sum(), 'row')}, which no word can "
                    f"pick out. The first is at {self.records.at(blank.argmax())}."
                )
        return understood + self._reasons() + self.doubts

    def _reasons(self) -> list[str]:
        return [f"Left out as {why}: {listing(names)}." for why, names in self.left_out.items()]

    def _sensor(self, column: str) -> pl.Series | None:
        records = self.records
        chosen = column in self.categories or column in self.numbers
        kind = "numbers" if column in self.numbers else "text" if chosen else records.kind(column)
        if not (why_not := UNSENSED.get(kind)):
            fix = "If the column holds categories, list it under world.categories." * (not chosen)
            values = records.numbers(column, fix) if kind == "numbers" else records.text(column)
            if not (why_not := self._useless(values, chosen)):
                self._check(values, chosen)
                return values
        self.left_out.setdefault(why_not, []).append(column)
        return None

    def _useless(self, values: pl.Series, chosen: bool) -> str | None:
        if not values.count():
            return "empty"
        if values.min() == values.max():
            return "constant"
        if chosen:
            return None
        if values.dtype == pl.String:
            distinct = values.drop_nulls().n_unique()
            if distinct == values.count() > 2:
                return "text that is unique to each row"
            if distinct > max(20, 0.9 * values.count()):
                return "text that is unique to almost every row"
        elif values.name in self.records.unnamed and values.name == self.records.cells.columns[0]:
            whole = (values == values.floor()).all() and values.n_unique() == len(values)
            # Under a header, a column without a name is an index even if rows were shuffled.
            if _counts_rows(values) or (whole and self.records.named):
                return "an unnamed index"
        return None

    def _check(self, values: pl.Series, chosen: bool) -> None:
        name = values.name
        if values.dtype != pl.String:
            if not chosen and len(values) > 10 and _counts_rows(values):
                self.doubts.append(
                    f"The sensor {name} only counts the rows. To leave it out, use world.drop."
                )
            return
        distinct = values.drop_nulls().unique(maintain_order=True)
        if len(distinct) > MAX_CATEGORIES:
            raise InputError(
                f"{self.records.source.name}: the column {name!r} has {len(distinct):,} "
                f"categories, and the limit is {MAX_CATEGORIES:,}. List it under world.labels or "
                "world.drop."
            )
        folded = distinct.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s._]", "")
        alike = distinct.filter(folded.is_duplicated())
        if (alike.str.len_chars() > 1).any():
            self.doubts.append(
                f"In {name}, these categories look alike but are kept apart: "
                f"{listing(alike.to_list())}."
            )
        if not chosen and distinct.cast(pl.Float64, strict=False).is_finite().any():
            self.doubts.append(
                f"{name} holds some numbers but more words, so it is read as categories. To make "
                "it numeric, list it under world.numbers and its words under world.missing."
            )


def _squeezed(values: pl.Series) -> bool:
    """Whether the middle 80% of the readings differ, but by under 1% of the whole range."""
    known = values.drop_nulls().to_numpy() / 2  # Halved, so that no difference overflows.
    sample = np.sort(known[:: len(known) // 1000 + 1])
    tenth = len(sample) // 10
    return bool(0 < sample[-1 - tenth] - sample[tenth] < 0.01 * (known.max() - known.min()))


def _counts_rows(values: pl.Series) -> bool:
    if values[0] not in (0, 1) or values[-1] != values[0] + len(values) - 1:
        return False
    return not values.has_nulls() and bool((values.diff().drop_nulls() == 1).all())
