"""A graph as a file gives it, which is what the reader of every format returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from sim.errors import InputError
from sim.inputs.tables.grid import position
from topology.basics.labels import some
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above

Attributes = dict[str, Any]
Choice = int | str | None
"""A name, or a number from 1."""
Link = tuple[Any, Any, bool, Attributes]
"""The ids of an edge's source and target, whether it is one-way, and its attributes."""


@dataclass
class FileGraph:
    """Agents and edges, before the settings for direction, weights and communities apply."""

    edges: pl.DataFrame
    """The labels `source` and `target`; `one_way`, null if the file is silent; perhaps `weight`."""
    nodes: dict[str, Attributes] | None = None
    """By label, if the file lists its agents."""
    notices: list[str] = field(default_factory=list)
    edge_attributes: list[Attributes] | None = None
    """For each edge, in the formats that give the weight as a named attribute."""
    unused: list[str] = field(default_factory=list)
    """The names of what else the file says of its edges, which may be their times."""

    @classmethod
    def numbered(
        cls,
        nodes: dict[str, Attributes],
        source: ArrayLike,
        target: ArrayLike,
        one_way: bool | Sequence[bool] | None,
        weight: ArrayLike | None = None,
    ) -> Self:
        """Make a graph whose edges give their ends as positions among the nodes, from 0."""
        labels = pl.Series(list(nodes), dtype=pl.String)
        ends = {"source": source, "target": target}
        edges = pl.DataFrame({end: labels.gather(np.asarray(ends[end], np.int64)) for end in ends})
        ways = pl.Series(one_way) if isinstance(one_way, Sequence) else pl.lit(one_way)
        edges = edges.with_columns(one_way=ways.cast(pl.Boolean))
        if weight is not None:
            edges = edges.with_columns(weight=pl.Series(np.asarray(weight, np.float64)))
        return cls(edges, nodes)

    @classmethod
    def linked(
        cls, file: str, nodes: dict[Any, Attributes], links: list[Link], by_label: bool
    ) -> Self:
        """Make a graph from nodes by id, and edges that name those ids."""
        ends = dict.fromkeys(end for link in links for end in link[:2])
        undeclared = [end for end in ends if end not in nodes]
        nodes = nodes | {node: {} for node in undeclared}
        place = {node: at for at, node in enumerate(nodes)}
        labelled, notices = by_labels(file, nodes, by_label)
        source, target = ([place[link[end]] for link in links] for end in (0, 1))
        graph = cls.numbered(labelled, source, target, [link[2] for link in links])
        graph.edge_attributes, graph.notices = [link[3] for link in links], notices
        if undeclared:
            notices.append(
                f"{file}: agents that only edges name, with no node of their own: "
                f"{len(undeclared):,} ({some(undeclared)})."
            )
        return graph

    def oriented(self, directed: bool | None) -> tuple[pl.DataFrame, bool]:
        """Return the edges and whether they are directed: as set, or else as the file says.

        Among directed edges, one that the file declares undirected runs both ways.
        """
        if directed is None:
            directed = self.edges["one_way"].any()
        edges = self.edges
        if directed:
            mutual = edges.filter(~pl.col("one_way"), pl.col("source") != pl.col("target"))
            edges = pl.concat([edges, mutual.with_columns(source="target", target="source")])
        return edges.drop("one_way"), directed


def by_labels(
    file: str, nodes: dict[Any, Attributes], use_labels: bool = True
) -> tuple[dict[str, Attributes], list[str]]:
    """Key nodes by their attribute `label`, or by their ids if labels do not tell them apart."""
    notices = []
    if use_labels:
        labelled = {str(record.pop("label", node)): record for node, record in nodes.items()}
        if len(labelled) == len(nodes):
            return labelled, []
        notices.append(f"{file}: some nodes share a label, so the agents go by the nodes' ids.")
    by_id = {str(node): record for node, record in nodes.items()}
    if len(by_id) < len(nodes):
        raise InputError(f"{file}: two nodes have the same id. Give each its own.")
    return by_id, notices


def two_modes(rows: Sequence[str], columns: Sequence[str]) -> dict[str, Attributes]:
    """Return the nodes of two modes, as `row-1` and `column-1` if the modes share a name."""
    prefixes = ("", "") if set(rows).isdisjoint(columns) else ("row-", "column-")
    return {
        prefix + name: {"mode": mode}
        for mode, prefix, names in zip((1, 2), prefixes, (rows, columns), strict=True)
        for name in names
    }


def numbers(count: int) -> list[str]:
    """The labels of agents who have no names."""
    return [str(number) for number in range(1, count + 1)]


def choose(file: str, things: str, names: Sequence[str], wanted: Choice) -> int:
    """Return the position of the network that is wanted, which need not be named if it is alone."""
    if not names:
        raise InputError(f"{file} holds no network.")
    if len(names) > 1 and (not wanted or names.count(str(wanted)) > 1):
        raise InputError(
            f"{file} holds {len(names):,} {things}: {some(names, 10)}. Set topology.network to "
            "the name of one, or to its number from 1."
        )
    return position(str(wanted), names, "topology.network", file, "network") if wanted else 0


def check_size(file: str, agents: int = 0, edges: int = 0) -> None:
    """Refuse a graph that is declared or counted to be larger than the limits."""
    refuse_above(agents, MAX_GRAPH_AGENTS, "agents", f"use a part of {file}")
    refuse_above(edges, MAX_EDGES, "edges", f"use a part of {file}")


def count(pattern: str, text: str) -> int:
    """Count a pattern's matches without keeping them."""
    return sum(1 for _ in re.finditer(pattern, text))
