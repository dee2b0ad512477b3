"""What the commands print. Nothing is read as markup, since names come from users' files."""

import logging
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import typer
from rich.console import Console
from rich.table import Table

from sim import Interrupted, Progress, ProgressBar, SweepProgress

LINE_SECONDS = 30
"""How often progress is written where there is no terminal, as in a batch job's log."""
plain_console = partial(Console, markup=False, highlight=False, emoji=False)
out, err = plain_console(), plain_console(stderr=True)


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
    say(f"\n{title}" if title else "")
    # A file or a pipe has no width to fit.
    (out if out.is_terminal else plain_console(width=400)).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "-" if value is None else _printable(value)


def _printable(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], str(text))


class Bar(ProgressBar):
    """Shows one piece of work after another, each announced by its notices."""

    def __init__(self) -> None:
        super().__init__(err)
        self.said: set[str] = set()
        self.written = time.monotonic()

    def of_run(self, state: Progress) -> None:
        """Print a run's notices once, and show how far it is."""
        self.notify(*state.notices)
        super().of_run(state)

    def of_sweep(self, state: SweepProgress) -> None:
        """Print a sweep's notices once, and show how far it is."""
        left = f"{state.total - state.skipped:,} of {state.total:,}"
        self.notify(*state.notices, f"Runs to play in {state.folder}: {left}")
        super().of_sweep(state)

    def of_images(self, done: int, total: int) -> None:
        """Show how many images have been read."""
        self.show(done / total, f"{done:,} of {total:,} images")

    def notify(self, *notices: str) -> None:
        """Print those of these lines that have not been printed yet."""
        for notice in notices:
            if notice not in self.said:
                self.said.add(notice)
                self.hide()
                say(notice)

    def show(self, fraction: float, text: str) -> None:
        """Draw the bar, or without a terminal print a line now and then."""
        super().show(fraction, text)
        if not self.visible and time.monotonic() - self.written > LINE_SECONDS:
            self.written = time.monotonic()
            complain(f"{fraction:.0%}: {text}")


@contextmanager
def watching(again: Callable[[Path], str] = lambda _: command(*sys.argv[1:])) -> Iterator[Bar]:
    """Yield a bar. After Ctrl-C, print the command that `again` gives, by default this one."""
    try:
        with Bar() as bar:
            yield bar
    except Interrupted as stop:
        complain(f"{stop} Continue with: {again(stop.folder)}")
        raise typer.Exit(130) from None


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
