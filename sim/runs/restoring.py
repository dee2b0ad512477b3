"""Building the engine of a stored run again, at one of its saved states."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sim.engine.engine import Engine
from sim.runs.checkpoints import blaming, read_checkpoint
from sim.runs.manifest import stored_world
from sim.runs.stored_origin import StoredOrigin
from sim.scenario import Scenario
from sim.settings.description import describe, replaced

DESCRIBING = ("stage", "passed", "agenda", "replay")
"""The parts of a saved state that repeat settings, and so may name input files."""


def saved_state(
    manifest: dict[str, Any], path: Path, content: bytes | None = None
) -> dict[str, Any]:
    """Read a checkpoint, with the names that its inputs have in this manifest."""
    saved = read_checkpoint(path, content)
    with blaming(path):
        if saved.get("ancestor", manifest.get("ancestor")) != manifest.get("ancestor"):
            raise ValueError("it and scenario.json are of different runs")
        return saved | {
            key: replaced(saved[key], manifest["renamed"]) for key in DESCRIBING if key in saved
        }


def restore(
    folder: Path,
    manifest: dict[str, Any],
    scenario: Scenario,
    path: Path | None,
    saved: dict[str, Any] | None,
    check: Callable[[Engine, dict[str, Any]], None] = lambda *_: None,
) -> tuple[Engine, StoredOrigin]:
    """The engine at the state `saved` from `path`, or without one at the start of the run.

    `check` may refuse the state, once the engine is built and before it is restored.
    """
    if path is None or saved is None:
        origin = StoredOrigin(folder, manifest, describe(scenario), None)
        engine = Engine(scenario, origin)
        engine.start()
        return engine, origin
    with blaming(path):
        in_use = list(saved["stage"]["in_use"])
    origin = StoredOrigin(folder, manifest, describe(scenario), in_use)
    engine = Engine(scenario, origin)
    with blaming(path):
        check(engine, saved)
        engine.restore(saved, functools.partial(stored_world, folder))
    return engine, origin


def restored_engine(
    folder: Path, manifest: dict[str, Any], scenario: Scenario, state: Path | None
) -> Engine:
    """A run's engine, ready to play from the checkpoint `state`, or from the start.

    It has the graph, splits and scales that the folder stored, and nothing is written. `manifest`
    is what `refuse_stale` returned.
    """
    saved = saved_state(manifest, state) if state else None
    return restore(folder, manifest, scenario, state, saved)[0]
