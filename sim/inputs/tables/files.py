"""From a path or a frame to its records."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sim.core.file_layout import MISSING, Layout
from sim.errors import InputError
from sim.inputs.tables.formats import ARFF, PARQUET, TEXT, WORKBOOK, FileFormat, recognise
from sim.inputs.tables.grid import MAX_CELLS, Grid, Source, counts, shared, tidy
from sim.inputs.tables.header import HeaderFinder, is_made_up
from sim.inputs.tables.packing import File
from sim.inputs.tables.records import Records, is_number
from sim.inputs.tables.text import text_grid
from sim.inputs.tables.typed import parquet_frame, parse_arff, workbook_grid

TABLE_FORMATS = (TEXT, WORKBOOK, PARQUET, ARFF)
PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__|__UNNAMED__\d+")
"""What pandas and others call a column without a name."""
PATTERN = re.compile(r"\*|\^.*\$")
"""Names that polars takes for a selection of columns."""
TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum):?")


def read_table(path: Path, layout: Layout, *, section: str = "world") -> Records:
    """Read a table of measurements. Every row must fit its columns."""
    content = _read(file := File(path, layout, section), recognise(file), ())
    return content if isinstance(content, Records) else grid_records(content, None)


def read_records(
    path: Path,
    layout: Layout,
    *,
    section: str = "topology",
    header_words: Collection[str] = (),
    max_rows: int = MAX_CELLS,
) -> Records:
    """Read a list of edges, labels or contacts, as text. Short rows end in nulls.

    Names are no help in telling a header from a row, so `header_words` lists, in lower case,
    the words that headers use.
    """
    file = File(path, layout, section, max_rows)
    return grid_records(read_grid(file, recognise(file), header_words), header_words)


def read_grid(file: File, format: FileFormat, header_words: Collection[str]) -> Grid:
    """Read a file's cells as text, before it is known whether they are a list or a matrix."""
    content = _read(file, format, header_words)
    if isinstance(content, Grid):
        return content
    # pandas stores its index last.
    names = sorted(content.cells.columns, key=lambda name: name not in content.unnamed)
    header = pl.Series([None if n in content.unnamed else n for n in names], dtype=pl.String)
    columns = [pl.concat([header.slice(at, 1), content.as_text(n)]) for at, n in enumerate(names)]
    file.unit = "row"
    grid = Grid.of_columns(file, columns, first_line=0)
    grid.headed = True
    return grid


def frame_records(frame: pl.DataFrame, source: Source) -> Records:
    """Treat a frame like a file that was read: the same cells give the same result."""
    source.check_size(frame.height, frame.width)
    if frame.is_empty():
        raise InputError(f"{source.name} has no rows.")
    names, unnamed, notices = _names(tidy(pl.Series(frame.columns)).to_list(), source)
    columns = (tidy(column) if column.dtype == pl.String else column for column in frame)
    cells = pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])
    return Records(cells, np.arange(1, frame.height + 1), unnamed, tuple(notices), source)


def _read(file: File, format: FileFormat, words: Collection[str]) -> Grid | Records:
    """Return records if the format declares its columns, and otherwise the bare cells."""
    section = file.section
    if format not in TABLE_FORMATS:
        raise InputError(
            f"{section}.path: {file.name} is not a table, but {format.title}. Give delimited "
            f"text, a workbook, Parquet or ARFF, or check {section.partition('.')[0]}.kind."
        )
    if format is ARFF:
        frame, lines = parse_arff(file)
        layout = file.layout
        if layout.missing == MISSING:  # ARFF has its own mark for a gap, so `NA` is a value.
            layout = layout.model_copy(update={"missing": ()})
        source = Source(file.name, section, layout, file.unit, file.max_rows)
        return replace(frame_records(frame, source), lines=lines)
    file.unit = "line" if format is TEXT else "row"
    if format is PARQUET:
        return frame_records(parquet_frame(file), file)
    grid = workbook_grid(file) if format is WORKBOOK else text_grid(file, words)
    if not len(grid):
        only = f" but comments (see {section}.comments)" if grid.remarks else ""
        raise InputError(f"{section}.path: {file.name} has no rows{only}.")
    return grid


