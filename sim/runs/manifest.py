"""`scenario.json`: what a folder is a run of, and whether that is still what the user means."""

import io
import json
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import polars as pl
from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from sim.core.answers import FILE as ANSWERS
from sim.core.checksums import checksum, digest, frame_checksum
from sim.core.dependencies import Dependencies, changed_dependencies, dependencies
from sim.core.settings import descendants
from sim.errors import InputError
from sim.events.event import AnyWorld, Event
from sim.folder import FIRST_VERSION, FORMAT, read_json, refuse_links, write_json, write_table
from sim.runs.migrations import upgrade_settings
from sim.runs.migrations.checksums import former_checksums
from sim.runs.moved import is_input, moved_files, places
from sim.runs.versions import installed, with_this_process
from sim.scenario import Scenario
from sim.settings.description import Inputs, describe, differences, replaced, revive
from sim.worlds import World

LENGTH = ("games", "duration")
WITHOUT_EFFECT = ("checkpoint_seconds",)
LEFTOVERS = (".lock", ".running-", ".scenario.json.draft", ".sweep.json.draft", ANSWERS)
UNSEALED = ("checksum", "format", "versions", "played_by", "command")
"""The keys of a manifest that decide nothing of what is played."""


class Busy(InputError):
    """Another process is writing this folder."""


@contextmanager
def locked(folder: Path, writer: str = "process") -> Iterator[None]:
    """Keep other writers out. The system releases the lock if this process dies."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise Busy(f"Another {writer} is writing {folder}. Wait for it, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_unused(folder: Path) -> bool:
    """Whether the folder holds nothing, beyond what a run or sweep killed at its start leaves."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(LEFTOVERS) for path in folder.iterdir())


def refuse_used(folder: Path) -> None:
    """Refuse to start a run in a folder that already holds something."""
    if (folder / "scenario.json").exists():
        raise InputError(f"{folder} already holds a run. Choose another `--out`, or resume it.")
    if not is_unused(folder):
        raise InputError(f"{folder} already holds other files. Choose a new or empty `--out`.")
    refuse_links(folder)


def refuse_imported(folder: Path) -> None:
    """Refuse to play on in a folder of recorded games."""
    for path in (folder / "scenario.json", folder / "sweep.json"):
        if path.is_file() and not path.is_symlink() and read_json(path).get("imported"):
            raise InputError(
                f"{folder} holds imported games, which have no learner to resume, fork or explain. "
                "To let a learner meet the same partners, use `play_beside` with a new folder."
            )


class _Parent(BaseModel):
    folder: str
    game: int
    fingerprint: str


class _Script(BaseModel):
    path: str
    checksum: str


class _Settings(BaseModel):
    games: int | str | None
    duration: float | None
    keep_log: bool


class _Manifest(BaseModel):
    """The keys that a resume relies on. docs/run-folder.md explains them all."""

    first_format: int
    scenario: _Settings
    origin_seed: NonNegativeInt
    played_by: list[dict[str, str | int]]
    parent: _Parent | None
    script: _Script | None
    checksums: dict[str, str]
    modules: dict[str, str]
    values: dict[str, list[str]]
    opened: dict[str, str] = {}
    renamed: dict[str, str]
    fingerprint: str
    fired: NonNegativeInt = 0


def write_manifest(
    folder: Path,
    scenario: Scenario,
    code: Dependencies,
    game: int = 0,
    continuing: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Record that this process plays the scenario from this game on, and return the record.

    `code` is what the user's code depends on. `continuing` is what stays: the manifest so far, or
    what a fork inherits.
    """
    manifest = new_manifest(scenario, code, game, continuing)
    write_json(folder / "scenario.json", manifest | {"checksum": _seal(manifest)})
    return manifest


def new_manifest(
    scenario: Scenario, code: Dependencies, game: int = 0, continuing: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The record that `write_manifest` writes."""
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
        "origin_seed": kept.get("origin_seed", scenario.seed),
        "versions": kept.get("versions", installed()),
        "played_by": with_this_process(kept.get("played_by", []), game),
        "command": kept.get("command", [Path(sys.argv[0]).name, *sys.argv[1:]]),
        "parent": kept.get("parent"),
        "script": kept.get("script", script),
        "checksums": kept.get("checksums", {}) | inputs.files,
        **code,
        "opened": code["opened"] | kept.get("opened", {}),
        "renamed": kept.get("renamed", {}),
        "fired": kept.get("fired", 0),
        "from_start": kept.get("from_start", not kept.get("parent")),
    }
    same = kept.get("scenario") == description
    manifest["fingerprint"] = kept["fingerprint"] if same else _fingerprint(manifest)
    manifest["ancestor"] = kept.get("ancestor", manifest["fingerprint"])
    return manifest


