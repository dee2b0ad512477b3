"""Which of a file's first rows are titles, which is the header, and where the data begins.

The later half of a file is clear of whatever stands above the data, so each row at the top is
judged against it. Words above a column of numbers are the surest sign of a header. Without
numbers, the sign is that a header's cells do not occur again.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from sim.errors import InputError
from sim.inputs.tables.grid import Grid, counts
from sim.inputs.tables.records import is_number, is_word

Row = Sequence[str | None]
TOP = 40
"""How many rows down the header is looked for."""
MADE_UP = r"^(?:[VvXx]|column_)"
"""What stands before a column's number in the names that R and polars make up."""


class Heading(NamedTuple):
    """A file's column names, if it has any, and where its data begins."""

    names: Row | None
    line: int | None
    """The line of the names."""
    data: int
    """The first row of data."""


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


def count_header_words(row: Row, header_words: Collection[str]) -> int:
    """How many cells are, or contain, a word that headers use."""
    cells = [cell.strip().lower() for cell in _filled(row)]
    parts = ({cell, *re.findall(r"[a-z]{3,}", cell)} for cell in cells)
    return sum(not words.isdisjoint(header_words) for words in parts)


def is_made_up(names: Row) -> bool:
    """Whether columns are only numbered: `V1`, `V2` by R, or `0`, `1` by pandas."""
    return counts([re.sub(MADE_UP, "", name or "") for name in names])


