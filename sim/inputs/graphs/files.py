"""The settings of a network or a contact sequence in a file."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from sim.errors import InputError
from sim.inputs.graphs.formats import Format, format_of, parse_graph, unused
from sim.inputs.graphs.lists import Column, read_contacts, read_edges, read_labels
from sim.inputs.tables import Layout, read_text
from topology import Contacts, Network, Society, Topology
from topology.cleaning import Weights
from topology.graphs import GraphTopology, Plan


class NetworkFile(Layout):
    """A file of pairs of agents, and perhaps another of their communities."""

    path: Path
    """The file, gzipped or not."""
    source: Column = None
    """The column of each pair's first agent: its name, or its number from 1."""
    target: Column = None
    """The column of the second agent. Both are found by their usual names, else by order."""
    labels: Path | None = None
    """A label file: on each line an agent and its community."""
    community: Column = None
    """The column of `labels`, or without that file the node attribute, that holds communities."""
    labels_layout: Layout = Field(default_factory=Layout)
    """The separator, header and so on of `labels`, where they cannot be worked out."""
    labelled_isolates: bool = False
    """Whether those who appear only in `labels` join as agents without edges."""

    def _labelled(
        self, pairs: pl.DataFrame, nodes: pl.DataFrame | None, notices: list[str]
    ) -> pl.DataFrame | None:
        """Return the nodes with the label file's communities."""
        if self.labels is None:
            if self.community is not None and nodes is None:
                raise InputError("`community` names a column of a label file: set `labels` too.")
            return nodes
        known = [pairs["source"], pairs["target"]] if nodes is None else [nodes["label"]]
        labelled, read = read_labels(
            self.labels, self.labels_layout, self.community, known, self.labelled_isolates
        )
        notices += read
        if nodes is None:
            return labelled
        return nodes.drop("community", strict=False).join(
            labelled, "label", how="full", coalesce=True, maintain_order="left_right"
        )


class GraphFile(GraphTopology, NetworkFile):
    """A network in an edge list, a table, or a GML, GraphML or Pajek file.

    Example::

        GraphFile(path="emails.txt", directed=True, labels="departments.txt")
    """

    kind: ClassVar[str] = "file"

    format: Format | None = None
    """By default the file's suffix says, and an unknown one means a list of edges."""
    directed: bool | None = None
    """Whether only sources speak and only targets listen. Default: as the file says, else no."""
    weight: Column = None
    """The column or edge attribute of the weights. Default: `weight`, or an unnamed third."""
    weights: Weights = "rates"
    """Weights are meeting rates. Signed ones need `positive`, `absolute` or `ignore`."""

    def plan(self, random: np.random.Generator) -> Plan:
        format = self.format or format_of(self.path)
        network, notices = self._from_list() if format == "edges" else self._from_graph(format)
        nodes = self._labelled(network.edges, network.nodes, notices)
        plan = network.model_copy(update={"nodes": nodes, "weights": self.weights}).plan(random)
        kind = "directed edges" if plan.edges.directed else "edges"
        size = f"{self.path.name}: {len(plan.seats):,} agents and {len(plan.edges):,} {kind}."
        plan.notices = [size, *notices, *plan.notices]
        return plan

    def _from_list(self) -> tuple[Network, list[str]]:
        columns = {"source": self.source, "target": self.target, "weight": self.weight}
        edges, notices = read_edges(self.path, self, columns, self.weights != "ignore")
        return Network(edges=edges, directed=bool(self.directed)), notices

    def _from_graph(self, format: Format) -> tuple[Network, list[str]]:
        graph, notices = parse_graph(
            read_text(self.path, self), format, self.path.name, self.directed
        )
        weight = None if self.weight is None else str(self.weight)
        community = None if self.community is None or self.labels else str(self.community)
        notices += unused((edge[2] for edge in graph.edges(data=True)), "weight", weight)
        if self.labels is None and not self.detect:
            notices += unused(graph.nodes.values(), "community", community)
        directed = graph.is_directed() if self.directed is None else self.directed
        return Network.of(graph, weight=weight, community=community, directed=directed), notices


class ContactFile(Topology, NetworkFile):
    """A contact sequence with a line `t i j` for each game, as SocioPatterns publishes them.

    Example::

        ContactFile(path="tij.dat.gz", labels="metadata.txt", from_zero=True)
    """

    kind: ClassVar[str] = "contacts"

    time: Column = None
    """The column of the times, as numbers or ISO dates: its name, or its number from 1."""
    directed: bool = False
    """Whether the first of a pair always speaks. Otherwise a coin decides."""
    loop: bool = True
    """Whether the sequence starts again when it ends. Otherwise the run ends with it."""
    from_zero: bool = False
    """Whether to count time from the first contact, as suits dates and Unix timestamps."""

    def build(self, random: np.random.Generator) -> Society:
        columns = {"time": self.time, "source": self.source, "target": self.target}
        contacts, notices = read_contacts(self.path, self, columns)
        society = Contacts(
            contacts=contacts,
            nodes=self._labelled(contacts, None, notices),
            directed=self.directed,
            loop=self.loop,
            from_zero=self.from_zero,
        ).build(random)
        size = f"{self.path.name}: {society.size:,} agents, of whom {len(society.ties().source):,}"
        society.notices = [f"{size} pairs meet.", *notices, *society.notices]
        return society
