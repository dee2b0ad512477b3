"""Saved states: a tree of JSON values and arrays in a NumPy archive, with no pickles."""

import functools
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from sim.core.checksums import digest
from sim.errors import InputError
from sim.folder import FORMAT, replacing
from sim.runs.manifest import read_manifest
from sim.runs.migrations import from_format_1, from_format_2

KEPT = 2
SEAL = "checksum"
PLAIN = {int, float, bool, str, type(None)}
MAX_POOLED_BYTES = 2**15
"""Arrays up to this size share one member of the archive, since each member takes its time."""
MAX_COMPRESSED_BYTES = 2**19
"""A larger state is stored as it is: it is mostly floats, which shrink little and slowly."""


def checkpoints(folder: Path) -> list[Path]:
    """A run's own checkpoints, oldest first."""
    return sorted((folder / "checkpoints").glob(f"{'[0-9]' * 12}.npz"))


def fork_point(folder: Path) -> Path:
    """Where a fork keeps the state that it took from its parent."""
    return folder / "checkpoints" / "fork.npz"


def last_state(folder: Path) -> Path | None:
    """The file from which a run continues, or None if it continues from its start."""
    if saved := checkpoints(folder):
        return saved[-1]
    return fork_point(folder) if fork_point(folder).exists() else None


def _pack(value: Any, arrays: dict[str, Any], pool: bytearray) -> Any:
    """Set the arrays aside, and mark what JSON would silently turn into something else."""
    kind = type(value)
    if kind is list:
        plain = set(map(type, value)) <= PLAIN
        return value if plain else [_pack(item, arrays, pool) for item in value]
    if kind is tuple:
        return {"$tuple": _pack(list(value), arrays, pool)}
    if kind is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: _pack(item, arrays, pool) for key, item in value.items()}
        return {"$items": _pack([list(pair) for pair in value.items()], arrays, pool)}
    if isinstance(value, np.number | np.bool_):
        return {"$number": [value.dtype.name, value.item()]}
    if value is None or isinstance(value, str | int | float):
        return value
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise InputError(
            f"A checkpoint cannot hold a {kind.__name__}. A learner's state and an event's memory "
            "must be made of numbers, text, NumPy arrays, and plain lists, tuples and dicts."
        )
    if value.nbytes <= MAX_POOLED_BYTES and value.dtype.kind in "biuf" and value.flags.c_contiguous:
        start = len(pool)
        pool += np.asarray(value).tobytes()
        return {"$pooled": [start, value.dtype.str, value.shape]}
    arrays[name := f"a{len(arrays)}"] = value
    return {"$array": name}


def _unpack(node: dict[str, Any], arrays: Mapping[str, Any], pool: Any) -> Any:
    if "$pooled" in node:
        start, dtype, shape = node["$pooled"]
        return np.frombuffer(pool, dtype, prod(shape), start).reshape(shape).copy()
    if "$array" in node:
        return arrays[node["$array"]]
    if "$tuple" in node:
        return tuple(node["$tuple"])
    if "$number" in node:
        dtype, number = node["$number"]
        return np.dtype(dtype).type(number)
    return dict(node.get("$items", node))


def write_archive(path: Path, content: dict[str, Any]) -> None:
    """Write a tree of JSON values and arrays."""
    arrays: dict[str, Any] = {}
    tree = json.dumps(_pack(content, arrays, pool := bytearray()))
    arrays |= {
        "tree": np.frombuffer(tree.encode(), np.uint8),
        "pool": np.frombuffer(pool, np.uint8),
    }
    small = sum(array.nbytes for array in arrays.values()) <= MAX_COMPRESSED_BYTES
    compression = ZIP_DEFLATED if small else ZIP_STORED
    with replacing(path) as draft, ZipFile(draft, "w", compression, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
        with archive.open(f"{SEAL}.npy", "w") as member:
            np.save(member, _seal(archive))


def _seal(archive: ZipFile) -> str:
    """A checksum of the arrays' own checksums, which tells of any edit that was not covered up."""
    members = (member for member in archive.infolist() if member.filename != f"{SEAL}.npy")
    return digest(repr(sorted((member.filename, member.CRC) for member in members)))


def read_archive(file: Path | bytes) -> dict[str, Any]:
    """Read what `write_archive` wrote. A damaged file can raise almost any exception."""
    stream = file.open("rb") if isinstance(file, Path) else io.BytesIO(file)
    with stream, np.load(stream, allow_pickle=False) as archive:
        if SEAL in archive and archive[SEAL] != _seal(archive.zip):  # Format 1 has none.
            raise ValueError("its content does not match its checksum")
        unpack = functools.partial(_unpack, arrays=archive, pool=archive.get("pool"))
        return dict(json.loads(archive["tree"].tobytes(), object_hook=unpack))


def write_checkpoint(folder: Path, game: int, state: dict[str, Any]) -> None:
    """Save the state at this game, and delete all but the newest checkpoints."""
    write_archive(folder / "checkpoints" / f"{game:012d}.npz", state | {"format": FORMAT})
    for old in checkpoints(folder)[:-KEPT]:
        # Windows refuses while a fork is reading the file. It then goes with the next one.
        with suppress(PermissionError):
            old.unlink()


def read_checkpoint(path: Path, content: bytes | None = None) -> dict[str, Any]:
    """Read a saved state, from the file's `content` if given, and bring it up to date."""
    with blaming(path):
        saved = read_archive(path if content is None else content)
        if (stored := saved.pop("format", 1)) == 1:
            from_format_1(saved, read_manifest(path.parent.parent)["scenario"])
        if stored < 3:
            from_format_2(saved)
    return saved


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn any failure to take up this file of a run into a message that says how to go on."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        fix = "Put it back as it was, or start the run again in a new folder."
        if path.parent.name == "checkpoints":
            earlier = [other for other in checkpoints(path.parent.parent) if other < path]
            earlier = earlier if path.stem.isdecimal() else []
            before = f"the one at game {int(earlier[-1].stem):,}" if earlier else "the start"
            fix = (
                f"Delete that file and resume: the run then continues from {before}, with the "
                "same results."
            )
        raise InputError(f"{path} is truncated, damaged or edited ({cause}). {fix}") from error
