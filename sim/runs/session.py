"""Playing a simulation into its folder: progress, checkpoints, signals, and the summary."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from sim.core import code_cache
from sim.core.dependencies import Dependencies
from sim.core.survey import code_in
from sim.folder import file_checks
from sim.games.evaluation import EvaluationStopped
from sim.progress import Progress, ProgressBar, RunNote
from sim.runs.checkpoints import checkpoints, write_checkpoint
from sim.runs.ending import notices, write_results
from sim.runs.folders import history
from sim.runs.manifest import Manifest, new_manifest, write_manifest
from sim.runs.signals import Interrupted, StopRequest
from sim.runs.stored_run import Built, write_inputs
from sim.scenario import Scenario
from sim.state.plan import EvaluationMode

if TYPE_CHECKING:
    from sim.analysis.report.live_page import LiveRunReport

Watcher = Callable[[Progress], None] | None
PROGRESS_SECONDS = 0.1
# A huge population takes long to save. Checkpoints then come less often than was asked.
PLAY_PER_SAVE = 4


class Session(ExitStack):
    """One process's stretch of work on a run, whose folder holds its beginning.

    `code` is what the user's code depends on.
    """

    def __init__(self, built: Built, folder: Path, manifest: Manifest, code: Dependencies) -> None:
        super().__init__()
        self.engine = engine = built.engine
        self.folder, self.code, self._manifest = folder, code, manifest
        self._graph = built.origin.statistics
        self._own_events = len(engine.scenario.events) - manifest["fired"]
        self._watchers: list[Callable[[Progress], object]] = []
        self.on_phase: Callable[[str], None] = lambda _: None
        """Is told when the run is "compiling" or "testing", of which no `Progress` tells."""
        self.page: LiveRunReport | None = None
        self._notices = notices(engine, engine.sim.stage.loaded)
        self._stop = StopRequest(lambda: self._interrupted(at_once=True))
        self._first_game = engine.sim.game
        self._files: dict[str, int] = {}
        self._next_report = 0.0
        self._next_save = time.monotonic() + engine.scenario.checkpoint_seconds
        engine.store_in(folder)
        engine.sim.evaluate_as(EvaluationMode(True, folder, self._testing))

    def tell(self, follower: "LiveRunReport | RunNote") -> None:
        """Tell a page or a note of the progress and the phase, until the session ends."""
        self.enter_context(follower)
        self._watchers.append(follower.update)
        self.on_phase = follower.enter

    def show_page(self) -> None:
        """Let `report.html` follow the run."""
        from sim.analysis.pages.news import resuming
        from sim.analysis.report.live_page import LiveRunReport

        scenario = self.engine.scenario
        advice = resuming(self.folder, scenario.script, any(code_in(scenario)))
        self.page = LiveRunReport(self.folder, advice)
        self.tell(self.page)
        if self.engine.sim.game:  # An open tab keeps the curves so far.
            self.report()

    def _testing(self) -> bool:
        """Say that an evaluation is playing, and return whether it is to stop."""
        self.on_phase("testing")
        return self._stop.made

    @contextmanager
    def working(self) -> Iterator[None]:
        """Catch signals, and tell of any compiling."""
        code_cache.WATCHERS.add(compiling := partial(self.on_phase, "compiling"))
        try:
            with self._stop.catching():
                yield
        finally:
            code_cache.WATCHERS.discard(compiling)

    def play(self, progress: Watcher = None) -> None:
        """Play to the end and write the results. Without a `progress` function, show a bar."""
        self._watchers.append(progress or self.enter_context(ProgressBar()).of_run)
        with self.working():
            ended = self.advance(self.pause)
            assert ended
            # Saved before the open games end, so that an extension equals one longer run.
            self.save()
            self.report()
            try:
                write_results(self.engine, self.folder, ended, self._graph)
            except EvaluationStopped:
                raise self._interrupted() from None
        if self._stop.made:
            raise self._interrupted()
        if self.page:
            self.page.conclude()

    def advance(self, pause: Callable[[], bool], games: float = inf) -> str | None:
        """Play at most to this game, until `pause` says so, or say why the run ended before."""
        ended = self.engine.encounters.play(pause, games)
        if ended is None and self._stop.made:
            self.save()
            raise self._interrupted()
        return ended

    def _interrupted(self, at_once: bool = False) -> Interrupted:
        saved = checkpoints(self.folder)
        return Interrupted(self.folder, int(saved[-1].stem) if saved else self._first_game, at_once)

    def pause(self) -> bool:
        """Report and save if it is time, and return whether a signal has asked to stop."""
        now = time.monotonic()
        if now >= self._next_report:
            self.report()
        if now >= self._next_save and not self._stop.made:
            self.save()
        return self._stop.made

    def recent(self, metric: str) -> float | None:
        """A metric over those of the last window of games that have ended."""
        engine, sim = self.engine, self.engine.sim
        engine.games.messages.update_log()
        return engine.log.mean(metric, engine.log.latest(sim.game, sim.plan.window))

    def report(self) -> None:
        """Tell the watchers how far the run is."""
        sim = self.engine.sim
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        # After SIGHUP, writing to the terminal would fail before the run is saved.
        if not self._watchers or self._stop.made:
            return
        progress = Progress(
            self.folder,
            sim.game,
            max(sim.game / sim.plan.games, sim.now / sim.plan.duration),
            self.recent("success"),
            self._notices,
            sim.now,
            self.recent("coherence"),
            lambda: sim.event_log.table("events"),
        )
        for watcher in self._watchers:
            watcher(progress)

    def record(self, scenario: Scenario) -> None:
        """Bring the manifest up to date with events fired by hand, and files that code has read."""
        manifest = self._manifest
        if (fired := len(scenario.events) - self._own_events) != manifest["fired"]:
            write_inputs(self.folder, scenario)
            kept = manifest | {"fired": fired}
            manifest = new_manifest(scenario, self.code, self.engine.sim.game, kept)
        if (manifest := manifest | {"opened": dict(self.code["opened"])}) != self._manifest:
            write_manifest(self.folder, manifest)
            self._manifest = manifest

    def save(self) -> None:
        """Write a checkpoint."""
        engine, began = self.engine, time.monotonic()
        engine.encounters.flush()
        self.record(engine.scenario)
        state = engine.save()
        self._files = file_checks(self.folder, history(self.folder, state), self._files)
        state |= {"files": self._files, "ancestor": self._manifest["ancestor"]}
        write_checkpoint(self.folder, engine.sim.game, state)
        now, interval = time.monotonic(), engine.scenario.checkpoint_seconds
        self._next_save = now + (interval and max(interval, PLAY_PER_SAVE * (now - began)))
