"""A run's folder, opened to be resumed, forked, explained or pooled with other runs."""

import io
import json
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter

from sim.core.checksums import frame_checksum
from sim.core.settings import descendants
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.events.event import AnyWorld, Event
from sim.folder import read_json, replacing, write_table
from sim.runs.checkpoints import blaming, fork_point, last_state, read_checkpoint
from sim.runs.folders import CONDENSED, history, missing_past, refuse_used, require_history
from sim.runs.manifest import LENGTH, Manifest, followed, lengths_of, read_manifest, refuse_stale
from sim.runs.migrations import former_defaults, with_defaults
from sim.runs.stored_origin import StoredOrigin
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import Inputs, describe, replaced, revive
from sim.worlds import World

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
    origin: StoredOrigin
    saved: dict[str, Any] | None = None
    content: bytes = b""
    """The file that `saved` was read from."""


def at_start(scenario: Scenario, origin: StoredOrigin) -> Built:
    """An engine before its first game."""
    engine = Engine(scenario, origin)
    engine.start()
    return Built(engine, origin)


@dataclass(frozen=True)
class StoredRun:
    """A folder that is known to be a run of `scenario`, with the same code and input files."""

    folder: Path
    manifest: Manifest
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
        link = cls.to_fork(parent, scenario).link() if parent else {}
        if not (folder / "scenario.json").exists():
            refuse_used(folder)
            return None
        run = cls.open(folder, scenario)
        if not run.is_fork_of(link):
            raise InputError(f"{folder} started from another saved state. Use a new folder.")
        if (folder / "summary.json").exists():
            summary = read_json(folder / "summary.json")
            if not run.finished:
                run._refuse_shorter(summary["games"], summary["time"], summary["agents"])
        return run

    @property
    def finished(self) -> bool:
        """Whether it has been played to the scenario's length."""
        wanted = {name: getattr(self.scenario, name) for name in LENGTH}
        return wanted == lengths_of(self.manifest) and (self.folder / "summary.json").exists()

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
            return at_start(self.scenario, StoredOrigin.of(folder, manifest))
        try:  # Read at once, because a run that is still playing deletes its older checkpoints.
            content = state.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the checkpoint {state}: {error.strerror}.") from error
        with blaming(state):
            saved = read_checkpoint(state, content)
            if saved.get("ancestor", manifest.get("ancestor")) != manifest.get("ancestor"):
                raise ValueError("it and scenario.json are of different runs")
            saved |= {k: replaced(saved[k], manifest["renamed"]) for k in DESCRIBING if k in saved}
        if manifest["first_format"] > 1 and not (folder / "origin.npz").exists():
            raise missing_past(folder, "origin.npz is missing")
        engine = Engine(self.scenario, origin := StoredOrigin.of(folder, manifest))
        with blaming(state):
            if continuing:
                counters = saved["counters"]
                self._refuse_shorter(counters["game"], counters["time"], engine.sim.plan.founders)
                require_history(folder, saved)
            engine.restore(saved, partial(_stored_world, folder))
        return Built(engine, origin, saved, content)

    def branch(self, built: Built, folder: Path) -> None:
        """Copy the history and the state that was `built` into a fork, which then stands alone."""
        assert built.saved
        parent, renamed = self.folder, self.manifest["renamed"]
        condensed = [parent / name for name in CONDENSED if (parent / name).exists()]
        # The inputs that were renamed stay behind: they have columns that no run uses.
        inputs = [p for p in (parent / "inputs").glob("[!.]*.parquet") if p.stem not in renamed]
        for source in history(parent, built.saved) + condensed + inputs:
            with replacing(folder / source.relative_to(parent)) as draft:
                shutil.copyfile(source, draft)
        # A parent that is still running may have condensed its log meanwhile.
        require_history(folder, built.saved)
        # The state goes last: a fork that has it has everything.
        with replacing(fork_point(folder)) as draft:
            draft.write_bytes(built.content)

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


