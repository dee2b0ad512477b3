"""Saved states: a tree of JSON values and arrays in a NumPy archive, with no pickles."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.folder import replacing

KEPT = 2


def checkpoints(folder: Path) -> list[Path]:
    """A run's own checkpoints, oldest first."""
    return sorted((folder / "checkpoints").glob("[0-9]*.npz"))


def fork_point(folder: Path) -> Path:
    return folder / "checkpoints" / "fork.npz"


def write_checkpoint(folder: Path, game: int, state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise InputError(
                f"A checkpoint cannot hold a {type(value).__name__}. A learner's state and an "
                "event's memory must be JSON values and NumPy arrays of numbers or text."
            )
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"$array": name}

    arrays["tree"] = np.frombuffer(json.dumps(state, default=set_aside).encode(), np.uint8)
    with replacing(folder / "checkpoints" / f"{game:012d}.npz") as draft, draft.open("wb") as file:
        np.savez(file, **arrays)
    for old in checkpoints(folder)[:-KEPT]:
        old.unlink()


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:

            def put_back(node: dict[str, Any]) -> dict[str, Any] | NDArray[Any]:
                return archive[node["$array"]] if "$array" in node else node

            state: dict[str, Any] = json.loads(archive["tree"].tobytes(), object_hook=put_back)
            return state
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        earlier = [other for other in checkpoints(path.parent.parent) if other < path]
        state_before = f"the one at game {int(earlier[-1].stem):,}" if earlier else "the start"
        raise InputError(
            f"The checkpoint {path} is truncated or damaged. Delete that file and resume: the run "
            f"then continues from {state_before}, with the same results."
        ) from error
