"""Which of a file's first rows are titles, which is the header, and where the data begins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sim.errors import InputError
from sim.reading.grid import Grid
from sim.reading.layout import Layout
from sim.reading.numbers import NO_NUMBER, is_number

Row = Sequence[str | None]
TOP = 40
"""How far down the header is looked for."""


class Heading(NamedTuple):
    names: Row | None
    line: int | None
    """The line of the names."""
    data: int
    """The first row of data."""


def find_heading(grid: Grid, layout: Layout, header_words: Collection[str] | None) -> Heading:
    """`header_words` is given for lists of names, whose first row can look like any other."""
    return _Top(grid, layout, header_words).heading()


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


@dataclass
class _Top:
    grid: Grid
    layout: Layout
    header_words: Collection[str] | None

    def __post_init__(self) -> None:
        grid = self.grid
        self.rows = [grid.row(row) for row in range(min(TOP, len(grid)))]
        # The later half of the file is clear of whatever stands above the data.
        later = range(len(grid) // 2, len(grid))
        spread = later[:: max(1, len(later) // 50)]
        self.body = [grid.row(row) for row in spread]
        self.width = Counter(grid.widths[list(spread)].tolist()).most_common(1)[0][0]
        self.extent = int(grid.extents[later.start :].max())
        self.numeric = [
            column
            for column in range(self.extent)
            if self._balance([row[column] for row in self.body if column < len(row)]) > 0
        ]
        self.used = len({at for row in self.body for at, cell in enumerate(row) if cell})

    def heading(self) -> Heading:
        first = 0 if self.layout.skip is not None else self._below_titles()
        if self.layout.header is False:
            return Heading(None, None, first)
        if names := self._names_above_numbers(first):
            return names
        if self.layout.header or self._is_header(first):
            return self._named_by(first, first + 1)
        if self.grid.comment and first == 0 and self._comment_is_header(self.grid.comment[1]):
            return Heading(self.grid.comment[1], self.grid.comment[0], 0)
        return Heading(None, None, first)

    def _named_by(self, at: int, data: int) -> Heading:
        blank = [None] * int(self.grid.widths[at] - self.grid.extents[at])
        return Heading([*self.rows[at], *blank], int(self.grid.lines[at]), data)

    def _is_word(self, cell: str | None) -> bool:
        gap = cell is None or cell in self.layout.missing or re.match(NO_NUMBER, cell)
        return not gap and not is_number(cell or "")

    def _balance(self, cells: Row) -> int:
        """Numbers less words."""
        return sum(is_number(cell) - self._is_word(cell) for cell in _filled(cells))

    def _over_numbers(self, row: Row) -> list[str | None]:
        return [row[column] for column in self.numeric if column < len(row)]

    def _below_titles(self) -> int:
        for at, row in enumerate(self.rows[:-1]):
            if not self._is_title(at, row):
                return at
        return len(self.rows) - 1 if len(self.grid) <= TOP else 0

    def _is_title(self, at: int, row: Row) -> bool:
        cells = _filled(row)
        if not self._is_word(cells[0]):
            return False
        if self.grid.separator == " ":
            below = self.rows[at + 1]
            odd = len(row) > self.extent or len(row) < min(self.width - 1, len(below))
            if odd and (self.header_words is None or not self._recurring(at)):
                return True
        elif self.header_words is not None and len(cells) > 1:
            # An edge may well be shorter than the rest, which have weights.
            return self._blank_line_below(at) and not self._recurring(at)
        if len(cells) == 1 and self.used > 1:
            return row[0] is not None or self.used > 2
        if len(cells) >= self.used:
            return False
        named_below = any(
            self._balance(self._over_numbers(below)) < 0 and len(_filled(below)) > len(cells)
            for below in self.rows[at + 1 :]
        )
        narrow = 2 * self.grid.widths[at] <= self.width
        return (
            narrow
            or (self._blank_line_below(at) and not self._recurring(at))
            or (
                named_below
                and 2 * len(cells) <= self.used
                and self._balance(self._over_numbers(row)) <= 1
            )
        )

    def _blank_line_below(self, at: int) -> bool:
        """Whether a blank line parts this row from a fuller one, a few rows down at most."""
        lines = self.grid.lines
        for row in range(at + 1, min(at + 10, len(self.rows))):
            if lines[row] > lines[row - 1] + 1:
                fullest = max(len(_filled(above)) for above in self.rows[at:row])
                return len(_filled(self.rows[row])) > fullest
        return False

    def _names_above_numbers(self, first: int) -> Heading | None:
        """Find a header of several rows, as with a row of units, and take the most telling."""
        last = first
        while last < len(self.rows) - 1 and self._only_words_over_numbers(self.rows[last]):
            last += 1
        if last - first < 2:
            return None
        best = max(range(first, last), key=lambda row: len(set(_filled(self.rows[row]))))
        return self._named_by(best, last)

    def _only_words_over_numbers(self, row: Row) -> bool:
        cells = _filled(self._over_numbers(row))
        words = sum(map(self._is_word, cells))
        return self.header_words is None and words > 1 and not any(map(is_number, cells))

    def _is_header(self, at: int) -> bool:
        row = self.rows[at]
        if self._has_header_words(row):
            return True
        if self.header_words is None and self._is_numbered(row):
            return True
        if balance := self._balance(self._over_numbers(row)):
            return balance < 0 and (self.header_words is None or not self._recurring(at))
        if any(map(is_number, _filled(self._over_numbers(row)))):
            return False
        recurring, cells = self._recurring(at), len(_filled(row))
        if self.header_words is not None and (recurring or len(self.grid) - at < 2):
            return False
        if self.header_words is None:
            if self.numeric and not any(map(self._is_word, self._over_numbers(row))) and recurring:
                return False
            if recurring == 0 or 2 * recurring > cells:
                return recurring == 0
        raise InputError(
            f"{self.grid.source.at(self.grid.lines[at])}: {', '.join(_filled(row)[:4])!r} could be "
            f"the header or a row. Set {self.grid.source.section}.header to true or false."
        )

    def _has_header_words(self, row: Row) -> bool:
        cells = _filled(row)
        words = self.header_words or ()
        known = sum(
            any(part in words for part in (cell.lower(), *re.findall(r"[a-z]{3,}", cell.lower())))
            for cell in cells
        )
        fresh = not any(cell in cells for below in self.body if below != row for cell in below)
        return 2 * known >= len(cells) and fresh and not any(map(is_number, cells))

    def _is_numbered(self, row: Row) -> bool:
        """Whether the columns are named by counting, as years and pandas' defaults are."""
        cells = self._over_numbers(row)
        corner = bool(row) and row[0] is None
        counted = [int(cell) for cell in cells if cell and cell.isdecimal() and len(cell) < 6]
        if len(counted) < 3 - corner or any(
            map(is_number, set(_filled(cells)) - set(map(str, counted)))
        ):
            return False
        if counted != list(range(counted[0], counted[0] + len(counted))):
            return False
        below = [cell for other in self.body for cell in _filled(self._over_numbers(other))]
        return (
            corner
            or 2 * sum(cell.isdecimal() for cell in below) < len(below)
            or (counted[0] > 1800 and not any(cell in cells for cell in below))
        )

    def _comment_is_header(self, cells: Row) -> bool:
        if self.header_words is not None:
            return len(cells) == self.width and self._has_header_words(cells)
        return len(cells) == self.width and self._balance(cells) < 0

    def _recurring(self, at: int) -> int:
        """How many of a row's cells occur again: in their column, or for names in any column."""
        row = self.rows[at]
        columns = [self.grid.column(column).slice(at + 1) for column in range(self.extent)]
        if self.header_words is not None:
            words = filter(self._is_word, row)
            return sum(any((column == cell).any() for column in columns) for cell in words)
        pairs = zip(row, columns, strict=False)
        return sum(cell is not None and (column == cell).any() for cell, column in pairs)
