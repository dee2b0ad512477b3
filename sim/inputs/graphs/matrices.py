"""Matrices in Matrix Market's files, and in cells, where they must be told from lists of edges."""

import re
from functools import cached_property, partial
from io import BytesIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.graphs.columns import as_labels, meaning_of
from sim.inputs.graphs.graph import Entries, FileGraph, check_size, same_names
from sim.inputs.graphs.times import holds_dates
from sim.inputs.tables import File, Records
from sim.inputs.tables.grid import Grid, counts
from sim.inputs.tables.header import TOTAL, HeaderFinder, is_made_up
from sim.inputs.tables.records import NO_NUMBER, PLACEHOLDER, is_number, is_word

TRUTH = {"TRUE": "1", "True": "1", "true": "1", "FALSE": "0", "False": "0", "false": "0"}
RULE = re.compile(r"[-=_]{2,}")
"""A cell of the line that people draw under a header."""
SAMPLE = 200
"""How many rows and columns are looked at to tell a matrix from a list."""
WIDEST_LIST = 4
"""The most columns of numbers that lists commonly have: `i j weight time`."""
HEADER = re.compile(r"(?:[ \t]*(?:%.*)?\n)*+.*\n?")
"""Matrix Market's banner, the comments and the line of sizes."""
VALUES = {"pattern": "", "real": r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"}
"""What the value of an entry looks like, unless it is a whole number."""


def read_matrix_market(file: File) -> Entries:
    """Return the entries of a sparse or dense matrix."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    text = file.text().strip() + "\n"
    if not re.match(r"(?i)\W+MatrixMarket", text):
        raise InputError(
            f"{file} lacks the first line `%%MatrixMarket`, which says how to read it. For a list "
            'of edges, set topology.format = "edges", and `skip` to pass over any line of sizes.'
        )
    content = text.encode()
    with file.reading("Matrix Market", ValueError, OverflowError):
        height, width, entries, storage, field, symmetry = mminfo(BytesIO(content))
        sparse = storage == "coordinate"
        halved = 2 if symmetry == "general" and height == width else 1
        check_size(file, max(height, width), entries // halved if sparse else 0)
        if not sparse:
            file.check_size(height, width)
        if field == "complex":
            raise ValueError("its entries are complex numbers, which are no weights")
        if entries > len(content) or not entries:
            raise ValueError(f"it declares {entries:,} entries, and holds fewer or none")
        # SciPy reads `1,5` as 1, and passes over whatever follows an entry on its line.
        entry = r"\d+[ \t]+\d+\b[ \t]*" * sparse + VALUES.get(field, r"[+-]?\d+")
        start = len(text) - len(HEADER.sub("", text, count=1))
        if wrong := re.compile(rf"(?m)^(?![ \t]*(?:{entry})?[ \t]*$).*").search(text, start):
            file.cursor = text.count("\n", 0, wrong.start()) + 1, wrong[0]
            raise ValueError("this is not an entry of the kind that line 1 declares")
        matrix = coo_array(mmread(BytesIO(content)))
    matrix.eliminate_zeros()
    return Entries(file, (height, width), matrix.row, matrix.col, matrix.data.astype(np.float64))


class GridMatrix:
    """A file's cells, seen as a matrix with or without the names of its rows and columns."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.layout, self.file = grid, grid.file.layout, grid.file
        self._is_word = partial(is_word, missing={*self.layout.missing, *TRUTH})
        self.first = HeaderFinder(grid).below_titles()
        top = [grid.row(row) for row in range(self.first, min(self.first + 3, len(grid)))]
        self.margin = min(next(at for at, cell in enumerate(row) if cell) for row in top)
        self.head = top[0][self.margin :]
        widths = grid.widths[self.first :]
        if len(top) > 2 and self.head[0] and (widths[1:] == widths[0] + 1).all():
            self.head.insert(0, None)  # R's write.table leaves out the corner
        elif PLACEHOLDER.fullmatch(self.head[0] or ""):
            self.head[0] = None
        ruled = len(top) > 2 and all(RULE.fullmatch(cell) for cell in top[1] if cell)
        below = self.first + 1 + ruled
        self.side = grid.column(self.margin).slice(below)
        self.worded_side = any(map(self._is_word, self.side.head(SAMPLE)))
        self.has_header = ruled or self._has_header()
        self.rows = np.arange(self.first if self.has_header is False else below, len(grid))
        self.has_row_names = self._has_row_names()
        extent = max(int(grid.extents[self.rows].max(initial=0)), self.margin + len(self.head))
        self.columns = np.arange(self.margin + self.has_row_names, extent)

    def _has_header(self) -> bool | None:
        """None for a row of distinct whole numbers, which could be names or weights."""
        corner, *names = self.head
        if self.grid.headed or self.layout.header is not None:
            return self.grid.headed or self.layout.header
        if any(map(self._is_word, names)):
            return True
        if is_number(corner or "") and not self.worded_side:
            names = self.head
        whole = all(name and name.isdecimal() for name in names)
        if not whole or len(set(names)) < max(2, len(names)):
            return False
        if corner is None or (self._is_word(corner) and not self.worded_side):
            return True
        numbered = counts(names) and len(names) > 3
        if len(names) == len(self.side) + 1:  # square only with this row
            return None if numbered else False
        return numbered or None

    def _has_row_names(self) -> bool:
        corner, *names = self.head
        if self.worded_side or (not self.has_header and self._is_word(corner)):
            return True
        if self.has_header is False:
            side = pl.concat([pl.Series([corner], dtype=pl.String), self.side])
            return min(len(names), len(self.side)) > 2 and counts(side)
        if min(len(names), len(self.side) - 1) > 2 and counts(self.side):
            return True
        if corner is None or self._names_match:
            return bool(self.has_header)
        over_numbers = self._is_word(corner) and not any(map(self._is_word, names))
        return over_numbers or meaning_of(corner) == "label"

    @cached_property
    def _names_match(self) -> bool:
        """Whether the first column names the same agents as the first row."""
        names = [name or "" for name in self.head[1:]]
        if not self.has_header or not 1 < len(names) == len(self.side):
            return False
        return same_names(self.side.fill_null("").to_list(), names)

    def _cells(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> pl.Series:
        return self.grid.block(rows, columns).replace(TRUTH)

    def is_matrix(self) -> bool:
        """Whether the file is a matrix and not a list of edges. Refuses one that could be both."""
        if (verdict := self._verdict()) is None:
            raise InputError(
                f"{self.file} could be an adjacency matrix or a list of edges. Set "
                'topology.format to "matrix" or "edges".'
            )
        return verdict

    def _verdict(self) -> bool | None:
        height, width = len(self.rows), len(self.columns)
        # pandas numbers the rows and columns of a list of three edges alike too.
        if self._names_match and (width > WIDEST_LIST or not counts(self.side)):
            return True
        for header in (self.head, self.grid.last_comment[1]):
            if {"source", "target"} <= {meaning_of(name or "") for name in header}:
                return False
        if min(height, width) < 2 or holds_dates(self.side):
            return False
        values = self._sample()
        worded = np.isnan(values).mean(axis=0) > 0.5
        if width > 2 and not worded[:3].any():
            values = values[:, ~worded]  # a column of notes does not make a matrix a list
        if np.isnan(values).mean() > 0.1:
            return False
        zero, named = values == 0, self.worded_side
        binary = (zero | (values == 1)).all()
        if named and self.head[0] is None:  # or a list from R with row names and `V1`, `V2`
            listlike = width == 2 or (width <= WIDEST_LIST and is_made_up(self.head[1:]))
            return bool(binary or zero.any(axis=0).all()) or not listlike or None
        if named and self.side.n_unique() < len(self.side):
            return None if width > 2 and zero[:, 0].mean() > 0.1 else False
        if width == 2:
            return None if named or (binary and height > 2) else False
        if binary or (height == width and zero.diagonal().all()):
            return height > 2 or width > 3 or None
        # As a list, a matrix would join an agent `0` to nearly everyone, with weights of 0.
        if min(zero[:, :2].mean(), zero[:, 2:].mean()) > 0.1:
            return width > WIDEST_LIST or named or None
        if height == width and np.array_equal(values, values.T):
            return width > WIDEST_LIST or None
        fractions = (values[:, :2] % 1 > 0).any(axis=0).all()
        loops = height >= 10 and (values[:, 0] == values[:, 1]).mean() > 0.15
        wide = width > WIDEST_LIST and (height < 10 * width or zero[:, 2:].mean() > 0.7)
        return None if named or fractions or loops or wide or self._names_match else False

    def _sample(self) -> NDArray[np.float64]:
        """Cells from all over the file, with 0 for a gap and NaN for a word."""
        rows, columns = (at[:: len(at) // SAMPLE + 1] for at in (self.rows, self.columns))
        cells = self._cells(rows, columns)
        gaps = cells.is_null() | cells.is_in(self.layout.missing) | cells.str.contains(NO_NUMBER)
        values = cells.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        return np.where(gaps.to_numpy(), 0, values).reshape(len(rows), len(columns))

    def graph(self, two_mode: bool | None, directed: bool | None) -> FileGraph:
        """Return the graph. An empty or missing cell is no edge."""
        grid, file = self.grid, self.file
        self._check_rows()
        cells = self._cells(self.rows, self.columns).alias("weight")
        lines = np.repeat(grid.lines[self.rows], len(self.columns))
        weights = Records(cells.to_frame(), lines, file).numbers("weight")
        values = weights.fill_null(0).to_numpy().reshape(len(self.rows), len(self.columns))
        square = len(self.rows) == len(self.columns)
        if self.has_header is None and not (square and not values.diagonal().any()):
            raise InputError(
                f"{grid.at(self.first)} could name the columns or be a row of the matrix. "
                "Set topology.header to true or false."
            )
        rows, columns = [], []
        if self.has_row_names:
            rows = self._names("row", grid.block(self.rows, np.array([self.margin])))
        if self.has_header is not False:
            head = pl.Series(self.head[self.has_row_names :], dtype=pl.String)
            head = head.extend_constant(None, len(self.columns) - len(head))
            columns = self._names("column", head)
        if cells.has_nulls() and not square and not (rows and columns):
            raise InputError(
                f"{file} has empty cells and lacks names, so an empty row or column cannot "
                "be seen. Write 0 where there is no edge."
            )
        grid.start_at(self.first)
        if _ends_in_totals(rows, values):
            values, rows = values[:-1], rows[:-1]
            file.note("left out the last row (totals).")
        if _ends_in_totals(columns, values.T):
            values, columns = values[:, :-1], columns[:-1]
            file.note("left out the last column (totals).")
        if gaps := weights.null_count():
            file.note(f"empty or missing cells, which are no edges: {gaps:,}.")
        row, column = values.nonzero()
        entries = Entries(file, values.shape, row, column, values[row, column], rows, columns)
        graph = entries.graph(two_mode)
        triangular = (row <= column).all() or (row >= column).all()
        if directed is None and triangular and graph.edges["one_way"].any():
            raise InputError(
                f"{file} has entries on one side of the diagonal only. Set topology.directed "
                "= false if it is half of a symmetric matrix, or true if the edges run one way."
            )
        return graph

    def _check_rows(self) -> None:
        """Refuse a row of another length, unless the rows form a lower triangle."""
        if not len(self.rows) or not len(self.columns):
            raise InputError(f"{self.file} has names but no matrix. Check topology.separator.")
        widths, needed = self.grid.widths[self.rows], self.columns[-1] + 1
        if len(short := np.flatnonzero(widths < needed)) and not (np.diff(widths) == 1).all():
            raise InputError(
                f"{self.grid.at(self.rows[short[0]])}: {widths[short[0]]} cells, where the matrix "
                f"has {needed}. Fill in the row, or double-quote a name that holds the separator."
            )

    def _names(self, side: str, cells: pl.Series) -> list[str]:
        if len(gaps := cells.is_null().arg_true()):
            fix = "though others do. Give it one."
            raise InputError(f"{self.file}: {side} {gaps[0] + 1} of the matrix has no name, {fix}")
        return as_labels(cells).to_list()


def _ends_in_totals(names: list[str], values: NDArray[np.float64]) -> bool:
    called = names and (TOTAL.fullmatch(names[-1]) or names[-1] == "All")  # by pandas' crosstab
    return bool(called and np.allclose(values[:-1].sum(axis=0), values[-1]))
