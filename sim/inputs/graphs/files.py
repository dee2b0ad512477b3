"""The settings of a network or a contact sequence in a file, and the choice of its reader."""

import re
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field

from sim.core.garbage import uncollected
from sim.errors import InputError
from sim.inputs.graphs.columns import HEADER_WORDS, LabelFile
from sim.inputs.graphs.graph import Choice, FileGraph
from sim.inputs.graphs.lists import KONECT, PairList, read_neighbours
from sim.inputs.graphs.markup import read_gexf, read_gml, read_graphml
from sim.inputs.graphs.matrices import GridMatrix, read_matrix_market
from sim.inputs.graphs.pajek import read_pajek, read_partition
from sim.inputs.graphs.times import Dates
from sim.inputs.graphs.ucinet import read_ucinet
from sim.inputs.tables import File, Layout, files, read_records
from sim.inputs.tables.grid import Grid
from sim.inputs.tables.header import grid_records
from sim.inputs.tables.reading import TABLE_FORMATS, read_grid
from sim.settings.base import Settings
from topology import Contacts, Network, Society, Topology
from topology.basics.labels import some
from topology.basics.limits import MAX_CONTACTS, MAX_EDGES
from topology.kinds.cleaning import EDGE_VALUES, Weights
from topology.kinds.network import node_table, with_edge_attributes
from topology.kinds.topology import GraphTopology
from topology.society.structure import Plan

Format = Literal[
    "edges", "neighbours", "matrix", "gml", "graphml", "gexf", "pajek", "ucinet", "matrix-market"
]
READERS = {
    "gml": (files.GML, read_gml),
    "graphml": (files.GRAPHML, read_graphml),
    "gexf": (files.GEXF, read_gexf),
    "pajek": (files.PAJEK, read_pajek),
    "ucinet": (files.UCINET, read_ucinet),
}
"""For the formats that can hold several networks."""
TIMES = re.compile(r"(?i)(?:^|[\W_])(?:time|date|year\b)|^(?:t|when|day|start|end|onset|terminus)$")


class NetworkFile(Layout, Settings):
    """A file of pairs of agents, and perhaps another of their communities."""

    path: Path
    """The file, which may be compressed or zipped."""
    source: Choice = None
    """The column of each pair's first agent: its name, or its number from 1."""
    target: Choice = None
    """The column of the second agent. Both are found by their usual names, else by their cells."""
    two_mode: bool | None = None
    """Whether sources and targets, or rows and columns, are two kinds of agent."""
    labels: Path | None = None
    """A label file: on each line an agent and its community. Or a Pajek partition."""
    community: Choice = None
    """The column of `labels`, or without that file the node attribute, that holds communities."""
    agent_column: Choice = None
    """The column of `labels` that holds the agents. Default: the one that matches the network."""
    labels_layout: Layout = Field(default_factory=Layout)
    """The separator, header and so on of `labels`, where they cannot be worked out."""
    labelled_isolates: bool = False
    """Whether those who appear only in `labels` join as agents without edges."""

    def _nodes(self, graph: FileGraph, notices: list[str]) -> pl.DataFrame | None:
        """Return the agents' labels and communities, from their attributes or the label file."""
        community = None if self.community is None or self.labels else str(self.community)
        if graph.nodes is None and community is not None:
            raise InputError("`community` names a column of a label file: set `labels` too.")
        nodes = None if graph.nodes is None else node_table(graph.nodes, community)
        if self.labels is None:
            return nodes
        if graph.nodes is None:
            ends = pl.concat([graph.edges["source"], graph.edges["target"]])
            agents = ends.unique(maintain_order=True)
        else:
            agents = pl.Series(list(graph.nodes), dtype=pl.String)
        file = File(self.labels, self.labels_layout, "topology.labels_layout")
        if file.format is not files.PAJEK:
            labelled = LabelFile(file, self.agent_column, self.community).nodes(agents)
        elif len(classes := read_partition(file)) == len(graph.nodes or ()):
            labelled = pl.DataFrame({"label": agents, "community": classes})
        else:
            raise InputError(
                f"labels: {file} is a Pajek partition of {len(classes):,} vertices, so it "
                "needs a network file that lists as many."
            )
        inside = labelled["label"].is_in(agents.implode())
        if not self.labelled_isolates and not inside.all():
            others = labelled["label"].filter(~inside)
            file.note(
                f"labels that are not in the network, and are left out: {len(others):,} "
                f"({some(others)}). To keep them as isolates, set labelled_isolates = true."
            )
            labelled = labelled.filter(inside)
        notices += file.notices
        if nodes is None:
            return labelled
        nodes = nodes.drop({"community", *labelled.columns} - {"label"}, strict=False)
        return nodes.join(labelled, "label", how="full", coalesce=True, maintain_order="left_right")