class HeaderFinder:
    """Finds the titles and the header among the first rows of a file."""

    def __init__(self, grid: Grid, header_words: Collection[str] | None) -> None:
        """`header_words` is None for a table, and given for a list of edges or labels."""
        self.grid, self.source, self.layout = grid, grid.source, grid.source.layout
        self._is_word = partial(is_word, missing=self.layout.missing)
        self.table, self.header_words = header_words is None, header_words or ()
        self.rows = [grid.row(row) for row in range(min(TOP, len(grid)))]
        later = range(len(grid) // 2, len(grid))
        spread = later[:: max(1, len(later) // 50)]
        self.body = [grid.row(row) for row in spread]
        self.width = Counter(grid.widths[list(spread)].tolist()).most_common(1)[0][0]
        self.extent = int(grid.extents[later.start :].max())
        self.used = len({at for row in self.body for at, cell in enumerate(row) if cell})
        self.numeric = [
            column
            for column in range(max(map(len, self.body)))
            if self._balance([row[column] for row in self.body if column < len(row)]) > 0
        ]

    def heading(self) -> Heading:
        """Return the header and the first row of data, or refuse a file that leaves them open."""
        first = self.below_titles()
        if self.grid.headed:
            return Heading(self.rows[0], None, 1)
        if self.layout.header is False:
            return Heading(None, None, first)
        if self.layout.header or self._is_header(first):
            data = first + 1
            while self.table and data < len(self.rows) - 1 and self._continues_header(data):
                data += 1
            # Of a header of several rows, the one with the most different words has the names.
            best = max(range(first, data), key=lambda at: len(set(_filled(self.rows[at]))))
            blank = [None] * int(self.grid.widths[best] - self.grid.extents[best])
            return Heading([*self.rows[best], *blank], int(self.grid.lines[best]), data)
        if self.grid.comment and first == 0:
            line, cells = self.grid.comment
            naming = self._balance(cells) < 0 if self.table else self._names_a_list(cells)
            if naming and len(cells) == self.width:
                return Heading(cells, line, 0)
        if first and self.layout.skip is None and self._could_be_one_column(first):
            raise InputError(
                f"{self.source.at(self.grid.lines[first - 1])}: this could be a title over "
                "two columns, or the name of one column with decimal commas. For one column, set "
                f'{self.source.section}.separator = ";", and for two, "," instead.'
            )
        return Heading(None, None, first)

    def _balance(self, cells: Row) -> int:
        """The count of numbers minus the count of words."""
        return sum(is_number(cell) or -self._is_word(cell) for cell in _filled(cells))

    def _over_numbers(self, row: Row) -> list[str]:
        return _filled([row[column] for column in self.numeric if column < len(row)])

    def _recurring(self, at: int) -> int:
        """How many of a row's cells occur again: in their column, or for names in any column."""
        row = self.rows[at]
        columns = (self.grid.column(column).slice(at + 1) for column in range(self.extent))
        if self.table:
            pairs = zip(row, columns, strict=False)
            return sum(cell is not None and (column == cell).any() for cell, column in pairs)
        words = [cell for cell in _filled(row) if self._is_word(cell)]
        return len({word for column in columns for word in column.filter(column.is_in(words))})

    # Titles

    def below_titles(self) -> int:
        """Return the first row that is no title: the header, or else the first row of data."""
        if self.layout.skip is not None or self.grid.headed:
            return 0
        rows = range(len(self.rows) - 1)
        last = len(rows) if len(self.grid) <= TOP else 0
        return next((at for at in rows if not self._is_title(at)), last)

    def _is_title(self, at: int) -> bool:
        row = self.rows[at]
        cells = _filled(row)
        if not self._is_word(cells[0]):
            return False
        if len(cells) == 1 and self.used > 1 and (row[0] is not None or self.used > 2):
            return not self._recurring(at)
        if self.grid.separator == " " and not self.width - 1 <= len(row) <= self.extent:
            return self.table or not self._recurring(at)
        if len(cells) >= self.used:
            parted = self.grid.lines[at + 1] > self.grid.lines[at] + 1
            below = self._over_numbers(self.rows[at + 1])
            named = len(below) > 1 and all(map(self._is_word, below))
            return bool(parted and named and not self._recurring(at + 1))
        if self._header_follows(at) or (self.table and 2 * self.grid.widths[at] <= self.width):
            return True
        return self._blank_line_follows(at) and not self._recurring(at)

    def _header_follows(self, at: int) -> bool:
        """Whether a fuller row of names comes before any row of numbers."""
        for row in self.rows[at:]:
            balance = self._balance(self._over_numbers(row))
            if balance > 1 or (balance == 1 and len(_filled(row)) >= self.used):
                return False
            if balance < 0 and len(_filled(row)) > len(_filled(self.rows[at])):
                # Under an index without a name, the header is one cell short of a row of units.
                return self.rows[at][0] is not None
        return False

    def _blank_line_follows(self, at: int) -> bool:
        """Whether a blank line parts this row from a fuller one, a few rows down at most."""
        lines = self.grid.lines
        for row in range(at + 1, min(at + 10, len(self.rows))):
            if lines[row] > lines[row - 1] + 1:
                fullest = max(len(_filled(above)) for above in self.rows[at:row])
                return len(_filled(self.rows[row])) > fullest
        return False

    # The header

    def _is_header(self, at: int) -> bool:
        row = self.rows[at]
        over_numbers = self._over_numbers(row)
        if self.table:
            if self._is_numbered(row) or self._balance(over_numbers) < 0:
                return True
            if any(map(is_number, over_numbers)):
                return False
            recurring = self._recurring(at)
            if not recurring or self.numeric or 2 * recurring > len(_filled(row)):
                return not recurring and not over_numbers
        elif (verdict := self._heads_a_list(at)) is not None:
            return verdict
        raise InputError(
            f"{self.source.at(self.grid.lines[at])}: {', '.join(_filled(row)[:4])!r} could be "
            f"the header or a row. Set {self.source.section}.header to true or false."
        )

    def _heads_a_list(self, at: int) -> bool | None:
        """Whether a row is the header of a list of edges, labels or contacts. None if unclear."""
        row = self.rows[at]
        cells = _filled(row)
        if row[0] is None and is_made_up(row[1:]) and len(cells) > 1 and self.used > len(cells):
            return True
        if len(cells) > 1 and row[0] == "0" and counts(row) and len(self.rows) > at + 1:
            return self._numbers_a_list(at)
        if any(map(is_number, cells)):
            return False
        if sum(cell.isalpha() and cell.lower() in self.header_words for cell in cells) > 1:
            return True
        if self._recurring(at):
            return False
        if is_made_up(cells) and not re.match(MADE_UP + r"\d", self.rows[-1][0] or ""):
            return True
        if 2 * count_header_words(row, self.header_words) >= len(cells):
            return True
        if self._balance(self._over_numbers(row)) < 0 or (
            row[0] is None and self.used > len(cells)
        ):
            return True
        return False if len(self.grid) == at + 1 else None

    def _numbers_a_list(self, at: int) -> bool | None:
        """Whether a first row `0,1` is pandas' header. It is also the commonest first edge."""
        row = self.rows[at]
        below = [self.grid.column(column).slice(at + 1) for column in range(len(row))]
        if any(not column.str.contains(r"^[\d.+-]").any() for column in below):
            return True
        repeated = ((below[0] == "0") & (below[1] == "1")).any()
        if (self.grid.separator != " " or repeated) and not self.grid.preamble:  # as pandas writes
            return None
        recurs = any((column == cell).any() for column in below for cell in row[:2])
        return False if recurs or len(self.grid) < at + 4 else None

    def _could_be_one_column(self, first: int) -> bool:
        guessed = self.table and self.layout.separator is None and self.grid.separator == ","
        return (
            guessed
            and self.extent == 2
            and self.grid.lines[first] == self.grid.lines[first - 1] + 1
            and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(_filled(row))) for row in self.body)
        )

    def _continues_header(self, at: int) -> bool:
        """Whether a row under a header holds more names, or units, and no measurement."""
        cells = self._over_numbers(self.rows[at])
        if len(cells) < 2 or any(is_number(cell) or cell in self.layout.missing for cell in cells):
            return False
        only_these = len(cells) == len(_filled(self.rows[at]))
        return only_these or (sum(map(self._is_word, cells)) > 1 and not self._recurring(at))

    def _names_a_list(self, comment: Row) -> bool:
        """Whether a comment is a header. Between spaces it may be a sentence, so ask for more."""
        needed = len(comment) / 2 if self.grid.separator == " " else 1
        return count_header_words(comment, self.header_words) >= needed

    def _is_numbered(self, row: Row) -> bool:
        """Whether the columns are named by counting, as years and pandas' defaults are."""
        cells = [cell for cell in self._over_numbers(row) if is_number(cell)]
        indexed = row[0] is None
        if len(cells) < (2 if indexed else 3) or not re.fullmatch(r"[01]|[12]\d{3}", cells[0]):
            return False
        if cells != [str(int(cells[0]) + step) for step in range(len(cells))]:
            return False
        below = [cell for other in self.body for cell in self._over_numbers(other)]
        fractions = 2 * sum(cell.isdecimal() for cell in below) < len(below)
        return indexed or fractions or (len(cells[0]) == 4 and set(cells).isdisjoint(below))
