"""Playing many seeds of one scenario, and keeping only their summaries and perhaps their curves."""

import json
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from learning.mixed import kinds_of
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import summary_columns
from sim.core.user_code import is_ours
from sim.engine.engine import Engine
from sim.games.log import LogWriter
from sim.metrics.curves import trace, with_measures
from sim.metrics.log import HeldLog, LogReader, scored
from sim.runs.checkpoints import last_state
from sim.runs.ending import conclude, going_on, reads_test
from sim.runs.session import PROGRESS_SECONDS
from sim.runs.starting import building, opened
from sim.runs.stored_run import Built, StoredRun
from sim.scenario import Scenario
from sim.settings.agents import combined
from sim.state.plan import EvaluationMode
from sim.state.worlds import Origin
from topology import Society, Topology

Kept = tuple[dict[str, Any], pl.DataFrame | None]
"""A run's summary, and its curves if they are wanted."""


class LightRuns(NamedTuple):
    """What is kept of the runs."""

    rows: pl.DataFrame
    """For each seed: `seed`, `error` (a traceback), `notices`, and the summary by dotted key."""
    curves: pl.DataFrame | None
    """`seed` and each run's default `curves()`. Those of a settled run go on past its end, as far
    as a whole run's do: means across seeds need them, and no reader can make them from the rest."""
    opened: dict[str, str]
    """The checksums of the files that the user's code read."""


def play_light(
    scenario: Scenario,
    seeds: Iterable[int],
    *,
    curves: bool = False,
    parents: Mapping[int, Path] | None = None,
    tell: Callable[[str], object] = lambda phase: None,
) -> LightRuns:
    """Play the scenario with each seed. A run that fails has its `error`, and the rest go on.

    Args:
        scenario: What to play. Its own seed is not used.
        seeds: The seeds.
        curves: Whether to keep the curves too.
        parents: The run whose last saved state each seed continues, if they are forks.
        tell: Is told now and then whether a run is "playing" or "testing", and may raise to stop.
    """
    seeds, summaries, errors, traced = list(seeds), [], [], []
    forked = {seed: StoredRun.to_fork(run, scenario) for seed, run in (parents or {}).items()}
    player = _SeedPlayer(curves, tell)
    with building(scenario) as code:
        for seed in seeds:
            seeded = scenario.model_copy(update={"seed": seed})
            summary, error = dict[str, Any](), None
            try:
                summary, points = player.play(seeded, forked.get(seed))
                if points is not None:
                    traced.append(points.insert_column(0, pl.Series("seed", [seed] * len(points))))
            except Exception:
                if player.stopped:
                    raise
                error = traceback.format_exc()
            summaries.append(summary)
            errors.append(error)
    rows = pl.DataFrame(
        [
            pl.Series("seed", seeds, pl.Int64),
            pl.Series("error", errors, pl.String),
            pl.Series("notices", [s.get("notices", []) for s in summaries], pl.List(pl.String)),
            *summary_columns(summaries),
        ]
    )
    return LightRuns(rows, pl.concat(traced) if traced else None, code["opened"])


class _SharedOrigin(Origin):
    """Takes from the run before what no seed has a part in: the society and its statistics."""

    def __init__(self, seed: int, before: "_SharedOrigin | None") -> None:
        super().__init__(seed)
        self._is_first = before is None
        self._same: Society | None = before._same if before else None
        self._same_statistics: dict[str, Any] = before._same_statistics if before else {}

    def society(self, topology: Topology) -> Society:
        society = self._same
        if society is None or not society.rewind():
            society = self._build(topology, random := self.streams.generator("graph"))
            shared = (self._is_first or self._same) and self._is_unused(random, "graph")
            self._same = society if shared else None
        self.statistics = self._same_statistics
        if not self.statistics:
            self.statistics = society.statistics(random := self.streams.generator("statistics"))
            if self._is_first and self._same and self._is_unused(random, "statistics"):
                self._same_statistics = self.statistics
        return society

    def _is_unused(self, random: Any, name: str) -> bool:
        bits, fresh = random.bit_generator, self.streams.generator(name).bit_generator
        return bits.state == fresh.state and not bits.seed_seq.n_children_spawned


