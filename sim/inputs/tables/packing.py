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
from sim.inputs.tables.grid import MAX_CELLS, Source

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
HEAD_BYTES, MAX_BYTES = 65_536, 2_000_000_000


def check_file(path: Path, section: str, setting: str = "path") -> None:
    """Refuse a path that leads to no file, naming the setting that gave it."""
    if not path.is_file():
        state = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{section}.{setting}: {path} {state}. Give the path of a file.")


class File(Source):
    """A user's file, which is unpacked as it is read."""

    def __init__(self, path: Path, layout: Layout, section: str, max_rows: int = MAX_CELLS) -> None:
        super().__init__(path.name, section, layout, "line", max_rows)
        check_file(path, section)
        self.path, self.packed = path, path.suffix.lower() in (*COMPRESSED, ".zip")

    def head(self) -> tuple[str, bytes]:
        """Return the suffix and the first bytes of what the file holds."""
        with self._opened() as (file, name, _):
            return PurePosixPath(name.lower()).suffix, file.read(HEAD_BYTES)

    def text(self) -> str:
        """The text, with `\\n` ending each line."""
        content, encoding = self.content(), self.layout.encoding
        try:
            text = content.decode(encoding)
            if "\x00" in text:
                raise UnicodeDecodeError(encoding, content, content.index(0), 0, "a zero byte")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.at(line)}: this is not {encoding} text ({error.reason}). Save it "
                f'as UTF-8, or set {self.section}.encoding: "cp1252" suits most Windows files, '
                'and "utf-16" suits Excel\'s Unicode text.'
            ) from error
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def content(self) -> bytes:
        """Return what the file holds, once it is known to be within the limit."""
        with self._opened() as (file, _, size):
            if size is None:
                # Seeking unpacks without keeping, and no further than the limit.
                size = file.seek(MAX_BYTES + 1)
                file.seek(0)
            if size > MAX_BYTES:
                raise InputError(
                    f"{self.path} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. "
                    "Save a part of it, or save it as Parquet."
                )
            return file.read(size)

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes] | BufferedIOBase, str, int | None]]:
        """Yield the unpacked stream, its name, and its size where that is recorded."""
        path, suffix = self.path, self.path.suffix.lower()
        try:
            if suffix == ".zip":
                with ZipFile(path) as archive:
                    member = self._member(archive)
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
            raise InputError(f"{self.section}.path: cannot read {path}: {error}") from error

    def _member(self, archive: ZipFile) -> ZipInfo:
        wanted = self.layout.member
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
        hint = suggest(wanted or "", [member.filename for member in data or members])
        raise InputError(f"{self.name} holds {problem}. Name one in {self.section}.member. {hint}")
