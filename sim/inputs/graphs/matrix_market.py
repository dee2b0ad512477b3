"""Matrix Market files, which SciPy reads."""

import re
from io import BytesIO

import numpy as np

from sim.errors import InputError
from sim.inputs.graphs.adjacency import Entries
from sim.inputs.graphs.graph import FileGraph, check_size
from sim.inputs.tables.grid import Source

HEADER = re.compile(r"(?:[ \t]*(?:%.*)?\n)*+.*\n?")
"""The banner, the comments and the line of sizes."""
VALUES = {"pattern": "", "real": r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"}
"""What the value of an entry looks like, unless it is a whole number."""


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
