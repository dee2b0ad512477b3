"""A society at several moments, ready to draw: who is where, in which colour, with which edges."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.plots.maps import Map
from sim.analysis.plots.palette import UNKNOWN, Palette
from sim.analysis.plots.positions import MAX_DOTS, Disc, Layout, first_holders, lay_out, strongest
from sim.analysis.reading.graph_history import GraphHistory
from sim.analysis.reading.run_folder import RunFolder
from sim.core.arrays import Floats, Integers, Mask

MAX_SAMPLE = 3000
"""The most measured agents who get dots on a painted map."""


class Moment(NamedTuple):
    """What is known of a society at one moment."""

    game: int
    time: float
    groups: Integers
    """The dialect or word of each agent who is drawn."""
    edges: pl.DataFrame | None
    shown: Integers | None = None
    """The groups whose colours they take, if some are estimated."""


@dataclass(frozen=True)
class Snapshot:
    """One picture. Its arrays have a row for each agent who is ever drawn."""

    game: int
    time: float
    groups: Integers
    shown: Integers
    """Like `groups`, with estimates for some who were not measured."""
    present: Integers
    """The rows of the agents who are there."""
    positions: Floats
    """On a map the true ones, and else the same as `places`."""
    places: Floats
    """Where each is drawn, in the unit square. NaN: nowhere."""
    edges: Integers
    """Pairs of rows."""


@dataclass(frozen=True)
class Snapshots:
    """Pictures of one society, in which agents keep their places and groups their colours."""

    agents: pl.DataFrame
    moments: list[Snapshot]
    discs: list[Disc]
    roads: Floats
    """Pairs of the discs' centres."""
    dots: Mask
    """The agents who are drawn one by one. The rest are painted in pixels."""
    radius: float
    """Of a dot, as a share of the picture's width."""
    cell: float
    """On a grid, the side of a cell. Else 0."""
    palette: Palette
    note: str
    """What is left out."""

    @cached_property
    def heights(self) -> tuple[float, float]:
        """The bottom and the top of what is drawn. Two communities side by side need little."""
        ys = [moment.places[:, 1] for moment in self.moments]
        rims = [disc.centre[1] + side * disc.radius for disc in self.discs for side in (-1, 1)]
        every = np.concatenate([*ys, rims, [disc.label[1] for disc in self.discs]])
        margin = max(0.05, 0.02 + self.cell / 2)
        return float(np.nanmin(every) - margin), float(np.nanmax(every) + margin)

    @cached_property
    def squares(self) -> Floats:
        """Half the side of each agent's square, or 0 if its dot is round."""
        travels = self.agents["role"].eq_missing("traveller").to_numpy()
        return np.where(travels, self.radius, 0.45 * self.cell if self.dots.all() else 0)

    def dotted(self, moment: Snapshot) -> Integers:
        """The rows that this picture shows as dots."""
        rows = moment.present[self.dots[moment.present]]
        return np.asarray(rows[np.isfinite(moment.places[rows, 0])])

    def without_repeats(self, kept: Collection[int]) -> "Snapshots":
        """Drop each picture that looks like the one before, unless its game is to be `kept`."""
        changed = [
            now
            for before, now in pairwise(self.moments)
            if now.game in kept
            or not all(
                np.array_equal(getattr(before, part), getattr(now, part), equal_nan=True)
                for part in ("shown", "present", "places", "edges")
            )
        ]
        return replace(self, moments=[self.moments[0], *changed])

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
                x=pl.Series(moment.positions[:, 0], nan_to_null=True),
                y=pl.Series(moment.positions[:, 1], nan_to_null=True),
            )[moment.present]
            for moment in self.moments
        )


def is_painted(run: RunFolder) -> bool:
    """Whether the society is drawn as a map in pixels, which has no edges."""
    return run.has("space") and run.founders > MAX_DOTS