class GraphFile(GraphTopology, NetworkFile):
    """A network in a file: an edge list, a matrix, GML, GraphML, GEXF, Pajek or UCINET DL.

    What the file declares decides. Where it could be two graphs, the error names the setting
    that settles it.

    Example::

        GraphFile(path="emails.txt", directed=True, labels="departments.txt")
    """

    kind: ClassVar[str] = "file"

    format: Format | None = None
    """By default the file's first lines say, or else its suffix."""
    network: Choice = None
    """Which network or matrix to read from a file with several: its name, or its number from 1."""
    directed: bool | None = None
    """Whether only sources speak and only targets listen. Default: as the file says, else no."""
    weight: Choice = None
    """The column or edge attribute of the weights. Default: `weight`, or an unnamed third."""
    weights: Weights = "rates"
    """Weights are meeting rates. Signed ones need `positive`, `absolute` or `ignore`."""

    def plan(self, random: np.random.Generator) -> Plan:
        file = File(self.path, self, "topology", MAX_EDGES)
        graph, notices = self._read(file), file.notices
        if graph.edge_attributes is not None:
            names = sorted(set[str]().union(*graph.edge_attributes))
            usual = next((name for name in names[::-1] if name.lower() == "weight"), None)
            weight = usual if self.weight is None else str(self.weight)
            changing = (isinstance(edge.get(weight or ""), list) for edge in graph.edge_attributes)
            if self.weights != "ignore" and any(changing):
                raise InputError(
                    f"{file}: the weights change over time, or an edge has several. Set "
                    'topology.weights = "ignore", or save the network with one weight per edge.'
                )
            graph.edges = with_edge_attributes(graph.edges, graph.edge_attributes, weight)
            notices += _unused({*names} - {*EDGE_VALUES}, "weight", weight)
            graph.unused += [name for name in names if name != weight]
        if times := list(filter(TIMES.search, graph.unused)):
            notices.append(
                f"{file} has times ({some(times)}), but all its edges are read as "
                'lasting. To play them in order, give a list of contacts with kind = "contacts".'
            )
        if graph.nodes and self.labels is None and not self.detect:
            known = set[str]().union(*graph.nodes.values())
            notices += _unused(known, "community", self.community)
        edges, nodes = graph.edges, self._nodes(graph, notices)
        directed = edges["one_way"].any() if self.directed is None else self.directed
        if directed:  # An edge that the file declares undirected then runs both ways.
            mutual = edges.filter(~pl.col("one_way"), pl.col("source") != pl.col("target"))
            edges = pl.concat([edges, mutual.with_columns(source="target", target="source")])
        edges = edges.drop("one_way")
        network = Network(edges=edges, nodes=nodes, directed=directed, weights=self.weights)
        plan = network.plan(random)
        kind = "directed edges" if directed else "edges"
        size = f"{file}: {len(plan.seats):,} agents and {len(plan.edges or ()):,} {kind}."
        plan.notices = [size, *notices, *plan.notices]
        return plan

    def _read(self, file: File) -> FileGraph:
        found = file.format
        if self.format == "matrix-market" or (not self.format and found is files.MATRIX_MARKET):
            return read_matrix_market(file).graph(self.two_mode)
        for name, (format, read) in READERS.items():
            if self.format == name or (not self.format and found is format):
                with uncollected(), file.reading(format.title, ValueError):
                    return read(file, self.network)
        if found in TABLE_FORMATS or self.format:
            file.format = found if found in TABLE_FORMATS else files.TEXT
            return self._read_cells(read_grid(file, HEADER_WORDS))
        raise InputError(
            f"{file.name} is {found.title}, which is not read as a network. Save the graph as "
            "GraphML, GEXF, GML, Pajek or an edge list, or pass a networkx graph as the topology "
            "in a script. If the file is in one of those formats already, set topology.format."
        )

    def _read_cells(self, grid: Grid) -> FileGraph:
        if self.format == "neighbours":
            return read_neighbours(grid, self.directed)
        columns = {"source": self.source, "target": self.target, "weight": self.weight}
        listed = KONECT.match(grid.file.preamble) or set(columns.values()) != {None}
        ragged = not self.format and len(np.unique(grid.extents)) > 2
        try:
            if self.format == "matrix" or not (self.format or listed):
                matrix = GridMatrix(grid)
                if self.format or matrix.is_matrix():
                    return matrix.graph(self.two_mode, self.directed)
            pairs = PairList(grid_records(grid), columns, self.two_mode)
            return pairs.edges(weighted=self.weights != "ignore")
        except InputError as error:
            fix = 'If each line is an agent and its neighbours, set topology.format = "neighbours".'
            raise InputError(f"{fix} If not: {error}" if ragged else str(error)) from None