def add_opened(folder: Path, manifest: dict[str, Any], opened: dict[str, str]) -> None:
    """Bring the files that the user's code has read up to date in a record that was written."""
    if opened != manifest["opened"]:
        manifest["opened"] = dict(opened)
        write_json(folder / "scenario.json", manifest | {"checksum": _seal(manifest)})


def _seal(manifest: dict[str, Any]) -> str:
    return digest(
        json.dumps({k: v for k, v in manifest.items() if k not in UNSEALED}, sort_keys=True)
    )


def _is_edited(manifest: dict[str, Any]) -> bool:
    if "checksum" in manifest:
        return bool(manifest["checksum"] != _seal(manifest))
    # An older record has only its fingerprint, which outlasts a change in these.
    renewed = manifest["first_format"] == 1 or any(
        map(manifest.get, ("renamed", "modules", "values"))
    )
    return not renewed and manifest["fingerprint"] != _fingerprint(manifest)


def write_inputs(folder: Path, scenario: Scenario) -> None:
    """Store the scenario's frames in the folder, so that a resume needs no script."""
    inputs = Inputs()
    describe(scenario, inputs)
    for name, frame in inputs.frames.items():
        if not (path := folder / "inputs" / f"{name}.parquet").exists():
            # Of a column that is not used, only the name and place are left.
            blank = {c.name: place for place, c in enumerate(frame) if c.dtype == pl.Null}
            kept = frame.select(pl.exclude(pl.Null)) if len(blank) < frame.width else frame
            write_table(
                path, kept, {"blank": json.dumps(blank)} if kept.width < frame.width else None
            )


def _read_input(path: Path) -> pl.DataFrame:
    content = path.read_bytes()
    frame, metadata = pl.read_parquet(content), pl.read_parquet_metadata(io.BytesIO(content))
    for name, place in json.loads(metadata.get("blank", "{}")).items():
        frame.insert_column(place, pl.Series(name, [None] * frame.height, pl.Null))
    return frame


def read_manifest(folder: Path) -> dict[str, Any]:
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
            _upgrade(manifest)
        _Manifest.model_validate_json(json.dumps(manifest), strict=True)
    except (KeyError, TypeError, AttributeError, ValidationError) as error:
        raise InputError(f"{path} is damaged, or was not written by koinesim.") from error
    if _is_edited(manifest):
        raise InputError(
            f"{path} has been edited, and no longer says what was played. Put it back as it was. "
            "To make a run longer, resume it with `games`. To change other settings, fork it."
        )
    if parent := manifest["parent"]:
        parent["folder"] = str(find_parent(parent, folder))
    # Older records lack these.
    return {"opened": {}, "fired": 0, "from_start": not parent} | manifest


def _upgrade(manifest: dict[str, Any]) -> None:
    # Its forks remember the fingerprint of its settings as they were stored.
    manifest |= {"first_format": 1, "fingerprint": _fingerprint(manifest)}
    manifest |= {"played_by": [{"from_game": 0, **manifest["versions"], "koinesim": FIRST_VERSION}]}
    manifest |= {"modules": {}, "values": {}, "renamed": {}}
    upgrade_settings(manifest["scenario"])


def find_parent(parent: dict[str, Any], folder: Path) -> Path:
    """Where a fork's parent is now, if the two were moved together."""
    for place in places(parent["folder"], folder):
        with suppress(InputError, KeyError, TypeError, AttributeError):
            found = read_json(place / "scenario.json")
            if (found.get("fingerprint") or _fingerprint(found)) == parent["fingerprint"]:
                return place if place.resolve() != folder.resolve() else Path(parent["folder"])
    return Path(parent["folder"])


def _fingerprint(manifest: dict[str, Any]) -> str:
    """What a fork remembers of its parent, so that it notices another run in its place."""
    settings = {k: v for k, v in manifest["scenario"].items() if k not in WITHOUT_EFFECT}
    code = [manifest[key] for key in ("modules", "values") if key in manifest]
    return digest(json.dumps([settings, manifest["checksums"], *code], sort_keys=True))