def grid_records(grid: Grid, header_words: Collection[str] | None) -> Records:
    """Take a grid as a list of edges, labels or contacts, or without `header_words` as a table."""
    source, ragged = grid.source, header_words is not None
    heading = HeaderFinder(grid, header_words).heading()
    above = [line for line in grid.lines[: heading.data] if line and line != heading.line]
    end = len(grid) if ragged else _above_footer(grid, heading.data)
    notices = [
        *grid.notices,
        *source.left_out("comments", [line for line in grid.remarks if line != heading.line]),
        *source.left_out("titles or notes above the data", above),
        *source.left_out("totals or notes below the data", grid.lines[end:]),
    ]
    rows = np.arange(len(grid))
    grid.keep((rows >= heading.data) & (rows < end))
    header = list(heading.names or [])
    if ragged and any(header):
        notices += _drop_repeats(grid, header)
    if not len(grid):
        raise InputError(
            f"{source.name} has a header and no rows. If its only row is data, set "
            f"{source.section}.header = false."
        )
    header = _with_row_names(grid, header, ragged)
    if not ragged:
        notices += _check_widths(grid, header)
    width = max(int(grid.extents.max()), len(header))
    source.check_size(len(grid), width)
    header += [None] * (width - len(header))
    columns = [grid.column(column) for column in range(width)]
    # A margin or a spacer has neither a name nor a cell.
    kept = [at for at in range(width) if header[at] or columns[at].count()]
    names, unnamed, renamed = _names([header[at] for at in kept], source)
    if heading.line and ragged and source.layout.header is None:
        notices.append(f"{source.at(heading.line)} is the header: {', '.join(names[:6])}.")
    elif not heading.line and not ragged and source.layout.header is None:
        notices.append(
            f"{source.name}: found no header, so the columns are {names[0]} to {names[-1]}. "
            f"If {source.unit} {grid.lines[0]} is one, set {source.section}.header = true."
        )
    cells = pl.DataFrame([columns[at].alias(name) for at, name in zip(kept, names, strict=True)])
    notices += renamed
    return Records(cells, grid.lines, unnamed, tuple(notices), source, (*grid.preamble,))


def _above_footer(grid: Grid, first: int) -> int:
    """The row after the data, before any total and any lone notes that follow a blank line."""
    end = notes = len(grid)
    while notes > max(first + 1, len(grid) - 10) and grid.extents[notes - 1] == 1:
        notes -= 1
        set_apart = grid.lines[notes] > grid.lines[notes - 1] + 1
        if set_apart and grid.extents[notes - 1] > 1 and not is_number(grid.row(notes)[0] or ""):
            end = notes
    if end > first + 1:
        label = next(cell for cell in grid.row(end - 1) if cell)
        if TOTAL.fullmatch(label) and (grid.cells == label).sum() <= 2:
            end -= 1
    return end


def _drop_repeats(grid: Grid, header: list[str | None]) -> list[str]:
    """Leave out the header where it comes again, as in files that were joined."""
    again = np.full(len(grid), not is_made_up([name for name in header if name]))
    for at, name in enumerate(header):
        if again.any():
            again &= grid.column(at).eq_missing(name).to_numpy()
    notices = grid.source.left_out("the header again", grid.lines[again])
    grid.keep(~again)
    return notices


def _with_row_names(grid: Grid, header: list[str | None], ragged: bool) -> list[str | None]:
    """R's `write.table` starts each row with its name, and gives that column no header cell."""
    longer = header and (grid.widths == len(header) + 1).all() and grid.extents.max() > len(header)
    if not longer or header[0] is None or (names := grid.column(0)).n_unique() < len(grid):
        return header
    if not ragged:
        counted = names[0] == "1" and counts(names)
        worded = not any(is_number(name or "") for name in names.head(20))
        return [None, *header] if counted or worded else header
    second, third = grid.column(1), grid.column(2)
    if not grid.quoted and shared(names, second) > max(0.3, shared(second, third)):
        raise InputError(
            f"{grid.source.name}: the header is one cell short, so either the first column holds "
            "row names or the last has no name. Give every column a name."
        )
    return [None, *header]


def _check_widths(grid: Grid, header: Sequence[str | None]) -> list[str]:
    """Refuse a row whose cells would land in the wrong columns."""
    source = grid.source
    named = max((at + 1 for at, name in enumerate(header) if name), default=0)
    usual = int(np.bincount(grid.widths).argmax())
    width = len(header) or usual
    long, short = grid.extents > width, grid.widths < min(width, named or usual)
    if len(wrong := np.flatnonzero(long | short if grid.separator == " " else long)):
        row = wrong[0]
        raise InputError(
            f"{source.at(grid.lines[row])}: {grid.extents[row]} cells, where "
            f"{'the header has' if header else 'most rows have'} {width}. Put quotes around a "
            f"cell that holds the separator {grid.separator!r}, or set {source.section}.separator "
            f"or {source.section}.skip."
        )
    if not short.any():
        return []
    return [
        f"{source.at(grid.lines[short][0])}: fewer than {width} cells, so the last are taken as "
        f"missing. Such rows: {short.sum():,}."
    ]


def _names(
    header: Sequence[str | None], source: Source
) -> tuple[list[str], frozenset[str], list[str]]:
    """Give each column a name of its own."""
    names: dict[str, None] = {}
    taken = set(header)
    unnamed, notices = set(), []
    for number, cell in enumerate(header, 1):
        given = None if cell is None or PLACEHOLDER.fullmatch(cell) else " ".join(cell.split())
        name = wanted = given or f"column_{number}"
        copy = 1
        if PATTERN.fullmatch(name):
            name = wanted = f"{name}_"
        while name in names or (name != given and name in taken):
            copy += 1
            name = f"{wanted}_{copy}"
        names[name] = None
        if not given:
            unnamed.add(name)
        elif wanted != given:
            notices.append(f"{source.name}: {given!r} reads as a pattern, so it is now {name!r}.")
        elif name != given:
            notices.append(f"{source.name}: another column named {given!r} is now {name!r}.")
    return list(names), frozenset(unnamed), notices
