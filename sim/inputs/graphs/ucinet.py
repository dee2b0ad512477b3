"""UCINET's DL files: full and half matrices, edge lists and node lists, of one mode or two."""

import re
from itertools import count, islice
from typing import Any

import numpy as np
import polars as pl

from sim.inputs.graphs.graph import Choice, Entries, FileGraph, check_size, numbers
from sim.inputs.tables import File

WORD = r'"[^"\n]*"|[^\s,]+'
LABELS = re.compile(
    r"(?i)\b(?:(row|col|level|matrix)(?:umn)?\s+)?labels\s*(?::|[=\s]\s*(embedded)\s*:?)"
)
SETTING = re.compile(
    r"(?i)\b(n[rcm]?)\s*[=\s]\s*(\d+)|\b(format|diagonal)\s*[=\s]\s*(\w+)|\A\s*dl\b"
)
FORMATS = ("fullmatrix", "upperhalf", "lowerhalf", "edgelist", "nodelist")
SHORT = dict(zip(("fm", "uh", "lh", "el", "nl"), FORMATS, strict=True))
HALVES: dict[str, Any] = {"upperhalf": np.triu, "lowerhalf": np.tril}
SIDES = ("row", "col")


def read_ucinet(file: File, network: Choice) -> FileGraph:
    """Return the graph of the chosen matrix."""
    above, *below = re.split(r"(?i)\bdata\s*:", file.text(), maxsplit=1)
    if not below:
        raise ValueError("it has no line `DATA:`")
    header = Header(file, above)
    chosen, listed = file.choose("network", header.matrices, network), "list" in header.format
    data = "\n" * above.count("\n") + below[0]  # so that its lines keep their numbers
    entries = (_list if listed else _matrix)(header, data, chosen)
    graph = entries.graph(header.two_mode)
    if "half" in header.format and not header.two_mode:
        graph.edges = graph.edges.with_columns(one_way=False)
    elif listed and not header.two_mode and _is_half(entries):
        graph.edges = graph.edges.with_columns(one_way=pl.lit(None, pl.Boolean))
        file.note("it lists half of a matrix, so it is undirected unless directed = true.")
    return graph


def _is_half(entries: Entries) -> bool:
    """Whether some order of the agents puts all entries above the diagonal.

    A list fills a matrix, so it is directed. But that is how undirected edges are listed too.
    """
    from scipy.sparse import coo_array, csgraph

    matrix = coo_array((entries.value, (entries.row, entries.column)), shape=entries.shape)
    return bool(csgraph.connected_components(matrix, connection="strong")[0] == entries.shape[0])


class Header:
    """What a file declares above `DATA:`."""

    def __init__(self, file: File, text: str) -> None:
        self.file = file
        self.embedded: set[str] = set()
        """The sides, of `row` and `col`, whose labels stand among the data."""
        given, listed = self._declared(re.sub(r"(?m)^[#%].*\n(?=(?i:[#%]|\s*dl\b))", "", text))
        given = dict.fromkeys(("nr", "nc"), given.get("n", "")) | given
        if not (given["nr"] and given["nc"]):
            raise ValueError("its header gives neither N, nor NR and NC")
        height, width = self.shape = int(given["nr"]), int(given["nc"])
        size = {"row": height, "col": width, "matrix": int(given.get("nm", 1))}
        check_size(file, max(size.values()))
        format = given.get("format", "fm")
        self.format = SHORT.get(format.rstrip("12"), format.rstrip("12"))
        if self.format not in FORMATS:
            raise ValueError(f"the format {format!r} is not one of {', '.join(FORMATS)}")
        names = {side: _labels(side, body, size[side]) for side, body in listed.items()}
        alike = "row" in names and names["row"] == names.get("col")
        self.two_mode = format[-1] == "2" or not ("n" in given or alike or format[-1] == "1")
        self.matrices, self.names = names.pop("matrix", []) or numbers(size["matrix"]), names
        self.diagonal = given.get("diagonal") != "absent"
        if height != width and not (self.two_mode and self.diagonal and "half" not in self.format):
            raise ValueError("its format needs as many rows as columns")

    def _declared(self, text: str) -> tuple[dict[str, str], dict[str, str]]:
        """Return the settings, and the text of each side's labels."""
        # The pieces are the settings, then for each heading its side, `embedded` and what follows.
        (plain, *pieces), listed = LABELS.split(text), dict[str, str]()
        for side, embed, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            sides = [side.lower().replace("level", "matrix")] if side else SIDES
            if embed:
                self.embedded.update(sides)
            else:
                labels = re.split(r"(?im)^\s*(?:format|diagonal|n[rcm]?)\s*=", body, maxsplit=1)[0]
                listed |= dict.fromkeys(sides, labels)
                body = body[len(labels) :]
            plain += f" {body}"
        if unknown := SETTING.sub("", plain).replace(",", " ").split():
            raise ValueError(f"{unknown[0]!r} in its header is unknown")
        return {(a or c).lower(): (b or d).lower() for a, b, c, d in SETTING.findall(plain)}, listed


