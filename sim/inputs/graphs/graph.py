"""A graph as every reader returns it, and how the entries of a matrix become one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.errors import InputError
from sim.inputs.tables import Source
from sim.inputs.tables.grid import counts
from sim.inputs.tables.header import is_made_up
from topology.basics.labels import some
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above

Attributes = dict[str, Any]
Choice = int | str | None
"""A name, or a number from 1."""


@dataclass
class FileGraph:
    """Agents and edges, before the settings for direction, weights and communities apply."""

    edges: pl.DataFrame
    """The labels `source` and `target`; `one_way`, null if the file is silent; perhaps `weight`."""
    nodes: dict[str, Attributes] | None = None
    """By label, if the file lists its agents."""
    edge_attributes: list[Attributes] | None = None
    """For each edge, in the formats that give the weight as a named attribute."""
    unused: list[str] = field(default_factory=list)
    """The names of what else the file says of its edges, which may be their times."""

    @classmethod
    def numbered(cls, nodes: dict[str, Attributes], ends: ArrayLike, **columns: Any) -> Self:
        """Make a graph from a row of sources and one of targets, as positions among the nodes."""
        labels = pl.Series(list(nodes), dtype=pl.String)
        source, target = map(labels.gather, np.asarray(ends, np.int64))
        edges = pl.DataFrame({"source": source, "target": target, **columns})
        return cls(edges.cast({"one_way": pl.Boolean}), nodes)


@dataclass
class Entries:
    """The cells of a matrix that are not zero, with positions from 0, and any names."""

    file: Source
    shape: tuple[int, int]
    row: NDArray[np.integer]
    column: NDArray[np.integer]
    value: NDArray[np.float64]
    row_names: list[str] = field(default_factory=list)
    column_names: list[str] = field(default_factory=list)

    def graph(self, two_mode: bool | None) -> FileGraph:
        """Return the graph, of as many modes as are set, or else as the names and shape show."""
        file, (height, width) = self.file, self.shape
        check_size(file, max(self.shape), len(self.value) // 2)
        if not np.isfinite(self.value).all():
            raise InputError(f"{file} has an entry that is not a finite number. Correct it.")
        for side, names in (("rows", self.row_names), ("columns", self.column_names)):
            if twice := [name for name, uses in Counter(names).items() if uses > 1]:
                raise InputError(f"{file} has two {side} named {some(twice)}. Rename one.")
        if self._has_two_modes() if two_mode is None else two_mode:
            sides = self.row_names or numbers(height), self.column_names or numbers(width)
            nodes = two_modes(file, *sides)
            ends = self.row, height + self.column
            return FileGraph.numbered(nodes, ends, one_way=None, weight=self.value)
        names, column = self._one_mode()
        one_way = not self._is_symmetric(column)
        if two_mode is None and one_way:
            file.notices.append(
                f"{file} is not symmetric: rows speak and columns listen. If they are "
                "different agents, set topology.two_mode = true."
            )
        kept = one_way | (self.row <= column)
        ends, nodes = (self.row[kept], column[kept]), {name: {} for name in names}
        return FileGraph.numbered(nodes, ends, one_way=one_way, weight=self.value[kept])

    def _has_two_modes(self) -> bool:
        rows, columns = self.row_names, self.column_names
        made_up = [not rows or counts(rows), not columns or is_made_up(columns)]
        if not all(made_up) and same_names(rows, columns):
            return False
        if not all(made_up) and not set(rows).isdisjoint(columns):
            doubt = "some of its rows are named as columns are, and some are not"
        elif not any(made_up) and _folded(rows) == _folded(columns):
            doubt = "its rows and columns are named alike but for letter case"
        elif self.shape[0] != self.shape[1] or not any(made_up):
            return True
        elif (self.row != self.column).all() or self._is_symmetric(self.column):
            return False
        else:
            doubt = "it is square, but it is not symmetric and its diagonal is not empty"
        raise InputError(
            f"{self.file} could have one mode or two: {doubt}. Set topology.two_mode = true if "
            "rows and columns are different agents, or false if they are the same."
        )

    def _one_mode(self) -> tuple[list[str], NDArray[np.integer]]:
        """Return the agents' names, and the position among them of each entry's column."""
        rows, columns = self.row_names, self.column_names
        spelling = dict(zip(_folded(rows), rows, strict=True)) | {n: n for n in rows}
        columns = [spelling.get(n) or spelling.get(n.casefold(), n) for n in columns]
        if set(rows) & set(columns) and not _respelt(rows, columns):
            place = {name: at for at, name in enumerate(dict.fromkeys([*rows, *columns]))}
            return list(place), np.array([place[name] for name in columns])[self.column]
        if self.shape[0] != self.shape[1]:
            raise InputError(
                f"{self.file} has {self.shape[0]:,} rows and {self.shape[1]:,} columns, and no "
                "names that match them up, so it cannot have one mode. Check topology.two_mode."
            )
        if columns and not is_made_up(columns) and rows and counts(rows):
            rows = []
        return rows or columns or numbers(self.shape[0]), self.column

    def _is_symmetric(self, column: NDArray[np.integer]) -> bool:
        row, value = self.row, self.value
        forth, back = np.lexsort((column, row)), np.lexsort((row, column))
        mirrored = (row[forth] == column[back]).all() and (column[forth] == row[back]).all()
        return bool(mirrored and np.allclose(value[forth], value[back], rtol=1e-12, atol=0))


def same_names(rows: list[str], columns: list[str]) -> bool:
    """Whether rows and columns name the same agents, in any order."""
    return set(rows) == set(columns) or _respelt(rows, columns)


def _respelt(rows: list[str], columns: list[str]) -> bool:
    """Whether the names pair off in order, allowing for R's `Mary.Ann` and `X12` over columns."""
    return len(rows) == len(columns) and all(
        column in (row, dotted := re.sub(r"[^\w.]", ".", row), f"X{dotted}", f"{dotted}.")
        for row, column in zip(rows, columns, strict=True)
    )


def _folded(names: list[str]) -> list[str]:
    return [name.casefold() for name in names]


def by_labels(file: Source, nodes: dict[Any, Attributes]) -> dict[str, Attributes]:
    """Key nodes by their attribute `label`, or by their ids if labels do not tell them apart."""
    labelled = {str(record.pop("label", node)): record for node, record in nodes.items()}
    if len(labelled) == len(nodes):
        return labelled
    file.note("some nodes share a label, so the agents go by the nodes' ids.")
    return {str(node): record for node, record in nodes.items()}


def two_modes(file: Source, rows: Sequence[str], columns: Sequence[str]) -> dict[str, Attributes]:
    """Return the nodes of two modes, as `row-1` and `column-1` if the modes share a name."""
    file.note(f"two modes, of {len(rows):,} and {len(columns):,} agents.")
    row, column = ("", "") if set(rows).isdisjoint(columns) else ("row-", "column-")
    first = {row + name: {"mode": 1} for name in rows}
    return first | {column + name: {"mode": 2} for name in columns}


def numbers(count: int) -> list[str]:
    """The labels of agents who have no names."""
    return [str(number) for number in range(1, count + 1)]


def check_size(file: Source, agents: int = 0, edges: int = 0) -> None:
    """Refuse a graph that is declared or counted to be larger than the limits."""
    refuse_above(agents, MAX_GRAPH_AGENTS, "agents", f"use a part of {file}")
    refuse_above(edges, MAX_EDGES, "edges", f"use a part of {file}")


def count(pattern: str, text: str) -> int:
    """Count a pattern's matches without keeping them."""
    return sum(1 for _ in re.finditer(pattern, text))
