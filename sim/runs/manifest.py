"""`scenario.json`: what a folder is a run of, and whether that is still what the user means."""

import functools
import hashlib
import json
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import polars as pl
from pydantic import TypeAdapter

from sim.errors import InputError
from sim.events.event import AnyWorld
from sim.folder import FORMAT, read_json, refuse_links, write_json, write_table
from sim.runs.migrations import upgrade_settings
from sim.scenario import Scenario
from sim.settings.description import Inputs, checksum, describe, differences, revive
from sim.worlds import World

LIBRARIES = ("numpy", "numba", "polars", "networkx", "simpy", "scipy", "torch")
LENGTH = ("games", "duration")
WITHOUT_EFFECT = ("checkpoint_seconds",)


class Busy(InputError):
    """Another process is writing this folder."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out. The system releases the lock if this process dies."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise Busy(f"Another process is writing {folder}. Wait for it, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_unused(folder: Path) -> bool:
    """Whether the folder holds nothing, beyond what a run killed at its very start leaves."""
    if not folder.is_dir():
        return not folder.exists()
    return {path.name for path in folder.iterdir()} <= {".lock", ".scenario.json.draft"}


def refuse_used(folder: Path) -> None:
    """Refuse to start a run in a folder that already holds something."""
    if (folder / "scenario.json").exists():
        raise InputError(f"{folder} already holds a run. Choose another `--out`, or resume it.")
    if not is_unused(folder):
        raise InputError(f"{folder} already holds other files. Choose a new or empty `--out`.")
    refuse_links(folder)


@functools.cache
def _version(name: str) -> str:
    return version(name)


def write_manifest(
    folder: Path, scenario: Scenario, origin_seed: int, continuing: dict[str, Any] | None = None
) -> None:
    """`continuing` is what stays: the manifest so far, or a fork's parent and its checksums."""
    inputs, kept = Inputs(), continuing or {}
    description = describe(scenario, inputs)
    script = scenario.script and {
        "path": str(scenario.script),
        "checksum": scenario.script_checksum,
    }
    manifest = {
        "format": FORMAT,
        "first_format": kept.get("first_format", FORMAT),
        "scenario": description,
        "origin_seed": origin_seed,
        "versions": {"python": sys.version.split()[0], "koinesim": _version("koinesim")}
        | {name: _version(name) for name in LIBRARIES if name in sys.modules},
        "command": kept.get("command", [Path(sys.argv[0]).name, *sys.argv[1:]]),
        "parent": kept.get("parent"),
        "script": kept.get("script", script),
        "checksums": kept.get("checksums", {}) | inputs.files,
    }
    same = kept.get("scenario") == description
    manifest["fingerprint"] = kept["fingerprint"] if same else _fingerprint(manifest)
    write_json(folder / "scenario.json", manifest)


def write_inputs(folder: Path, scenario: Scenario) -> None:
    """Store the scenario's frames in the folder, so that a resume needs no script."""
    inputs = Inputs()
    describe(scenario, inputs)
    for digest, frame in inputs.frames.items():
        if not (path := folder / "inputs" / f"{digest}.parquet").exists():
            write_table(path, frame)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read a run's `scenario.json`, and bring it up to date."""
    if (folder / "sweep.json").exists():
        raise InputError(
            f"{folder} is a sweep. Run the same sweep again to continue it, or name one of its "
            f"runs, which are in {folder / 'runs'}."
        )
    refuse_links(folder)
    manifest = read_json(folder / "scenario.json")
    if not {"scenario", "origin_seed", "parent", "script", "checksums"} <= manifest.keys():
        raise InputError(f"{folder / 'scenario.json'} is damaged, or was not written by koinesim.")
    if manifest.get("format", 1) == 1:
        # Its forks remember the fingerprint of its settings as they were stored.
        manifest |= {"first_format": 1, "fingerprint": _fingerprint(manifest)}
        upgrade_settings(manifest["scenario"])
    return manifest


def fingerprint(manifest: dict[str, Any]) -> str:
    """What a fork remembers of its parent, so that it notices another run in its place."""
    return str(manifest["fingerprint"])


def _fingerprint(manifest: dict[str, Any]) -> str:
    settings = {k: v for k, v in manifest["scenario"].items() if k not in WITHOUT_EFFECT}
    content = json.dumps([settings, manifest["checksums"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def refuse_stale(
    folder: Path, manifest: dict[str, Any], scenario: Scenario, free: Collection[str] = LENGTH
) -> None:
    """Refuse a scenario, script or input file that differs from the folder's, except in `free`."""
    old, new = (
        {key: value for key, value in settings.items() if key not in (*free, *WITHOUT_EFFECT)}
        for settings in (manifest["scenario"], describe(scenario))
    )
    changes = list(differences(old, new))
    for name, digest in manifest["checksums"].items():
        if not Path(name).exists():
            changes.append(f"the input file {name} is missing")
        elif checksum(Path(name)) != digest:
            changes.append(f"the input file {name} has changed")
    if script := manifest["script"]:
        path = scenario.script or Path(script["path"])
        # A script that is gone does no harm: without users' code, the folder says it all.
        present = scenario.script_checksum or (path.is_file() and checksum(path))
        if present and present != script["checksum"]:
            changes.append(f"the script {path} has changed")
    if changes:
        raise InputError(
            f"{folder} was run with other inputs: {'; '.join(changes[:5])}. "
            "Put them back as they were, or use a new folder."
        )


def _revived(folder: Path, description: Any, lent: Inputs) -> Any:
    def frame(digest: str) -> pl.DataFrame:
        if digest in lent.frames:
            return lent.frames[digest]
        path = folder / "inputs" / f"{digest}.parquet"
        if not (re.fullmatch("[0-9a-f]{64}", digest) and path.is_file()):
            raise InputError(f"{path} is missing. Pass the run's script again.")
        try:
            return pl.read_parquet(path.read_bytes())
        except pl.exceptions.ComputeError as error:
            raise InputError(f"{path} is damaged. Pass the run's script again.") from error

    return revive(description, frame, lent.code)


def stored_scenario(folder: Path | str, code_from: Scenario | None = None) -> Scenario:
    """Read the scenario that a run was played with.

    Args:
        folder: The run's folder.
        code_from: A scenario that holds your own classes and functions, if the run uses any. Only
            those are taken from it, and none of its settings.

    Example:
        run(stored_scenario("runs/naming").changed({"seed": 2}))
    """
    folder, lent = Path(folder), Inputs()
    describe(code_from, lent)
    scenario = Scenario.of(_revived(folder, read_manifest(folder)["scenario"], lent))
    return scenario.from_script(code_from.script) if code_from and code_from.script else scenario


def stored_world(folder: Path, description: Any) -> World:
    """Build a world from the description that a checkpoint of this folder holds."""
    world: World = TypeAdapter(AnyWorld).validate_python(_revived(folder, description, Inputs()))
    return world
