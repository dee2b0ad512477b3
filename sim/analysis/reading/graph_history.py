"""The graph of a run at any game, rebuilt from the one at the start and the stored changes."""

import math
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.core.motion import positions_on
from sim.core.space import Space
from sim.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

MAX_MIXED_EDGES = 10_000_000
CHANGES = pl.Schema(
    {
        "game": pl.Int64(),
        "change": pl.String(),
        "source": pl.Int32(),
        "target": pl.Int32(),
        "value": pl.Float64(),
    }
)
ENDS = "source", "target"


def graph_at(run: RunFolder, game: int | str | None = None) -> "nx.Graph[str]":
    """Return the graph on which this game was drawn, by default the graph at the end.

    Nodes are the present agents' labels, with `agent`, `role` and any `community`, `x` and `y`.
    An edge's `weight` is the one by which partners are drawn. Travellers have edges into all
    communities at once.
    """
    import networkx as nx

    last = int(run.summary()["games"])
    game = last if game is None else run.count(game, "game", least=0)
    if game > last:
        raise InputError(f"game is {game:,}, but the run ended after {last:,} games.")
    history = GraphHistory(run)
    present, directed = history.agents_at(game), history.directed

    graph: nx.Graph[str] = nx.DiGraph() if directed else nx.Graph()
    for agent, label, community, role in present["agent", "label", "community", "role"].rows():
        graph.add_node(label, agent=agent, role=role)
        if community is not None and role != "traveller":
            graph.nodes[label]["community"] = community
    if (positions := history.positions_at(game)) is not None:
        for label, (x, y) in zip(graph, positions[present["agent"]].tolist(), strict=True):
            if not math.isnan(x):
                graph.nodes[label].update(x=x, y=y)
    graph.add_weighted_edges_from(run.labelled(history.edges_at(game), *ENDS).rows())
    return graph


def adjacency(edges: pl.DataFrame, agents: int) -> Any:
    """Return the edges as a sparse matrix, for SciPy's graph algorithms."""
    from scipy.sparse import coo_array

    ends = tuple(edges[end].cast(pl.Int32).to_numpy() for end in ENDS)
    return coo_array((np.ones(edges.height), ends), shape=(agents, agents)).tocsr()


