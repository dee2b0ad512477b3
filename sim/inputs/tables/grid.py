"""A file's cells before it is known which rows are the header, and cutting text into such cells."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from statistics import multimode
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.errors import InputError
from sim.inputs.tables.files import File
from sim.inputs.tables.records import SPREADSHEET_ERROR, is_bare, is_number, tidy

Row = Sequence[str | None]
SEPARATORS = "\t;|,"
"""In order of preference: a file with one of the first may well have commas in its cells."""
SAMPLE = 200
MARKED = re.compile(rf"[ \t]*(?!{SPREADSHEET_ERROR})(?:[#%]|```)")
REMARK = re.compile(r"[ \t]*(?:[#%]+(?: +|$)|```)")
"""A comment for certain, or the fence around a table that was copied from Markdown."""
QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
PRINTED = re.compile(QUOTED.pattern + r"|(?<![^\s,;|])(\(\d+(?:, \d+)+\)|\{(?:['\d].*)?\}(?=\s*$))")
"""A quoted cell, or a tuple or dict as networkx's `write_edgelist` prints one, without quotes."""


class Grid:
    """Rows of any widths, with their cells end to end. Rows without a cell are dropped."""

    separator: str | None = None
    comments: Sequence[int] = ()
    """The lines that are comments."""
    last_comment: tuple[int, Row] = 0, ()
    """The line and cells of the comment just above the first row, which may be the header."""
    headed = False
    """Whether the format itself says that the first row is the header."""
    quoted = False
    """Whether the rows start with a quote, as R's row names do."""

    def __init__(self, file: File, cells: pl.Series, widths: ArrayLike, lines: ArrayLike) -> None:
        self.file, self.cells = file, cells
        self.widths, self.lines = np.asarray(widths, np.int64), np.asarray(lines, np.int64)
        self.starts = np.cumsum(self.widths) - self.widths
        filled = np.append(-1, np.flatnonzero(cells.is_not_null().to_numpy()))
        last = filled[filled.searchsorted(self.starts + self.widths) - 1]
        self.extents = last + 1 - self.starts
        """Per row: its width without the empty cells at its end."""
        self.keep(self.extents > 0)

    @classmethod
    def of_columns(cls, file: File, columns: Sequence[pl.Series], first_line: int) -> "Grid":
        """Lay out columns of text, all of one length, row by row."""
        cells = pl.concat([pl.Series(dtype=pl.String), *columns])
        height = len(columns[0]) if columns else 0
        by_row = np.arange(len(cells)).reshape(len(columns), height).T.ravel()
        lines = np.arange(height) + first_line
        return cls(file, tidy(cells.gather(by_row)), np.full(height, len(columns)), lines)

    def __len__(self) -> int:
        return len(self.lines)

    def at(self, row: int | np.integer) -> str:
        """Name the line of the file that holds a row, to begin a message with."""
        return self.file.at(self.lines[row])

    def keep(self, rows: NDArray[np.bool_] | slice) -> None:
        """Drop every row but these."""
        self.starts, self.widths = self.starts[rows], self.widths[rows]
        self.lines, self.extents = self.lines[rows], self.extents[rows]

    def start_at(self, row: int, header_line: int = 0) -> None:
        """Drop the rows above this one, with notices of them and of the comments."""
        self.file.left_out("comments", [line for line in self.comments if line != header_line])
        above = self.lines[:row]
        self.file.left_out("titles or notes above the data", above[above != header_line])
        self.keep(slice(row, None))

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


def count_header_words(row: Row, header_words: Collection[str] | None) -> int:
    """How many cells are, or contain, a word that headers use."""
    cells = [cell.strip().lower() for cell in row if cell]
    parts = ({cell, *re.findall(r"[a-z]{3,}", cell)} for cell in cells)
    return sum(not words.isdisjoint(header_words or ()) for words in parts)


