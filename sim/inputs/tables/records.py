"""A file's rows under the names of its columns, and numbers as people write them in a column.

Those may have decimal commas, grouped thousands or a unit.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.tables.files import Source

CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:z|utc|gmt)?(?:(?P<zone_hour>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)"
)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = (
    rf"(?:{WEEKDAY}\W+)?(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}"
    rf"|(?:{DAY}\W*{MONTH}\W*|{MONTH}\W+{DAY}\W+)\d{{2,4}}|\d{{4}}\W{MONTH}\W\d\d?)"
)
WHEN = rf"(?i)^(?:{DATE}(?:[T\s,_]+\d\d?:.*)?|{MONTH}\W+(?:19|20)\d\d|\d{{4}}-[01]\d|{CLOCK})$"
CODE = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
"""A number that can stand for a missing value."""

Mark = Literal[".", ","]

SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
NO_NUMBER = rf"(?i)^(?:n/?a|[+-]?nan|null|none|<na>|\?|\.|[-–—]+|{SPREADSHEET_ERROR})$"
"""What stands for a missing value among numbers, although elsewhere it may be a category."""

UNIT = r"\s*(?:[%€$£¥°]|[^\W\d])[^\d\s]{0,9}[23]?"
CURRENCY = r"[€$£¥]\s*"
_DIGITS = r"[+\-−]?(?:\d+(?:[.,]\d+|[ '\u2019\u00a0\u202f]\d{3})*[.,]?|[.,]\d+)(?:[eE][+-]?\d+)?"
_NUMBER = re.compile(rf"(?:{CURRENCY})?{_DIGITS}(?:\s*[%€$£¥])?|(?i:[+-]?inf(?:inity)?)")
PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__|__UNNAMED__\d+")
"""What pandas and others call a column without a name."""
PATTERN = re.compile(r"\*|\^.*\$")
"""Names that polars takes for a selection of columns."""


@dataclass(frozen=True)
class Records:
    """The rows of a file, without its titles, comments and blank lines."""

    cells: pl.DataFrame
    """Text is stripped, and null where empty. Parquet files and frames keep their other types."""
    lines: NDArray[np.int64]
    """Per row: its line in the file, from 1."""
    source: Source
    unnamed: frozenset[str] = frozenset()
    """The columns that the file gave no name."""
    _cache: dict[str, tuple[pl.Series, NDArray[np.intp]]] = field(default_factory=dict, init=False)

    @property
    def notices(self) -> list[str]:
        """How the file was read."""
        return self.source.notices

    @property
    def named(self) -> bool:
        """Whether the file has a header."""
        return len(self.unnamed) < self.cells.width

    def at(self, row: int | np.integer) -> str:
        """Name the line of the file that holds a row, to begin a message with."""
        return self.source.at(self.lines[row])

    def refuse(self, wrong: pl.Series, problem: str, cells: pl.Series | None = None) -> None:
        """Name the line of the first wrong row, if there is one, and quote its cell of `cells`."""
        if wrong.any():
            row = wrong.arg_true()[0]
            cell = "" if cells is None else f"{cells[row]!r} "
            raise InputError(f"{self.at(row)}: {cell}{problem}")

    def required(self, column: str, fix: str = "remove the row") -> pl.Series:
        """A column as text, in which every row must have a cell."""
        cells = self.as_text(column)
        cut = f"if the row was cut wrongly, set {self.source.section}.separator"
        self.refuse(cells.is_null(), f"{column!r} is empty. Fill the cell or {fix}; {cut}.")
        return cells

    def text(self, column: str) -> pl.Series:
        """A column as categories, null where the value is missing."""
        cells = self._without_gaps(self.as_text(column))
        lower = cells.drop_nulls().head(100).str.to_lowercase()
        return cells.str.to_lowercase() if lower.is_in(["true", "false"]).all() else cells

    def numbers(self, column: str, fix: str = "") -> pl.Series:
        """A column as finite numbers, null where the value is missing. A word is refused."""
        values, words = self._parsed(column)
        if len(words):
            row, section = words[0], self.source.section
            word = self.as_text(column)[int(row)]
            listed = ", ".join(f'"{cell}"' for cell in (*self.source.layout.missing, word))
            others = f" Nor are {len(words) - 1:,} later cells." if len(words) > 1 else ""
            above = f" If this row is no data, set {section}.header or {section}.skip."
            raise InputError(
                f"{self.at(row)}: {word!r} in the column {column!r} is not a number.{others} "
                f"Correct it, or if it marks a missing value set {section}.missing = [{listed}]."
                f"{above * int(row < 2)}{fix and ' '}{fix}"
            )
        return values

    def kind(self, column: str) -> str:
        """What a column mostly holds: `numbers`, `text`, `dates` or `other`."""
        dtype = self.cells[column].dtype
        if dtype.is_numeric() or dtype in (pl.Duration, pl.Null):
            return "numbers"
        if dtype.is_temporal():
            return "dates"
        if dtype != pl.String:
            return "text" if dtype in (pl.Boolean, pl.Categorical, pl.Enum) else "other"
        values, words = self._parsed(column)
        if not len(words) or (values.count() and values.count() >= len(words)):
            return "numbers"
        dated = self.text(column).drop_nulls().str.contains(WHEN)
        return "dates" if 2 * dated.sum() > len(dated) else "text"

    def as_text(self, column: str) -> pl.Series:
        """A column as text, whatever its type. Only empty cells are null."""
        cells = self.cells[column]
        if cells.dtype == pl.String:
            return cells
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(
                f"{self.source.name}: the column {column!r} holds {cells.dtype}, which is neither "
                "numbers nor text. Convert it or leave it out."
            )
        text = tidy(cells.cast(pl.String))
        return text.str.strip_suffix(".0") if cells.dtype.is_float() else text

    def _without_gaps(self, cells: pl.Series) -> pl.Series:
        return cells.replace(list(dict.fromkeys(self.source.layout.missing)), None)

    def _parsed(self, column: str) -> tuple[pl.Series, NDArray[np.intp]]:
        """The numbers of a column, and the rows that hold a word instead."""
        if column not in self._cache:
            cells, words = self.cells[column], np.empty(0, np.intp)
            if cells.dtype == pl.Duration:
                cells = cells.dt.total_microseconds() / 1e6
            elif not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
                cells, words = self._parse(self.as_text(column))
            values = cells.cast(pl.Float64).to_numpy()
            codes = [float(gap) for gap in self.source.layout.missing if CODE.fullmatch(gap)]
            if (gaps := ~np.isfinite(values) | np.isin(values, codes)).any():
                values = np.where(gaps, np.nan, values)
            self._cache[column] = pl.Series(column, values, nan_to_null=True), words
        return self._cache[column]

    def _parse(self, cells: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
        values = cells.cast(pl.Float64, strict=False)
        # Among decimal commas, `1.234` may be a thousand.
        grouped = self._usual_decimal == "," and cells.str.contains(".", literal=True).any()
        if values.count() == cells.count() and not grouped:
            return values, np.empty(0, np.intp)
        cells = self._without_gaps(cells)
        cells = cells.set(cells.str.contains(NO_NUMBER).fill_null(False), None)
        if cells.str.contains(r"\d").any():
            cells = _plain(cells)
            values = _with_mark(cells, self._decimal(cells))
        return values, np.flatnonzero((values.is_null() & cells.is_not_null()).to_numpy())

    def _decimal(self, cells: pl.Series) -> Mark:
        if mark := self.source.layout.decimal or _evidence(cells) or self._usual_decimal:
            return mark
        doubt = f"in the column {cells.name!r} has a comma that could be decimal or group thousands"
        fix = f'Set {self.source.section}.decimal to "," or ".".'
        self.refuse(cells.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$"), f"{doubt}. {fix}", cells)
        return "."

    @cached_property
    def _usual_decimal(self) -> Mark | None:
        """The decimal mark of the file as a whole: as set, or from cells spread over it."""
        text = [cells for cells in self.cells if cells.dtype == pl.String]
        step = max(1, self.cells.height // 500)
        spread = [cell for cells in text[:: len(text) // 50 + 1] for cell in cells[::step]]
        return self.source.layout.decimal or _evidence(pl.Series(spread, dtype=pl.String))


def frame_records(frame: pl.DataFrame, source: Source) -> Records:
    """Treat a frame like a file that was read: the same cells give the same result."""
    source.check_size(frame.height, frame.width)
    if frame.is_empty():
        raise InputError(f"{source} has no rows.")
    columns = [tidy(column) if column.dtype == pl.String else column for column in frame]
    return named_records(tidy(frame.columns).to_list(), columns, np.arange(len(frame)) + 1, source)


def named_records(
    header: Sequence[str | None], columns: list[pl.Series], lines: NDArray[np.int64], source: Source
) -> Records:
    """Give each column a name of its own."""
    named: dict[str, pl.Series] = {}
    taken, unnamed = set(header), set()
    for number, (cell, column) in enumerate(zip(header, columns, strict=True), 1):
        given = None if cell is None or PLACEHOLDER.fullmatch(cell) else " ".join(cell.split())
        wanted = given or f"column_{number}"
        name = wanted = f"{wanted}_" if PATTERN.fullmatch(wanted) else wanted
        copy = 1
        while name in named or (name != given and name in taken):
            copy += 1
            name = f"{wanted}_{copy}"
        named[name] = column
        if not given:
            unnamed.add(name)
        elif wanted != given:
            source.note(f"{given!r} reads as a pattern, so it is now {name!r}.")
        elif name != given:
            source.note(f"another column named {given!r} is now {name!r}.")
    return Records(pl.DataFrame(named), lines, source, frozenset(unnamed))


def tidy(texts: pl.Series | Sequence[str]) -> pl.Series:
    """Strip stray spaces, spell accents and spaces one way, and make empty cells null."""
    cell = pl.first().str.strip_chars()
    cells = pl.Series(texts, dtype=pl.String).to_frame().select(pl.when(cell != "").then(cell))
    if not (stripped := cells.to_series()).str.contains(r"[^\x00-\x7f]").any():
        return stripped
    return stripped.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def is_number(cell: str) -> bool:
    """Whether a cell could be a number under some decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str | None, missing: Collection[str]) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not (cell is None or cell in missing or re.match(NO_NUMBER, cell) or is_number(cell))


