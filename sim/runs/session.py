"""Playing a simulation into its folder: progress, checkpoints, signals, and the summary."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.analysis.languages import divergences
from sim.engine.encounters import EncounterProcess
from sim.folder import log_parts, write_json, write_table
from sim.games.evaluation import evaluate
from sim.metrics.scores import closing_scores, condense
from sim.runs.checkpoints import checkpoints, write_checkpoint
from sim.runs.tables import write_ending
from sim.state.simulation import Simulation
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


def notices(sim: Simulation, worlds: Iterable[Entities]) -> tuple[str, ...]:
    lines = [line for entities in worlds for line in entities.notices]
    if sim.scenario.world and not sim.stage.in_use:
        lines.append("This learner plays without a world, so `world` is not used.")
    return tuple(dict.fromkeys([*lines, *sim.society.notices]))


class Session:
    """One process's stretch of work on a run."""

    def __init__(
        self, sim: Simulation, folder: Path, progress: Callable[[Progress], None] | None
    ) -> None:
        self._sim, self._folder, self._progress = sim, folder, progress
        self._notices = notices(sim, sim.stage.loaded)
        self._signalled = False
        self._next_report = 0.0
        self._next_save = time.monotonic() + sim.scenario.checkpoint_seconds

    def play(self, graph: dict[str, Any]) -> None:
        """Play to the end and write the results. `graph` is the statistics of the first graph."""
        schedule = EncounterProcess(self._sim)
        with self._catching_signals():
            self._report()
            ended = schedule.play(self._pause)
            # Saved before the open games end, so that an extension equals one longer run.
            self._save()
            if ended is None:
                raise Interrupted(self._folder)
            self._report()
            self._finish(schedule, ended, graph)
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
        sim = self._sim
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        if self._progress:
            fraction = max(sim.game / sim.games, sim.now / sim.duration)
            success = sim.log.recent("success", sim.ended_games, sim.window)
            self._progress(Progress(self._folder, sim.game, fraction, success, self._notices))

    def _save(self) -> None:
        sim, began = self._sim, time.monotonic()
        sim.log.flush(sim.ended_games, sim.game)
        write_checkpoint(self._folder, sim.game, sim.save())
        now, interval = time.monotonic(), sim.scenario.checkpoint_seconds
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

    def _finish(self, schedule: EncounterProcess, ended: str, graph: dict[str, Any]) -> None:
        sim, folder, scenario = self._sim, self._folder, self._sim.scenario
        saved_games = sim.log.written
        schedule.close()
        sim.log.flush(sim.game, sim.game)
        if not sim.game and not log_parts(folder):
            write_table(folder / "games" / f"{0:012d}.parquet", sim.log.frame(0, 0))
        early = ended == "stop" or sim.game >= sim.games
        sim.schedule.fire_at_end(out_of_time=not early)
        test_games = sim.count(scenario.test_games)
        test = evaluate(sim, "test", test_games) if test_games else None
        write_ending(folder, sim)
        unfired = [entry.name for entry in sim.schedule.entries if not entry.fired]
        summary = {
            "games": sim.game,
            "time": sim.time,
            "agents": sim.founders,
            "engine": sim.paths[0] if len(sim.paths) == 1 else "mixed" if sim.paths else None,
            "ended": ended,
            "train": closing_scores(folder, sim.window, scenario.inventory_window),
            "test": test,
            "graph": graph,
            "notices": [
                *notices(sim, sim.stage.catalogue.worlds),
                *(f"The run ended before the event {name} was due." for name in unfired),
            ],
            **sim.learner.summary(sim.state),
        }
        if vocabulary := sim.learner.fixed_vocabulary:
            summary["divergence"] = divergences(folder, vocabulary) if test else None
        if not scenario.keep_log:
            # An older checkpoint cannot be continued once the log after it is gone.
            for older in checkpoints(folder)[:-1]:
                older.unlink()
            condense(folder, saved_games, sim.window)
        write_json(folder / "summary.json", summary)
