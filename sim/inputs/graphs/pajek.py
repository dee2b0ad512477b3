"""Pajek's networks, projects and partitions.

networkx's parser takes all that follows the first `*Arcs` or `*Edges` for that section, reads
comments and neighbour lists as edges, and merges vertices of one name, all in silence.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from sim.inputs.graphs.graph import Attributes, Choice, FileGraph, by_labels, check_size, count
from sim.inputs.tables import File

WORD = re.compile(r'"(.*?)"(?=\s|$)|(\S+)')
SECTION = re.compile(r"(?m)^(?=[ \t]*\*)")
INTERVALS = re.compile(r"(?m)\[\d[\d,*-]*\][ \t]*$")
LINKS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
VALUES = ("*partition", "*vector")
"""What gives each vertex of a network a value."""
OBJECTS = ("*network", *VALUES, "*permutation", "*cluster", "*hierarchy")
OPTION = re.compile(r"(?i)(?!nan?$|inf)[a-z]+\d?|\[.*")
"""What may follow an edge in place of a weight: a drawing option, as in `c Blue`, or times."""
Link = tuple[int, int, float]


@dataclass
class Section:
    """A line that starts with `*`, and the text under it."""

    file: File
    line: int
    heading: str
    keyword: str
    arguments: list[str]
    text: str
    kind: str = "*network"
    """For `*Vertices`: which of `OBJECTS` they belong to. That object has a name and links."""
    name: str = ""
    links: list["Section"] = field(default_factory=list)

    def rows(self) -> Iterator[list[str]]:
        """Yield the words of each line that is no comment."""
        return map(_words, self.file.lines(self.text, self.line + 1, comments=("%", "#")))

    def values(self) -> list[str]:
        """The words of all lines."""
        return [word for words in self.rows() for word in words]

    def refusal(self, reason: str) -> ValueError:
        """The error for a fault of the heading, or of the section as a whole."""
        self.file.cursor = self.line, self.heading
        return ValueError(reason)


def read_pajek(file: File, network: Choice) -> FileGraph:
    """Return the chosen network or relation. Partitions of its size are attributes of its nodes."""
    parts = _parts(file, text := file.text())
    choices = [
        (f"{part.name} {relation}".strip(), part, sections)
        for part in parts
        if part.kind == "*network"
        for relation, sections in _relations(part.links).items()
    ]
    _, vertices, sections = choices[file.choose("network", [c[0] for c in choices], network)]
    nodes, first_mode = _vertices(vertices)
    for number, part in enumerate((part for part in parts if part.kind in VALUES), start=1):
        if len(values := part.values()) == len(nodes):
            for record, value in zip(nodes.values(), values, strict=True):
                record[part.name or f"{part.kind[1:]} {number}"] = _number(value)
    listed = (section for section in sections if section.keyword in ("*edges", "*arcs"))
    check_size(file, edges=sum(count(r"(?m)^[ \t]*\d", section.text) for section in listed))
    links, one_way = list[Link](), list[bool]()
    for section in sections:
        arcs = section.keyword.startswith("*arcs")
        if section.keyword == "*matrix":
            links, arcs = links + _matrix(section, len(nodes), first_mode), not first_mode
        elif section.keyword.endswith("list"):
            for words in section.rows():
                first, *others = (_vertex(word, len(nodes)) for word in words)
                check_size(file, edges=len(links) + len(others))
                links += [(first, other, 1.0) for other in others]
        else:
            links += (_link(len(nodes), words) for words in section.rows())
        one_way += [arcs] * (len(links) - len(one_way))
    rows, agents = np.array(links).reshape(-1, 3).T, by_labels(file, nodes)
    graph = FileGraph.numbered(agents, rows[:2] - 1, one_way=one_way, weight=rows[2])
    graph.unused = ["time"] * bool(INTERVALS.search(text))
    return graph


def read_partition(file: File) -> list[str]:
    """Return the class of each vertex in a `.clu` file."""
    with file.reading("the partition that `labels` needs", ValueError):
        parts = _parts(file, file.text())
        if len(parts) != 1 or parts[0].links or not (values := parts[0].values()):
            raise ValueError("it is a Pajek file, but not one partition alone")
    return values


def _words(line: str) -> list[str]:
    return [inner or plain for inner, plain in WORD.findall(line)] if '"' in line else line.split()


def _parts(file: File, text: str) -> list[Section]:
    """Return the `*Vertices` of each object in a project."""
    above, *blocks = SECTION.split(text)
    titles, early = [], "it comes before `*Vertices`"
    for title in file.lines(above, 1, comments=("%", "#")):
        if not blocks or _words(title)[0].isdecimal():
            raise ValueError(f"{early}. For an edge list, set `format`")
        titles.append(file.cursor[0])
    file.left_out("titles", titles)
    parts, owner, line = list[Section](), None, above.count("\n") + 1
    for block in blocks:
        heading, _, body = block.partition("\n")
        keyword, *arguments = _words(heading)
        section = Section(file, line, heading, keyword.lower(), arguments, body)
        if section.keyword in OBJECTS:
            owner = section.keyword, " ".join(arguments)
        elif section.keyword == "*vertices":
            section.kind, section.name = owner or ("*network", "")
            parts, owner = [*parts, section], None
        elif section.keyword in LINKS and parts and not owner:
            parts[-1].links.append(section)
        else:
            raise section.refusal(early if section.keyword in LINKS else "it is unknown")
        line += block.count("\n")
    return parts


def _relations(sections: list[Section]) -> dict[str, list[Section]]:
    """Group sections by the relation that they name, as in `*Arcs :2 "advice"`."""
    names, grouped = dict[str, str](), dict[str, list[Section]]()
    for section in sections:
        number, _, name = " ".join(section.arguments).removeprefix(":").strip().partition(" ")
        number = number if "".join(section.arguments).startswith(":") else ""
        names[number] = names.get(number) or name
        if section.text.strip():
            grouped.setdefault(number, []).append(section)
    if len(grouped) < 2:
        return {"": sections}
    distinct = len({names[number] for number in grouped}) == len(grouped)
    return {names[number] if distinct else f":{number}": grouped[number] for number in grouped}


def _number(word: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return word


def _vertices(section: Section) -> tuple[dict[int, Attributes], int]:
    """Return the vertices by number, and how many belong to the first of two modes, if any."""
    sizes = [int(word) for word in section.arguments[:2] if word.isdecimal()]
    if not sizes or sizes[-1] > sizes[0]:
        raise section.refusal("give their number, then that of the first mode")
    check_size(section.file, agents=sizes[0])
    first_mode, vertices = sizes[1] if sizes[-1] < sizes[0] else 0, range(1, sizes[0] + 1)
    nodes: dict[int, Attributes] = {
        vertex: {"mode": 1 + (vertex > first_mode)} if first_mode else {} for vertex in vertices
    }
    for words in section.rows():
        record = nodes[_vertex(words[0], sizes[0])]
        record["label"] = words[:2][-1]
        with suppress(ValueError):
            record["x"], record["y"] = map(float, words[2:4])
    return nodes, first_mode


def _vertex(word: str, size: int) -> int:
    if word.endswith(":"):
        raise ValueError("give each relation a section of its own, as in `*Arcs :2`")
    if not (word.isdecimal() and 1 <= (number := int(word)) <= size):
        raise ValueError(f"there is no vertex {word}")
    return number


def _link(size: int, words: list[str]) -> Link:
    source = _vertex(words[0], size)
    if len(words) < 2:
        raise ValueError("it is too short")
    weight = float(words[2]) if words[2:] and not OPTION.fullmatch(words[2]) else 1.0
    return source, _vertex(words[1], size), weight


def _matrix(section: Section, size: int, first_mode: int) -> list[Link]:
    """A two-mode matrix has a row for each vertex of the first mode, and a column for the rest."""
    height, width = first_mode or size, size - first_mode
    values = np.concatenate([[], *(np.array(words, np.float64) for words in section.rows())])
    if len(values) != height * width:
        raise section.refusal(f"it has {len(values):,} cells, not {height:,} rows of {width:,}")
    check_size(section.file, edges=int(np.count_nonzero(values)))
    rows, columns = values.reshape(height, width).nonzero()
    return list(zip(rows + 1, columns + first_mode + 1, values[values != 0], strict=True))
