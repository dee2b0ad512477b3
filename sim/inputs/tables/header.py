"""From a file's cells to its records: which rows are titles, the header, the data and totals.

The later half of a file is clear of whatever stands above the data, so each row at the top is
judged against it. Words above a column of numbers are the surest sign of a header. Without
numbers, the sign is that a header's cells do not occur again.
"""

import re
from functools import partial
from statistics import mode

import numpy as np

from sim.errors import InputError
from sim.inputs.tables.grid import Grid, Row, count_header_words, counts, shared
from sim.inputs.tables.records import Records, is_number, is_word, named_records

TOP = 40
"""How many rows down the header is looked for."""
MADE_UP = r"^(?:[VvXx]|column_)"
"""What stands before a column's number in the names that R and polars make up."""
TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum):?")


def grid_records(grid: Grid) -> Records:
    """Take a grid as a table, or as a list if its file has `header_words`."""
    file, table = grid.file, grid.file.header_words is None
    header, line, first = HeaderFinder(grid).heading()
    grid.start_at(first, line)
    if table:
        _drop_footer(grid)
    elif any(header):
        _drop_repeats(grid, header)
    if not len(grid):
        fix = f"If its only row is data, set {file.section}.header = false."
        raise InputError(f"{file} has a header and no rows. {fix}")
    if _has_row_names(grid, header):
        header = [None, *header]
    if table:
        _check_widths(grid, header)
    width = max(int(grid.extents.max()), len(header))
    file.check_size(len(grid), width)
    header = [*header, *[None] * (width - len(header))]
    columns = [grid.column(column) for column in range(width)]
    # A margin or a spacer has neither a name nor a cell.
    kept = [at for at in range(width) if header[at] or columns[at].count()]
    header, columns = [header[at] for at in kept], [columns[at] for at in kept]
    records = named_records(header, columns, grid.lines, file)
    names = records.cells.columns
    if line and not table and file.layout.header is None:
        file.notices.append(f"{file.at(line)} is the header: {', '.join(names[:6])}.")
    elif not line and table and file.layout.header is None:
        file.note(
            f"found no header, so the columns are {names[0]} to {names[-1]}. "
            f"If {file.unit} {grid.lines[0]} is one, set {file.section}.header = true."
        )
    return records


def _drop_footer(grid: Grid) -> None:
    """Leave out a row of totals, and lone notes that follow a blank line."""
    end = len(grid)
    for row in reversed(range(max(1, len(grid) - 10), len(grid))):
        if grid.extents[row] > 1:
            break
        set_apart = grid.lines[row] > grid.lines[row - 1] + 1
        if set_apart and grid.extents[row - 1] > 1 and not is_number(grid.row(row)[0] or ""):
            end = row
    if end > 1:
        label = _filled(grid.row(end - 1))[0]
        if TOTAL.fullmatch(label) and (grid.cells == label).sum() <= 2:
            end -= 1
    grid.file.left_out("totals or notes below the data", grid.lines[end:])
    grid.keep(slice(end))


def _drop_repeats(grid: Grid, header: Row) -> None:
    """Leave out the header where it comes again, as in files that were joined."""
    again = np.full(len(grid), not is_made_up(_filled(header)))
    for at, name in enumerate(header):
        if again.any():
            again &= grid.column(at).eq_missing(name).to_numpy()
    grid.file.left_out("the header again", grid.lines[again])
    grid.keep(~again)


def _has_row_names(grid: Grid, header: Row) -> bool:
    """R's `write.table` starts each row with its name, and gives that column no header cell."""
    longer = header and (grid.widths == len(header) + 1).all() and grid.extents.max() > len(header)
    if not longer or header[0] is None or (names := grid.column(0)).n_unique() < len(grid):
        return False
    if grid.file.header_words is None:
        counted = names[0] == "1" and counts(names)
        return counted or not any(is_number(name or "") for name in names.head(20))
    second, third = grid.column(1), grid.column(2)
    if not grid.quoted and shared(names, second) > max(0.3, shared(second, third)):
        raise InputError(
            f"{grid.file}: the header is one cell short, so either the first column holds "
            "row names or the last has no name. Give every column a name."
        )
    return True


