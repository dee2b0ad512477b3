"""Playing a simulation into its folder: progress, checkpoints, signals, and the summary."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.analysis.labelled_games import labelled_games
from sim.analysis.run_folder import RunFolder
from sim.engine.engine import Engine
from sim.folder import write_json
from sim.games.evaluation import evaluate
from sim.metrics.scores import closing_scores, condense
from sim.runs.checkpoints import checkpoints, write_checkpoint
from sim.runs.tables import write_ending
from sim.state.knowledge import overrides
from sim.worlds import Entities

PROGRESS_SECONDS = 0.1
# A huge population takes long to save. Checkpoints then come less often than was asked.
PLAY_PER_SAVE = 4


@dataclass(frozen=True)
class Progress:
    """How far a run has got."""

    folder: Path
    games: int
    fraction: float
    success: float | None
    """Over the last window of games."""
    notices: tuple[str, ...]
    """What was understood of the input."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the run. Its state is saved in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder = folder


def notices(engine: Engine, worlds: Iterable[Entities]) -> tuple[str, ...]:
    """What was understood of the society and of these worlds, as lines for the user."""
    sim = engine.sim
    lines = [line for entities in worlds for line in entities.notices]
    if engine.scenario.world and not sim.stage.in_use:
        lines.append("This learner plays without a world, so `world` is not used.")
    return tuple(dict.fromkeys([*lines, *sim.society.notices]))


class Session:
    """One process's stretch of work on a run."""

    def __init__(
        self, engine: Engine, folder: Path, progress: Callable[[Progress], None] | None
    ) -> None:
        self._engine, self._folder, self._progress = engine, folder, progress
        self._notices = notices(engine, engine.sim.stage.loaded)
        self._signalled = False
        self._next_report = 0.0
        self._next_save = time.monotonic() + engine.scenario.checkpoint_seconds

    def play(self, graph: dict[str, Any]) -> None:
        """Play to the end and write the results. `graph` is the statistics of the first graph."""
        with self._catching_signals():
            self._report()
            ended = self._engine.encounters.play(self._pause)
            # Saved before the open games end, so that an extension equals one longer run.
            self._save()
            if ended is None:
                raise Interrupted(self._folder)
            self._report()
            self._finish(ended, graph)
        if self._signalled:
            raise Interrupted(self._folder)

    def _pause(self) -> bool:
        now = time.monotonic()
        if now >= self._next_report:
            self._report()
        if now >= self._next_save and not self._signalled:
            self._save()
        return self._signalled

    def _report(self) -> None:
        engine, sim = self._engine, self._engine.sim
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        if self._progress:
            fraction = max(sim.game / sim.plan.games, sim.now / sim.plan.duration)
            success = engine.log.recent("success", engine.agents.ended_games, sim.plan.window)
            self._progress(Progress(self._folder, sim.game, fraction, success, self._notices))

    def _save(self) -> None:
        engine, sim, began = self._engine, self._engine.sim, time.monotonic()
        engine.log.flush(engine.agents.ended_games, sim.game)
        write_checkpoint(self._folder, sim.game, engine.save())
        now, interval = time.monotonic(), engine.scenario.checkpoint_seconds
        self._next_save = now + (interval and max(interval, PLAY_PER_SAVE * (now - began)))

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """A first signal stops the run at the next pause. A second stops it where it is."""

        def note(*_: object) -> None:
            if self._signalled:
                raise Interrupted(self._folder)
            self._signalled = True

        main = threading.current_thread() is threading.main_thread()
        caught = (signal.SIGINT, signal.SIGTERM) if main else ()
        before = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _finish(self, ended: str, graph: dict[str, Any]) -> None:
        engine, folder = self._engine, self._folder
        sim, scenario, paths = engine.sim, engine.scenario, engine.encounters.paths
        saved_games = engine.log.written
        engine.encounters.close()
        engine.log.flush(sim.game, sim.game)
        engine.log.writer.finish()
        early = ended == "stop" or sim.game >= sim.plan.games
        engine.schedule.fire_at_end(out_of_time=not early)
        test_games = sim.count(scenario.test_games)
        test = evaluate(sim, "test", test_games) if test_games else None
        write_ending(folder, sim, engine.log.writer.words)
        unfired = [entry.name for entry in engine.schedule.entries if not entry.fired]
        summary = {
            "games": sim.game,
            "time": sim.position.time,
            "agents": sim.plan.founders,
            "engine": paths[0] if len(paths) == 1 else "mixed" if paths else None,
            "ended": ended,
            "train": closing_scores(folder, sim.plan.window, scenario.inventory_window),
            "test": test,
            "graph": graph,
            "notices": [
                *notices(engine, engine.sim.stage.catalogue.worlds),
                *(f"The run ended before the event {name} was due." for name in unfired),
            ],
            **sim.learner.summary(sim.state),
        }
        if overrides(sim.learner, "summarise_test"):
            games = labelled_games(RunFolder(folder), "test") if test else None
            summary |= sim.learner.summarise_test(games)
        if not scenario.keep_log:
            # An older checkpoint cannot be continued once the log after it is gone.
            for older in checkpoints(folder)[:-1]:
                older.unlink()
            condense(folder, saved_games, sim.plan.window, scenario.inventory_window)
        write_json(folder / "summary.json", summary)