def _unused(names: set[str], setting: str, chosen: Choice) -> list[str]:
    """Point out the attributes that could serve for a setting, if none does."""
    if chosen is not None or not names or setting in names:
        return []
    return [f"Attributes not used: {some(sorted(names), 10)}. To use one, name it in `{setting}`."]


class ContactFile(Topology, NetworkFile):
    """A contact sequence in a file, with a time and two agents on a line for each game.

    Example::

        ContactFile(path="tij.dat.gz", labels="metadata.txt", from_zero=True)
    """

    kind: ClassVar[str] = "contacts"

    time: Choice = None
    """The column of the times, as numbers or dates: its name, or its number from 1."""
    dates: Dates | None = None
    """The order of a date's parts, if no date shows it. With `none`, `20200913` is a number."""
    directed: bool | None = None
    """Whether the first of a pair always speaks. Default: as the file says, else a coin decides."""
    loop: bool = True
    """Whether the sequence starts again when it ends. Otherwise the run ends with it."""
    from_zero: bool = False
    """Whether to count time from the first contact, as suits dates and Unix timestamps."""

    def build(self, random: np.random.Generator) -> Society:
        file = File(self.path, self, "topology", MAX_CONTACTS)
        columns = {"time": self.time, "source": self.source, "target": self.target}
        pairs = PairList(read_records(file, HEADER_WORDS), columns, self.two_mode)
        graph, notices = pairs.contacts(self.dates), file.notices
        one_way = graph.edges["one_way"]
        if self.directed is None and one_way.any() and not one_way.all():
            raise InputError(
                f"{file} has both directed and undirected contacts. Set "
                "topology.directed to true or false, for all of them."
            )
        society = Contacts(
            contacts=graph.edges.drop("one_way"),
            nodes=self._nodes(graph, notices),
            directed=one_way.any() if self.directed is None else self.directed,
            loop=self.loop,
            from_zero=self.from_zero,
        ).build(random)
        size = f"{file}: {society.size:,} agents, of whom {len(society.ties().source):,}"
        society.notices = [f"{size} pairs meet.", *notices, *society.notices]
        return society
