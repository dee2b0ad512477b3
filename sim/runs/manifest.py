"""`scenario.json`: what a folder is a run of, and whether that is still what the user means."""

import functools
import json
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from sim.core.checksums import checksum, digest
from sim.core.dependencies import Dependencies, changed_dependencies, dependencies
from sim.errors import InputError, argument
from sim.folder import FORMAT, read_json, refuse_links, write_json
from sim.runs.migrations import drop_deleted, former_checksums, is_neural, upgrade_manifest
from sim.scenario import Scenario
from sim.settings.description import Inputs, describe, differences, replaced
from sim.worlds.datasets import data_folders

Manifest = dict[str, Any]
LENGTH = ("games", "duration")
WITHOUT_EFFECT = ("checkpoint_seconds",)
UNSEALED = ("checksum", "format", "versions", "played_by", "command")
"""The keys of a manifest that decide nothing of what is played."""
LIBRARIES = ("koinesim", "numpy", "numba", "polars", "networkx", "simpy", "scipy")

_version = functools.cache(version)


def refuse_imported(folder: Path) -> None:
    """Refuse to play on in a folder of recorded games."""
    for path in (folder / "scenario.json", folder / "sweep.json"):
        if path.is_file() and not path.is_symlink() and read_json(path).get("imported"):
            raise InputError(
                f"{folder} holds imported games, which have no learner to resume, fork or explain. "
                "To let a learner meet the same partners, use `play_beside` with a new folder."
            )


class _Keys(BaseModel, strict=True):
    """The keys that a resume relies on. docs/reference/run-folder.md explains them all."""

    first_format: int
    scenario: dict[str, Any]
    origin_seed: NonNegativeInt
    played_by: list[dict[str, str | int]]
    parent: dict[Literal["folder", "game", "fingerprint"], str | int] | None = Field(min_length=3)
    script: dict[Literal["path", "checksum"], str] | None = Field(min_length=2)
    checksums: dict[str, str]
    modules: dict[str, str]
    values: dict[str, list[str]]
    opened: dict[str, str] = {}
    renamed: dict[str, str]
    fingerprint: str
    fired: NonNegativeInt = 0


def new_manifest(
    scenario: Scenario, code: Dependencies, game: int = 0, continuing: Manifest | None = None
) -> Manifest:
    """The record that this process plays the scenario from this game on.

    `code` is what the user's code depends on. `continuing` is what stays: the manifest so far, or
    what a fork inherits.
    """
    inputs, versions, kept = Inputs(), installed(), continuing or {}
    description = describe(scenario, inputs)
    script = {"path": str(scenario.script), "checksum": scenario.script_checksum}
    manifest: Manifest = {
        "format": FORMAT,
        "first_format": FORMAT,
        "scenario": description,
        "origin_seed": scenario.seed,
        "versions": versions,
        "played_by": [],
        "command": [Path(sys.argv[0]).name, *sys.argv[1:]],
        "parent": None,
        "script": scenario.script and script,
        "renamed": {},
        "fired": 0,
        "from_start": True,
    }
    manifest |= kept | {"format": FORMAT, "scenario": description, **code}
    # A file keeps the checksum that it had when it was first read.
    manifest["checksums"] = inputs.files | kept.get("checksums", {})
    manifest["opened"] = code["opened"] | kept.get("opened", {})
    if not (played_by := manifest["played_by"]) or differing([played_by[-1], versions]):
        manifest["played_by"] = [*played_by, {"from_game": game} | versions]
    if kept.get("scenario") != description:
        manifest["fingerprint"] = _fingerprint(manifest)
    manifest.setdefault("ancestor", manifest["fingerprint"])
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `scenario.json`, with a checksum that tells of any edit."""
    write_json(folder / "scenario.json", manifest | {"checksum": _seal(manifest)})


def _seal(manifest: Manifest) -> str:
    sealed = {key: value for key, value in manifest.items() if key not in UNSEALED}
    return digest(json.dumps(sealed, sort_keys=True))


def _is_edited(manifest: Manifest) -> bool:
    if "checksum" in manifest:
        return bool(manifest["checksum"] != _seal(manifest))
    # An older record has only its fingerprint, which outlasts a change in these.
    renewed = any(manifest[key] for key in ("renamed", "modules", "values"))
    exact = manifest["first_format"] > 1 and not renewed
    return bool(exact and manifest["fingerprint"] != _fingerprint(manifest))


def read_manifest(folder: Path) -> Manifest:
    """Read a run's `scenario.json`, and bring it up to date."""
    refuse_imported(folder)
    if (folder / "sweep.json").exists():
        raise InputError(
            f"{folder} is a sweep. Run the same sweep again to continue it, or name one of its "
            f"runs, which are in {folder / 'runs'}."
        )
    path = folder / "scenario.json"
    if path.exists():
        refuse_links(folder)
    manifest = read_json(path)
    try:
        if manifest.get("format", 1) == 1:
            # Its forks remember the fingerprint of its settings as they were stored.
            upgrade_manifest(manifest, _fingerprint(manifest))
        _Keys.model_validate(manifest)
        itemgetter(*LENGTH, "keep_log")(manifest["scenario"])
    except (KeyError, TypeError, AttributeError, ValidationError) as error:
        raise InputError(f"{path} is damaged, or was not written by koinesim.") from error
    if _is_edited(manifest):
        raise InputError(
            f"{path} has been edited, and no longer says what was played. Put it back as it was. "
            f"To make a run longer, resume it with {argument('games')}. "
            "To change other settings, fork it."
        )
    if manifest.get("format", 1) < 3 and is_neural(manifest["scenario"]):
        drop_deleted(manifest["scenario"])
    if parent := manifest["parent"]:
        parent["folder"] = str(find_parent(parent, folder))
    # Older records lack these.
    return {"opened": {}, "fired": 0, "from_start": not parent} | manifest


