"""A society at several moments, ready to draw: who is where, and with which edges."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from PIL import Image, ImageColor

from sim.analysis.plots.layout import MAX_NODES, Map, invented, strongest
from sim.analysis.reading.graph_history import GraphHistory, adjacency
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.core.arrays import Floats, Integers

NONE, UNKNOWN = -1, -2
"""In place of a group: the agent belongs to none, or was not measured."""
MAX_DOTS, WIDTH = 1000, 500
"""A map of more agents is painted without edges, in a grid's cells or else so many pixels wide."""
MAX_SAMPLE = 3000
"""The most measured agents who get dots on a painted map."""
Clock = Sequence[tuple[int, float]]
"""The game and the time of each moment."""
Graphs = list[pl.DataFrame | None]


class Palette(NamedTuple):
    """A few colours, each sorted group's index among them, and the colour of each name."""

    colours: list[str]
    groups: Integers
    shades: Integers
    legend: dict[str, str]

    def of(self, groups: Integers) -> Integers:
        """The index in `colours` of each of these groups."""
        return self.shades[np.searchsorted(self.groups, groups)]


@dataclass
class Snapshot:
    """One picture. Its arrays have a row for each agent who is ever drawn."""

    game: int
    time: float
    present: Integers
    """The rows of the agents who are there."""
    positions: Floats
    """On a map the true ones, and else the same as `places`."""
    places: Floats
    """Where each is drawn, in the unit square. NaN: nowhere."""
    edges: Integers
    """Pairs of rows."""
    groups: Integers
    """Each agent's dialect, word or value."""
    shown: Integers
    """Like `groups`, with estimates for some who were not measured."""


