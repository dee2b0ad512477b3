"""A run's folder, opened to be resumed, forked, explained or pooled with other runs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sim.engine.engine import Engine
from sim.errors import InputError
from sim.folder import read_json
from sim.runs.branching import require_history
from sim.runs.checkpoints import blaming, fork_point, last_state, read_checkpoint
from sim.runs.manifest import (
    LENGTH,
    is_unused,
    read_manifest,
    refuse_stale,
    refuse_used,
    stored_world,
)
from sim.runs.stored_origin import RecordedOrigin, StoredOrigin
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import replaced

FORKABLE = (
    *LENGTH,
    "events",
    "processes",
    "channel",
    "seed",
    "stop",
    "test_games",
    "engine",
    "keep_log",
)
DESCRIBING = ("stage", "passed", "agenda", "replay")
"""The parts of a saved state that repeat settings, and so may name input files."""


class Built(NamedTuple):
    """An engine that is ready to play, and what it was built from."""

    engine: Engine
    origin: RecordedOrigin
    saved: dict[str, Any] | None = None
    content: bytes = b""
    """The file that `saved` was read from."""


def at_start(scenario: Scenario, origin: RecordedOrigin) -> Built:
    """An engine before its first game."""
    engine = Engine(scenario, origin)
    engine.start()
    return Built(engine, origin)


@dataclass(frozen=True)
class StoredRun:
    """A folder that is known to be a run of `scenario`, with the same code and input files."""

    folder: Path
    manifest: dict[str, Any]
    scenario: Scenario

    @classmethod
    def open(cls, folder: Path, scenario: Scenario, free: Collection[str] = LENGTH) -> "StoredRun":
        """Refuse a folder whose run differs from the scenario, except in the settings `free`."""
        return cls(folder, refuse_stale(folder, read_manifest(folder), scenario, free), scenario)

    @classmethod
    def to_fork(cls, folder: Path, scenario: Scenario) -> "StoredRun":
        """Open the parent of a fork, and refuse changes that a fork cannot make."""
        manifest = read_manifest(folder)
        if last_state(folder) is None:
            raise InputError(f"{folder} has no saved state yet. Resume it first.")
        # The fork may come from another script: the code that it shares has checksums of its own.
        shared = manifest | {"script": None} if scenario.script else manifest
        try:
            manifest = refuse_stale(folder, shared, scenario, FORKABLE)
        except InputError as error:
            raise InputError(
                f"{error} A fork can change only: {', '.join(FORKABLE)}. For the learner's "
                'settings, add the event ChangeLearner(at_game="fork").'
            ) from None
        if scenario.keep_log and not manifest["scenario"]["keep_log"]:
            raise InputError(f"keep_log: {folder} did not keep its log, so a fork of it cannot.")
        return cls(folder, manifest, scenario)

    @classmethod
    def find(cls, folder: Path, scenario: Scenario, parent: Path | None) -> "StoredRun | None":
        """Open a folder that should be this run, forked from any `parent`. None if it is unused."""
        if is_unused(folder):
            if parent is not None:
                cls.to_fork(parent, scenario)
            return None
        if not (folder / "scenario.json").exists():
            refuse_used(folder)
        run = cls.open(folder, scenario)
        if not run.is_fork_of(cls.to_fork(parent, scenario).link() if parent else {}):
            raise InputError(f"{folder} started from another saved state. Use a new folder.")
        if (folder / "summary.json").exists():
            summary = read_json(folder / "summary.json")
            if not run.finished:
                run._refuse_shorter(summary["games"], summary["time"], summary["agents"])
        return run

    @property
    def finished(self) -> bool:
        """Whether it has been played to the scenario's length."""
        stored = self.manifest["scenario"]
        same_length = all(stored[name] == getattr(self.scenario, name) for name in LENGTH)
        return same_length and (self.folder / "summary.json").exists()

    def link(self, state: Path | None = None) -> dict[str, Any]:
        """What the manifest of a fork from this `state`, by default the last, says of this run."""
        manifest, state = self.manifest, state or last_state(self.folder)
        assert state
        with blaming(state):
            forked = state == fork_point(self.folder)
            game = manifest["parent"]["game"] if forked else int(state.stem)
        folder = str(self.folder.resolve())
        return {"folder": folder, "game": game, "fingerprint": manifest["fingerprint"]}

    def is_fork_of(self, link: dict[str, Any]) -> bool:
        """Whether it began where this `link` says. An empty one stands for the first game."""
        own = self.manifest["parent"] or {}
        return all(own.get(key) == link.get(key) for key in ("game", "fingerprint"))

    def restore(self, state: Path | None, continuing: bool = True) -> Built:
        """Build the engine at a saved state, or without one at the start. Nothing is written.

        It has the graph, splits and scales that the folder stored. For `continuing`, the scenario
        must be longer than what was played, and the log and the evaluations must be whole.
        """
        folder, manifest = self.folder, self.manifest
        if state is None:
            return at_start(self.scenario, StoredOrigin(folder, manifest))
        try:  # Read at once, because a run that is still playing deletes its older checkpoints.
            content = state.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the checkpoint {state}: {error.strerror}.") from error
        saved = read_checkpoint(state, content)
        with blaming(state):
            if saved.get("ancestor", manifest.get("ancestor")) != manifest.get("ancestor"):
                raise ValueError("it and scenario.json are of different runs")
            saved |= {k: replaced(saved[k], manifest["renamed"]) for k in DESCRIBING if k in saved}
        if manifest["first_format"] > 1 and not (folder / "origin.npz").exists():
            raise InputError(
                f"{folder} cannot be continued, because origin.npz is missing. Put it back, or "
                f"delete {folder / 'checkpoints'} and resume: the run is then played again."
            )
        origin = StoredOrigin(folder, manifest)
        engine = Engine(self.scenario, origin)
        with blaming(state):
            if continuing:
                counters = saved["counters"]
                self._refuse_shorter(counters["game"], counters["time"], engine.sim.plan.founders)
                require_history(folder, saved)
            engine.restore(saved, partial(stored_world, folder))
        return Built(engine, origin, saved, content)

    def _refuse_shorter(self, games: int, now: float, agents: int) -> None:
        """Refuse a length that a run of this many agents has already passed."""
        scenario = self.scenario
        if scenario.games is not None and in_games(scenario.games, agents) < games:
            raise InputError(
                f"games: {self.folder} has already played {games:,}. Give the whole length, from "
                "the start."
            )
        if scenario.duration is not None and scenario.duration <= now:
            raise InputError(
                f"duration: {self.folder} is already at time {now:,.1f}. Give the whole length."
            )
