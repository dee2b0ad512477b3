"""What the commands print. Nothing is read as markup, since names come from users' files."""

import logging
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: object) -> None:
    """Print a line on standard output."""
    out.print(_printable(text), soft_wrap=True)


def complain(text: object) -> None:
    """Print a line on standard error."""
    err.print(_printable(text), soft_wrap=True)


def command(*words: object) -> str:
    """A command line that can be pasted into a shell."""
    return shlex.join(["koinesim", *map(str, words)])


def show_table(columns: Sequence[str], rows: Sequence[Sequence[object]], title: str = "") -> None:
    """Print rows under their column names. None shows as a dash."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(_printable(column), overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    say(f"\n{title}".rstrip(" ") if title else "")
    # A file or a pipe has no width to fit.
    wide = Console(markup=False, highlight=False, emoji=False, width=400)
    (out if out.is_terminal else wide).print(table)


def percent(fraction: float | None) -> str | None:
    """Write 0.1234 as `12.34%`, and leave None as it is."""
    return None if fraction is None else f"{fraction:.2%}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "-" if value is None else _printable(value)


def _printable(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], str(text))


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print the simulator's warnings, such as that compilation starts, above any progress bar."""
    handler, logger = _Warnings(logging.WARNING), logging.getLogger("koinesim")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
