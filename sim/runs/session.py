"""Playing a simulation into its folder: progress, checkpoints, signals, and the summary."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import polars as pl

from sim.analysis.labelled_games import labelled_games
from sim.analysis.run_folder import RunFolder
from sim.engine.engine import Engine
from sim.folder import write_json
from sim.games.evaluation import EvaluationStopped, final_test
from sim.metrics.scores import closing_scores
from sim.runs.checkpoints import write_checkpoint
from sim.runs.tables import fragmentation, write_ending
from sim.state.controls import EvaluationMode
from sim.state.knowledge import overrides
from sim.worlds import Entities

PROGRESS_SECONDS = 0.1
# A huge population takes long to save. Checkpoints then come less often than was asked.
PLAY_PER_SAVE = 4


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
    time: float = 0.0
    coherence: float | None = None
    events: Callable[[], pl.DataFrame] = field(default=pl.DataFrame, repr=False, compare=False)
    """Returns the events so far."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the run. Its state is saved in `folder`, and `resume` goes on."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.folder = folder


def notices(engine: Engine, worlds: Iterable[Entities]) -> tuple[str, ...]:
    """What was understood of the society and of these worlds, as lines for the user."""
    lines = [line for entities in worlds for line in entities.notices]
    if engine.scenario.world and not engine.sim.stage.in_use:
        lines.append("This learner plays without a world, so `world` is not used.")
    return tuple(dict.fromkeys([*lines, *engine.sim.society.notices]))


class Session:
    """One process's stretch of work on a run."""

    def __init__(
        self, engine: Engine, folder: Path, progress: Callable[[Progress], None] | None
    ) -> None:
        self.engine, self.folder, self._progress = engine, folder, progress
        self._notices = notices(engine, engine.sim.stage.loaded)
        self._signalled = False
        self._next_report = 0.0
        self._next_save = time.monotonic() + engine.scenario.checkpoint_seconds
        engine.sim.evaluate_as(EvaluationMode(True, folder, lambda: self._signalled))

    def play(self, graph: dict[str, Any]) -> None:
        """Play to the end and write the results. `graph` is the statistics of the first graph."""
        with self._catching_signals():
            ended = self._advance(lambda: False, inf)
            assert ended
            # Saved before the open games end, so that an extension equals one longer run.
            self.save()
            self._report()
            try:
                self._finish(ended, graph)
            except EvaluationStopped:
                raise Interrupted(self.folder) from None
        if self._signalled:
            raise Interrupted(self.folder)

    def advance(self, until: Callable[[], bool], games: float = inf) -> str | None:
        """Play until `until` is true, at `games` at the latest, and say why the run ended."""
        with self._catching_signals():
            return self._advance(until, games)

    def _advance(self, until: Callable[[], bool], games: float) -> str | None:
        try:
            ended = self.engine.encounters.play(lambda: self._pause() or until(), games)
        except EvaluationStopped:
            ended = None
        if ended is None and self._signalled:
            self.save()
            raise Interrupted(self.folder)
        return ended

    def _pause(self) -> bool:
        now = time.monotonic()
        if now >= self._next_report:
            self._report()
        if now >= self._next_save and not self._signalled:
            self.save()
        return self._signalled

    def recent(self, metric: str) -> float | None:
        """A metric over those of the last window of games that have ended."""
        engine, sim = self.engine, self.engine.sim
        engine.games.messages.update_log()
        return engine.log.mean(metric, engine.log.latest(sim.game, sim.plan.window))

    def _report(self) -> None:
        sim = self.engine.sim
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        if self._progress:
            self._progress(
                Progress(
                    self.folder,
                    sim.game,
                    max(sim.game / sim.plan.games, sim.now / sim.plan.duration),
                    self.recent("success"),
                    self._notices,
                    sim.now,
                    self.recent("coherence"),
                    lambda: sim.event_log.table("events"),
                )
            )

    def save(self) -> None:
        """Write a checkpoint."""
        engine, began = self.engine, time.monotonic()
        engine.encounters.flush()
        write_checkpoint(self.folder, engine.sim.game, engine.save())
        now, interval = time.monotonic(), engine.scenario.checkpoint_seconds
        self._next_save = now + (interval and max(interval, PLAY_PER_SAVE * (now - began)))

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """A first signal stops the run at the next pause. A second stops it where it is."""

        def note(*_: object) -> None:
            if self._signalled:
                raise Interrupted(self.folder)
            self._signalled = True

        self._signalled, main = False, threading.current_thread() is threading.main_thread()
        caught = (signal.SIGINT, signal.SIGTERM) if main else ()
        before = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _finish(self, ended: str, graph: dict[str, Any]) -> None:
        engine, folder, sim = self.engine, self.folder, self.engine.sim
        plan, paths = sim.plan, engine.games.paths
        words = engine.finish_log().words
        engine.schedule.fire_at_end(out_of_time=not (ended == "stop" or sim.game >= plan.games))
        tests = final_test(sim, plan.test_games)
        write_ending(folder, sim, words)
        settled = (plan.games, plan.duration) if ended == "settled" else None
        summary = {
            "games": sim.game,
            "time": sim.position.time,
            "agents": plan.founders,
            "engine": paths[0] if len(paths) == 1 else "mixed" if paths else None,
            "ended": ended,
            "train": closing_scores(folder, plan.window, plan.inventory_window, settled=settled),
            **tests,
            "tested_on_seen_rows": bool(tests["test"])
            and any(w.tests_seen for w in sim.stage.catalogue.worlds),
            "graph": graph,
            "notices": [
                *notices(engine, sim.stage.catalogue.worlds),
                *engine.unmet(),
                *fragmentation(sim.society),
            ],
            **sim.learner.summary(sim.state),
        }
        if overrides(sim.learner, "summarise_test"):
            tested = labelled_games(RunFolder(folder), "test") if tests["test"] else None
            summary |= sim.learner.summarise_test(tested)
        write_json(folder / "summary.json", summary)
