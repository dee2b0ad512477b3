"""How a user's file is laid out, where it cannot be worked out from the file."""

from typing import Any, Literal

from pydantic import Field, field_validator

from sim.core.settings import FrozenSettings

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")
SEPARATORS_BY_NAME = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


class Layout(FrozenSettings):
    """The settings of every file of rows. Those left unset are worked out from the file."""

    separator: str | None = None
    """The character between cells, or `comma`, `semicolon`, `tab` or `space` (any blank run)."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other of the two may then group thousands."""
    header: bool | None = None
    """Whether the first row names the columns. If not, they are `column_1`, `column_2`, ..."""
    skip: int | None = Field(default=None, ge=0)
    """The number of lines above the header, or above the first row if there is no header."""
    comments: bool | None = None
    """Whether every line that starts with `#` or `%` is a comment, or none is."""
    sheet: str | int | None = None
    """The sheet of a workbook, by name or by number from 1."""
    member: str | None = None
    """The file to read in a zip that holds several."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as `cp1252` or `utf-16`."""
    missing: tuple[str, ...] = MISSING
    """The cells that stand for a missing value, besides empty ones."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = SEPARATORS_BY_NAME.get(separator or "", separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("give one character, or comma, semicolon, tab or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("give a text encoding such as utf-8, cp1252 or utf-16") from None
        return encoding

    @field_validator("missing", mode="before")
    @classmethod
    def _as_text(cls, cells: Any) -> Any:
        cells = [cells] if isinstance(cells, str | int | float) else cells
        return [str(cell) for cell in cells] if isinstance(cells, list | tuple) else cells
