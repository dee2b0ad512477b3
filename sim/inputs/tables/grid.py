"""A file's cells before it is known which rows are the title, the header and the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.file_layout import Layout
from sim.errors import InputError, listing, suggest

MAX_CELLS = 300_000_000
MAX_COLUMNS = 20_000


@dataclass
class Source:
    """A file or a frame: what messages call it and its settings, and how it is laid out."""

    name: str
    section: str
    """The part of the scenario that holds its settings, such as `world`."""
    layout: Layout = field(default_factory=Layout)
    unit: str = "row"
    max_rows: int = MAX_CELLS
    """The most rows that may stand under a header."""

    def at(self, line: int | np.integer) -> str:
        """Name a line of the file, to begin a message with."""
        return f"{self.name}, {self.unit} {line}"

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a file with more rows, columns or cells than the limits allow."""
        if rows > self.max_rows + 1:
            raise InputError(
                f"{self.name} has {rows:,} rows, and the limit is {self.max_rows:,}: save a part "
                "of it."
            )
        if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
            raise InputError(
                f"{self.name} has {rows:,} rows of {columns:,} columns. The limits are "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: save a part of it."
            )

    def left_out(self, what: str, lines: Iterable[int]) -> list[str]:
        """A notice about these lines, if there are any."""
        numbers = [str(line) for line in lines]
        if not numbers:
            return []
        units = self.unit + "s" * (len(numbers) > 1)
        return [f"{self.name}: left out {units} {listing(numbers, 5)} ({what})."]


def position(wanted: str, names: Sequence[str], setting: str, file: str, thing: str) -> int:
    """Find the sheet, column or network that a setting gives by name or by number from 1."""
    if wanted in names:
        return names.index(wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(
        f"{setting}: {file} has no {thing} {wanted!r}. Give a name, or a number from 1 to "
        f"{len(names)}. {suggest(wanted, names)}"
    )


def tidy(cells: pl.Series) -> pl.Series:
    """Strip stray spaces, spell accents and spaces one way, and make empty cells null."""
    cell = pl.first().str.strip_chars()
    cells = cells.to_frame().select(pl.when(cell != "").then(cell)).to_series()
    if not cells.str.contains(r"[^\x00-\x7f]").any():
        return cells
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


@dataclass
class Grid:
    """Rows of any widths, with their cells end to end."""

    source: Source
    cells: pl.Series
    starts: NDArray[np.int64]
    widths: NDArray[np.int64]
    lines: NDArray[np.int64]
    extents: NDArray[np.int64]
    """Per row: its width without the empty cells at its end."""
    separator: str | None
    comment: tuple[int, list[str | None]] | None = None
    """The line and cells of the comment just above the first row, which may be the header."""
    remarks: list[int] = field(default_factory=list)
    """The lines that are comments."""
    preamble: list[str] = field(default_factory=list)
    """The comments with which the file begins."""
    headed: bool = False
    """Whether the format itself says that the first row is the header."""
    quoted: bool = False
    """Whether the rows start with a quote, as R's row names do."""
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        source: Source,
        cells: pl.Series,
        widths: Sequence[int] | NDArray[np.int64],
        lines: Sequence[int] | NDArray[np.int64],
        separator: str | None = None,
    ) -> "Grid":
        """Keep the rows that have a cell that is not null."""
        widths = np.asarray(widths, np.int64)
        starts = np.cumsum(widths) - widths
        filled = np.append(-1, np.flatnonzero(cells.is_not_null().to_numpy()))
        last = filled[filled.searchsorted(starts + widths) - 1]
        extents = np.maximum(last + 1 - starts, 0)
        grid = cls(source, cells, starts, widths, np.asarray(lines, np.int64), extents, separator)
        grid.keep(extents > 0)
        return grid

    @classmethod
    def of_columns(cls, source: Source, columns: Sequence[pl.Series], first_line: int) -> "Grid":
        """Lay out columns of text, all of one length, row by row."""
        cells = pl.concat([pl.Series(dtype=pl.String), *columns])
        height = len(columns[0]) if columns else 0
        by_row = np.arange(len(cells)).reshape(len(columns), height).T.ravel()
        lines = np.arange(height) + first_line
        return cls.of(source, tidy(cells.gather(by_row)), np.full(height, len(columns)), lines)

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, rows: NDArray[np.bool_]) -> None:
        """Drop every row but these."""
        self.starts, self.widths = self.starts[rows], self.widths[rows]
        self.lines, self.extents = self.lines[rows], self.extents[rows]

    def row(self, row: int) -> list[str | None]:
        """The cells of a row, without the empty ones at its end."""
        return self.cells.slice(int(self.starts[row]), int(self.extents[row])).to_list()

    def column(self, column: int) -> pl.Series:
        """The cells of a column, with null for rows that end before it."""
        return self.block(np.arange(len(self)), np.array([column]))

    def block(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> pl.Series:
        """The cells where these rows and columns cross, row by row, with null past a row's end."""
        short = (self.widths[rows, None] <= columns).ravel()
        positions = pl.Series(np.where(short, 0, (self.starts[rows, None] + columns).ravel()))
        if short.any():
            positions = positions.scatter(np.flatnonzero(short), None)
        return self.cells.gather(positions)


def shared(one: pl.Series, other: pl.Series) -> float:
    """The share of two columns' distinct cells that both have, which is high for agents."""
    one, other = one.unique(), other.unique()
    both = len(one) + len(other) - (either := pl.concat([one, other]).n_unique())
    return both / either


def counts(cells: Sequence[str | None] | pl.Series) -> bool:
    """Whether cells count up from 0 or 1, as the names that R and pandas make up do."""
    if not len(cells) or cells[0] not in ("0", "1"):
        return False
    numbers = pl.Series(cells, dtype=pl.String).cast(pl.Int64, strict=False).to_numpy()
    return bool((np.diff(numbers) == 1).all())
