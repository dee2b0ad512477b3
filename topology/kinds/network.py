"""Networks that are given: a networkx graph or a function for one, or tables of pairs."""

import inspect
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from polars import selectors
from pydantic import Field

from sim.core.arrays import Floats
from topology.basics.edges import Edges
from topology.basics.encounters import Recording
from topology.basics.labels import as_text, distinct_texts, in_order, some
from topology.basics.limits import MAX_CONTACTS, MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import ROLES
from topology.kinds import cleaning
from topology.kinds.cleaning import EDGE_VALUES, NODE_COLUMNS, Weights
from topology.kinds.topology import GraphTopology, Topology, surveyed
from topology.society.society import Society
from topology.society.structure import Plan

if TYPE_CHECKING:
    import networkx as nx

LATEST = 1e15
"""Beyond this, a float no longer tells one whole time from the next for long."""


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
        listed = list(graph.edges(data=True))
        ends = {"source": [text[e[0]] for e in listed], "target": [text[e[1]] for e in listed]}
        edges = pl.DataFrame(ends, schema=dict.fromkeys(ends, pl.String))
        edges = with_edge_attributes(edges, [edge[2] for edge in listed], weight)
        if not graph.is_directed():
            # Either end may come first in networkx, and the stored table must not vary.
            edges = edges.with_columns(
                source=pl.min_horizontal(*ends), target=pl.max_horizontal(*ends)
            )
            if settings["directed"]:
                edges = pl.concat([edges, edges.with_columns(source="target", target="source")])
        nodes = node_table({text[node]: graph.nodes[node] for node in graph}, community, role)
        return cls(edges=edges.sort(edges.columns), nodes=nodes, **settings)

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frames as a run's folder stores them: without the columns that are not read."""
        return cleaning.used_columns("edges", self.edges, "weight", self.nodes)

    def plan(self, random: np.random.Generator) -> Plan:
        return cleaning.clean(self.edges, self.nodes, self.directed, self.weights)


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
        elif cleaning.coordinate_names([name]):
            nodes = nodes.with_columns(pl.Series(name, map(_as_written, values), pl.String))
    nodes = cleaning.with_numeric_coordinates(nodes).select(*columns, selectors.numeric())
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


class Classic(GraphTopology):
    """One of the social networks that networkx ships.

    Example::

        Classic(name="les-miserables", weights="rates")
    """

    kind: ClassVar[str] = "classic"

    name: Literal[
        "karate-club", "florentine-families", "les-miserables", "davis-southern-women"
    ] = "karate-club"
    """Which network. The karate club's two factions are its communities."""
    weights: Literal["rates", "ignore"] = "ignore"
    """Whether the karate club's and the novel's counts of meetings are meeting rates."""

    def plan(self, random: np.random.Generator) -> Plan:
        import networkx as nx

        graph = getattr(nx, self.name.replace("-", "_") + "_graph")()
        community = "club" if self.name == "karate-club" else None
        return Network.of(graph, community=community, weights=self.weights).plan(random)


class Contacts(Topology):
    """A contact sequence given in a script. Contacts at the same time keep their order.

    Example::

        table = pl.DataFrame({"time": [0, 20], "source": ["Ann", "Bo"], "target": ["Bo", "Cy"]})
        Contacts(contacts=table, loop=False)
    """

    kind: ClassVar[str] = "contact-table"

    contacts: pl.DataFrame
    """The columns `time`, `source` and `target`, one row for each game.

    With `latency` or `loss`, each pair gets the mean of its rows.
    """
    nodes: pl.DataFrame | None = None
    """The column `label`, and optionally `community` and numeric attributes."""
    directed: bool = False
    """Whether the source always speaks. Otherwise a coin decides."""
    loop: bool = True
    """Whether the sequence starts again when it ends. Otherwise the run ends with it."""
    from_zero: bool = False
    """Whether to count time from the first contact, as suits Unix timestamps."""

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frames as a run's folder stores them: without the columns that are not read."""
        return cleaning.used_columns("contacts", self.contacts, "time", self.nodes)

    def build(self, random: np.random.Generator) -> Society:
        cleaning.require(self.contacts, "contacts", "time", "source", "target")
        refuse_above(len(self.contacts), MAX_CONTACTS, "contacts", "use a shorter period")
        if self.nodes is not None and "role" in self.nodes.columns:
            raise ValueError("contacts take no roles: drop that column, and set directed = true")
        plan, source, target = cleaning.number_agents(self.contacts, self.nodes)
        time = self._times()
        plan.note_count("Contacts of an agent with itself left out", (source == target).sum())
        if (np.diff(time) < 0).any():
            plan.notices.append("The contacts were not in order of time, and have been sorted.")
        order = np.argsort(time, kind="stable")
        order = order[source[order] != target[order]]
        if not len(order):
            raise ValueError("there is no contact between two different agents")
        time, source, target = time[order], source[order], target[order]
        if self.from_zero:
            time -= time[0]
        if time[0] < 0:
            raise ValueError(f"the first contact is at time {time[0]:g}: set from_zero = true")
        plan.recording = Recording(time, source, target, self.loop)
        plan.edges = Edges.of(source, target, None, self.directed)
        cleaning.add_edge_values(plan, self.contacts, order, source, target, np.ones(len(order)))
        repeat = f", repeated every {plan.recording.period:.15g}" if self.loop else ""
        span = f"from time {time[0]:.15g} to {time[-1]:.15g}"
        plan.notices.insert(0, f"Contacts: {len(time):,}, {span}{repeat}.")
        return surveyed(plan)

    def _times(self) -> Floats:
        column = self.contacts["time"]
        if column.dtype in (pl.Datetime, pl.Date):
            column = column.dt.epoch("ms") / 1000
        time: Floats = column.cast(pl.Float64, strict=False).to_numpy()
        if (unfit := ~(np.abs(time) <= LATEST)).any():
            raise ValueError(
                f"a contact's time must be a number up to {LATEST:g}, not "
                f"{column[int(unfit.argmax())]!r}: give it in seconds"
            )
        return time