class Snapshots:
    """Pictures of one society, in which agents keep their places.

    A colouring then gives each picture its groups, and all of them one `palette`.
    """

    palette: Palette

    def __init__(
        self, run: RunFolder, clock: Clock, sample: Integers | None, graphs: Graphs | None = None
    ) -> None:
        """Lay out everyone if possible, and at least the `sample` of agents who were measured."""
        self._run, history, games = run, GraphHistory(run), [game for game, _ in clock]
        self.notes: list[str] = []
        """What is left out."""
        graphs = graphs or self._graphs(history, games)
        self.drawn = drawn = _drawn(run, games, sample, graphs[0])
        self.agents = run.agents()[drawn]
        self.travels = self.agents["role"].eq_missing("traveller").to_numpy()
        edges, spacing = self._edges(graphs)

        if history.space:
            positions = [np.asarray(history.positions_at(*moment))[drawn] for moment in clock]
            atlas = Map(self.agents, positions, history.space)
            self.notes.append(atlas.note)
            if lost := np.isnan(positions[-1][:, 0]).sum():
                self.notes.append(f"Not drawn, for lack of a position: {lost:,} of the agents.")
        else:
            positions = [invented(run.agents(), drawn, spacing)] * len(clock)
            atlas = Map(self.agents, positions[:1])
        self.discs, self.cell = atlas.discs, atlas.cell
        places = np.array([atlas.places(one) for one in positions])
        self.roads = np.empty((0, 2, 2))
        """Pairs of the discs' centres."""
        if self.discs and run.has("moves"):
            self._travel(places, [] if history.space else [time for _, time in clock])

        self.dots = np.full(len(drawn), not is_painted(run)) | self.travels
        """The agents who are drawn one by one. The rest are painted in pixels."""
        if sample is not None and len(sample) <= min(MAX_SAMPLE, len(drawn) / 2):
            self.dots |= np.isin(drawn, sample)
        joined, left = self.agents["joined_game", "left_game"].cast(pl.Float64).to_numpy().T
        there = [np.flatnonzero((joined <= game) & ~(left <= game)) for game in games]
        room = 0.55 * np.linalg.norm([disc.radius for disc in self.discs])
        room = room or (0.2 if history.space else 0.14)
        crowd = max(1, *(self.dots[present].sum() for present in there))
        self.radius = float(np.clip(room / np.sqrt(crowd), 0.005, 0.022))
        """Of a dot, as a share of the picture's width."""

        self.moments: list[Snapshot] = []
        for now, rows, true, at, ends in zip(clock, there, positions, places, edges, strict=True):
            ends = atlas.uncut(at, ends[np.isin(ends, rows).all(axis=1)])
            at[self.travels] = self._on_rims(at[self.travels])
            true = true if history.space else at
            groups = np.full(len(drawn), UNKNOWN)
            self.moments.append(Snapshot(*now, rows, true, at, ends, groups, groups))
        if self.travels.any():
            self.notes.append("Squares are travellers.")

    def _graphs(self, history: GraphHistory, games: list[int]) -> Graphs:
        """The edges at each game, or None if none are drawn."""
        run = self._run
        if is_painted(run) or run.has("courses"):  # Who is within reach shows in the positions.
            return [None] * len(games)
        moments = [run.agents()["left_game"], run.perturbations()["game"]]
        if run.has("graph_changes"):
            moments.append(run.table("graph_changes")["game"])
        changes = np.searchsorted(pl.concat(moments).drop_nulls().sort(), games, side="right")
        known: dict[int, pl.DataFrame | None] = {}
        graph = run.table("graph") if run.has("graph") else None
        try:
            for change, game in dict(zip(changes, games, strict=True)).items():
                graph = None if history.is_mixed_at(game) else history.edges_at(game)
                known[change] = graph
        except Absent:
            self.notes.append("This folder did not store how its edges changed.")
        return [known.get(change, graph) for change in changes]

    def _edges(self, graphs: Graphs) -> tuple[list[Integers], list[pl.DataFrame]]:
        """The pairs of rows to draw at each moment, and the graphs by which to space agents."""
        everyone, mapped = self._run.agents(), self._run.has("space")
        whole = {id(graph): graph for graph in graphs if graph is not None}
        # A traveller has edges to every community, and plays only where it is.
        inside = pl.col("source", "target").is_in(self.drawn[~self.travels].tolist())
        among = [graph.filter(pl.all_horizontal(inside)) for graph in whole.values()]
        shown = [strongest(graph, everyone["community"]) for graph in among]
        weighted = any("weight" in one and one["weight"].n_unique() > 1 for one in among)
        spacing = shown if weighted else among
        if len(self.drawn) < self._run.founders and not mapped:
            spacing = [*whole.values()][:1]  # A sample is spaced by distances in the whole graph.
            self.notes.append(f"{len(self.drawn):,} of the {everyone.height:,} agents are drawn.")
        if sum(map(len, shown)) < sum(map(len, among)):
            self.notes.append(f"Only {'the strongest' if weighted else 'some'} edges are drawn.")
        if any(graph is None for graph in graphs):
            self.notes.append(f"{'No' if mapped else 'Under full mixing, no'} edges are drawn.")
        rows = (self.drawn.searchsorted(one["source", "target"].to_numpy()) for one in shown)
        pairs = dict(zip(whole, rows, strict=True))
        return [pairs.get(id(graph), np.empty((0, 2), np.int64)) for graph in graphs], spacing

    def _travel(self, places: Floats, times: list[float]) -> None:
        """Find the roads that were taken, and put travellers on them at these times."""
        centres = {disc.name: disc.centre for disc in self.discs}
        sites = [(at, *centres.get(name, (0.5, 0.5))) for at, name in self._run.places().items()]
        stops = self._run.table("moves").join(
            pl.DataFrame(sites, ["place", "x", "y"], orient="row"), "place", maintain_order="left"
        )
        onward = pl.col("x", "y").shift().over("agent").name.prefix("from_")
        roads = stops.select("x", "y", onward).drop_nulls().unique(maintain_order=True)
        self.roads = roads.to_numpy().reshape(-1, 2, 2)
        for own in stops.filter(pl.col("agent").is_in(self.drawn)).partition_by("agent"):
            way = [np.interp(times, own["time"], own[axis]) for axis in "xy"]
            places[: len(times), self.drawn.searchsorted(own["agent"][0])] = np.transpose(way)

    def _on_rims(self, travellers: Floats) -> Floats:
        """Move travellers who are in a disc to its rim, so that they hide nobody."""
        spots = travellers @ [1, 1j]
        for disc in self.discs:
            centre, reach = complex(*disc.centre), disc.radius + 2 * self.radius
            inside = np.flatnonzero(abs(spots - centre) < reach)
            # Those who stay line up on the side that faces the other communities.
            turns = (np.arange(len(inside)) - (len(inside) - 1) / 2) * 2.6 * self.radius / reach
            ways, inward = spots[inside] - centre, np.angle(0.5 + 0.5j - centre)
            angles = np.where(abs(ways) < 1e-9, inward + turns, np.angle(ways))
            spots[inside] = centre + reach * np.exp(1j * angles)
        return np.column_stack([spots.real, spots.imag])

    @property
    def note(self) -> str:
        """The notes as one text."""
        return " ".join(self.notes)

    @cached_property
    def heights(self) -> tuple[float, float]:
        """The bottom and the top of what is drawn. Two communities side by side need little."""
        ys = [moment.places[:, 1] for moment in self.moments]
        rims = [disc.centre[1] + side * disc.radius for disc in self.discs for side in (-1, 1)]
        every = np.concatenate([*ys, rims, [disc.label[1] for disc in self.discs]])
        margin = max(0.05, 0.02 + self.cell / 2)
        return float(np.nanmin(every) - margin), float(np.nanmax(every) + margin)

    @property
    def squares(self) -> Floats:
        """Half the side of each agent's square, or 0 if its dot is round."""
        return np.where(self.travels, self.radius, 0.45 * self.cell if self.dots.all() else 0)

    def dotted(self, moment: Snapshot) -> Integers:
        """The rows that this picture shows as dots."""
        return moment.present.compress((self.dots & ~np.isnan(moment.places[:, 0]))[moment.present])

    def without_repeats(self, kept: Collection[int]) -> Self:
        """Drop each picture that looks like the one before, unless its game is to be `kept`."""
        fewer = copy(self)
        fewer.moments = self.moments[:1] + [
            now
            for before, now in pairwise(self.moments)
            if now.game in kept
            or not all(
                np.array_equal(getattr(before, part), getattr(now, part), equal_nan=True)
                for part in ("shown", "present", "places", "edges")
            )
        ]
        return fewer

    def table(self, moment: Snapshot) -> pl.DataFrame:
        """One row for each agent in this picture."""
        return self.agents.select(
            game=pl.lit(moment.game, pl.Int64),
            time=pl.lit(moment.time, pl.Float64),
            agent="label",
            community="community",
            group=moment.groups,
            x=pl.Series(moment.positions[:, 0], nan_to_null=True),
            y=pl.Series(moment.positions[:, 1], nan_to_null=True),
        )[moment.present]

    @property
    def frame(self) -> pl.DataFrame:
        """One row for each agent in each picture."""
        return pl.concat(map(self.table, self.moments))