def _check_widths(grid: Grid, header: Row) -> None:
    """Refuse a row whose cells would land in the wrong columns."""
    named = max((at + 1 for at, name in enumerate(header) if name), default=0)
    usual = int(np.bincount(grid.widths).argmax())
    width, section = len(header) or usual, grid.file.section
    long, short = grid.extents > width, grid.widths < min(width, named or usual)
    if len(wrong := np.flatnonzero(long | short if grid.separator == " " else long)):
        raise InputError(
            f"{grid.at(wrong[0])}: {grid.extents[wrong[0]]} cells, where "
            f"{'the header has' if header else 'most rows have'} {width}. Quote a cell that holds "
            f"the separator {grid.separator!r}, or set {section}.separator or {section}.skip."
        )
    if short.any():
        notice = f"fewer than {width} cells, so the last are taken as missing."
        grid.file.note(f"{notice} Such rows: {short.sum():,}.", grid.lines[short][0])


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


def is_made_up(names: Row) -> bool:
    """Whether columns are only numbered: `V1`, `V2` by R, or `0`, `1` by pandas."""
    return counts([re.sub(MADE_UP, "", name or "") for name in names])


class HeaderFinder:
    """Finds the titles and the header among the first rows of a file."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.section, self.layout = grid, grid.file.section, grid.file.layout
        self._is_word = partial(is_word, missing=self.layout.missing)
        self.table, self.header_words = grid.file.header_words is None, grid.file.header_words or ()
        self.rows = [grid.row(row) for row in range(min(TOP, len(grid)))]
        later = range(len(grid) // 2, len(grid))
        spread = later[:: max(1, len(later) // 50)]
        self.body = [grid.row(row) for row in spread]
        self.width = mode(grid.widths[list(spread)].tolist())
        self.extent = int(grid.extents[later.start :].max())
        self.used = len({at for row in self.body for at, cell in enumerate(row) if cell})
        self.numeric = [
            column
            for column in range(max(map(len, self.body)))
            if self._balance([row[column] for row in self.body if column < len(row)]) > 0
        ]

    def heading(self) -> tuple[Row, int, int]:
        """Return the columns' names, the line that holds them or 0, and the first row of data."""
        grid, first = self.grid, self.below_titles()
        if grid.headed:
            return self.rows[0], 0, 1
        if self.layout.header is False:
            return (), 0, first
        if self.layout.header or self._is_header(first):
            data = first + 1
            while self.table and data < len(self.rows) - 1 and self._continues_header(data):
                data += 1
            # Of a header of several rows, the one with the most different words has the names.
            best = max(range(first, data), key=lambda at: len(set(_filled(self.rows[at]))))
            blank = [None] * int(grid.widths[best] - grid.extents[best])
            return [*self.rows[best], *blank], int(grid.lines[best]), data
        line, comment = grid.last_comment
        if first == 0 and len(comment) == self.width and self._is_commented_header(comment):
            return comment, line, 0
        if first and self.layout.skip is None and self._could_be_one_column(first):
            raise InputError(
                f"{grid.at(first - 1)}: this could be a title over two columns, or the name of one "
                f'with decimal commas. Set {self.section}.separator to ";" for one, or "," for two.'
            )
        return (), 0, first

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
            f"{self.grid.at(at)}: {', '.join(_filled(row)[:4])!r} could be "
            f"the header or a row. Set {self.section}.header to true or false."
        )

    def _heads_a_list(self, at: int) -> bool | None:
        """Whether a row is the header of a list of edges, labels or contacts. None if unclear."""
        row = self.rows[at]
        cells = _filled(row)
        indexed = row[0] is None and self.used > len(cells)
        if indexed and is_made_up(row[1:]) and len(cells) > 1:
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
        if indexed or self._balance(self._over_numbers(row)) < 0:
            return True
        return False if len(self.grid) == at + 1 else None

    def _numbers_a_list(self, at: int) -> bool | None:
        """Whether a first row `0,1` is pandas' header. It is also the commonest first edge."""
        row = self.rows[at]
        below = [self.grid.column(column).slice(at + 1) for column in range(len(row))]
        if any(not column.str.contains(r"^[\d.+-]").any() for column in below):
            return True
        repeated = ((below[0] == "0") & (below[1] == "1")).any()
        if (self.grid.separator != " " or repeated) and not self.grid.file.preamble:
            return None  # as pandas writes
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

    def _is_commented_header(self, comment: Row) -> bool:
        """Whether a comment is a header. Between spaces it may be a sentence, so ask for more."""
        if self.table:
            return self._balance(comment) < 0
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
