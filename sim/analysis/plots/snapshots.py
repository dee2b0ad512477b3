"""A society at several moments, ready to draw: who is where, in which colour, with which edges."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.plots.positions import Disc, lay_out, strongest
from sim.analysis.plots.style import COLOURS, FAINT
from sim.analysis.reading.run_folder import RunFolder
from sim.core.arrays import Floats, Integers

NONE, UNKNOWN = -1, -2
"""In place of a group: the agent belongs to none, or was not measured."""
STRONG = COLOURS[:7]
PALE = ["#9ECAE1", "#FDBF8F", "#A1D99B", "#E7BCD6", "#F0E442", "#BCBDDC", "#C49C94", "#9EDAE5"]
"""For the groups that the legend has no room for."""


class Moment(NamedTuple):
    """What is known of a society at one moment."""

    game: int
    time: float
    groups: Integers
    """The dialect or word of each agent who is drawn."""
    edges: pl.DataFrame | None


@dataclass(frozen=True)
class Snapshot:
    """One picture. Its arrays have a row for each agent who is ever drawn."""

    game: int
    time: float
    groups: Integers
    present: Integers
    """The rows of the agents who are there."""
    places: Floats
    edges: Integers
    """Pairs of rows."""


@dataclass(frozen=True)
class Snapshots:
    """Pictures of one society, in which agents keep their places and groups their colours."""

    agents: pl.DataFrame
    moments: list[Snapshot]
    discs: list[Disc]
    colours: dict[int, str]
    legend: dict[str, str]
    """The colour of each name."""
    note: str
    """What is left out."""

    @property
    def node_radius(self) -> float:
        """As a share of the picture's width."""
        crowd = max(len(moment.present) for moment in self.moments)
        if self.discs:
            return float(
                np.clip(
                    0.55 * np.sqrt(sum(d.radius**2 for d in self.discs) / max(crowd, 1)),
                    0.005,
                    0.022,
                )
            )
        return float(np.clip(0.14 / np.sqrt(max(crowd, 1)), 0.006, 0.022))

    @property
    def heights(self) -> tuple[float, float]:
        """The bottom and the top of what is drawn. Two communities side by side need little."""
        ys = np.append(self.moments[0].places[:, 1], [disc.label[1] for disc in self.discs])
        return float(ys.min() - 0.05), float(ys.max() + 0.05)

    @property
    def frame(self) -> pl.DataFrame:
        """One row for each agent in each picture."""
        agents = self.agents.select(pl.col("label").alias("agent"), "community")
        return pl.concat(
            agents.select(
                pl.lit(moment.game, pl.Int64).alias("game"),
                pl.lit(moment.time, pl.Float64).alias("time"),
                pl.all(),
                group=pl.Series(moment.groups),
                x=pl.Series(moment.places[:, 0]),
                y=pl.Series(moment.places[:, 1]),
            )[moment.present]
            for moment in self.moments
        )


def colouring(
    groups: Sequence[Integers], names: Mapping[int, str]
) -> tuple[dict[int, str], dict[str, str]]:
    """Each group's colour, and the legend. The groups that last and grow get the strong colours."""
    seen = np.concatenate(groups)
    weights = np.repeat(np.arange(1, len(groups) + 1), [len(one) for one in groups])
    numbers, index = np.unique(seen, return_inverse=True)
    ranked = numbers[np.argsort(-np.bincount(index, weights), kind="stable")]
    ranked = ranked[ranked >= 0].tolist()
    named, others = ranked[: len(STRONG)], ranked[len(STRONG) :]
    colours = dict(zip(named, STRONG, strict=False))
    # By length first, so that dialect 12 follows dialect 2.
    in_order = sorted(named, key=lambda number: (len(names[number]), names[number]))
    legend = {names[number]: colours[number] for number in in_order}
    colours |= {number: PALE[index % len(PALE)] for index, number in enumerate(others)}
    if others:
        legend[f"pale: {len(others):,} more"] = PALE[0]
    for number, ink in ((NONE, "#FFFFFF"), (UNKNOWN, FAINT)):
        colours[number] = ink
        if number in numbers:
            legend[names[number]] = ink
    return colours, legend


