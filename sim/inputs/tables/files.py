"""A user's file: its format, its unpacked bytes and text, and what is said about it."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from sim.core.file_layout import Layout
from sim.errors import InputError, listing, suggest

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 2_000_000_000, 300_000_000, 20_000
HEAD_BYTES = 65_536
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


class FileFormat(NamedTuple):
    """A format, and how it is recognised."""

    title: str
    """What messages call a file in it."""
    suffixes: str = ""
    opening: str = ""
    """A pattern for the start of the text, after any comments."""
    banner: bytes = b""
    """A pattern for the very first bytes."""


TEXT = FileFormat("delimited text")
PARQUET = FileFormat("a Parquet file", ".parquet .pq .parq", banner=rb"PAR1\x15")
WORKBOOK = FileFormat("a workbook", ".xlsx .xlsm .xlsb .xls .ods")
ARFF = FileFormat("an ARFF table", ".arff", r"@relation\s")
GML = FileFormat("a GML network", ".gml", r'(?:\w+\s+(?:"[^"]*"|[\d.]+)\s+){0,5}graph\s*\[')
GRAPHML = FileFormat("a GraphML network", ".graphml", r"<(?:\w+:)?graphml[\s>/]")
GEXF = FileFormat("a GEXF network", ".gexf", r"<gexf[\s>/]")
PAJEK = FileFormat(
    "a Pajek file", ".net .paj .pajek .clu", r"\*(?:vertices\s+\d|network\b|partition\b)"
)
UCINET = FileFormat("a UCINET DL network", ".dl", r"dl[\s,]+(?:n[rcm]?[\s=]+\d|format\s*=)")
MATRIX_MARKET = FileFormat("a Matrix Market file", ".mtx", banner=rb"(?i)\W{1,9}MatrixMarket\s")
ARCHIVES = ".tar .tgz .7z .rar .zst .zip .gz"

FORMATS = (
    *(PARQUET, WORKBOOK, ARFF, GML, GRAPHML, GEXF, PAJEK, UCINET, MATRIX_MARKET),
    # These are known only so that they can be named, and are never taken for delimited text.
    FileFormat("JSON", ".json .jsonl .ndjson .cyjs .cx", r'(?:\[\s*)*\{\s*"[^"]*"\s*:|\[\s*\['),
    FileFormat("a web page", ".html .htm", r"<html[\s>]"),
    FileFormat("an XGMML network", ".xgmml", r"<graph\s"),
    FileFormat("XML that is neither GraphML nor GEXF", ".xml", r"<[\w:]+\s+xmlns"),
    FileFormat("a Graphviz DOT file", ".dot .gv", r'(?:strict )?(?:di)?graph\s*[\w" ]*\s?\{\s'),
    FileFormat("an adjacency list", ".adjlist", banner=rb"#.*\n# GMT \w{3} "),
    FileFormat("a Cytoscape SIF network", ".sif"),
    FileFormat("a GUESS GDF network", ".gdf", "nodedef>"),
    FileFormat("a Netdraw VNA network", ".vna", r"\*(?:node|tie) data"),
    FileFormat("a Trivial Graph Format network", ".tgf"),
    FileFormat("an LGL network", ".lgl"),
    FileFormat("a LEDA network", ".gw .leda", r"LEDA\.GRAPH"),
    FileFormat("a Tulip network", ".tlp", r"\(tlp "),
    FileFormat("a DIMACS network", ".dimacs", r"(?:c\b.*\n)*p (?:edge|sp|max|min|col) \d+ \d"),
    FileFormat("a METIS network", ".metis"),
    FileFormat("a graph6 or sparse6 network", ".g6 .s6", ">>(?:graph|sparse)6<<"),
    FileFormat("a graph-tool network", ".gt"),
    FileFormat("a Gephi project", ".gephi"),
    FileFormat("a Cytoscape session", ".cys"),
    FileFormat("a binary UCINET data set", ".##h .##d"),
    FileFormat("a MATLAB data file", banner=rb"MATLAB \d\.\d MAT-file"),
    FileFormat("an R data file", ".rds .rda .rdata"),
    FileFormat("a NumPy file", ".npy .npz", banner=rb"\x93NUMPY"),
    FileFormat("a Python pickle", ".pkl .pickle .gpickle", banner=rb"\x80[\x02-\x05]"),
    FileFormat("an HDF5 file", ".h5 .hdf5", banner=rb"\x89HDF"),
    FileFormat("an Arrow file", ".feather .arrow", banner=rb"ARROW1\0"),
    FileFormat("a Stata, SPSS or SAS data file", ".dta .sav .sas7bdat"),
    FileFormat("an SQLite database", banner=rb"SQLite format 3\0"),
    FileFormat("a PDF document", ".pdf", banner=rb"%PDF-\d"),
    FileFormat("a picture", ".png .jpg .jpeg .svg"),
    FileFormat("an archive that must be unpacked first", ARCHIVES, banner=rb"\x1f\x8b|\xfd7zXZ"),
)
COMMENTS = re.compile(r"(?:[\s\ufeff]+|[#%].*|//.*|<\?.*?\?>|<!--(?s:.*?)-->|<!(?i:doctype).*?>)*")


@dataclass
class Source:
    """A file or a frame: how it is laid out, what messages call it, and the notices about it."""

    name: str
    section: str
    """The part of the scenario that holds its settings, such as `world`."""
    layout: Layout
    unit: str = "row"
    max_rows: int = MAX_CELLS
    """The most rows that may stand under a header."""
    header_words: Collection[str] | None = None
    """For a list of edges, labels or contacts: the words that its header may use, in lower case."""
    preamble: str = ""
    """The comments with which it begins, where some formats declare what it holds."""
    notices: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.name

    def at(self, line: int | np.integer) -> str:
        """Name a line of the file, to begin a message with."""
        return f"{self}, {self.unit} {line}"

    def note(self, notice: str, line: int | np.integer = 0) -> None:
        """Tell the user how the file, or one of its lines, was read."""
        self.notices.append(f"{self.at(line) if line else self}: {notice}")

    def left_out(self, what: str, lines: Iterable[int]) -> None:
        """Note that these lines were left out, if there are any."""
        if numbers := [str(line) for line in lines]:
            units = self.unit + "s" * (len(numbers) > 1)
            self.note(f"left out {units} {listing(numbers, 5)} ({what}).")

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a file with more rows, columns or cells than the limits allow."""
        if rows > self.max_rows + 1:
            limit = f"the limit is {self.max_rows:,} rows"
        elif columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
            limit = f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        else:
            return
        raise InputError(
            f"{self} has {rows:,} rows of {columns:,} columns, and {limit}: save a part."
        )

    def position(self, wanted: int | str, names: Sequence[str], setting: str, thing: str) -> int:
        """Find the sheet, column or network that a setting gives by name or by number from 1."""
        if (wanted := str(wanted)) in names:
            return names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
        raise InputError(
            f"{setting}: {self} has no {thing} {wanted!r}. Give a name, or a number from 1 to "
            f"{len(names)}. {suggest(wanted, names)}"
        )

    def choose(self, thing: str, titles: Sequence[object], wanted: int | str | None) -> int:
        """Find the sheet or network that the setting of that name gives, or else the only one."""
        names = [str(title or number) for number, title in enumerate(titles, start=1)]
        setting = f"{self.section}.{thing}"
        if not names:
            raise InputError(f"{self} holds no {thing}.")
        if len(names) > 1 and (not wanted or names.count(str(wanted)) > 1):
            raise InputError(
                f"{self} holds {len(names):,} {thing}s: {listing([*map(repr, names)])}. Set "
                f"{setting} to the name of one, or to its number from 1."
            )
        return self.position(wanted, names, setting, thing) if wanted else 0


