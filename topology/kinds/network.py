"""Users' own graphs: a networkx graph, tables of edges and nodes, or a function that makes one."""

import inspect
from collections.abc import Callable, Hashable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from polars import selectors
from pydantic import Field

from topology.basics.labels import as_text, distinct_texts, in_order, some
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import ROLES
from topology.kinds.cleaning import EDGE_VALUES, NODE_COLUMNS, Weights, clean, used_columns
from topology.kinds.coordinates import coordinate_names, with_numeric_coordinates
from topology.kinds.graphs import GraphTopology, Plan

if TYPE_CHECKING:
    import networkx as nx


class Network(GraphTopology):
    """A graph given in a script. `Network.of(graph)` makes one from any networkx graph.

    Example::

        Network(edges=pl.DataFrame({"source": ["Ann", "Bo"], "target": ["Bo", "Cy"]}))
    """

    kind: ClassVar[str] = "network"

    edges: pl.DataFrame
    """The columns `source` and `target`, of labels, and optionally `weight`, `latency`, `loss`."""
    nodes: pl.DataFrame | None = None
    """The column `label`, and optionally `community`, `role` and numeric attributes."""
    directed: bool = False
    """Whether only the source of an edge speaks, and only its target listens."""
    weights: Weights = "rates"
    """Weights are meeting rates. Signed ones need `positive`, `absolute` or `ignore`."""

    @classmethod
    def of(
        cls,
        graph: "nx.Graph[Any]",
        *,
        weight: str | None = None,
        community: str | None = None,
        role: str | None = None,
        **settings: Any,
    ) -> Self:
        """Make a topology from a networkx graph, keeping its direction.

        Attributes called `weight`, `community` and `role` are used without being named. So are
        the edges' `latency` and `loss`, and learners get the nodes' numeric attributes. Nodes'
        `x` and `y`, `pos`, or longitude and latitude are the agents' positions.

        Args:
            graph: Any networkx graph. Its nodes become the agents' labels, as text.
            weight: The edge attribute that holds the meeting rates.
            community: The node attribute that holds the communities.
            role: The node attribute that says who speaks, listens or travels.
            settings: Other settings of `Network`, such as `pairing` or `directed`.

        Example::

            Network.of(nx.karate_club_graph(), community="club", pairing="edge-first")
        """
        refuse_above(len(graph), MAX_GRAPH_AGENTS, "agents", "use a part of the graph")
        refuse_above(graph.number_of_edges(), MAX_EDGES, "edges", "use a part of the graph")
        text = dict(zip(graph, distinct_texts(list(graph)), strict=True))
        settings = {"directed": graph.is_directed(), **settings}
        edges = _edges(graph, text, weight, settings["directed"])
        nodes = {text[node]: record for node, record in graph.nodes(data=True)}
        return cls(edges=edges, nodes=node_table(nodes, community, role), **settings)

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frames as a run's folder stores them: without the columns that are not read."""
        return used_columns("edges", self.edges, "weight", self.nodes)

    def plan(self, random: np.random.Generator) -> Plan:
        return clean(self.edges, self.nodes, self.directed, self.weights)


def _attribute(records: list[dict[str, Any]], setting: str, name: str | None) -> list[Any] | None:
    """Read one attribute of all nodes or edges. One that was asked for must exist."""
    values = [record.get(name or setting) for record in records]
    if any(value is not None for value in values):
        return values
    if name is None:
        return None
    known = some(sorted({str(key) for record in records for key in record}), 10)
    raise ValueError(f"{setting}: the graph has no attribute {name!r}. It has {known or 'none'}")


