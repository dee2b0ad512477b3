"""Readying a folder to play in: locking it, and cutting or copying a run up to a saved state."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import polars as pl

from sim.core.answers import FILE as ANSWERS
from sim.errors import InputError, argument
from sim.folder import edited_file, inside, knowledge_parts, log_parts, refuse_links, remove_page
from sim.metrics.log import LogReader, scan

LEFTOVERS = (".lock", ".running-", ".scenario.json.draft", ".sweep.json.draft", ANSWERS)
CONDENSED = ("curves.parquet", "recent.parquet")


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
        raise InputError(
            f"{folder} already holds a run. Choose another {argument('out')}, or resume it."
        )
    if not is_unused(folder):
        raise InputError(
            f"{folder} already holds other files. Choose a new or empty {argument('out')}."
        )
    refuse_links(folder)


def fresh_folder() -> Path:
    """A new folder under `runs/`, named after the time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    folder, numbers = Path("runs", stamp), itertools.count(2)
    while True:
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:
            folder = Path("runs", f"{stamp}-{next(numbers)}")
        except OSError as error:
            fix = f"Give {argument('out')}."
            raise InputError(f"Cannot make {folder}: {error.strerror}. {fix}") from error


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
    for name in "summary.json", "dynamics.png":
        (folder / name).unlink(missing_ok=True)
    remove_page(folder)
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
        if log.start < int(part.stem) < min(reached, written):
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
        raise missing_past(folder, f"{missing[0]} is missing or damaged, or was edited")


def missing_past(folder: Path, cause: str) -> InputError:
    """The refusal to continue from a saved state that relies on a file which is not as it was."""
    return InputError(
        f"{folder} cannot be continued, because {cause}. Put that back, or delete "
        f"{folder / 'checkpoints'} and resume: the run is then played again."
    )


def _rows(part: Path) -> int:
    try:
        return int(scan(part).select(pl.len()).collect(engine="in-memory").item())
    except (OSError, pl.exceptions.ComputeError):
        return 0
