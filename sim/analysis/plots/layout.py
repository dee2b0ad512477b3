"""Where agents stand in a drawing: at their positions, or at ones that are invented for them."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.reading.graph_history import hops
from sim.core.arrays import Floats, Integers
from sim.core.space import PLANE, Space

MAX_NODES = 300
"""Of a larger society without positions, only this many agents are drawn."""
MAX_DISCS = 24
MAX_CROWDS = 100
"""Only the largest so many crowds are kept clear of their neighbours."""
EDGES_PER_AGENT = 6
"""A denser graph would be a blot, and is drawn by its strongest edges."""


class Disc(NamedTuple):
    """The place of one community, and of its name."""

    name: str
    centre: Floats
    radius: float
    label: Floats


class Map:
    """Turns positions into places in the unit square, upright and to scale."""

    def __init__(
        self, agents: pl.DataFrame, positions: Sequence[Floats], space: Space = PLANE
    ) -> None:
        """Fit the agents' `positions` at each moment."""
        sphere = space.kind == "sphere"
        seen = np.concatenate(positions)
        seen = seen[np.isfinite(seen[:, 0])]
        self._around = np.array((360, np.inf) if sphere else space.sides or np.inf)
        self._west = _west(seen[:, 0]) if sphere else -np.inf
        low, high = self._unwrapped(seen).min(0), self._unwrapped(seen).max(0)
        names = ("longitude", "latitude") if sphere else ("x", "y")
        digits = max(2 - int(np.floor(np.log10((high - low).max() or 1))), 0)
        spans = zip(names, low.round(digits) + 0, high.round(digits) + 0, strict=True)
        told = (f"{name} from {start:.10g} to {end:.10g}" for name, start, end in spans)
        self.note = f"The map shows {', and '.join(told)}."
        self._middle = (low + high) / 2
        # Away from the equator, a degree of longitude is shorter than one of latitude.
        aspect = np.array([np.cos(np.radians(self._middle[1])) if sphere else 1, 1])
        self._scale = aspect / (((high - low) * aspect).max() or 1)
        self._offsets = np.zeros((agents.height, 2))
        self.discs: list[Disc] = []
        self.cell = 0.0
        """The side of each agent's cell, if they stand on a grid."""
        stays = agents["role"].ne_missing("traveller").to_numpy()[:, None]
        homes, last = (np.where(stays, positions[at], np.nan) for at in (0, -1))
        if np.isfinite(homes).any() and np.array_equal(homes, last, equal_nan=True):
            self._arrange(agents, homes)

    def places(self, positions: Floats) -> Floats:
        """Where the agents are drawn. Those who share a position stand around it."""
        centred = self._unwrapped(positions) - self._middle
        return np.asarray(0.5 + centred * self._scale + self._offsets)

    def uncut(self, places: Floats, edges: Integers) -> Integers:
        """The edges whose shortest way does not leave the map on one side to return opposite."""
        spans = np.abs(places[edges[:, 0]] - places[edges[:, 1]]) / self._scale
        return np.asarray(edges[(2 * spans <= self._around * (1 + 1e-9)).all(axis=1)])

    def _unwrapped(self, positions: Floats) -> Floats:
        return positions + np.outer(positions[:, 0] < self._west, [360, 0])

    def _arrange(self, agents: pl.DataFrame, homes: Floats) -> None:
        """Find the cells of a grid, or make room for the agents who share a position."""
        rows = np.flatnonzero(np.isfinite(homes[:, 0]))
        _, first, spot = np.unique(homes[rows] @ [1, 1j], return_index=True, return_inverse=True)
        holders = _first_holders(agents[rows], pl.Series(spot))
        held = np.unique(holders)
        spots, counts = self.places(homes)[rows[first]], np.bincount(spot[held])
        if counts.max() == 1:
            side = _cell(spots)
            self._scale, self.cell = self._scale / (1 + side), side / (1 + side)
            return
        radii = _gap(spots, counts) * np.sqrt(counts)
        # A few names stand above or below their discs. More face outward, and need a margin.
        outward = 4 < len(spots) <= MAX_DISCS
        shrink = (0.84 if outward else 0.96) / (1 + 2 * radii.max())
        self._scale, radii, spots = self._scale * shrink, radii * shrink, (spots - 0.5) * shrink
        members = np.split(rows[held[np.argsort(spot[held], kind="stable")]], counts.cumsum())
        for at in np.flatnonzero(counts > 1):
            self._offsets[members[at]] = 0.9 * radii[at] * spread(counts[at], 10)
        self._offsets[rows] = self._offsets[rows[holders]]
        if len(spots) <= MAX_DISCS:
            names = agents["community"].gather(rows[first])
            names = names.fill_null("no community" if names.count() else "")
            for name, (x, y), radius in zip(names, spots, radii, strict=True):
                angle = np.arctan2(x * outward, y + 1e-9)
                reach = radius + np.array([min(0.04 + 0.011 * len(name), 0.1), 0.05])
                centre, way = np.add([x, y], 0.5), np.array([np.sin(angle), np.cos(angle)])
                self.discs.append(Disc(name, centre, radius, centre + way * reach))


def _west(longitudes: Floats) -> float:
    """The longitude after the widest empty stretch, so that the date line cuts no society."""
    taken = np.unique(longitudes)
    return float(taken[np.diff(taken, prepend=taken[-1] - 360).argmax()])