def text_grid(file: File) -> Grid:
    """Cut a text file into cells, leaving out its comments."""
    lines, layout = file.text().split("\n"), file.layout
    file.preamble = "\n".join(takewhile(MARKED.match, filter(str.strip, lines)))
    # Lines are blanked, not removed, so that the others keep their numbers.
    lines[: layout.skip or 0] = [""] * min(layout.skip or 0, len(lines))
    separator = layout.separator
    if declared := re.fullmatch(r'"?sep=([^"])"?', lines[0]):
        separator, lines[0] = separator or declared[1], ""
    marked = [at for at, line in enumerate(lines) if line[:1] in "#%` \t" and MARKED.match(line)]
    marked = [] if layout.comments is False else marked
    plain = (at for at, line in enumerate(lines) if line.strip() and not MARKED.match(line))
    top = list(islice(plain, SAMPLE))
    first = top[0] if top else 0
    if file.header_words and any(PRINTED.findall(lines[first])):
        lines = [PRINTED.sub(_quoted, line) for line in lines]
    sample = [lines[at] for at in top] or list(islice(filter(str.strip, lines), SAMPLE))
    separator = separator or _separator([QUOTED.sub("cell", line) for line in sample])
    rows = [_split(line, separator) for line in sample]
    width = max(multimode(map(len, rows)), default=0)
    file.check_size(len(lines) - lines.count("") - len(marked), width)

    doubtful, last_comment = {at: lines[at] for at in marked}, Grid.last_comment
    if not layout.comments and (above := [at for at in marked if at < first]):
        mark = r"^\s*[#%]+\s*" if file.header_words else r"^\s*#+ +"
        cells = _split(re.sub(mark, "", lines[above[-1]]), separator)
        last_comment = above[-1] + 1, tidy(cells).to_list()
        if count_header_words(cells, file.header_words) > 1:
            del doubtful[above[-1]]
    numbered = 2 * sum(is_number(row[0].strip()) for row in rows if row) > len(rows)
    if doubtful and not (layout.comments or numbered):
        _check_comments(file, doubtful, rows[1:] or rows, width, separator)
    for at in marked:
        lines[at] = ""

    grid = _parse(file, lines, separator)
    grid.comments, grid.last_comment = [at + 1 for at in marked], last_comment
    grid.separator, grid.quoted = separator, all(line.startswith('"') for line in sample)
    return grid


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]


def _check_comments(
    file: File, marked: dict[int, str], rows: list[list[str]], width: int, separator: str
) -> None:
    """Refuse a line that starts like a comment but would fit as a row, as `#ff0000,1,2` does."""
    # A column that mixes words and numbers may hold either in the doubtful line.
    usual = [{is_number(row[n].strip()) for row in rows if len(row) > n} for n in range(width)]
    for at, line in marked.items():
        cells = _split(line, separator)
        if REMARK.match(line) or len(cells) != width or not cells[0].strip("#% \t"):
            continue
        if all(is_number(cells[n].strip()) in usual[n] for n in range(1, width)):
            raise InputError(
                f"{file.at(at + 1)}: {cells[0]!r} could start a comment or a row. "
                f"Set {file.section}.comments to true or false."
            )


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    return csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line], separator), [])
    except csv.Error:  # Reading the whole file reports it, with its line.
        return [line]


def _separator(sample: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""
    cut = {
        mark: [row for line in sample if len(row := _split(line, mark)) > 1]
        for mark in SEPARATORS + " "
        if mark == " " or any(mark in line for line in sample)
    }
    score = {mark: max(Counter(map(len, rows)).values(), default=0) for mark, rows in cut.items()}
    if any(_commas_are_decimal(cut[mark], len(sample)) for mark in cut if mark != ","):
        score.pop(",", None)
    likely = [mark for mark in score if mark != " " and 2 * len(cut[mark]) >= len(sample)]
    best = max(likely, key=score.__getitem__, default=None)
    if best is None:
        return " " if 2 * len(cut[" "]) >= len(sample) else max(score, key=score.__getitem__)
    # Columns that were lined up by eye have any number of tabs and spaces between them.
    lined_up = best == "\t" and score[best] < len(sample) == score[" "]
    return " " if lined_up else best


def _commas_are_decimal(rows: list[list[str]], lines: int) -> bool:
    fits = sum(
        all(is_bare(cell.strip()) and cell.strip()[-1] != "," for cell in row if "," in cell)
        for row in rows
    )
    return fits >= 0.8 * lines


def _parse(file: File, lines: list[str], separator: str) -> Grid:
    # A quote that is never closed swallows the extra line, so its row ends beyond the file.
    reader, last = _reader([*lines, ""], separator), len(lines)
    chunks, cells, widths, ends = [], list[str](), array("q"), array("q", [0])
    with suppress(csv.Error):
        for row in reader:
            if reader.line_num > last:
                break
            ends.append(reader.line_num)
            widths.append(len(row))
            cells += row
            if len(cells) > 100_000:  # Python's strings take four times the room of a column's.
                chunks.append(tidy(cells))
                cells = []
    if ends[-1] < last:
        raise InputError(
            f"{file.at(ends[-1] + 1)}: a quote is opened and never closed, or a cell has over "
            f'{csv.field_size_limit():,} characters. Inside a quoted cell, write a quote as "".'
        )
    starts = np.asarray(ends[:-1]) + 1
    if len(spanning := starts[np.diff(ends) > 1]):
        notice = "a quoted cell runs over several lines, which are read as one row."
        file.note(f"{notice} Such rows: {len(spanning):,}.", spanning[0])
    return Grid(file, pl.concat([*chunks, tidy(cells)], rechunk=True), widths, starts)
