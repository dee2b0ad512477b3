"""The names in a run folder, and the one way that its files are written."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from sim.errors import InputError

FORMAT = 1
OUTCOMES = pl.Enum(["success", "misunderstood", "unknown-word", "no-word", "lost"])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, and move it into place once it is whole and on the disk."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, pl.exceptions.ComputeError) as error:
        raise InputError(
            f"Cannot write {path}: {error}. What was saved before is intact: "
            "free some space or fix the permissions, then resume."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def write_table(path: Path, table: pl.DataFrame) -> None:
    """Write a Parquet file, whole or not at all."""
    with replacing(path) as draft, draft.open("wb") as file:
        table.write_parquet(file, compression="lz4")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read `scenario.json`, `summary.json` or `sweep.json`, unless a newer format wrote it."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Is this the folder?") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get("format", FORMAT), int):
        raise InputError(f"{path} is damaged, or was not written by koinesim.")
    if content.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{path.parent} has format {content['format']}, and this koinesim reads up to "
            f"{FORMAT}. Upgrade koinesim to open it."
        )
    return content


def log_parts(folder: Path) -> list[Path]:
    """The files of a run's log, in game order."""
    return sorted((folder / "games").glob("[0-9]*.parquet"))