def _labels(side: str, text: str, size: int) -> list[str]:
    """Labels are words, or else whole lines or what stands between commas."""
    for pattern in (WORD, r"[^\s,][^\n,]*", r"\S.*"):
        if len(labels := re.findall(pattern, text)) == size:
            return [label.strip().strip('"') for label in labels]
    raise ValueError(f"it declares {size:,} {side} labels, and lists another number")


def _matrix(header: Header, data: str, chosen: int) -> Entries:
    file, (height, width), matrices = header.file, header.shape, len(header.matrices)
    file.check_size(height * matrices, width)
    top, left = width * ("col" in header.embedded), int("row" in header.embedded)
    # Which cells are written down, with a column in front for any labels of the rows.
    written = HALVES.get(header.format, np.asarray)(np.ones(header.shape, np.bool_))
    np.fill_diagonal(written, header.diagonal)
    written = np.hstack([np.ones((height, left), np.bool_), written])
    size = top + int(written.sum())
    words = pl.Series(data.split("\n")).str.extract_all(WORD).explode().drop_nulls()
    words = words.filter(~words.is_in(["!", "|"])).str.strip_chars('"')
    if len(words) != (needed := size * matrices):
        raise ValueError(f"it has {len(words):,} cells, where its header needs {needed:,}")
    above, words = words.slice(chosen * size, top), words.slice(chosen * size + top, size - top)
    is_value = np.broadcast_to(np.arange(left + width) >= left, written.shape)[written]
    values = words.cast(pl.Float64, strict=False)
    if len(wrong := words.filter(values.is_null() & pl.Series(is_value))):
        raise ValueError(f"{wrong[0]!r} is not a number")
    rows = words.filter(~is_value).to_list() or header.names.get("row", [])
    columns, value = above.to_list() or header.names.get("col", []), values.to_numpy()
    written[written.copy()] = filled = is_value & (value != 0)
    row, column = np.nonzero(written)
    return Entries(file, header.shape, row, column - left, value[filled], rows, columns)


def _list(header: Header, data: str, chosen: int) -> Entries:
    file = header.file
    blocks = re.split(r"(?m)^[ \t]*[!|][ \t]*$", data)
    filled = [at for at, block in enumerate(blocks) if block.strip()]
    if len(filled) != len(header.matrices):
        raise ValueError(f"it has {len(filled)} lists, where NM is {len(header.matrices)}")
    *earlier, block = blocks[: filled[chosen] + 1]
    check_size(file, edges=block.strip().count("\n") // 2)
    rows = _Side(header, "row")
    columns = _Side(header, "col") if header.two_mode else rows
    links: list[tuple[int, int, float]] = []
    for line in file.lines(block, "".join(earlier).count("\n") + 1):
        words = [word.strip('"') for word in re.findall(WORD, line)]
        source = rows.find(words[0]) if words else 0
        if header.format == "nodelist" or len(words) < 2:
            links += [(source, columns.find(word), 1.0) for word in words[1:]]
            check_size(file, edges=len(links) // 2)
        elif len(words) <= 3:
            links.append((source, columns.find(words[1]), float(words[2]) if words[2:] else 1))
        else:
            raise ValueError("it has over three cells. Put quotes around a label with a space")
    row, column, value = np.array([link for link in links if link[2]]).reshape(-1, 3).T
    positions = row.astype(np.int64), column.astype(np.int64)
    return Entries(file, header.shape, *positions, value, rows.names(), columns.names())


class _Side:
    """The agents of a list's rows or columns, who go by number unless labels are embedded."""

    def __init__(self, header: Header, side: str) -> None:
        self._size = header.shape[SIDES.index(side)]
        self._listed = header.names.get(side, [])
        known = self._listed if side in header.embedded else numbers(self._size)
        self._places = {name: at for at, name in enumerate(known)}
        self._spelling = {name.casefold(): name for name in known}

    def find(self, word: str) -> int:
        if word not in self._places:  # UCINET ignores letter case
            word = self._spelling.setdefault(word.casefold(), word)
        place = self._places.setdefault(word, len(self._places))
        if place >= self._size:
            raise ValueError(f"{word!r} is none of the {self._size:,} agents that are declared")
        return place

    def names(self) -> list[str]:
        """Agents that are declared but never named get the numbers that are free."""
        spare = (name for name in map(str, count(1)) if name not in self._places)
        return self._listed or [*self._places, *islice(spare, self._size - len(self._places))]
