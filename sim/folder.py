"""The names in a run folder, and the one way that its files are written."""

import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import polars as pl

from sim.errors import InputError

FORMAT = 3
UNFIRED = "The run ended before the event {} was due"
"""How a summary's notice about an event that never fired begins. The analysis looks for it."""
NEWS = "report.news.js"
"""The file from which an open `report.html` learns how the work stands."""
FIRST_VERSION = "0.1.0"
"""The only version of koinesim that wrote format 1."""
OUTCOMES = pl.Enum(["success", "misunderstood", "unknown-word", "no-word", "lost"])
REQUIRED_KEYS = {"scenario.json": {"scenario"}, "summary.json": {"games", "agents"}}


def refuse_links(folder: Path) -> None:
    """Refuse a folder of results that holds a link or a special file, at any depth.

    Call it before anything in the `folder` is read, written or deleted. A folder from someone else
    could otherwise lead to any file of the user's. The folder itself may be a link.

    Example:
        refuse_links(Path("runs/from-a-colleague"))
    """
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            refuse_links(Path(entry.path))
        elif not entry.is_file(follow_symlinks=False):
            raise InputError(
                f"{entry.path} is a link or a special file, which could lead outside its folder. "
                "Delete it, or put a plain copy in its place."
            )


def inside(folder: Path, name: object) -> Path:
    """The path of a file or run that one of the folder's own files names, if it is in there."""
    # Read as on Windows, where both slashes separate and a drive also leads away.
    path = PureWindowsPath(str(name))
    if not isinstance(name, str) or path.anchor or ".." in path.parts or "\0" in name:
        raise InputError(f"{folder} has been edited: it names {name!r}, which is outside it.")
    return folder / name


@contextmanager
def replacing(path: Path, *, sync_folder: bool = True, shared: bool = False) -> Iterator[Path]:
    """Yield a path to write to, and move it into place once it is whole and on the disk.

    Of several files in one folder whose order does not matter, only the last must `sync_folder`.
    A file is `shared` if another process may write it at the same time.
    """
    draft = path.with_name(f".{path.name}.draft{os.getpid() if shared else ''}")
    try:
        new_folder = not path.parent.is_dir()
        path.parent.mkdir(exist_ok=True)
        draft.unlink(missing_ok=True)  # Writing to one that is a link would go through it.
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
        if sync_folder:
            _sync_folder(path.parent)
        if new_folder:
            _sync_folder(path.parent.parent)
    except (OSError, pl.exceptions.ComputeError) as error:
        raise InputError(
            f"Cannot write {path}: {error}. What was saved before is intact: "
            "free some space or fix the permissions, then resume."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _sync_folder(folder: Path) -> None:
    """Put a rename on the disk, so that a power cut cannot keep later files and lose this one."""
    # Windows cannot open a folder, and some network file systems cannot sync one.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_table(
    path: Path,
    table: pl.DataFrame,
    metadata: dict[str, str] | None = None,
    *,
    sync_folder: bool = True,
) -> None:
    """Write a Parquet file, whole or not at all. `replacing` explains `sync_folder`."""
    with replacing(path, sync_folder=sync_folder) as draft, draft.open("wb") as file:
        if table.height or metadata:
            table.write_parquet(file, compression="lz4", metadata=metadata)
        else:
            file.write(empty_parquet(tuple(table.schema.items())))


@lru_cache
def empty_parquet(schema: tuple[tuple[str, pl.DataType], ...]) -> bytes:
    """A Parquet file with these columns and no rows. Most runs write the same few."""
    pl.DataFrame(schema=dict(schema)).write_parquet(file := io.BytesIO())
    return file.getvalue()


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a JSON file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Read `scenario.json`, `summary.json` or `sweep.json`, unless a newer format wrote it."""
    fix = " Delete it and resume the run, which writes it again." * (path.name == "summary.json")
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Is this the folder?") from error
    except (ValueError, RecursionError) as error:
        cause = error if path.stat().st_size else "it is empty"
        raise InputError(f"{path} is damaged: {cause}.{fix}") from error
    foreign = f"{path} is damaged, or was not written by koinesim.{fix}"
    if not isinstance(content, dict) or not isinstance(content.get("format", FORMAT), int):
        raise InputError(foreign)
    if content.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{path.parent} has format {content['format']}, and this koinesim reads up to "
            f"{FORMAT}. Upgrade koinesim to open it."
        )
    required = REQUIRED_KEYS.get(path.name, set())
    if path.name == "sweep.json":
        required = {"runs" if content.get("keep", "all") == "all" else "seeds"}
    if not required <= content.keys():
        raise InputError(foreign)
    return content


def file_checks(
    folder: Path, paths: Iterable[Path], known: Mapping[str, int] | None = None
) -> dict[str, int]:
    """The CRC of each of these files, by its name in the folder. `known` ones are not read."""
    names, known = (path.relative_to(folder).as_posix() for path in paths), known or {}
    return {name: known.get(name) or zlib.crc32((folder / name).read_bytes()) for name in names}


def edited_file(folder: Path, checks: Mapping[str, int]) -> Path | None:
    """The first file that is still there, but no longer as `file_checks` found it."""
    for name, check in checks.items():
        with suppress(FileNotFoundError):
            if zlib.crc32(inside(folder, name).read_bytes()) != check:
                return folder / name
    return None


def knowledge_parts(folder: Path, table: str = "*") -> list[Path]:
    """The files that `Record(knowledge=True)` wrote, in order. Six digits number each part."""
    return sorted((folder / "knowledge").glob(f"{'[0-9]' * 6}-{table}.parquet"))


def log_parts(folder: Path) -> list[Path]:
    """The files of a run's log, in game order."""
    return sorted((folder / "games").glob("[0-9]*.parquet"))


def remove_page(folder: Path) -> None:
    """Delete a report that the work has outdated. An open tab then says so."""
    for name in "report.html", NEWS:
        (folder / name).unlink(missing_ok=True)


def error_file(run: Path) -> Path:
    """Where a sweep puts the traceback if the run in this folder fails."""
    return run.with_name(f"{run.name}.error.txt")
