"""Numbers as people write them: with decimal commas, grouped thousands or a unit."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

Mark = Literal[".", ","]

SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
NO_NUMBER = rf"(?i)^(?:n/?a|[+-]?nan|null|none|<na>|\?|\.|[-–—]+|{SPREADSHEET_ERROR})$"
"""What stands for a missing value among numbers, although elsewhere it may be a category."""

UNIT = r"\s*(?:[%€$£¥°]|[^\W\d])[^\d\s]{0,9}[23]?"
CURRENCY = r"[€$£¥]\s*"
_DIGITS = r"[+\-−]?(?:\d+(?:[.,]\d+|[ '\u2019\u00a0\u202f]\d{3})*[.,]?|[.,]\d+)(?:[eE][+-]?\d+)?"
_NUMBER = re.compile(rf"(?:{CURRENCY})?{_DIGITS}(?:\s*[%€$£¥])?|(?i:[+-]?inf(?:inity)?)")


def is_number(cell: str) -> bool:
    """Whether a cell could be a number under some decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str | None, missing: Collection[str]) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not (cell is None or cell in missing or re.match(NO_NUMBER, cell) or is_number(cell))


def plain(cells: pl.Series) -> pl.Series:
    """Use plain digits and signs, and take off a unit that every number carries."""
    cells = cells.str.normalize("NFKC").str.replace_all("−", "-", literal=True)
    digits = cells.filter(cells.str.contains(r"\d"))
    if not len(digits):
        return cells
    if money := re.fullmatch(rf"-?({CURRENCY}){_DIGITS}", digits[0]):
        unit = money[1].strip()
        pattern, kept = rf"^(-?){pl.escape_regex(unit)}\s*", "${1}"
    elif not is_bare(digits[0]) and (measure := re.fullmatch(rf"{_DIGITS}({UNIT})", digits[0])):
        unit = measure[1].strip()
        pattern, kept = rf"\s*{pl.escape_regex(unit)}$", ""
    else:
        return cells
    if not digits.str.contains(pattern).all():
        return cells
    return cells.str.replace(pattern, kept)


def is_bare(cell: str) -> bool:
    """Whether a cell is a number without a unit or currency sign."""
    return re.fullmatch(_DIGITS, cell) is not None


def parse(cells: pl.Series, mark: Mark) -> pl.Series:
    """Read the cells that are numbers under this decimal mark. The others become null."""
    other = "," if mark == "." else "."
    grouping = rf"[{other} '\u2019]"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?:[{mark}]\d*)?$"
    cell = pl.first()
    number = (
        pl.when(cell.str.contains(grouped))
        .then(cell.str.replace_all(grouping, ""))
        .when(~cell.str.contains(other, literal=True))
        .then(cell)
        .str.replace(",", ".", literal=True)
    )
    return cells.to_frame().select(number.cast(pl.Float64, strict=False)).to_series()


def evidence(cells: pl.Series) -> Mark | None:
    """The decimal mark under which more of the cells are numbers, unless they tie."""
    by_point, by_comma = (parse(cells, mark).count() for mark in (".", ","))
    return None if by_point == by_comma else "." if by_point > by_comma else ","
