"""What the commands print while they work, and when the user stops them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from scenarios.commands.terminal import complain, err, say
from sim import Interrupted, Progress, ProgressBar

LINE_SECONDS = 30
"""How often progress is written where there is no terminal, as in a batch job's log."""


class Bar(ProgressBar):
    """Shows one piece of work after another, each announced by its notices."""

    def __init__(self) -> None:
        super().__init__(err)
        self.folder: Path | None = None
        self.said: set[str] = set()
        self.written = time.monotonic()

    def of_run(self, state: Progress) -> None:
        """Print a run's notices once, and show how far it is."""
        self.notify(state.notices)
        super().of_run(state)

    def of_sweep(self, state: Any) -> None:
        """Print a sweep's notices once, and show how far it is."""
        self.notify(state.notices)
        if state.folder != self.folder:
            self.folder = state.folder
            left = f"{state.total - state.skipped:,} of {state.total:,}"
            self.notify((f"Runs to play in {state.folder}: {left}",))
        super().of_sweep(state)

    def of_images(self, done: int, total: int) -> None:
        """Show how many images have been read."""
        self.show(done / total, f"{done:,} of {total:,} images")

    def notify(self, notices: tuple[str, ...]) -> None:
        """Print those of these lines that have not been printed yet."""
        for notice in notices:
            if notice not in self.said:
                self.said.add(notice)
                self.hide()
                say(notice)

    def show(self, fraction: float, text: str) -> None:
        """Draw the bar, or without a terminal print a line now and then."""
        if self.visible:
            super().show(fraction, text)
        elif time.monotonic() - self.written > LINE_SECONDS:
            self.written = time.monotonic()
            complain(f"{fraction:.0%}: {text}")


@contextmanager
def watching(again: Callable[[Path], str]) -> Iterator[Bar]:
    """Yield a bar. After Ctrl-C, print the command that `again` gives for the folder."""
    bar = Bar()
    try:
        yield bar
    except Interrupted as stop:
        bar.hide()
        complain(f"{stop} Continue with: {again(stop.folder)}")
        raise typer.Exit(130) from None
    finally:
        bar.hide()