def write_inputs(folder: Path, scenario: Scenario) -> None:
    """Store the scenario's frames in the folder, so that a resume needs no script."""
    inputs = Inputs()
    describe(scenario, inputs)
    for name, frame in inputs.frames.items():
        if not (path := folder / "inputs" / f"{name}.parquet").exists():
            # Of a column that is not used, only the name and place are left.
            blank = {c.name: place for place, c in enumerate(frame) if c.dtype == pl.Null}
            kept = frame.select(pl.exclude(pl.Null)) if len(blank) < frame.width else frame
            metadata = {"blank": json.dumps(blank)} if kept.width < frame.width else None
            write_table(path, kept, metadata)


def _read_input(folder: Path, name: str, sealed: bool = False) -> pl.DataFrame:
    """A frame that `write_inputs` stored. If it is `sealed`, its name must be its checksum."""
    path = folder / "inputs" / f"{name}.parquet"
    if not (re.fullmatch("[0-9a-f]{64}", str(name)) and path.is_file()):
        raise InputError(f"{path} is missing. Pass the run's script again.")
    try:
        content = path.read_bytes()
        frame, metadata = pl.read_parquet(content), pl.read_parquet_metadata(io.BytesIO(content))
        for column, place in json.loads(metadata.get("blank", "{}")).items():
            frame.insert_column(place, pl.Series(column, [None] * frame.height, pl.Null))
    except (pl.exceptions.PolarsError, ValueError, OSError) as error:
        raise InputError(f"{path} is damaged. Pass the run's script again.") from error
    if sealed and frame_checksum(frame) != name:
        raise InputError(f"{path} has been edited. Pass the run's script again.")
    return frame


def _stored_world(folder: Path, description: Any) -> World:
    """Build a world from the description that a checkpoint of this folder holds."""
    settings = revive(description, partial(_read_input, folder), {})
    return TypeAdapter[World](AnyWorld).validate_python(settings)


def stored_scenario(folder: Path | str, code_from: Scenario | None = None) -> Scenario:
    """Read the scenario that a run was played with.

    That of a fork which changed more than its length and later events would have another history
    if it were played from the start. It serves to resume and fork, and `run` refuses it.

    Args:
        folder: The run's folder.
        code_from: A scenario that holds your own classes and functions, if the run uses any. Only
            those are taken from it, and none of its settings.

    Example:
        run(stored_scenario("runs/naming").changed({"seed": 2}))
    """
    return recorded_scenario(Path(folder), read_manifest(Path(folder)), code_from)


def recorded_scenario(folder: Path, manifest: Manifest, code_from: Scenario | None) -> Scenario:
    """The scenario of a manifest whose frames are in this folder."""
    scenario = Scenario.of(_revived(folder, manifest, manifest["scenario"], code_from))
    if not manifest["from_start"]:
        scenario = scenario.after_fork(folder)
    return scenario.from_script(code_from.script) if code_from and code_from.script else scenario


def as_played(folder: Path, manifest: Manifest, scenario: Scenario | None) -> Scenario:
    """The scenario that a user passed for a run, with any events fired by hand, or else its own."""
    if scenario is None:
        return recorded_scenario(folder, manifest, None)
    scenario = with_defaults(scenario, former_defaults(scenario, manifest))
    fired = manifest["scenario"]["events"][len(scenario.events) :]
    if not fired or len(fired) != manifest["fired"]:
        return scenario
    events = _revived(folder, manifest, fired, scenario)
    return scenario.changed({"events": [*scenario.events, *events]})


def _revived(folder: Path, manifest: Manifest, part: Any, code_from: Scenario | None) -> Any:
    """The settings that a part of the manifest describes, with a scenario's code and frames."""
    lent, sealed = Inputs(), manifest["first_format"] > 1
    if code_from and (fired := manifest["fired"]):  # It lacks the events that were fired by hand.
        names = {event.get("$name") for event in manifest["scenario"]["events"][-fired:]}
        describe([kind for kind in descendants(Event) if kind.__qualname__ in names], lent)
    describe(code_from, lent)

    def frame(name: str) -> pl.DataFrame:
        return lent.frames[name] if name in lent.frames else _read_input(folder, name, sealed)

    part = followed(folder, manifest | {"scenario": part}, lent)["scenario"]
    return revive(part, frame, lent.code)
