"""The graph of a run at any game, rebuilt from the one at the start and the stored changes."""

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from sim.analysis.reading.run_folder import Absent, Count, RunFolder
from sim.core.arrays import Floats, Integers
from sim.core.motion import positions_on
from sim.core.space import Space
from sim.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

MAX_MIXED_EDGES = 10_000_000
CHANGES = pl.Schema(
    {"game": int, "change": str, "source": pl.Int32, "target": pl.Int32, "value": float}
)
ENDS = "source", "target"


def graph(run: RunFolder, game: Count = None) -> "nx.Graph[str]":
    """One run's society as a networkx graph, whose nodes are the present agents' labels.

    Nodes have their id as `agent`, their `role` and any `community`, `x` and `y`. An edge's
    `weight` is the one by which partners are drawn. Travellers have edges into all communities.

    Args:
        game: After how many games. By default, at the end.

    >>> networkx.average_clustering(results.graph(game=10_000))
    """
    import networkx as nx

    last = int(run.summary()["games"])
    game = last if game is None else run.count(game, "game", least=0)
    if game > last:
        raise InputError(f"game is {game:,}, but the run ended after {last:,} games.")
    history = GraphHistory(run)
    positions = history.positions_at(game)
    society: nx.Graph[str] = nx.DiGraph() if history.directed else nx.Graph()
    present = history.agents_at(game)["agent", "label", "community", "role"]
    for agent, label, community, role in present.iter_rows():
        society.add_node(label, agent=agent, role=role)
        if community is not None and role != "traveller":
            society.nodes[label]["community"] = community
        if positions is not None and not math.isnan(positions[agent, 0]):
            society.nodes[label].update(zip("xy", positions[agent].tolist(), strict=True))
    society.add_weighted_edges_from(run.labelled(history.edges_at(game), *ENDS).rows())
    return society


def adjacency(edges: pl.DataFrame, agents: int) -> Any:
    """Return the edges as a sparse matrix, for SciPy's graph algorithms."""
    ends = tuple(edges[end].cast(pl.Int32).to_numpy() for end in ENDS)
    return scipy.sparse.coo_array((np.ones(edges.height), ends), shape=(agents, agents)).tocsr()