class _SeedPlayer:
    """Plays one seed after another, without a folder unless a run needs one for a while."""

    def __init__(self, curves: bool, tell: Callable[[str], object]) -> None:
        self._curves, self._tell = curves, tell
        self._parent: StoredRun | None = None
        self._origin: _SharedOrigin | None = None
        self._spare: Engine | None = None
        self._agents: tuple[Society | None, pl.DataFrame] = None, pl.DataFrame()
        self._next_telling = 0.0
        self._evaluating = EvaluationMode(True, None, partial(self._pause, "testing"))
        self.stopped = False
        """Whether `tell` has raised."""

    def _pause(self, phase: str = "playing") -> Any:
        """Tell the phase if it is time. The engine asks this whether to stop, and hears None."""
        if (now := monotonic()) >= self._next_telling:
            self._next_telling, self.stopped = now + PROGRESS_SECONDS, True
            self._tell(phase)
            self.stopped = False

    def play(self, scenario: Scenario, parent: StoredRun | None) -> Kept:
        """Play one run, from its start or from the last saved state of a `parent`."""
        self._parent = parent
        if reads_test(combined(scenario.learner, scenario.learner_groups)[0]):
            return self._play_whole(scenario, parent.folder if parent else None)
        if parent:
            built = replace(parent, scenario=scenario).restore(last_state(parent.folder))
            return self._play(built.engine, built.origin.statistics, built)
        scenario.require_start()
        spare, self._spare = self._spare, None  # Nothing is taken from a run that failed.
        self._origin = origin = _SharedOrigin(scenario.seed, self._origin if spare else None)
        engine = Engine(scenario, origin, spare)
        engine.start()
        if spare:
            spare.dismantle()
        played, self._spare = self._play(engine, origin.statistics), engine
        return played

    def _play(self, engine: Engine, graph: dict[str, Any], fork: Built | None = None) -> Kept:
        sim, parent = engine.sim, self._parent
        sim.evaluate_as(self._evaluating)
        has_past = not parent or parent.manifest["scenario"]["keep_log"]
        most = LogWriter.part_games // 2 if has_past else 0
        play = engine.encounters.play
        if sim.game < most and (ended := play(lambda: self._pause() or sim.game >= most)):
            engine.encounters.close()
            return self._ending(engine, ended, self._held_log(engine), graph)
        with TemporaryDirectory() as scratch:  # The log of a long run would fill the memory.
            if parent and fork:
                parent.branch(fork, Path(scratch))
            engine.store_in(Path(scratch))
            sim.evaluate_as(self._evaluating)
            ended = play(self._pause)
            assert ended
            engine.finish_log()
            return self._ending(engine, ended, LogReader(Path(scratch), trusted=True), graph)

    def _held_log(self, engine: Engine) -> HeldLog:
        """The games in the engine's buffer, after those that only a fork's parent has."""
        first = engine.log.first
        games = engine.log.between(first, engine.sim.game)
        if first and self._parent:
            names = scored("reply" in games)
            parts = [part for _, part in LogReader(self._parent.folder).arrays(names)]
            past = {name: np.concatenate([part[name] for part in parts]) for name in names}
            games = {name: np.concatenate([past[name][:first], games[name]]) for name in names}
        return HeldLog(games, engine.sim.learner.gauges)

    def _ending(self, engine: Engine, ended: str, log: LogReader, graph: dict[str, Any]) -> Kept:
        sim, plan, curves = engine.sim, engine.sim.plan, None
        summary = conclude(engine, ended, log, graph)
        if self._curves:
            end, onward = going_on(sim, log, ended)
            if self._agents[0] is not sim.society or sim.society.version:
                self._agents = sim.society, sim.event_log.lives(sim.society.agents())
            agents = self._agents[1]
            curves = trace(log, agents, plan.window, plan.inventory_window, None, None, end, onward)
            if "observed" in summary:
                curves = with_measures(curves, sim.event_log.table("observations"), agents)
        if not all(is_ours(type(kind)) for kind in kinds_of(sim.learner)):
            # Its values become what `summary.json` makes of them.
            summary = json.loads(json.dumps(summary, allow_nan=False))
        return summary, curves

    def _play_whole(self, scenario: Scenario, parent: Path | None) -> Kept:
        """For a learner whose summary comes from the stored test."""
        with TemporaryDirectory() as scratch:
            run = RunFolder(Path(scratch, "run"))
            with opened(scenario, run.folder, parent) as session:
                session.on_phase = self._pause
                session.play(lambda _: self._pause())
            return run.summary(), run.curves() if self._curves else None
