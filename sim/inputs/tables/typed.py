"""Tables that are not delimited text: workbooks, Parquet and Weka's ARFF."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.tables.grid import Grid, Source, position
from sim.inputs.tables.packing import File

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
CELL = rf"{QUOTED}|%.*|[^,\s]+"
ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(numeric|real|integer|date|string)\b)"
)


def workbook_grid(source: File) -> Grid:
    """Return the cells of the chosen sheet, or of the only one with a table, as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(source.content())
        name = _sheet(book, source)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        source.check_size(sheet.height, sheet.width)
        shown = sheet.to_polars()
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{source.section}.path: cannot read {source.path} as a workbook ({cause}). "
            "If it is a text file, end its name in .csv."
        ) from error
    columns = [_unrounded(text, number) for text, number in zip(shown, exact, strict=True)]
    grid = Grid.of_columns(source, columns, first_line=1)
    grid.keep(grid.lines > (source.layout.skip or 0))
    if source.layout.sheet is None and len(book.sheet_names) > 1:
        grid.notices.append(f"{source.name}: read the sheet {name!r}, the only one with a table.")
    return grid


def _unrounded(text: pl.Series, number: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals."""
    rounded = text.cast(pl.Float64, strict=False)
    return number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)


def _sheet(book: Any, source: Source) -> str:
    names: list[str] = book.sheet_names
    if (wanted := source.layout.sheet) is not None:
        return names[position(str(wanted), names, f"{source.section}.sheet", source.name, "sheet")]
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
    tables = [sheet.name for sheet in sheets if sheet.width > 1 and sheet.height > 2]
    if len(tables) != 1:
        raise InputError(
            f"{source.name} has the sheets {', '.join(map(repr, tables or names))}. "
            f"Choose one with {source.section}.sheet."
        )
    return str(tables[0])


def parquet_frame(source: File) -> pl.DataFrame:
    """Return the columns of a Parquet file, once they are known to be within the limits."""
    content = source.content() if source.packed else source.path
    try:
        scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        source.check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return scan.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{source.section}.path: cannot read {source.path} as Parquet: {error}"
        ) from error


def parse_arff(source: File) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Return the rows under their declared names, and the line of each.

    Nominal and string attributes are categorical, even where their values are digits. SciPy's
    reader refuses text attributes and accents, guesses the quote mark from the first row, and
    names no line in its errors.
    """
    header, *data = re.split(r"(?im)^[ \t]*@data\b", source.text(), maxsplit=1)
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
