"""How far a run or a sweep has got, as users' functions, live pages and the bar are told."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sim.core import code_cache

if TYPE_CHECKING:  # The command line imports this module, and its help must be quick.
    import polars as pl

REDRAW_SECONDS = 0.2


@dataclass(frozen=True)
class Progress:
    """How far a run has got. The `progress` function of `run` is given one ten times a second."""

    folder: Path
    games: int
    fraction: float
    success: float | None
    """Over the last window of games, as is `coherence`."""
    notices: tuple[str, ...]
    """What was understood of the input."""
    time: float
    coherence: float | None
    events: "Callable[[], pl.DataFrame]" = field(repr=False, compare=False)
    """Returns the events so far."""


@dataclass(frozen=True)
class SweepProgress:
    """How far a sweep is, in runs. `finished` includes those `skipped` as finished before."""

    folder: Path
    total: int
    skipped: int
    finished: int
    failed: int
    notices: tuple[str, ...]


class RunNote:
    """A file by which a run of a sweep tells the sweep's page its phase, from whatever process.

    It also holds the share that is done of the games that the run had left. Use it in a `with`.
    """

    PREFIX = ".running-run-"

    def __init__(self, run: Path) -> None:
        self._path = run.parent.parent / f"{self.PREFIX}{run.name}"
        self._phase, self._due, self._done = "", 0.0, 0.0
        self._first: float | None = None

    def __enter__(self) -> Self:
        self._compiling = partial(self.enter, "compiling")
        code_cache.WATCHERS.add(self._compiling)
        return self

    def __exit__(self, *_: object) -> None:
        code_cache.WATCHERS.discard(self._compiling)
        self._path.unlink(missing_ok=True)

    def update(self, progress: Progress) -> None:
        """Note how far the run is."""
        if self._first is None:
            self._first = progress.fraction
        self._done = min((progress.fraction - self._first) / max(1 - self._first, 1e-9), 1)
        self.enter("playing")

    def enter(self, phase: str) -> None:
        """Note the run's phase. The file is written if that is new, or a second has passed."""
        if phase != self._phase or time.monotonic() > self._due:
            self._phase, self._due = phase, time.monotonic() + 1
            with suppress(OSError):
                self._path.write_text(f"{phase} {self._done}")

    @classmethod
    def read_all(cls, sweep: Path) -> list[tuple[str, float]]:
        """The phase and the share of each run under way, but for any that is being written."""
        notes = []
        for path in sweep.glob(f"{cls.PREFIX}*"):
            with suppress(OSError, ValueError):
                phase, done = path.read_text().split()
                notes.append((phase, float(done)))
        return notes


class ProgressBar:
    """A bar on standard error or in a notebook's cell, which leaves no trace when hidden.

    Anywhere else it is not `visible`, and prints nothing.

    Example:
        with ProgressBar() as bar:
            bar.show(0.25, "50 of 200 images")
    """

    def __init__(self, console: Any = None) -> None:
        """`console` is a rich console whose other output should appear above the bar."""
        self._notebook = console is None and "ipykernel" in sys.modules and _in_notebook()
        self.visible = self._notebook or bool(sys.stderr and sys.stderr.isatty())
        self._output: Any = None
        self._drawn = -REDRAW_SECONDS
        if not self.visible:
            return
        # Imported only now, since it would slow the start of every batch job.
        from rich import progress as bars
        from rich.console import Console

        console = console or Console(stderr=True)
        self.visible = self._notebook or console.is_interactive
        self._display = bars.Progress(
            bars.BarColumn(bar_width=24),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            auto_refresh=False,
        )
        self._task = self._display.add_task("", total=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hide()

    def of_run(self, state: Progress) -> None:
        """Show a run's progress. This can be its `progress` function."""
        success = "" if state.success is None else f", success {state.success:.1%}"
        self.show(state.fraction, f"{state.games:,} games{success}")

    def of_sweep(self, state: SweepProgress) -> None:
        """Show a sweep's progress. This can be its `progress` function."""
        failed = f", {state.failed:,} failed" if state.failed else ""
        ended = state.finished + state.failed
        self.show(ended / state.total, f"{state.finished:,} of {state.total:,} runs{failed}")

    def show(self, fraction: float, text: str) -> None:
        """Draw the bar this full, with this text beside it."""
        if not self.visible or time.monotonic() - self._drawn < REDRAW_SECONDS:
            return
        self._drawn = time.monotonic()
        self._display.update(self._task, total=1, completed=fraction, description=text)
        code_cache.WATCHERS.add(self._show_compiling)
        self._draw()

    def _show_compiling(self) -> None:
        """Draw a bar without a percentage, until the next `show`."""
        task, self._drawn = self._display.tasks[0], -REDRAW_SECONDS
        task.total, task.description = None, "compiling"
        self._draw()

    def _draw(self) -> None:
        if self._notebook:
            self._publish(self._display.make_tasks_table(self._display.tasks))
        else:
            self._display.start()
            self._display.refresh()

    def hide(self) -> None:
        """Take the bar away, until it is shown again."""
        code_cache.WATCHERS.discard(self._show_compiling)
        self._drawn = -REDRAW_SECONDS
        if self._output:
            self._publish({"text/plain": ""}, raw=True)
        elif self.visible and self._display.live.is_started:
            self._display.stop()

    def _publish(self, content: Any, raw: bool = False) -> None:
        """rich's own live display would need ipywidgets."""
        display = sys.modules["IPython.display"].display
        if self._output:
            self._output.update(content, raw=raw)
        else:
            self._output = display(content, raw=raw, display_id=True)


def _in_notebook() -> bool:
    from rich.console import Console

    return Console().is_jupyter and "IPython.display" in sys.modules
