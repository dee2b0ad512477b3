"""Weka's ARFF tables.

SciPy's reader refuses text attributes and accents, guesses the quote mark from the first row, and
names no line in its errors.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.tables.grid import Source

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
CELL = rf"{QUOTED}|%.*|[^,\s]+"
ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(numeric|real|integer|date|string)\b)"
)


def parse_arff(text: str, source: Source) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Return the rows under their declared names, and the line of each.

    Nominal and string attributes are categorical, even where their values are digits.
    """
    header, *data = re.split(r"(?im)^[ \t]*@data\b", text, maxsplit=1)
    attributes = _attributes(header, source)
    if not data or not attributes:
        raise InputError(f"{source.name} is not a whole ARFF file: it needs @attribute and @data.")
    source.check_size(data[0].count("\n"), len(attributes))
    rows = pl.Series(data[0].split("\n")).str.strip_chars()
    filled = (rows != "") & ~rows.str.starts_with("%")
    rows, lines = rows.filter(filled), np.flatnonzero(filled) + header.count("\n") + 1
    if len(sparse := rows.str.starts_with("{").arg_true()):
        raise InputError(
            f"{source.at(lines[sparse[0]])} is a row of sparse ARFF, which is not read. Save the "
            "table in full, as Weka's filter SparseToNonSparse does."
        )
    cells = _cells(rows)
    if len(wrong := (cells.list.len() != len(attributes)).arg_true()):
        raise InputError(
            f"{source.at(lines[wrong[0]])}: {len(cells[wrong[0]])} cells for {len(attributes)} "
            "attributes. Put quotes around a cell that holds a space or a comma."
        )
    columns = []
    for at, (name, kind) in enumerate(attributes.items()):
        column = _unquoted(cells.list.get(at)).alias(name)
        if isinstance(kind, list) and len(wrong := (~column.is_in(kind)).arg_true()):
            raise InputError(
                f"{source.at(lines[wrong[0]])}: {column[wrong[0]]!r} is not among the values "
                f"that are declared for {name!r}. Correct it, or declare it."
            )
        categorical = isinstance(kind, list) or kind == "string"
        columns.append(column.cast(pl.Categorical) if categorical else column)
    return pl.DataFrame(columns), lines


def _attributes(header: str, source: Source) -> dict[str, str | list[str]]:
    """Each attribute's type, or its values if it is nominal."""
    attributes: dict[str, str | list[str]] = {}
    for number, line in enumerate(map(str.strip, header.split("\n")), start=1):
        if not line or line.lower().startswith(("%", "@relation")):
            continue
        found = ATTRIBUTE.match(line)
        name = found and _unquoted(pl.Series([found[1]]))[0]
        if not found or not name or name in attributes:
            raise InputError(
                f"{source.at(number)}: {line[:60]!r} does not declare a new attribute that is "
                "numeric, nominal, a string or a date."
            )
        values = _unquoted(_cells(pl.Series([found[2] or ""]))[0])
        attributes[name] = found[3].lower() if found[3] else values.drop_nulls().to_list()
    return attributes


def _cells(rows: pl.Series) -> pl.Series:
    return rows.str.extract_all(CELL).list.filter(~pl.element().str.starts_with("%"))


def _unquoted(cells: pl.Series) -> pl.Series:
    cell = pl.first()
    inner = cell.str.slice(1).str.head(-1).str.replace_all(r"""\\(['"%\\])""", "${1}")
    text = pl.when(cell.str.contains(rf"^(?:{QUOTED})$")).then(inner).when(cell != "?").then(cell)
    return cells.to_frame().select(text).to_series()
