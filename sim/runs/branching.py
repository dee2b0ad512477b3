"""Cutting a folder back to a saved state, and copying one up to a saved state."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from sim.errors import InputError
from sim.folder import edited_file, inside, knowledge_parts, log_parts, replacing
from sim.metrics.log import LogReader, scan
from sim.runs.checkpoints import fork_point

CONDENSED = ("curves.parquet", "recent.parquet")


def history(folder: Path, saved: dict[str, Any] | None) -> list[Path]:
    """The files of the log, evaluations and knowledge that a saved state counts as done."""
    if saved is None:
        return []
    tables = {row["table"] for row in saved["chronicle"]["evaluations"]}
    recorded = saved["chronicle"].get("knowledge", {}).get("parts", 0)
    return [
        *(part for part in log_parts(folder) if int(part.stem) < saved["log"]["written"]),
        *(path for path in _evaluations(folder) if path.name.partition(".")[0] in tables),
        *(path for path in knowledge_parts(folder) if int(path.name[:6]) < recorded),
    ]


def _evaluations(folder: Path) -> list[Path]:
    return sorted((folder / "evaluations").glob("[!.]*.parquet"))


def rewind(folder: Path, saved: dict[str, Any] | None) -> None:
    """Delete what was written after a saved state. Playing on from it writes the same again."""
    for name in "summary.json", "report.html", "dynamics.png":
        (folder / name).unlink(missing_ok=True)
    written = {*log_parts(folder), *_evaluations(folder), *knowledge_parts(folder)}
    for path in written - set(history(folder, saved)):
        path.unlink()
    if saved is None:
        for name in CONDENSED:
            (folder / name).unlink(missing_ok=True)


def require_history(folder: Path, saved: dict[str, Any]) -> None:
    """Refuse to continue from a state whose past is not all there, or is not its own."""
    log, written = LogReader(folder), saved["log"]["written"]
    reached = log.start
    for part in log.parts:
        if not part.stem.isdecimal() or log.start < int(part.stem) < min(reached, written):
            raise InputError(f"{part} is a duplicate of a part of the log. Remove it.")
        if int(part.stem) <= reached < written:
            reached = int(part.stem) + _rows(part)
    tables = [f"evaluations/{row['table']}.parquet" for row in saved["chronicle"]["evaluations"]]
    tables += [name for name in saved.get("files", ()) if name.startswith("knowledge/")]
    if "curves" in saved["log"]:  # Without a log, the state holds all that is kept of its games.
        reached = written
    elif log.recent is not None:
        tables.append("curves.parquet")
    missing = [name for name in tables if not inside(folder, name).exists()]
    if reached != written:
        missing.insert(0, f"the log from game {min(reached, written):,}")
    if not missing and (edited := edited_file(folder, saved.get("files", {}))):
        missing.append(edited.relative_to(folder).as_posix())
    if missing:
        raise InputError(
            f"{folder} cannot be continued, because {missing[0]} is missing or damaged, or was "
            f"edited. Put that back, or delete {folder / 'checkpoints'} and resume: the run "
            "is then played again."
        )


def _rows(part: Path) -> int:
    try:
        return int(scan(part).select(pl.len()).collect(engine="in-memory").item())
    except (OSError, pl.exceptions.ComputeError):
        return 0


def branch(
    parent: Path, saved: dict[str, Any], state: bytes, folder: Path, renamed: Collection[str]
) -> None:
    """Copy a parent's history and checkpoint into a fork, which then needs the parent no more.

    The inputs that are `renamed` stay behind: they have columns that no run uses.
    """
    condensed = [parent / name for name in CONDENSED if (parent / name).exists()]
    inputs = [p for p in (parent / "inputs").glob("[!.]*.parquet") if p.stem not in renamed]
    for source in history(parent, saved) + condensed + inputs:
        with replacing(folder / source.relative_to(parent)) as draft:
            shutil.copyfile(source, draft)
    # A parent that is still running may have condensed its log meanwhile.
    require_history(folder, saved)
    # The state goes last: a fork that has it has everything.
    with replacing(fork_point(folder)) as draft:
        draft.write_bytes(state)