def _cell(spots: Floats) -> float:
    """The side of the square cells of which these spots fill at least half, or else 0."""
    steps = np.concatenate([np.diff(np.unique(axis)) for axis in spots.T])
    side = float(steps.min(initial=1))
    cells = (spots - spots.min(0)) / side
    on_grid = np.allclose(cells, cells.round(), atol=0.01)
    return side if on_grid and 2 < (cells.max(0) + 1).prod() <= 2 * len(spots) else 0.0


def _gap(spots: Floats, counts: Integers) -> float:
    """The room for each agent, by which crowds stay apart unless that makes them tiny."""
    crowds, points = np.argsort(-counts)[: min((counts > 1).sum(), MAX_CROWDS)], spots @ [1, 1j]
    nearest = np.array([abs(np.delete(points, at) - points[at]).min(initial=1) for at in crowds])
    roomy = 0.4 / np.sqrt(counts.sum())
    return float(np.clip((0.4 * nearest / np.sqrt(counts[crowds])).min(), roomy / 5, roomy))


def _first_holders(agents: pl.DataFrame, homes: pl.Series) -> Integers:
    """The row in whose place each is drawn. A newcomer takes that of one who left its home."""
    holders, lives = np.arange(agents.height), agents.with_columns(home=homes).with_row_index()
    leavers = defaultdict[object, deque[tuple[int, int]]](deque)
    gone = lives.drop_nulls("left_game").sort("left_game", "index")
    for row, home, game in gone["index", "home", "left_game"].iter_rows():
        leavers[home].append((game, row))
    newcomers = lives.filter(pl.col("joined_game") > 0)
    for row, home, game in newcomers["index", "home", "joined_game"].iter_rows():
        if (free := leavers[home]) and free[0][0] <= game:
            holders[row] = holders[free.popleft()[1]]
    return holders


def spread(count: int, most_on_circle: int) -> Floats:
    """Points on the unit circle, or if there are many, evenly over its disc."""
    number = np.arange(count)
    angles, radii = 2 * np.pi * number / count, np.full(count, float(count > 1))
    if count > most_on_circle:
        angles, radii = np.pi * (3 - np.sqrt(5)) * number, np.sqrt((number + 0.5) / count)
    return np.asarray(radii[:, None] * np.column_stack([-np.cos(angles), np.sin(angles)]))


def invented(everyone: pl.DataFrame, drawn: Integers, graphs: list[pl.DataFrame]) -> Floats:
    """Positions for the drawn agents: one for each of several communities, or as graphs space them.

    Travellers wait between the communities until they move.
    """
    agents, positions = everyone[drawn], np.zeros((len(drawn), 2))
    stays = agents["role"].ne_missing("traveller")
    homes = agents["community"].filter(stays).fill_null("")
    names = homes.unique(maintain_order=True)
    if 1 < len(names) <= MAX_DISCS:
        sites = spread(len(names), MAX_DISCS)
        positions[stays.to_numpy()] = sites[homes.cast(pl.Enum(names)).to_physical()]
        waiting = len(stays) - len(homes)
        positions[~stays.to_numpy()] = min(0.09 * waiting**0.5, 0.3) * spread(waiting, 6)
        return positions
    seats = np.arange(everyone.height)
    seats[drawn] = drawn[_first_holders(agents, agents["community"])]
    taken, seat = np.unique(seats[drawn], return_inverse=True)
    ends = [seats[graph["source", "target"].to_numpy()] for graph in graphs if graph.height]
    if not ends or len(taken) < 3:
        return spread(len(taken), 40)[seat]
    union = pl.DataFrame(np.concatenate(ends), ["source", "target"], orient="row").unique()
    return _by_distance(hops(union, taken))[seat]


def _by_distance(distances: Floats) -> Floats:
    import networkx as nx

    count, apart = len(distances), np.isinf(distances)
    distances[apart] = 0.7 * distances[~apart].max() + 1
    # Classical scaling first, since from a circle Kamada and Kawai's method leaves rings twisted.
    squared = distances**2
    centred = squared.mean(0) + squared.mean(1)[:, None] - squared - squared.mean()
    values, vectors = np.linalg.eigh(centred / 2)
    places = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0)) + 0.05 * spread(count, count)
    if count > MAX_NODES:
        return np.asarray(places)
    wanted = {row: dict(enumerate(own)) for row, own in enumerate(distances.tolist())}
    layout = nx.kamada_kawai_layout(nx.empty_graph(count), wanted, dict(enumerate(places)))
    return np.array(list(layout.values()))


def strongest(edges: pl.DataFrame, community: pl.Series) -> pl.DataFrame:
    """All edges of a sparse graph. Of a dense one, those that show its shape.

    These are each agent's two heaviest, and the heaviest between communities. Ties are broken
    alike at every moment, so that edges do not flicker.
    """
    agents = pl.concat([edges["source"], edges["target"]]).n_unique()
    if edges.height <= max(EDGES_PER_AGENT * agents, 250):
        return edges
    weight = pl.col("weight") if "weight" in edges.columns else pl.lit(1)
    shuffled = pl.struct("source", "target").hash()
    ranked = edges.with_columns(weight=weight).sort(-pl.col("weight"), shuffled).with_row_index()
    ends = ranked.unpivot(["source", "target"], index="index").sort("index")
    kept = ends.group_by("value").head(2)["index"]
    across = community.gather(ranked["source"]).ne_missing(community.gather(ranked["target"]))
    bridges = ranked.filter(across)["index"].head(agents // 2)
    return ranked[pl.concat([kept, bridges]).unique().sort()].select(edges.columns)
