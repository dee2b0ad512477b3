"""Spreadsheet workbooks."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from sim.core.file_layout import Layout
from sim.errors import InputError
from sim.inputs.tables.grid import Grid, Source, position
from sim.inputs.tables.packing import read_bytes

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def workbook_grid(path: Path, layout: Layout, source: Source) -> Grid:
    """Return the cells of the chosen sheet, or of the only one with a table, as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(read_bytes(path, layout, source.section))
        name = _sheet(book, layout.sheet, source)
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        source.check_size(sheet.height, sheet.width)
        shown = sheet.to_polars()
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{source.section}.path: cannot read {path} as a workbook ({cause}). "
            "If it is a text file, end its name in .csv."
        ) from error
    columns = [_unrounded(text, number) for text, number in zip(shown, exact, strict=True)]
    grid = Grid.of_columns(source, columns, first_line=1)
    grid.keep(grid.lines > (layout.skip or 0))
    if layout.sheet is None and len(book.sheet_names) > 1:
        grid.notices.append(f"{source.name}: read the sheet {name!r}, the only one with a table.")
    return grid


def _unrounded(text: pl.Series, number: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals."""
    rounded = text.cast(pl.Float64, strict=False)
    return number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)


def _sheet(book: "ExcelReader", wanted: str | int | None, source: Source) -> str:
    names = book.sheet_names
    if wanted is not None:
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
    return tables[0]