def snapshots(
    run: RunFolder,
    drawn: Integers,
    moments: Sequence[Moment],
    names: Mapping[int, str],
    note: str = "",
) -> Snapshots:
    """Lay out the `drawn` agents, whose ids are in order, at these moments."""
    everyone = run.agents()
    agents = everyone[drawn]
    graphs = {id(moment.edges): moment.edges for moment in moments if moment.edges is not None}
    # A traveller has edges to every community, and plays only where it is.
    staying = agents.filter(pl.col("role").ne_missing("traveller"))["agent"].to_list()
    inside = pl.all_horizontal(pl.col("source", "target").is_in(staying))
    among = {key: graph.filter(inside) for key, graph in graphs.items()}
    shown = {key: strongest(graph, everyone["community"]) for key, graph in among.items()}
    weighted = any(
        "weight" in one.columns and one["weight"].n_unique() > 1 for one in among.values()
    )
    spacing = [*(shown if weighted else among).values()]
    if len(drawn) < run.founders:  # A sample is spaced by its distances in the whole graph.
        spacing = [*graphs.values()][:1]
    seats = _seats(agents, everyone.height)
    union = None
    if spacing:
        ends = np.concatenate([graph["source", "target"].to_numpy() for graph in spacing])
        union = pl.DataFrame(seats[ends], ["source", "target"], orient="row").unique()
    taken, seat = np.unique(seats[drawn], return_inverse=True)
    places, discs = lay_out(everyone[taken], union)
    places = places[seat]
    moves = _moves(run, drawn, discs)
    joined, left = agents["joined_game"].to_numpy(), agents["left_game"].cast(float).to_numpy()
    pictures = []
    for game, time, groups, edges in moments:
        present = np.flatnonzero((joined <= game) & ~(left <= game))
        ends = np.empty((0, 2), np.int64)
        if edges is not None:
            ends = np.searchsorted(drawn, shown[id(edges)].select("source", "target").to_numpy())
        here = _travelled(places, moves, time)
        ends = ends[np.isin(ends, present).all(axis=1)]
        pictures.append(Snapshot(game, time, groups, present, here, ends))
    notes = [note] if note else []
    if len(drawn) < run.founders:
        notes.append(f"{len(drawn):,} of the {everyone.height:,} agents are drawn.")
    if any(shown[key].height < among[key].height for key in among):
        notes.append(f"Only {'the strongest' if weighted else 'some'} edges are drawn.")
    if any(moment.edges is None for moment in moments):
        notes.append("Under full mixing, no edges are drawn.")
    if moves:
        notes.append("Squares are travellers.")
    colours, legend = colouring([one.groups[one.present] for one in pictures], names)
    return Snapshots(agents, pictures, discs, colours, legend, " ".join(notes))


def _seats(agents: pl.DataFrame, ids: int) -> Integers:
    """By id, the agent in whose place each is drawn. A newcomer takes that of one who left."""
    seats = np.arange(ids)
    leavers = defaultdict[object, deque[tuple[int, int]]](deque)
    gone = agents.drop_nulls("left_game").sort("left_game", "agent")
    for agent, community, game in gone.select("agent", "community", "left_game").iter_rows():
        leavers[community].append((game, agent))
    for agent, community, game in agents.select("agent", "community", "joined_game").iter_rows():
        if game and (free := leavers[community]) and free[0][0] <= game:
            seats[agent] = seats[free.popleft()[1]]
    return seats


def _moves(run: RunFolder, drawn: Integers, discs: list[Disc]) -> dict[int, tuple[Floats, Floats]]:
    """By each traveller's row: when it departs or arrives, and where it then is."""
    if not (discs and run.has("moves")):
        return {}
    by_name = {disc.name: disc for disc in discs}
    names = run.places()
    moves = run.table("moves").filter(pl.col("agent").is_in(drawn.tolist()))
    found = {}
    for number, own in enumerate(moves.partition_by("agent", maintain_order=True)):
        # Each traveller has its own spot on the rim, on the side that faces the other communities.
        turn = np.exp(1j * 0.45 * ((number % 7 + 1) // 2) * (-1) ** number)
        spots = np.full((max(names) + 1, 2), 0.5)
        for place, name in names.items():
            if disc := by_name.get(name):
                inward = complex(*(0.5 - disc.centre)) * turn
                spot = (disc.radius + 0.03) * inward / abs(inward)
                spots[place] = disc.centre + np.array([spot.real, spot.imag])
        row = int(np.searchsorted(drawn, own["agent"][0]))
        found[row] = (own["time"].to_numpy(), spots[own["place"].to_numpy()])
    return found


def _travelled(places: Floats, moves: dict[int, tuple[Floats, Floats]], time: float) -> Floats:
    here = places.copy()
    for row, (times, spots) in moves.items():
        here[row] = [np.interp(time, times, axis) for axis in spots.T]
    return here
