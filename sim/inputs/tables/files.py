"""From a path or a frame to its records."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sim.errors import InputError
from sim.inputs.tables import workbook
from sim.inputs.tables.grid import Grid, Source, check_file, tidy
from sim.inputs.tables.header import HeaderFinder, Heading
from sim.inputs.tables.layout import Layout
from sim.inputs.tables.numbers import is_number
from sim.inputs.tables.records import Records
from sim.inputs.tables.text import text_grid

PARQUET = (".parquet", ".pq", ".parq")
NOT_TABLES = (".json", ".jsonl", ".npz", ".npy", ".zip", ".xml", ".html", ".pkl", ".pdf")
NOT_MEASUREMENTS = (".gml", ".graphml", ".jpg", ".jpeg", ".png")
PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__|__UNNAMED__\d+")
"""What pandas and others call a column without a name."""
PATTERN = re.compile(r"\*|\^.*\$")
"""Names that polars takes for a selection of columns."""
TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum):?")


def read_table(path: Path, layout: Layout, *, section: str = "world") -> Records:
    """Read a table of measurements. Every row must fit its columns."""
    return _read(path, layout, section, None)


def read_records(
    path: Path, layout: Layout, *, section: str = "topology", header_words: Collection[str] = ()
) -> Records:
    """Read a list of edges, labels or contacts, as text. Short rows end in nulls.

    Names are no help in telling a header from a row, so `header_words` lists, in lower case,
    the words that headers use.
    """
    records = _read(path, layout, section, header_words)
    return replace(records, cells=pl.DataFrame(map(records.as_text, records.cells.columns)))


def frame_records(frame: pl.DataFrame, layout: Layout, source: Source) -> Records:
    """Treat a frame like a file that was read: the same cells give the same result."""
    source.check_size(frame.height, frame.width)
    if frame.is_empty():
        raise InputError(f"{source.name} has no rows.")
    names, unnamed, notices = _names(tidy(pl.Series(frame.columns)).to_list(), source)
    columns = (tidy(column) if column.dtype == pl.String else column for column in frame)
    cells = pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])
    return Records(cells, np.arange(1, frame.height + 1), unnamed, tuple(notices), source, layout)


def _read(path: Path, layout: Layout, section: str, words: Collection[str] | None) -> Records:
    check_file(path, section)
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _read_parquet(path, layout, Source(path.name, section, "row"))
    if suffix in NOT_TABLES or (words is None and suffix in NOT_MEASUREMENTS):
        raise InputError(
            f"{section}.path: {path.name} is not a table. Give delimited text (gzipped or not), "
            f"a workbook or Parquet, or check {section}.kind."
        )
    if suffix in workbook.SUFFIXES:
        grid = workbook.workbook_grid(path, layout, Source(path.name, section, "row"))
    else:
        grid = text_grid(path, layout, Source(path.name, section))
    if not len(grid):
        only = f" but comments (see {section}.comments)" if grid.remarks else ""
        raise InputError(f"{section}.path: {path.name} has no rows{only}.")
    heading = HeaderFinder(grid, layout, words).heading()
    return _records(grid, heading, layout, ragged=words is not None)


def _read_parquet(path: Path, layout: Layout, source: Source) -> Records:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        source.check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{source.section}.path: cannot read {path} as Parquet: {error}"
        ) from error
    return frame_records(frame, layout, source)


def _records(grid: Grid, heading: Heading, layout: Layout, ragged: bool) -> Records:
    source = grid.source
    above = [line for line in grid.lines[: heading.data] if line != heading.line]
    end = len(grid) if ragged else _above_footer(grid, heading.data)
    notices = [
        *grid.notices,
        *source.left_out("comments", [line for line in grid.remarks if line != heading.line]),
        *source.left_out("titles or notes above the data", above),
        *source.left_out("totals or notes below the data", grid.lines[end:]),
    ]
    rows = np.arange(len(grid))
    grid.keep((rows >= heading.data) & (rows < end))
    if not len(grid):
        raise InputError(
            f"{source.name} has a header and no rows. If its only row is data, set "
            f"{source.section}.header = false."
        )
    header = list(heading.names or [])
    if not ragged:
        header = _with_row_names(grid, header)
        notices += _check_widths(grid, header)
    width = max(int(grid.extents.max()), len(header))
    source.check_size(len(grid), width)
    header += [None] * (width - len(header))
    columns = [grid.column(column) for column in range(width)]
    # A margin or a spacer has neither a name nor a cell.
    kept = [at for at in range(width) if header[at] or columns[at].count()]
    names, unnamed, renamed = _names([header[at] for at in kept], source)
    if heading.line and ragged and layout.header is None:
        notices.append(f"{source.at(heading.line)} is the header: {', '.join(names[:6])}.")
    elif not heading.line and not ragged and layout.header is None:
        notices.append(
            f"{source.name}: found no header, so the columns are {names[0]} to {names[-1]}. "
            f"If {source.unit} {grid.lines[0]} is one, set {source.section}.header = true."
        )
    cells = pl.DataFrame([columns[at].alias(name) for at, name in zip(kept, names, strict=True)])
    return Records(cells, grid.lines, unnamed, (*notices, *renamed), source, layout)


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


def _with_row_names(grid: Grid, header: list[str | None]) -> list[str | None]:
    """R's `write.table` starts each row with its name, and gives that column no header cell."""
    longer = header and (grid.widths == len(header) + 1).all() and grid.extents.max() > len(header)
    if longer and header[0] is not None and grid.column(0).n_unique() == len(grid):
        names = grid.column(0)
        counted = (names == pl.Series(np.arange(1, len(grid) + 1)).cast(pl.String)).all()
        if counted or not any(is_number(name or "") for name in names.head(20)):
            return [None, *header]
    return header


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
