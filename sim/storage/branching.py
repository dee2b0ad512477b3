"""Cutting a folder back to a saved state, and copying one up to a saved state."""

import shutil
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.folder import log_parts, replacing
from sim.storage.checkpoints import checkpoints, fork_point, read_checkpoint

CONDENSED = ("curves.parquet", "recent.parquet")


def last_state(folder: Path) -> Path | None:
    """The file from which a run continues, or None if it continues from its start."""
    if saved := checkpoints(folder):
        return saved[-1]
    return fork_point(folder) if fork_point(folder).exists() else None


def _history(folder: Path, saved: dict[str, Any] | None) -> list[Path]:
    """The parts of the log and the evaluations that a saved state counts as done."""
    if saved is None:
        return []
    tables = {row["table"] for row in saved["chronicle"]["evaluations"]}
    return [
        *(part for part in log_parts(folder) if int(part.stem) < saved["log"]["written"]),
        *(path for path in _evaluations(folder) if path.name.partition(".")[0] in tables),
    ]


def _evaluations(folder: Path) -> list[Path]:
    return sorted((folder / "evaluations").glob("[!.]*.parquet"))


def rewind(folder: Path, saved: dict[str, Any] | None) -> None:
    """Delete what was written after a saved state. Playing on from it writes the same again."""
    for name in "summary.json", "report.html", "dynamics.png":
        (folder / name).unlink(missing_ok=True)
    for path in {*log_parts(folder), *_evaluations(folder)} - set(_history(folder, saved)):
        path.unlink()
    if saved is None:
        for name in CONDENSED:
            (folder / name).unlink(missing_ok=True)


def branch(parent: Path, state: Path, folder: Path) -> None:
    """Copy a parent's history into a fork, which then needs the parent no more."""
    if not state.exists():
        raise InputError(f"{parent} no longer has the state that {folder} was to start from.")
    condensed = [parent / name for name in CONDENSED if (parent / name).exists()]
    inputs = sorted((parent / "inputs").glob("[!.]*.parquet"))
    history = _history(parent, read_checkpoint(state))
    copies = [(path, folder / path.relative_to(parent)) for path in history + condensed + inputs]
    # The state goes last: a fork that has it has everything.
    for source, target in [*copies, (state, fork_point(folder))]:
        with replacing(target) as draft:
            shutil.copyfile(source, draft)