def is_painted(run: RunFolder) -> bool:
    """Whether the society is drawn as a map in pixels, which has no edges."""
    return run.has("space") and run.founders > MAX_DOTS


def _drawn(
    run: RunFolder, games: list[int], sample: Integers | None, edges: pl.DataFrame | None
) -> Integers:
    """The agents who are there at any of these games.

    If they are too many: the sample, some of each community, or else one patch of the graph.
    """
    agents, few = run.agents(), run.founders <= MAX_NODES
    lives = np.searchsorted(np.sort(games), agents["joined_game", "left_game"].to_numpy())
    there = np.flatnonzero(lives[:, 0] < lives[:, 1])
    if run.has("space") or (few and 0 < len(there) <= 10 * MAX_NODES):
        return there if sample is None else np.union1d(there, sample)
    if sample is not None:
        return sample
    if edges is None or agents["community"].n_unique() > 1 or few:
        return np.unique(np.linspace(0, agents.height - 1, MAX_NODES).astype(np.int64))
    from scipy.sparse.csgraph import breadth_first_order

    hub = int(np.bincount(edges["source", "target"].to_numpy().ravel(), minlength=1).argmax())
    near, _ = breadth_first_order(adjacency(edges, agents.height), hub, directed=False)
    return np.sort(near[:MAX_NODES]).astype(np.int64)


def paint(
    society: Snapshots, moment: Snapshot
) -> tuple[Image.Image, tuple[float, float, float, float]]:
    """Paint each agent without a dot as one pixel of a grid, or else as a small square.

    Returns the image, and the places of its left, right, bottom and top edges.
    """
    rows = moment.present[(~society.dots & np.isfinite(moment.places[:, 0]))[moment.present]]
    side, width = society.cell, 1
    if not side:
        room = 2 * np.linalg.norm([disc.radius for disc in society.discs]) or 1
        side, width = 1 / WIDTH, int(np.clip(WIDTH * room / np.sqrt(len(rows) + 1), 2, 6))
    low, high = np.nanmin(moment.places, axis=0), np.nanmax(moment.places, axis=0)
    x, y = np.rint((moment.places[rows] - low) / side).astype(np.int64).T
    size = np.rint((high - low) / side).astype(np.int64) + width
    clear, shades = len(society.palette.colours), society.palette.of(moment.shown[rows])
    pixels = np.full(size[::-1], clear, np.uint8)
    for across, up in np.ndindex(width, width):
        pixels[y + up, x + across] = shades
    image = Image.fromarray(pixels[::-1])
    colours = [*society.palette.colours, "white"]
    image.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    image.info["transparency"] = clear
    left, bottom = low - side * width / 2
    return image, (left, left + size[0] * side, bottom, bottom + size[1] * side)
