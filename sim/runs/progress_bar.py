"""The progress bar of runs and sweeps, for a terminal or a notebook."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sim.core import code_cache
from sim.progress import Progress, SweepProgress

REDRAW_SECONDS = 0.2
State = TypeVar("State")


class ProgressBar:
    """A bar on standard error or in a notebook's cell, which leaves no trace when hidden.

    Anywhere else it is not `visible`, and prints nothing.

    Example:
        bar = ProgressBar()
        bar.show(0.25, "50 of 200 images")
        bar.hide()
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


@contextmanager
def watcher(
    progress: Callable[[State], None] | None, draw: Callable[[ProgressBar, State], None]
) -> Iterator[Callable[[State], None]]:
    """Yield the user's own `progress` function, or else one that will `draw` on a new bar."""
    if progress is not None:
        yield progress
        return
    bar = ProgressBar()
    try:
        yield functools.partial(draw, bar)
    finally:
        bar.hide()
