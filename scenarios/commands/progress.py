"""A progress bar for runs and sweeps, and what to say when the user stops them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich import progress as bars

from scenarios.commands.terminal import complain, err, say

if TYPE_CHECKING:
    from sim import Progress, SweepProgress

LINE_SECONDS = 30
"""How often progress is written where there is no terminal, as in a batch job's log."""


class Bar:
    """Shows one piece of work after another, each announced by its notices."""

    def __init__(self) -> None:
        self.display = bars.Progress(
            bars.BarColumn(bar_width=24),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.TimeElapsedColumn(),
            console=err,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self.task = self.display.add_task("", total=1)
        self.folder: Path | None = None
        self.said: set[str] = set()
        self.written = time.monotonic()

    def of_run(self, state: Progress) -> None:
        success = "" if state.success is None else f", success {state.success:.1%}"
        self.notify(state.notices)
        self.folder = state.folder
        self.show(state.fraction, f"{state.games:,} games{success}")

    def of_sweep(self, state: SweepProgress) -> None:
        self.notify(state.notices)
        if state.folder != self.folder:
            self.folder = state.folder
            left = f"{state.total - state.skipped:,} of {state.total:,}"
            self.notify((f"Runs to play in {state.folder}: {left}",))
        failed = f", {state.failed:,} failed" if state.failed else ""
        ended = state.finished + state.failed
        self.show(ended / state.total, f"{state.finished:,} of {state.total:,} runs{failed}")

    def of_images(self, done: int, total: int) -> None:
        self.show(done / total, f"{done:,} of {total:,} images")

    def notify(self, notices: tuple[str, ...]) -> None:
        for notice in notices:
            if notice not in self.said:
                self.said.add(notice)
                self.hide()
                say(notice)

    def show(self, fraction: float, text: str) -> None:
        if err.is_interactive:
            self.display.update(self.task, completed=fraction, description=text)
            self.display.start()
        elif time.monotonic() - self.written > LINE_SECONDS:
            self.written = time.monotonic()
            complain(f"{fraction:.0%}: {text}")

    def hide(self) -> None:
        if self.display.live.is_started:
            self.display.stop()


@contextmanager
def watching(again: Callable[[Path], str]) -> Iterator[Bar]:
    """Yield a bar. After Ctrl-C, print the command that `again` gives for the folder."""
    from sim import Interrupted

    bar = Bar()
    try:
        yield bar
    except Interrupted as stop:
        bar.hide()
        complain(f"Stopped, and saved. Continue with: {again(stop.folder)}")
        raise typer.Exit(130) from None
    finally:
        bar.hide()
