"""SHA-256 checksums of texts, files, folders and frames."""

import functools
import hashlib
from pathlib import Path

import polars as pl

_folder_digests: dict[tuple[Path, str], str] = {}


def digest(content: str | bytes) -> str:
    """The checksum of a text."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()


def frame_checksum(frame: pl.DataFrame) -> str:
    """The checksum of a frame's names, types and values."""
    return digest(f"{frame.schema}{frame.write_ndjson()}")


def checksum(path: Path) -> str:
    """The checksum of a file, or of the names and contents of the files in a folder.

    A sweep asks for each run, so what has not been touched is read once.
    """
    if not path.is_dir():
        return _file_digest(path, *_stamps(path))
    names = (file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    shown = sorted(name for name in names if "/." not in f"/{name}")
    key = path, digest(repr([(name, _stamps(path / name)) for name in shown]))
    if key not in _folder_digests:
        _folder_digests[key] = digest(repr([(name, checksum(path / name)) for name in shown]))
    return _folder_digests[key]


def _stamps(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=1024)
def _file_digest(path: Path, *_stamps: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
