"""From a path to its records: the choice of a reader, and those of workbooks, Parquet and ARFF."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.core.file_layout import MISSING, Layout
from sim.errors import InputError
from sim.inputs.tables.files import ARFF, PARQUET, TEXT, WORKBOOK, File, Source
from sim.inputs.tables.grid import Grid, text_grid
from sim.inputs.tables.header import grid_records
from sim.inputs.tables.records import Records, frame_records

TABLE_FORMATS = (TEXT, WORKBOOK, PARQUET, ARFF)
QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
CELL = rf"{QUOTED}|%.*|[^,\s]+"
ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(numeric|real|integer|date|string)\b)"
)


def read_table(path: Path, layout: Layout, *, section: str = "world") -> Records:
    """Read a table of measurements. Every row must fit its columns."""
    file = File(path, layout, section)
    return _typed(file) if file.format in (ARFF, PARQUET) else grid_records(read_grid(file))


def read_records(file: File, header_words: Collection[str]) -> Records:
    """Read a list of edges, labels or contacts, as text. Short rows end in nulls."""
    return grid_records(read_grid(file, header_words))


def read_grid(file: File, header_words: Collection[str] | None = None) -> Grid:
    """Read a file's cells as text, before it is known whether they are a list or a matrix."""
    section, file.header_words = file.section, header_words
    if file.format not in TABLE_FORMATS:
        raise InputError(
            f"{section}.path: {file} is not a table, but {file.format.title}. Give delimited "
            f"text, a workbook, Parquet or ARFF, or check {section.partition('.')[0]}.kind."
        )
    file.unit = "line" if file.format is TEXT else "row"
    grid = {TEXT: text_grid, WORKBOOK: _workbook_grid}.get(file.format, _typed_grid)(file)
    if not len(grid):
        only = f" but comments (see {section}.comments)" if grid.comments else ""
        raise InputError(f"{section}.path: {file} has no rows{only}.")
    return grid


def _workbook_grid(file: File) -> Grid:
    """Return the cells of the chosen sheet, or of the only one with a table, as text."""
    import fastexcel

    fix = "If it is a text file, end its name in .csv."
    with file.reading("a workbook", fastexcel.FastExcelError, OSError, fix=fix):
        book = fastexcel.read_excel(file.content())
        name = _sheet(book, file)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        file.check_size(sheet.height, sheet.width)
        shown = sheet.to_polars()
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(shown, exact, strict=True):
        # As text, fastexcel rounds a number to nine decimals.
        rounded = text.cast(pl.Float64, strict=False) != number
        columns.append(number.cast(pl.String).zip_with(rounded.fill_null(False), text))
    grid = Grid.of_columns(file, columns, first_line=1)
    grid.keep(grid.lines > (file.layout.skip or 0))
    return grid


def _sheet(book: Any, file: File) -> str:
    names: list[str] = book.sheet_names
    if file.layout.sheet is None and len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
        names = [sheet.name for sheet in sheets if sheet.width > 1 and sheet.height > 2] or names
        if len(names) == 1:
            file.note(f"read the sheet {names[0]!r}, the only one with a table.")
    return names[file.choose("sheet", names, file.layout.sheet)]


def _typed_grid(file: File) -> Grid:
    """Return the cells of a Parquet or ARFF file as text, with the header as the first row."""
    records = _typed(file)
    # pandas stores its index last.
    names = sorted(records.cells.columns, key=lambda name: name not in records.unnamed)
    header = pl.Series([None if n in records.unnamed else n for n in names], dtype=pl.String)
    columns = [pl.concat([header.slice(at, 1), records.as_text(n)]) for at, n in enumerate(names)]
    grid = Grid.of_columns(file, columns, first_line=0)
    grid.headed = True
    return grid


def _typed(file: File) -> Records:
    """Return the records of a Parquet or ARFF file, which declare their columns."""
    if file.format is ARFF:
        return _arff(file)
    file.unit, content = "row", file.content() if file.packed else file.path
    with file.reading("Parquet", pl.exceptions.PolarsError, OSError):
        scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        file.check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return frame_records(scan.collect(), file)


def _arff(file: File) -> Records:
    """Read Weka's format. Nominal and string attributes are categorical, even if they are digits.

    SciPy's reader refuses text attributes and accents, guesses the quote mark from the first row,
    and names no line in its errors.
    """
    header, *data = re.split(r"(?im)^[ \t]*@data\b", file.text(), maxsplit=1)
    # ARFF has its own mark for a gap, so `NA` is a value.
    missing = () if file.layout.missing == MISSING else file.layout.missing
    layout = file.layout.model_copy(update={"missing": missing})
    source = Source(file.name, file.section, layout, "line")
    with file.reading("ARFF", ValueError):
        attributes = _attributes(header, file)
    if not data or not attributes:
        raise InputError(f"{file} is not a whole ARFF file: it needs @attribute and @data.")
    file.check_size(data[0].count("\n"), len(attributes))
    text = pl.Series(data[0].split("\n")).str.strip_chars()
    filled = (text != "") & ~text.str.starts_with("%")
    text, lines = text.filter(filled), np.flatnonzero(filled) + header.count("\n") + 1
    rows, cells = Records(text.to_frame(), lines, source), _cells(text)
    if len(sparse := text.str.starts_with("{").arg_true()):
        fix = "Save the table in full, as Weka's filter SparseToNonSparse does."
        raise InputError(f"{rows.at(sparse[0])} is a row of sparse ARFF, which is not read. {fix}")
    widths, fix = cells.list.len(), "Put quotes around a cell that holds a space or a comma."
    rows.refuse(widths != len(attributes), f"cells for {len(attributes)} attributes. {fix}", widths)
    columns = {}
    for at, (name, kind) in enumerate(attributes.items()):
        column = _unquoted(cells.list.get(at))
        if isinstance(kind, list):
            problem = f"is not among the values that are declared for {name!r}"
            rows.refuse(~column.is_in(kind), f"{problem}. Correct it, or declare it.", column)
        categorical = isinstance(kind, list) or kind == "string"
        columns[name] = column.cast(pl.Categorical) if categorical else column
    return replace(frame_records(pl.DataFrame(columns), source), lines=lines)


def _attributes(header: str, file: File) -> dict[str, str | list[str]]:
    """Each attribute's type, or its values if it is nominal."""
    attributes: dict[str, str | list[str]] = {}
    for line in file.lines(header, 1, comments=("%",)):
        if line.lower().startswith("@relation"):
            continue
        found = ATTRIBUTE.match(line)
        name = found and _unquoted(pl.Series([found[1]]))[0]
        if not found or not name or name in attributes:
            raise ValueError("no new numeric, nominal, string or date attribute is declared")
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