def check_file(path: Path, section: str, setting: str = "path") -> None:
    """Refuse a path that leads to no file, naming the setting that gave it."""
    if not path.is_file():
        state = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{section}.{setting}: {path} {state}. Give the path of a file.")


class File(Source):
    """A user's file, which is unpacked as it is read."""

    cursor = 0, ""
    """The number and text of the line that a parser is at, or 0."""

    def __init__(self, path: Path, layout: Layout, section: str, max_rows: int = MAX_CELLS) -> None:
        super().__init__(path.name, section, layout, "line", max_rows)
        check_file(path, section)
        self.path, self.packed = path, path.suffix.lower() in (*COMPRESSED, ".zip")

    @cached_property
    def format(self) -> FileFormat:
        """The format of what the file holds: as its first bytes declare, or else its suffix."""
        with self._opened() as (file, name, _):
            suffix, head = PurePosixPath(name.lower()).suffix, file.read(HEAD_BYTES)
        text = head.decode(self.layout.encoding, "replace").replace("\r", "\n")
        text = COMMENTS.sub("", text, count=1)
        for known in FORMATS:
            if known.banner and re.match(known.banner, head):
                return known
            if known.opening and re.match(known.opening, text, re.IGNORECASE):
                return known
        return next((known for known in FORMATS if suffix in known.suffixes.split()), TEXT)

    @contextmanager
    def reading(self, format: str, *errors: type[Exception], fix: str = "") -> Iterator[None]:
        """Turn these errors of a format's parser into a refusal that names the file."""
        try:
            yield
        except InputError:
            raise
        except errors as error:
            (line, text), cause = self.cursor, str(error).partition("\n")[0].rstrip(".")
            where = f"at line {line}, {text[:60]!r}, " if line else ""
            message = f"{self} cannot be read as {format}: {where}{cause}. {fix}"
            raise InputError(message.strip()) from error

    def lines(self, text: str, first: int, comments: tuple[str, ...] = ()) -> Iterator[str]:
        """Yield the filled lines of a passage, so that `reading` names the one that fails."""
        for number, line in enumerate(map(str.strip, text.split("\n")), start=first):
            if line and not line.startswith(comments):
                self.cursor = number, line
                yield line
        self.cursor = File.cursor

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
                    with archive.open(member) as file:
                        yield file, member, archive.getinfo(member).file_size
            elif suffix in COMPRESSED:
                with COMPRESSED[suffix](path) as stream:
                    yield stream, path.stem, None
            else:
                with path.open("rb") as file:
                    yield file, path.name, path.stat().st_size
        # zipfile raises RuntimeError for a password, and for a compression method that it lacks.
        except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.section}.path: cannot read {path}: {error}") from error

    def _member(self, archive: ZipFile) -> str:
        wanted = self.layout.member
        members = [name for name in archive.namelist() if not name.endswith("/")]
        data = [name for name in members if not NO_DATA.search(name)]
        if wanted is not None:
            data = [wanted] if wanted in members else [n for n in data if n.endswith(f"/{wanted}")]
        if len(data) == 1:
            return data[0]
        absent = "no data file" if wanted is None else f"no file {wanted!r}"
        problem = "several data files" if data else absent
        hint = suggest(wanted or "", data or members)
        raise InputError(f"{self.name} holds {problem}. Name one in {self.section}.member. {hint}")
