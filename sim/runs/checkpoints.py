"""Saved states: a tree of JSON values and arrays in a NumPy archive, with no pickles."""

import functools
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sim.errors import InputError
from sim.folder import FORMAT, replacing
from sim.runs.manifest import read_manifest
from sim.runs.migrations import upgrade_checkpoint

KEPT = 2
PLAIN = {int, float, bool, str, type(None)}


def checkpoints(folder: Path) -> list[Path]:
    """A run's own checkpoints, oldest first."""
    return sorted((folder / "checkpoints").glob("[0-9]*.npz"))


def fork_point(folder: Path) -> Path:
    """Where a fork keeps the state that it took from its parent."""
    return folder / "checkpoints" / "fork.npz"


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """Set the arrays aside, and mark what JSON would silently turn into something else."""
    kind = type(value)
    if kind is list:
        return value if set(map(type, value)) <= PLAIN else [_pack(item, arrays) for item in value]
    if kind is tuple:
        return {"$tuple": _pack(list(value), arrays)}
    if kind is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: _pack(item, arrays) for key, item in value.items()}
        return {"$items": _pack([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, np.number | np.bool_):
        return {"$number": [value.dtype.name, value.item()]}
    if value is None or isinstance(value, str | int | float):
        return value
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise InputError(
            f"A checkpoint cannot hold a {kind.__name__}. A learner's state and an event's memory "
            "must be made of numbers, text, NumPy arrays, and plain lists, tuples and dicts."
        )
    arrays[name := f"a{len(arrays)}"] = value
    return {"$array": name}


def _unpack(node: dict[str, Any], arrays: Mapping[str, Any]) -> Any:
    if "$array" in node:
        return arrays[node["$array"]]
    if "$tuple" in node:
        return tuple(node["$tuple"])
    if "$number" in node:
        dtype, number = node["$number"]
        return np.dtype(dtype).type(number)
    return dict(node.get("$items", node))


def write_checkpoint(folder: Path, game: int, state: dict[str, Any]) -> None:
    """Save the state at this game, and delete all but the newest checkpoints."""
    arrays: dict[str, Any] = {}
    tree = json.dumps(_pack(state | {"format": FORMAT}, arrays))
    arrays["tree"] = np.frombuffer(tree.encode(), np.uint8)
    with replacing(folder / "checkpoints" / f"{game:012d}.npz") as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
    for old in checkpoints(folder)[:-KEPT]:
        old.unlink()


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a saved state and bring it up to date, or say how to go on if the file is damaged."""
    saved = _read(path)
    if saved.pop("format", 1) == 1:
        upgrade_checkpoint(saved, read_manifest(path.parent.parent)["scenario"])
    return saved


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            unpack = functools.partial(_unpack, arrays=archive)
            state: dict[str, Any] = json.loads(archive["tree"].tobytes(), object_hook=unpack)
            return state
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, OSError, RuntimeError) as error:
        earlier = [other for other in checkpoints(path.parent.parent) if other < path]
        earlier = earlier if path.stem.isdecimal() else []
        state_before = f"the one at game {int(earlier[-1].stem):,}" if earlier else "the start"
        raise InputError(
            f"The checkpoint {path} is truncated or damaged. Delete that file and resume: the run "
            f"then continues from {state_before}, with the same results."
        ) from error