def snapshots(
    run: RunFolder,
    drawn: Integers,
    moments: Sequence[Moment],
    palette: Callable[[list[Integers]], Palette],
    note: str = "",
) -> Snapshots:
    """Lay out the `drawn` agents, whose ids are in order. `palette` colours each one's groups."""
    everyone, history, notes = run.agents(), GraphHistory(run), [note] if note else []
    agents = everyone[drawn]
    travels = agents["role"].eq_missing("traveller").to_numpy()
    graphs = {id(moment.edges): moment.edges for moment in moments if moment.edges is not None}
    # A traveller has edges to every community, and plays only where it is.
    inside = pl.all_horizontal(pl.col("source", "target").is_in(drawn[~travels].tolist()))
    among = {key: graph.filter(inside) for key, graph in graphs.items()}
    shown = {key: strongest(graph, everyone["community"]) for key, graph in among.items()}
    weighted = any(
        "weight" in one.columns and one["weight"].n_unique() > 1 for one in among.values()
    )
    atlas = None
    if history.space:
        found = (history.positions_at(moment.game, moment.time) for moment in moments)
        positions = [everywhere[drawn] for everywhere in found if everywhere is not None]
        atlas = Map(agents, positions, history.space)
        discs = atlas.discs
        notes.append(atlas.note)
        if lost := np.isnan(positions[-1][:, 0]).sum():
            notes.append(f"Not drawn, for lack of a position: {lost:,} of the agents.")
    else:
        spacing = [*(shown if weighted else among).values()]
        if len(drawn) < run.founders:  # A sample is spaced by its distances in the whole graph.
            spacing = [*graphs.values()][:1]
            notes.append(f"{len(drawn):,} of the {everyone.height:,} agents are drawn.")
        places, discs = _invented(everyone, drawn, spacing)
        positions = _travelled(run, drawn, places, discs, [moment.time for moment in moments])

    joined, left = agents["joined_game"].to_numpy(), agents["left_game"].cast(float).to_numpy()
    there = [np.flatnonzero((joined <= moment.game) & ~(left <= moment.game)) for moment in moments]
    dots = np.ones(len(drawn), bool)
    if is_painted(run):
        measured = np.any([moment.groups != UNKNOWN for moment in moments], axis=0)
        dots = travels | (measured & (measured.sum() <= min(MAX_SAMPLE, len(drawn) / 2)))
    room = 0.55 * np.linalg.norm([disc.radius for disc in discs]) or (0.2 if atlas else 0.14)
    crowd = max(1, *(dots[present].sum() for present in there))
    radius = float(np.clip(room / np.sqrt(crowd), 0.005, 0.022))
    pictures = []
    for moment, present, at in zip(moments, there, positions, strict=True):
        game, time, groups, edges, estimated = moment
        ends = np.empty((0, 2), np.int64)
        if edges is not None:
            ends = np.searchsorted(drawn, shown[id(edges)].select("source", "target").to_numpy())
        ends = ends[np.isin(ends, present).all(axis=1)]
        places = atlas.places(at) if atlas else at
        ends = atlas.uncut(places, ends) if atlas else ends
        places[travels] = _on_rims(places[travels], discs, radius)
        inked = groups if estimated is None else estimated
        pictures.append(Snapshot(game, time, groups, inked, present, at, places, ends))

    if any(shown[key].height < among[key].height for key in among):
        notes.append(f"Only {'the strongest' if weighted else 'some'} edges are drawn.")
    if any(moment.edges is None for moment in moments):
        notes.append(f"{'No' if atlas else 'Under full mixing, no'} edges are drawn.")
    if travels.any():
        notes.append("Squares are travellers.")
    return Snapshots(
        agents=agents,
        moments=pictures,
        discs=discs,
        roads=_roads(run, discs),
        dots=dots,
        radius=radius,
        cell=atlas.cell if atlas else 0,
        palette=palette([one.shown[one.present] for one in pictures]),
        note=" ".join(notes),
    )


def _invented(everyone: pl.DataFrame, drawn: Integers, graphs: list[pl.DataFrame]) -> Layout:
    """Places for agents who have no positions, by their communities or by these graphs."""
    seats, union = np.arange(everyone.height), None
    seats[drawn] = drawn[first_holders(everyone[drawn], everyone["community"][drawn])]
    if graphs:
        ends = np.concatenate([graph["source", "target"].to_numpy() for graph in graphs])
        union = pl.DataFrame(seats[ends], ["source", "target"], orient="row").unique()
    taken, seat = np.unique(seats[drawn], return_inverse=True)
    places, discs = lay_out(everyone[taken], union)
    return Layout(places[seat], discs)


def _stops(run: RunFolder, discs: list[Disc]) -> pl.DataFrame:
    """Each departure and arrival, with the `x` and `y` of the disc at which it was made."""
    centres = {disc.name: disc.centre for disc in discs}
    sites = [(place, *centres.get(name, (0.5, 0.5))) for place, name in run.places().items()]
    places = pl.DataFrame(sites, ["place", "x", "y"], orient="row")
    return run.table("moves").join(places, "place", maintain_order="left")


def _travelled(
    run: RunFolder, drawn: Integers, places: Floats, discs: list[Disc], times: list[float]
) -> list[Floats]:
    """The places at each time, with travellers on their way from disc to disc."""
    moved = np.tile(places, (len(times), 1, 1))
    if discs and run.has("moves"):
        for own in _stops(run, discs).filter(pl.col("agent").is_in(drawn)).partition_by("agent"):
            way = [np.interp(times, own["time"], own[axis]) for axis in "xy"]
            moved[:, np.searchsorted(drawn, own["agent"][0])] = np.transpose(way)
    return list(moved)


def _roads(run: RunFolder, discs: list[Disc]) -> Floats:
    """The ends of each road that was taken."""
    if not (discs and run.has("moves")):
        return np.empty((0, 2, 2))
    onward = pl.col("x", "y").shift().over("agent").name.prefix("from_")
    roads = _stops(run, discs).select("x", "y", onward).drop_nulls().unique(maintain_order=True)
    return roads.to_numpy().reshape(-1, 2, 2)


def _on_rims(travellers: Floats, discs: list[Disc], radius: float) -> Floats:
    """Move travellers who are in a disc to its rim, so that they hide nobody."""
    spots = travellers @ [1, 1j]
    for disc in discs:
        centre, reach = complex(*disc.centre), disc.radius + 2 * radius
        inside = np.flatnonzero(abs(spots - centre) < reach)
        # Those who stay line up on the side that faces the other communities.
        turns = (np.arange(len(inside)) - (len(inside) - 1) / 2) * 2.6 * radius / reach
        ways = spots[inside] - centre
        angles = np.where(abs(ways) < 1e-9, np.angle(0.5 + 0.5j - centre) + turns, np.angle(ways))
        spots[inside] = centre + reach * np.exp(1j * angles)
    return np.column_stack([spots.real, spots.imag])