def hops(edges: pl.DataFrame, agents: Integers) -> Floats:
    """Return the fewest edges between each two of these agents, either way; or infinity."""
    size = int(edges.select(ENDS).to_numpy().max(initial=agents.max())) + 1
    search = partial(scipy.sparse.csgraph.dijkstra, adjacency(edges, size), False, unweighted=True)
    # A few sources at a time, since each gives a distance to every agent of the graph.
    batches = np.array_split(agents, min(len(agents), 1 + len(agents) * size // 10_000_000))
    return np.concatenate([search(indices=batch)[:, agents] for batch in batches])


class GraphHistory:
    """A run's agents and edges at any game, by id. It reads the folder once."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._agents = run, run.agents()
        self._stored, self._courses = self._table("graph_changes"), self._table("courses")

    def _table(self, name: str) -> pl.DataFrame | None:
        return self._run.table(name) if self._run.has(name) else None

    @cached_property
    def _first(self) -> pl.DataFrame | None:
        return self._table("graph")

    @cached_property
    def directed(self) -> bool:
        """Whether an edge lets only its source speak to its target."""
        return self._first is not None and bool(self._first["directed"].any())

    @cached_property
    def space(self) -> Space | None:
        """How distance is measured, or None if the agents have no positions."""
        if not self._run.has("space"):
            return None
        kind, width, height = self._run.table("space").row(0)
        return Space(kind, width and (width, height))

    def positions_at(self, game: int, time: float | None = None) -> Floats | None:
        """Return every agent's x and y when this game began, by id, or None if there are none.

        They are NaN for an agent without a position. Give the game's `time` if it is at hand.
        """
        if self.space is None:
            return None
        if self._courses is not None:
            time = self.time_at(game) if time is None else time
            courses = self._courses.drop("reach").to_numpy()
            return positions_on(courses, time, bool(self.space.sides))
        positions = self._agents["x", "y"].to_numpy(writable=True)
        if self._tracks:
            if time is None and not self._run.keeps_log and 0 < game < self._run.summary()["games"]:
                time = math.nan  # Nothing says when the game was, or so where travellers were.
            time = self.time_at(game) if time is None else time
            for agents, times, stops in self._tracks:
                positions[agents] = [np.interp(time, times, axis) for axis in stops.T]
        return positions

    def time_at(self, game: int) -> float:
        """Return when this game began: 0 for the first, and after the last, when the run ended."""
        summary = self._run.summary()
        if not 0 < game < summary["games"]:
            return float(summary["time"]) if game else 0.0
        log = self._run.log("Where agents were during the run")
        return float(log.between(["time"], game, game + 1)["time"][0])

    @cached_property
    def _tracks(self) -> list[tuple[NDArray[Any], ...]]:
        """For each traveller's seat: its holders, when they depart or arrive, and where."""
        if not (run := self._run).has("next_moves"):
            return []
        columns = ["time", "agent", "place"]
        moves = pl.concat(
            run.table(n, columns=columns) for n in ("moves", "next_moves") if run.has(n)
        )
        homes = self._agents.unique("community", keep="first")
        sites = run.table("communities").join(homes, "community").sort("place")["x", "y"].to_numpy()
        seat = _seats(self._changes(run.summary()["games"]), len(self._agents))
        travellers = self._agents.filter(role="traveller")["agent"].to_numpy()
        return [
            (
                travellers[seat[travellers] == own["agent"][0]],
                own["time"].to_numpy(),
                sites[own["place"]],
            )
            for own in moves.with_columns(agent=seat[moves["agent"]]).partition_by("agent")
        ]

    def agents_at(self, game: int) -> pl.DataFrame:
        """Return the rows of the agents who were present when this game was drawn."""
        joined, left = pl.col("joined_game").fill_null(0), pl.col("left_game").fill_null(game + 1)
        return self._agents.filter(joined <= game, left > game)

    def is_mixed_at(self, game: int) -> bool:
        """Return whether the society was then fully mixed, split or not, and had no graph."""
        unbound = self._first is None and self._courses is None
        return unbound and not (self._changes(game)["change"] == "unmix").any()

    def edges_at(self, game: int, time: float | None = None) -> pl.DataFrame:
        """Return `source`, `target` and `weight` of the edges, spelling out any full mixing."""
        changes, present = self._changes(game), self.agents_at(game)["agent"].to_numpy()
        seating = _Seating(changes, _seats(changes, len(self._agents)), present)
        if self._courses is not None and self.space:
            positions, reach = self.positions_at(game, time), self._courses["reach"][0]
            return seating.edges_in_reach(positions, reach, self.space.sides)
        if self._first is None or "restart" in seating.changes["change"]:
            return seating.edges(seating.mixed_edges(), self.directed)
        return seating.edges(self._first, self.directed)

    def _changes(self, game: int) -> pl.DataFrame:
        """Return in order the changes that lead to the graph at this game."""
        if (changes := self._stored) is not None:
            restarts = (changes["change"] == "restart").arg_true()
            if restarts.is_empty() or changes["game"][restarts[0]] <= game:
                return changes.filter(pl.col("game") <= game)
        return _changes_from_events(self._run, game)


def _changes_from_events(run: RunFolder, game: int) -> pl.DataFrame:
    """Format 1 stored no changes, but its events tell who was replaced, and agents who left."""
    events = run.table("events").filter(pl.col("game") <= game, pl.col("components").is_not_null())
    if len(unknown := events.filter(~pl.col("kind").is_in(["turnover", "remove-agents"]))):
        raise Absent(
            f"{run.folder} was run by a version that did not store what the event "
            f"{unknown['name'][0]} did to the graph at game {unknown['game'][0]:,}. Ask for an "
            "earlier game, or run the scenario again."
        )
    first = pl.col("detail").str.extract(r"(\d+)$").cast(pl.Int32)
    replaced = events.filter(kind="turnover").select(
        "game",
        change=pl.lit("replace"),
        source=pl.col("agents"),
        target=pl.int_ranges(first, first + pl.col("agents").list.len()),
        value=None,
    )
    return replaced.explode(*ENDS).cast(CHANGES)


def _seats(changes: pl.DataFrame, agents: int) -> Integers:
    """Return for each agent the first of those who held its place before it, or itself."""
    seat, replaced = np.arange(agents), changes.filter(change="replace")
    seat[replaced["target"].to_numpy()] = replaced["source"].to_numpy()
    for _ in range(agents.bit_length()):
        seat = seat[seat]
    return seat


class _Seating(NamedTuple):
    """The changes up to one game, each agent's seat by then, and the agents who were present."""

    changes: pl.DataFrame
    seat: Integers
    present: NDArray[np.int32]

    def parts(self) -> Floats:
        """Return each agent's side of the splits of a society without a graph."""
        moved, part = self.changes.filter(change="part"), np.zeros(len(self.seat))
        part[self.seat[moved["source"].to_numpy()]] = moved["value"].to_numpy()
        return part[self.seat]

    def mixed_edges(self) -> pl.DataFrame:
        """Return the pairs of each fully mixed part, among those who came before any `unmix`."""
        present = self.present
        if len(unmixed := self.changes.filter(change="unmix")):
            present = present[self.seat[present] < unmixed["source"][0]]
        members = pl.DataFrame({"source": present, "part": self.parts()[present]})
        sizes = np.unique(members["part"], return_counts=True)[1]
        _require_few(sizes @ (sizes - 1) // 2, f"The {len(present):,} agents are fully mixed")
        pairs = members.join(members.rename({"source": "target"}), on="part")
        return pairs.filter(pl.col("source") < pl.col("target")).select(*ENDS, weight=1.0)

    def edges_in_reach(self, positions: Any, reach: float, sides: Any) -> pl.DataFrame:
        """Return the pairs within reach or tied, but for those kept apart."""
        changes, _, present = self
        tree = scipy.spatial.KDTree(positions[present] % (sides or np.inf), boxsize=sides)
        count = (tree.count_neighbors(tree, reach) - len(present)) // 2
        _require_few(count, "Many pairs are within reach")
        pairs = np.sort(present[tree.query_pairs(reach, output_type="ndarray")])
        if len(ties := changes.filter(change="tie")):
            tied = self._replace(changes=ties.clear()).edges(ties.rename({"value": "weight"}))
            pairs = np.unique(np.vstack([pairs, np.sort(tied[ENDS].to_numpy())]), axis=0)
        near = pl.DataFrame(pairs, dict.fromkeys(ENDS, pl.Int32), orient="row")
        if "unmix" in changes["change"]:
            both_ways = pl.concat([near, near.select(source="target", target="source")])
            return self.edges(self.mixed_edges()).join(
                both_ways, ENDS, "semi", maintain_order="left"
            )
        parts = self.parts()[pairs]
        return near.filter(parts[:, 0] == parts[:, 1]).sort(ENDS).with_columns(weight=1.0)

    def edges(self, first: pl.DataFrame, directed: bool = False) -> pl.DataFrame:
        """Return what the changes have made of these edges, between the present agents."""
        changes, seat, present = self
        occupant = np.full(len(seat), -1)
        occupant[seat[present]] = present
        successor = pl.Series(occupant[seat]).cast(pl.Int32)
        unordered = pl.min_horizontal(ENDS).alias("one"), pl.max_horizontal(ENDS).alias("other")

        edited = changes.filter(change="edge").select(*ENDS, weight="value")
        edges = pl.concat([first.select(edited.columns), edited], how="vertical_relaxed")
        edges = edges.with_columns(successor.gather(edges[end]).alias(end) for end in ENDS)
        # An affinity belongs to two agents, and so does not pass to a successor.
        affinities = changes.filter(change="affinity").select(*unordered, "value")
        return (
            edges.with_columns(unordered)
            .unique(ENDS if directed else ("one", "other"), keep="last")
            .filter(pl.col("weight") > 0, pl.col("one") >= 0)
            .join(affinities.unique(["one", "other"], keep="last"), ["one", "other"], "left")
            .sort(ENDS)
            .select(*ENDS, pl.col("weight") * pl.col("value").fill_null(1))
        )


def _require_few(edges: Any, cause: str) -> None:
    if edges > MAX_MIXED_EDGES:
        limit = f"more than the limit of {MAX_MIXED_EDGES:,}"
        raise InputError(f"{cause}, which as a graph takes {edges:,} edges: {limit}.")