def is_bare(cell: str) -> bool:
    """Whether a cell is a number without a unit or currency sign."""
    return re.fullmatch(_DIGITS, cell) is not None


def _plain(cells: pl.Series) -> pl.Series:
    """Use plain digits and signs, and take off a unit that every number carries."""
    cells = cells.str.normalize("NFKC").str.replace_all("−", "-", literal=True)
    digits = cells.filter(cells.str.contains(r"\d"))
    if money := re.fullmatch(rf"-?({CURRENCY}){_DIGITS}", digits[0]):
        unit, kept = rf"^(-?){pl.escape_regex(money[1].strip())}\s*", "${1}"
    elif not is_bare(digits[0]) and (measure := re.fullmatch(rf"{_DIGITS}({UNIT})", digits[0])):
        unit, kept = rf"\s*{pl.escape_regex(measure[1].strip())}$", ""
    else:
        return cells
    return cells.str.replace(unit, kept) if digits.str.contains(unit).all() else cells


def _with_mark(cells: pl.Series, mark: Mark) -> pl.Series:
    """Read the cells that are numbers under this decimal mark. The others become null."""
    other = "," if mark == "." else "."
    grouping = rf"[{other} '\u2019]"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:[{mark}]\d*)?$"
    cell = pl.first()
    number = (
        pl.when(cell.str.contains(grouped))
        .then(cell.str.replace_all(grouping, ""))
        .when(~cell.str.contains(other, literal=True))
        .then(cell)
        .str.replace(",", ".", literal=True)
    )
    return cells.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()


def _evidence(cells: pl.Series) -> Mark | None:
    """The decimal mark under which more of the cells are numbers, unless they tie."""
    by_point, by_comma = (_with_mark(cells, mark).count() for mark in (".", ","))
    return None if by_point == by_comma else "." if by_point > by_comma else ","