def hops(edges: pl.DataFrame, agents: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the fewest edges between each two of these agents, either way; or infinity."""
    from scipy.sparse.csgraph import shortest_path

    size = int(edges.select(ENDS).to_numpy().max(initial=agents.max())) + 1
    graph = adjacency(edges, size)
    # A few sources at a time, since each gives a distance to every agent of the graph.
    batches = np.array_split(agents, min(len(agents), 1 + len(agents) * size // 10_000_000))
    return np.concatenate(
        [
            shortest_path(graph, "D", directed=False, unweighted=True, indices=batch)[:, agents]
            for batch in batches
        ]
    )


class GraphHistory:
    """A run's agents and edges at any game, by id. It reads the folder once."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._agents = run, run.agents()
        self._stored = run.table("graph_changes") if run.has("graph_changes") else None

    @cached_property
    def _first(self) -> pl.DataFrame | None:
        return self._run.table("graph") if self._run.has("graph") else None

    @cached_property
    def _courses(self) -> pl.DataFrame | None:
        return self._run.table("courses") if self._run.has("courses") else None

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

    def positions_at(self, game: int, time: float | None = None) -> NDArray[np.float64] | None:
        """Return every agent's x and y when this game began, by id, or None if there are none.

        They are NaN for an agent without a position. Give the game's `time` if it is at hand.
        """
        if self.space is None:
            return None
        if self._courses is not None:
            time = self.time_at(game) if time is None else time
            return positions_on(
                self._courses.drop("reach").to_numpy(), time, bool(self.space.sides)
            )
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
        seat, first = _seats(changes, len(self._agents)), self._first
        if self._courses is not None:
            positions, reach = self.positions_at(game, time), self._courses["reach"][0]
            return self._edges_in_reach(positions, reach, changes, seat, present)
        if first is None or (changes["change"] == "restart").any():
            first = _mixed_edges(changes, seat, present)
        return _edges(first, changes, seat, present, self.directed)

    def _edges_in_reach(
        self,
        positions: Any,
        reach: float,
        changes: pl.DataFrame,
        seat: NDArray[np.int64],
        present: NDArray[np.int32],
    ) -> pl.DataFrame:
        """Return the pairs within reach or tied, but for those kept apart."""
        from scipy.spatial import KDTree

        sides: Any = self.space.sides if self.space else None
        tree = KDTree(positions[present] % (sides or np.inf), boxsize=sides)
        if (count := (tree.count_neighbors(tree, reach) - len(present)) // 2) > MAX_MIXED_EDGES:
            raise InputError(
                f"{count:,} pairs are within reach: more than the limit of {MAX_MIXED_EDGES:,}."
            )
        pairs = np.sort(present[tree.query_pairs(reach, output_type="ndarray")])
        if len(ties := changes.filter(change="tie")):
            ties = ties.with_columns(change=pl.lit("edge"))
            ties = _edges(ties.clear().rename({"value": "weight"}), ties, seat, present, False)
            pairs = np.unique(np.vstack([pairs, np.sort(ties[ENDS].to_numpy())]), axis=0)
        near = pl.DataFrame(pairs, dict.fromkeys(ENDS, pl.Int32), orient="row")
        if (changes["change"] == "unmix").any():
            edges = _edges(_mixed_edges(changes, seat, present), changes, seat, present, False)
            both_ways = pl.concat([near, near.select(source="target", target="source")])
            return edges.join(both_ways, ENDS, "semi", maintain_order="left")
        parts = _parts(changes, seat)[pairs]
        return near.filter(parts[:, 0] == parts[:, 1]).sort(ENDS).with_columns(weight=1.0)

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


def _seats(changes: pl.DataFrame, agents: int) -> NDArray[np.int64]:
    """Return for each agent the first of those who held its place before it, or itself."""
    seat, replaced = np.arange(agents), changes.filter(change="replace")
    seat[replaced["target"].to_numpy()] = replaced["source"].to_numpy()
    for _ in range(agents.bit_length()):
        seat = seat[seat]
    return seat


def _parts(changes: pl.DataFrame, seat: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return each agent's side of the splits of a society without a graph."""
    moved, part = changes.filter(change="part"), np.zeros(len(seat))
    part[seat[moved["source"].to_numpy()]] = moved["value"].to_numpy()
    return part[seat]


def _mixed_edges(
    changes: pl.DataFrame, seat: NDArray[np.int64], present: NDArray[np.int32]
) -> pl.DataFrame:
    """Return the pairs of each fully mixed part, among those who came before any `unmix`."""
    if len(unmixed := changes.filter(change="unmix")):
        present = present[seat[present] < unmixed["source"][0]]
    parts: dict[float, list[int]] = {}
    for agent, part in zip(present.tolist(), _parts(changes, seat)[present].tolist(), strict=True):
        parts.setdefault(part, []).append(agent)
    count = sum(len(members) * (len(members) - 1) // 2 for members in parts.values())
    if count > MAX_MIXED_EDGES:
        raise InputError(
            f"The {len(present):,} agents are fully mixed, which as a graph takes {count:,} "
            f"edges: more than the limit of {MAX_MIXED_EDGES:,}."
        )
    pairs = [pair for members in parts.values() for pair in combinations(members, 2)]
    edges = pl.DataFrame(pairs, dict.fromkeys(ENDS, pl.Int32), orient="row")
    return edges.with_columns(weight=pl.lit(1.0))


def _edges(
    first: pl.DataFrame,
    changes: pl.DataFrame,
    seat: NDArray[np.int64],
    present: NDArray[np.int32],
    directed: bool,
) -> pl.DataFrame:
    """Return `source`, `target` and `weight` of the edges between the present agents."""
    occupant = np.full(len(seat), -1)
    occupant[seat[present]] = present
    successor = pl.Series(occupant[seat]).cast(pl.Int32)
    unordered = pl.min_horizontal(ENDS).alias("one"), pl.max_horizontal(ENDS).alias("other")

    edited = changes.filter(change="edge").select(*ENDS, weight="value")
    edges = pl.concat([first.select(edited.columns), edited], how="vertical_relaxed")
    edges = edges.with_columns(successor.gather(edges[end]).alias(end) for end in ENDS)
    edges = edges.with_columns(unordered).unique(
        ENDS if directed else ("one", "other"), keep="last"
    )
    # An affinity belongs to two agents, and so does not pass to a successor.
    affinities = changes.filter(change="affinity").select(*unordered, "value")
    affinities = affinities.unique(["one", "other"], keep="last")
    return (
        edges.filter(pl.col("weight") > 0, pl.col("one") >= 0)
        .join(affinities, on=["one", "other"], how="left")
        .sort(ENDS)
        .select(*ENDS, pl.col("weight") * pl.col("value").fill_null(1))
    )