def node_table(
    attributes: dict[str, dict[str, Any]], community: str | None, role: str | None = None
) -> pl.DataFrame:
    """Tabulate the nodes' labels, communities, roles, numeric attributes and coordinates."""
    records = list(attributes.values())
    columns: dict[str, list[Any]] = {"label": list(attributes)}
    for setting, name in (("community", community), ("role", role)):
        if values := _attribute(records, setting, name):
            # Benchmark generators give each node its community as a set of nodes.
            values = [frozenset(value) if isinstance(value, set) else value for value in values]
            missing = [value is None or value != value for value in values]  # NaN, from pandas
            columns[setting] = [
                None if gap else as_text(value) for value, gap in zip(values, missing, strict=True)
            ]
    if role is None and not set(columns.get("role", ())) <= {*ROLES, None}:
        del columns["role"]  # the graph's own kind of role, such as "manager"
    nodes = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    names = {name for record in records for name in record if isinstance(name, str)}
    for name in sorted(names - {*NODE_COLUMNS, community, role}):
        values = [record.get(name) for record in records]
        if all(value is None or isinstance(value, Real) for value in values):
            nodes = nodes.with_columns(_numbers(name, values))
        elif coordinate_names([name]):
            nodes = nodes.with_columns(pl.Series(name, map(_as_written, values), pl.String))
    nodes = with_numeric_coordinates(nodes).select(*columns, selectors.numeric())
    return in_order(nodes["label"]).to_frame("label").join(nodes, "label", maintain_order="left")


def _as_written(coordinates: Any) -> str | None:
    """Spell a number, or those of a tuple or an array, with all their digits."""
    if isinstance(coordinates, tuple | list | np.ndarray):
        return " ".join(map(str, coordinates))
    return None if coordinates is None else str(coordinates)


def with_edge_attributes(
    edges: pl.DataFrame, attributes: list[dict[str, Any]], weight: str | None
) -> pl.DataFrame:
    """Add the columns `weight`, `latency` and `loss`, if any edge has them. Other edges weigh 1."""
    if values := _attribute(attributes, "weight", weight):
        edges = edges.with_columns(_numbers("weight", [1.0 if v is None else v for v in values]))
    for name in EDGE_VALUES:
        if values := _attribute(attributes, name, None):
            edges = edges.with_columns(_numbers(name, values))
    return edges


def _numbers(name: str, values: list[Any]) -> pl.Series:
    try:
        return pl.Series(name, [None if v is None else float(v) for v in values], pl.Float64)
    except (TypeError, ValueError, OverflowError):  # refused later, if the column is used
        return pl.Series(name, [None if v is None else str(v) for v in values], pl.String)


def _edges(
    graph: "nx.Graph[Any]", text: dict[Hashable, str], weight: str | None, directed: bool
) -> pl.DataFrame:
    listed = list(graph.edges(data=True))
    ends = {"source": [text[edge[0]] for edge in listed], "target": [text[e[1]] for e in listed]}
    edges = pl.DataFrame(ends, schema=dict.fromkeys(ends, pl.String))
    edges = with_edge_attributes(edges, [edge[2] for edge in listed], weight)
    if not graph.is_directed():
        # Either end may come first in networkx, and the stored table must not vary.
        low, high = pl.min_horizontal("source", "target"), pl.max_horizontal("source", "target")
        edges = edges.with_columns(source=low, target=high)
        if directed:
            edges = pl.concat([edges, edges.with_columns(source="target", target="source")])
    return edges.sort(edges.columns)


class GraphFunction(GraphTopology):
    """A graph that a function draws for each run, as `function(seed=..., **parameters)`.

    Example::

        GraphFunction(function=nx.random_regular_graph, parameters={"d": 3, "n": 20})
    """

    kind: ClassVar[str] = "function"

    function: Callable[..., Any]
    """Returns a networkx graph. Most of networkx's random generators will do."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Its other arguments. Sweep one as `topology.parameters.NAME`."""
    weights: Weights = "rates"
    """Weights are meeting rates. Signed ones need `positive`, `absolute` or `ignore`."""
    community: str | None = None
    """The node attribute that holds the communities, if it is not `community`."""

    def plan(self, random: np.random.Generator) -> Plan:
        import networkx as nx

        arguments = {"seed": int(random.integers(2**32)), **self.parameters}
        try:
            inspect.signature(self.function).bind(**arguments)
        except TypeError as error:
            raise ValueError(
                f"function must accept `seed` and the parameters, by name: {error}"
            ) from None
        try:
            graph = self.function(**arguments)
        except nx.NetworkXException as error:
            raise ValueError(f"function refused the parameters: {error}") from error
        if not isinstance(graph, nx.Graph):
            raise ValueError(f"function must return a networkx graph, not {type(graph).__name__}")
        return Network.of(graph, community=self.community, weights=self.weights).plan(random)
