"""Delimited text: comments, the separator and quoted cells."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import Any

import polars as pl

from sim.errors import InputError
from sim.inputs.tables.grid import Grid, Source, tidy
from sim.inputs.tables.header import count_header_words
from sim.inputs.tables.packing import File
from sim.inputs.tables.records import SPREADSHEET_ERROR, is_bare, is_number

SEPARATORS = "\t;|,"
"""In order of preference: a file with one of the first may well have commas in its cells."""
SAMPLE = 200
MARKED = re.compile(rf"[ \t]*(?!{SPREADSHEET_ERROR})(?:[#%]|```)")
REMARK = re.compile(r"[ \t]*(?:[#%]+(?: +|$)|```)")
"""A comment for certain, or the fence around a table that was copied from Markdown."""
QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
PRINTED = re.compile(QUOTED.pattern + r"|(?<![^\s,;|])(\(\d+(?:, \d+)+\)|\{(?:['\d].*)?\}(?=\s*$))")
"""A quoted cell, or a tuple or dict as networkx's `write_edgelist` prints one, without quotes."""
END = "\x00end"
"""Read after the last line: a quote that is never closed swallows it."""


def text_grid(source: File, header_words: Collection[str]) -> Grid:
    """Cut a text file into cells, leaving out its comments."""
    lines, layout = source.text().split("\n"), source.layout
    preamble = list(takewhile(MARKED.match, filter(str.strip, lines)))
    # Lines are blanked, not removed, so that the others keep their numbers.
    lines[: layout.skip or 0] = [""] * min(layout.skip or 0, len(lines))
    separator = layout.separator
    if lines and (declared := re.fullmatch(r'"?sep=([^"])"?', lines[0])):
        separator, lines[0] = separator or declared[1], ""
    marked = [at for at, line in enumerate(lines) if line[:1] in "#%` \t" and MARKED.match(line)]
    marked = [] if layout.comments is False else marked
    plain = (at for at, line in enumerate(lines) if line.strip() and not MARKED.match(line))
    top = list(islice(plain, SAMPLE))
    first = top[0] if top else 0
    if header_words and any(PRINTED.findall(lines[first])):
        lines = [PRINTED.sub(_quoted, line) for line in lines]
    sample = [lines[at] for at in top] or list(islice(filter(str.strip, lines), SAMPLE))
    separator = separator or _separator([QUOTED.sub("cell", line) for line in sample])
    rows = [_split(line, separator) for line in sample]
    width = _usual_width(rows)
    source.check_size(len(lines) - lines.count("") - len(marked), width)

    doubtful, comment = {at: lines[at] for at in marked}, None
    if not layout.comments and (above := [at for at in marked if at < first]):
        mark = r"^\s*[#%]+\s*" if header_words else r"^\s*#+ +"
        cells = _split(re.sub(mark, "", lines[above[-1]]), separator)
        comment = above[-1] + 1, tidy(pl.Series(cells, dtype=pl.String)).to_list()
        if count_header_words(cells, header_words) > 1:
            del doubtful[above[-1]]
    if not layout.comments:
        _check_comments(doubtful, rows, separator, source)
    for at in marked:
        lines[at] = ""

    grid = _parse(lines, separator, source)
    grid.remarks, grid.comment, grid.preamble = [at + 1 for at in marked], comment, preamble
    grid.quoted = all(line.startswith('"') for line in sample)
    return grid


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]


def _check_comments(
    marked: dict[int, str], rows: list[list[str]], separator: str, source: Source
) -> None:
    """Refuse a line that starts like a comment but would fit as a row, as `#ff0000,1,2` does."""
    width = _usual_width(rows)
    if not marked or 2 * sum(is_number(row[0].strip()) for row in rows if row) > len(rows):
        return
    shapes = {tuple(is_number(cell.strip()) for cell in row[1:]) for row in rows[1:] or rows}
    # A column that mixes words and numbers may hold either in the doubtful line.
    allowed = [{shape[at] for shape in shapes if len(shape) > at} for at in range(width - 1)]
    for at, line in marked.items():
        cells = _split(line, separator)
        if REMARK.match(line) or len(cells) != width or not cells[0].strip("#% \t"):
            continue
        if all(is_number(a.strip()) in b for a, b in zip(cells[1:], allowed, strict=True)):
            raise InputError(
                f"{source.at(at + 1)}: {cells[0]!r} could start a comment or a row. "
                f"Set {source.section}.comments to true or false."
            )


def _reader(lines: Iterator[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    return csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(_reader(iter([line]), separator), [])
    except csv.Error:  # Reading the whole file reports it, with its line.
        return [line]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator(sample: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells."""
    cut = {
        mark: [row for line in sample if len(row := _split(line, mark)) > 1]
        for mark in SEPARATORS + " "
        if mark == " " or any(mark in line for line in sample)
    }
    score = {mark: max(Counter(map(len, rows)).values(), default=0) for mark, rows in cut.items()}
    if any(_commas_are_decimal(cut[mark], len(sample)) for mark in cut if mark != ","):
        score.pop(",", None)
    likely = [mark for mark in score if mark != " " and 2 * len(cut[mark]) >= len(sample)]
    best = max(likely, key=score.__getitem__, default=None)
    if best is None:
        return " " if 2 * len(cut[" "]) >= len(sample) else max(score, key=score.__getitem__)
    # Columns that were lined up by eye have any number of tabs and spaces between them.
    lined_up = best == "\t" and score[best] < len(sample) == score[" "]
    return " " if lined_up else best


def _commas_are_decimal(rows: list[list[str]], lines: int) -> bool:
    fits = sum(
        all(is_bare(cell.strip()) and cell.strip()[-1] != "," for cell in row if "," in cell)
        for row in rows
    )
    return fits >= 0.8 * lines


def _parse(lines: list[str], separator: str, source: Source) -> Grid:
    reader = _reader(chain(lines, [END]), separator)
    chunks, cells = [], list[str]()
    widths, starts, spanning = array("q"), array("q"), []
    done, row = 0, []
    try:
        for row in reader:
            if reader.line_num > done + 1:
                spanning.append(done + 1)
            starts.append(done + 1)
            widths.append(len(row))
            cells += row
            done = reader.line_num
            # Python's strings take four times the room of a column's.
            if len(cells) > 100_000:
                chunks.append(tidy(pl.Series(cells, dtype=pl.String)))
                cells = []
    except csv.Error:
        starts.append(done + 1)
        row = []
    if row != [END]:
        raise InputError(
            f"{source.at(starts[-1])}: a quote is opened and never closed, or a cell has over "
            f'{csv.field_size_limit():,} characters. Inside a quoted cell, write a quote as "".'
        )
    chunks.append(tidy(pl.Series(cells, dtype=pl.String)))
    grid = Grid.of(source, pl.concat(chunks, rechunk=True), widths[:-1], starts[:-1], separator)
    if spanning:
        grid.notices.append(
            f"{source.at(spanning[0])}: a quoted cell runs over several lines, which are read as "
            f"one row. Such rows: {len(spanning):,}."
        )
    return grid