def refuse_stale(
    folder: Path, manifest: dict[str, Any], scenario: Scenario, free: Collection[str] = LENGTH
) -> dict[str, Any]:
    """Refuse a scenario, code or input file that differs from the folder's, except in `free`.

    Returns the manifest under today's names: with the paths to which its files have moved.
    """
    inputs = Inputs()
    description = describe(scenario, inputs)
    manifest = _followed(folder, manifest, inputs)
    old, new = (
        {key: value for key, value in settings.items() if key not in (*free, *WITHOUT_EFFECT)}
        for settings in (manifest["scenario"], description)
    )
    changes = list(differences(old, new))
    for name, known in manifest["checksums"].items():
        if not is_input(Path(name)):
            changes.append(f"the input file {name} is missing")
        elif checksum(Path(name)) != known:
            changes.append(f"the input file {name} has changed")
    if script := manifest["script"]:
        path = scenario.script or Path(script["path"])
        # A script that is gone does no harm: without users' code, the folder says it all.
        present = scenario.script_checksum or (path.is_file() and checksum(path))
        if present and present != script["checksum"]:
            changes.append(f"the script {path} has changed")
    opened = manifest["opened"]
    stored = Dependencies(modules=manifest["modules"], values=manifest["values"], opened=opened)
    changes += changed_dependencies(stored, dependencies(scenario))
    if changes:
        raise InputError(
            f"{folder} was run with other inputs: {'; '.join(changes[:5])}. "
            "Put them back as they were, or use a new folder."
        )
    return manifest


def _followed(folder: Path, manifest: dict[str, Any], given: Inputs) -> dict[str, Any]:
    """The manifest with the names that its inputs have now. `given` are a live scenario's."""
    names = moved_files(manifest["checksums"], folder, given.files)
    if manifest["first_format"] == 1:
        text = json.dumps(manifest["scenario"])
        names |= {old: new for old, new in former_checksums(given).items() if old in text}
    script = manifest["script"]
    if script:
        moved = moved_files({script["path"]: script["checksum"]}, folder, {})
        script = replaced(script, moved)
    return manifest | {
        "scenario": replaced(manifest["scenario"], names),
        "script": script,
        "checksums": {names.get(name, name): sha for name, sha in manifest["checksums"].items()},
        "renamed": replaced(manifest["renamed"], names) | names,
    }


def _revived(folder: Path, description: Any, lent: Inputs, sealed: bool = True) -> Any:
    """Settings from their description. Frames are checked against their names if `sealed`."""

    def frame(name: str) -> pl.DataFrame:
        if name in lent.frames:
            return lent.frames[name]
        path = folder / "inputs" / f"{name}.parquet"
        if not (re.fullmatch("[0-9a-f]{64}", str(name)) and path.is_file()):
            raise InputError(f"{path} is missing. Pass the run's script again.")
        try:
            stored = _read_input(path)
        except (pl.exceptions.PolarsError, ValueError, OSError) as error:
            raise InputError(f"{path} is damaged. Pass the run's script again.") from error
        if sealed and frame_checksum(stored) != name:
            raise InputError(f"{path} has been edited. Pass the run's script again.")
        return stored

    return revive(description, frame, lent.code)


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


def recorded_scenario(
    folder: Path, manifest: dict[str, Any], code_from: Scenario | None
) -> Scenario:
    """The scenario of a manifest whose frames are in this folder."""
    lent = _lent(code_from, manifest)
    manifest = _followed(folder, manifest, lent)
    scenario = Scenario.of(
        _revived(folder, manifest["scenario"], lent, manifest["first_format"] > 1)
    )
    if not manifest["from_start"]:
        scenario = scenario.after_fork(folder)
    return scenario.from_script(code_from.script) if code_from and code_from.script else scenario


def as_played(folder: Path, manifest: dict[str, Any], scenario: Scenario | None) -> Scenario:
    """The scenario that a user passed for a run, with any events fired by hand, or else its own."""
    if scenario is None:
        return stored_scenario(folder)
    fired = _fired(manifest)
    if not fired or len(scenario.events) + len(fired) != len(manifest["scenario"]["events"]):
        return scenario
    lent = _lent(scenario, manifest)
    events = _revived(folder, _fired(_followed(folder, manifest, lent)), lent)
    return scenario.changed({"events": [*scenario.events, *events]})


def _fired(manifest: dict[str, Any]) -> list[Any]:
    return list(manifest["scenario"]["events"][-count:]) if (count := manifest["fired"]) else []


def _lent(scenario: Scenario | None, manifest: dict[str, Any]) -> Inputs:
    """The code and frames of a user's scenario, and their classes of events fired by hand."""
    lent, names = Inputs(), {event.get("$name") for event in _fired(manifest)} - {None}
    if scenario and names:
        describe([kind for kind in descendants(Event) if kind.__qualname__ in names], lent)
    describe(scenario, lent)
    return lent


def stored_world(folder: Path, description: Any) -> World:
    """Build a world from the description that a checkpoint of this folder holds."""
    world: World = TypeAdapter(AnyWorld).validate_python(
        _revived(folder, description, Inputs(), sealed=False)
    )
    return world
