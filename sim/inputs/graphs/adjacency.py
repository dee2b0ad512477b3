"""From the entries of a matrix to a graph of one mode or two, and Matrix Market's files of them."""

import re
from collections import Counter
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.graphs.graph import FileGraph, check_size, numbers, two_modes
from sim.inputs.tables.grid import Source, counts
from sim.inputs.tables.header import is_made_up
from topology.basics.labels import some

HEADER = re.compile(r"(?:[ \t]*(?:%.*)?\n)*+.*\n?")
"""Matrix Market's banner, the comments and the line of sizes."""
VALUES = {"pattern": "", "real": r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"}
"""What the value of an entry looks like, unless it is a whole number."""


@dataclass
class Entries:
    """The cells of a matrix that are not zero, with positions from 0, and any names."""

    file: str
    shape: tuple[int, int]
    row: NDArray[np.int64]
    column: NDArray[np.int64]
    value: NDArray[np.float64]
    row_names: list[str] | None = None
    column_names: list[str] | None = None

    def graph(self, two_mode: bool | None) -> FileGraph:
        """Return the graph, of as many modes as are set, or else as the names and shape show."""
        check_size(self.file, max(self.shape), len(self.value) // 2)
        if not np.isfinite(self.value).all():
            raise InputError(f"{self.file} has an entry that is not a finite number. Correct it.")
        for side, names in (("rows", self.row_names), ("columns", self.column_names)):
            if twice := [name for name, uses in Counter(names or ()).items() if uses > 1]:
                raise InputError(f"{self.file} has two {side} named {some(twice)}. Rename one.")
        if self._has_two_modes() if two_mode is None else two_mode:
            return self._two_mode_graph()
        graph = self._one_mode_graph()
        if two_mode is None and graph.edges["one_way"].any():
            graph.notices.append(
                f"{self.file} is not symmetric: rows speak and columns listen. If they are "
                "different agents, set topology.two_mode = true."
            )
        return graph

    def is_triangular(self) -> bool:
        """Whether all entries lie on one side of the diagonal."""
        return bool((self.row <= self.column).all() or (self.row >= self.column).all())

    def _has_two_modes(self) -> bool:
        rows, columns = self.row_names, self.column_names
        made_up = [not rows or counts(rows), not columns or is_made_up(columns)]
        if rows and columns and not all(made_up) and same_names(rows, columns):
            return False
        if rows and columns and not all(made_up) and not set(rows).isdisjoint(columns):
            doubt = "some of its rows are named as columns are, and some are not"
        elif not any(made_up) and _folded(rows) == _folded(columns):
            doubt = "its rows and columns are named alike but for letter case"
        elif self.shape[0] != self.shape[1] or not any(made_up):
            return True
        elif (self.row != self.column).all() or _is_symmetric(self.row, self.column, self.value):
            return False
        else:
            doubt = "it is square, but it is not symmetric and its diagonal is not empty"
        raise InputError(
            f"{self.file} could have one mode or two: {doubt}. Set topology.two_mode = true if "
            "rows and columns are different agents, or false if they are the same."
        )

    def _two_mode_graph(self) -> FileGraph:
        height, width = self.shape
        check_size(self.file, height + width)
        nodes = two_modes(self.row_names or numbers(height), self.column_names or numbers(width))
        graph = FileGraph.numbered(nodes, self.row, height + self.column, None, self.value)
        graph.notices.append(f"{self.file}: two modes, of {height:,} rows and {width:,} columns.")
        return graph

    def _one_mode_graph(self) -> FileGraph:
        rows, columns = self.row_names, self.column_names
        spelling = dict(zip(_folded(rows), rows or (), strict=True)) | {n: n for n in rows or ()}
        columns = columns and [spelling.get(n) or spelling.get(n.casefold(), n) for n in columns]
        if rows and columns and (set(rows) & set(columns)) and not _respelt(rows, columns):
            names = list(dict.fromkeys([*rows, *columns]))
            place = {name: at for at, name in enumerate(names)}
            column = np.array([place[name] for name in columns])[self.column]
        elif self.shape[0] == self.shape[1]:
            if columns and not is_made_up(columns) and rows and counts(rows):
                rows = None
            names = rows or columns or numbers(self.shape[0])
            column = self.column
        else:
            raise InputError(
                f"{self.file} has {self.shape[0]:,} rows and {self.shape[1]:,} columns, and no "
                "names that match them up, so it cannot have one mode. Check topology.two_mode."
            )
        symmetric = _is_symmetric(self.row, column, self.value)
        kept = self.row <= column if symmetric else slice(None)
        return FileGraph.numbered(
            {name: {} for name in names},
            self.row[kept],
            column[kept],
            not symmetric,
            self.value[kept],
        )


def same_names(rows: list[str], columns: list[str]) -> bool:
    """Whether rows and columns name the same agents, in any order."""
    return set(rows) == set(columns) or _respelt(rows, columns)


def _respelt(rows: list[str], columns: list[str]) -> bool:
    """Whether the names pair off in order, allowing for R's `Mary.Ann` and `X12` over columns."""
    return len(rows) == len(columns) and all(
        column in (row, dotted := re.sub(r"[^\w.]", ".", row), f"X{dotted}", f"{dotted}.")
        for row, column in zip(rows, columns, strict=True)
    )


def _folded(names: list[str] | None) -> list[str]:
    return [name.casefold() for name in names or ()]


def _is_symmetric(
    row: NDArray[np.int64], column: NDArray[np.int64], value: NDArray[np.float64]
) -> bool:
    forth, back = np.lexsort((column, row)), np.lexsort((row, column))
    mirrored = (row[forth] == column[back]).all() and (column[forth] == row[back]).all()
    return bool(mirrored and np.allclose(value[forth], value[back], rtol=1e-12, atol=0))


def read_matrix_market(text: str, file: str, two_mode: bool | None) -> FileGraph:
    """Return the graph of a sparse or dense matrix, with agents numbered from 1."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    text = text.strip() + "\n"
    if not re.match(r"(?i)\W+MatrixMarket", text):
        raise InputError(
            f"{file} lacks the first line `%%MatrixMarket`, which says how to read it. For a list "
            'of edges, set topology.format = "edges", and `skip` to pass over any line of sizes.'
        )
    content = text.encode()
    try:
        height, width, entries, storage, field, symmetry = mminfo(BytesIO(content))
        sparse = storage == "coordinate"
        halved = 2 if symmetry == "general" and height == width else 1
        check_size(file, max(height, width), entries // halved if sparse else 0)
        if not sparse:
            Source(file, "topology").check_size(height, width)
        if field == "complex":
            raise ValueError("its entries are complex numbers, which are no weights")
        if entries > len(content) or not entries:
            raise ValueError(f"it declares {entries:,} entries, and holds fewer or none")
        _check_lines(text, r"\d+[ \t]+\d+\b[ \t]*" * sparse + VALUES.get(field, r"[+-]?\d+"))
        matrix = coo_array(mmread(BytesIO(content)))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{file} cannot be read as Matrix Market: {error}") from error
    matrix.eliminate_zeros()
    row, column = (positions.astype(np.int64) for positions in matrix.coords)
    values = matrix.data.astype(np.float64)
    return Entries(file, (height, width), row, column, values).graph(two_mode)


def _check_lines(text: str, entry: str) -> None:
    """SciPy reads `1,5` as 1, and passes over whatever follows an entry on its line."""
    start = len(text) - len(HEADER.sub("", text, count=1))
    if wrong := re.compile(rf"(?m)^(?![ \t]*(?:{entry})?[ \t]*$).*").search(text, start):
        line = text.count("\n", 0, wrong.start()) + 1
        raise ValueError(
            f"line {line}, {wrong[0][:60]!r}, is not an entry of the kind that line 1 declares."
        )
