"""A file's bytes, unpacked if it is compressed or is a zip with one data file."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from sim.core.file_layout import Layout
from sim.errors import InputError, suggest
from sim.inputs.tables.grid import MAX_BYTES, check_file

COMPRESSED: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".graphmlz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
NO_DATA = re.compile(
    r"(?i)(?:^|/)(?:\.|__MACOSX/|(?:read_?me|licen[cs]e|citation)\b)|\.(?:md|pdf)$"
)
"""What comes with the data in a zip."""
HEAD_BYTES = 65_536
PACKED = (*COMPRESSED, ".zip")


def read_head(path: Path, layout: Layout, section: str) -> tuple[str, bytes]:
    """Return the suffix and the first bytes of what the file holds."""
    with _opened(path, layout, section) as (file, name, _):
        return PurePosixPath(name.lower()).suffix, file.read(HEAD_BYTES)


def read_bytes(path: Path, layout: Layout, section: str) -> bytes:
    """Return what the file holds, once it is known to be within the limit."""
    with _opened(path, layout, section) as (file, _, size):
        if size is None:
            # Seeking unpacks without keeping, and no further than the limit.
            size = file.seek(MAX_BYTES + 1)
            file.seek(0)
        if size > MAX_BYTES:
            raise InputError(
                f"{path} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. "
                "Save a part of it, or save it as Parquet."
            )
        return file.read(size)


@contextmanager
def _opened(
    path: Path, layout: Layout, section: str
) -> Iterator[tuple[IO[bytes] | BufferedIOBase, str, int | None]]:
    """Yield the unpacked stream, its name, and its size where that is recorded."""
    check_file(path, section)
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with ZipFile(path) as archive:
                member = _member(archive, layout.member, path.name, section)
                with archive.open(member.filename) as file:
                    yield file, member.filename, member.file_size
        elif suffix in COMPRESSED:
            with COMPRESSED[suffix](path) as stream:
                yield stream, path.stem, None
        else:
            with path.open("rb") as file:
                yield file, path.name, path.stat().st_size
    # zipfile raises RuntimeError for a password, and for a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{section}.path: cannot read {path}: {error}") from error


def _member(archive: ZipFile, wanted: str | None, file: str, section: str) -> ZipInfo:
    members = [member for member in archive.infolist() if not member.is_dir()]
    data = [member for member in members if not NO_DATA.search(member.filename)]
    if wanted is not None:
        data = [member for member in members if member.filename == wanted] or [
            member for member in data if member.filename.endswith(f"/{wanted}")
        ]
    if len(data) == 1:
        return data[0]
    absent = "no data file" if wanted is None else f"no file {wanted!r}"
    problem = "several data files" if data else absent
    names = [member.filename for member in data or members]
    raise InputError(
        f"{file} holds {problem}. Name one in {section}.member. {suggest(wanted or '', names)}"
    )