def lengths_of(manifest: Manifest) -> dict[str, Any]:
    """The settings that say how long the run is."""
    return {name: manifest["scenario"][name] for name in LENGTH}


def find_parent(parent: dict[str, Any], folder: Path) -> Path:
    """Where a fork's parent is now, if the two were moved together."""
    for place in _places(str(parent["folder"]), folder):
        with suppress(InputError, KeyError, TypeError, AttributeError):
            found = read_json(place / "scenario.json")
            if (found.get("fingerprint") or _fingerprint(found)) == parent["fingerprint"]:
                return place if place.resolve() != folder.resolve() else Path(parent["folder"])
    return Path(parent["folder"])


def _fingerprint(manifest: Manifest) -> str:
    """What a fork remembers of its parent, so that it notices another run in its place."""
    settings = {k: v for k, v in manifest["scenario"].items() if k not in WITHOUT_EFFECT}
    code = [manifest[key] for key in ("modules", "values") if key in manifest]
    return digest(json.dumps([settings, manifest["checksums"], *code], sort_keys=True))


def refuse_stale(
    folder: Path, manifest: Manifest, scenario: Scenario, free: Collection[str] = LENGTH
) -> Manifest:
    """Refuse a scenario, code or input file that differs from the folder's, except in `free`.

    Returns the manifest under today's names: with the paths to which its files have moved.
    """
    inputs = Inputs()
    description = describe(scenario, inputs)
    manifest = followed(folder, manifest, inputs)
    old, new = (
        {key: value for key, value in settings.items() if key not in (*free, *WITHOUT_EFFECT)}
        for settings in (manifest["scenario"], description)
    )
    changes = list(differences(old, new))
    for name, known in manifest["checksums"].items():
        if (found := found_checksum(Path(name))) != known:
            changes.append(f"the input file {name} {'has changed' if found else 'is missing'}")
    if script := manifest["script"]:
        path = scenario.script or Path(script["path"])
        # A script that is gone does no harm: without users' code, the folder says it all.
        if (scenario.script_checksum or found_checksum(path)) not in (None, script["checksum"]):
            changes.append(f"the script {path} has changed")
    changes += changed_dependencies(manifest, dependencies(scenario))
    if changes:
        raise InputError(
            f"{folder} was run with other inputs: {'; '.join(changes[:5])}. "
            "Put them back as they were, or use a new folder."
        )
    return manifest


def followed(folder: Path, manifest: Manifest, given: Inputs) -> Manifest:
    """The manifest with the names that its inputs have now. `given` are a live scenario's."""
    stored, names = manifest["checksums"], {}
    for name, known in stored.items():
        if given.files.get(name) != known:
            same = [new for new, sha in given.files.items() if sha == known and new not in stored]
            (now,) = get_close_matches(name, same, 1, 0) or [_present_path(name, known, folder)]
            if now != name:
                names[name] = now
    if manifest["first_format"] == 1:
        text = json.dumps(manifest["scenario"])
        names |= {old: new for old, new in former_checksums(given).items() if old in text}
    if script := manifest["script"]:
        script = script | {"path": _present_path(script["path"], script["checksum"], folder)}
    return manifest | {
        "scenario": replaced(manifest["scenario"], names),
        "script": script,
        "checksums": {names.get(name, name): sha for name, sha in stored.items()},
        "renamed": replaced(manifest["renamed"], names) | names,
    }


def found_checksum(path: Path) -> str | None:
    """That of the file or folder here, if any. A device or a pipe could be read for ever."""
    with suppress(OSError, ValueError):
        return checksum(path) if path.is_file() or path.is_dir() else None
    return None


def _places(stored: str, folder: Path) -> Iterator[Path]:
    """Where a path that a run stored may be now, the likeliest first.

    After the path itself come its ever shorter endings, in the folders that hold the run, in the
    current folder and in the data folders.
    """
    yield Path(stored)
    parts = PureWindowsPath(stored).parts[1:]  # Read so, it may come from any system.
    roots = [*folder.resolve().parents, Path.cwd(), *data_folders()]
    for first in range(len(parts)):
        for root in roots:
            yield root.joinpath(*parts[first:])


def _present_path(name: str, known: str, folder: Path) -> str:
    """Where the file with this checksum is now, or its old name if it is not found."""
    return next((str(at) for at in _places(name, folder) if found_checksum(at) == known), name)


def installed() -> dict[str, str]:
    """The versions in this process. torch counts only once it is in use."""
    names = [*LIBRARIES, *(["torch"] if "torch" in sys.modules else [])]
    return {"python": sys.version.split()[0]} | {name: _version(name) for name in names}


def differing(stretches: Iterable[Mapping[str, Any]]) -> str:
    """The packages of which these records name several versions, in words."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for stretch in stretches:
        for name, number in stretch.items():
            found[name][str(number)] = None
    several = (name for name, seen in found.items() if len(seen) > 1 and name != "from_game")
    return ", ".join(f"{name} {' and '.join(found[name])}" for name in several)
