"""Where agents stand in a drawing of their society, and which of its edges are drawn."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.reading.graph_history import hops
from sim.core.arrays import Floats, Integers

MAX_NODES = 300
"""Of a larger society without positions, only this many agents are drawn."""
MAX_DOTS = 1000
"""A map of more agents is painted in pixels, without edges."""
MAX_DISCS = 24
EDGES_PER_AGENT = 6
"""A denser graph would be a blot, and is drawn by its strongest edges."""


class Disc(NamedTuple):
    """The place of one community, and of its name."""

    name: str
    centre: Floats
    radius: float
    label: Floats


class Layout(NamedTuple):
    """Places in the unit square, and the communities' discs if agents stand in such."""

    places: Floats
    discs: list[Disc]


def lay_out(agents: pl.DataFrame, edges: pl.DataFrame | None) -> Layout:
    """Group agents by community if they have several, and else space them as the graph does."""
    stays = agents["role"].ne_missing("traveller")
    community = agents["community"].filter(stays).fill_null("no community")
    if 1 < community.n_unique() <= MAX_DISCS:
        # Travellers need room between the communities, and wait in the middle until they move.
        settled, discs = _in_discs(community, 0.25 if stays.all() else 0.8)
        places = np.full((agents.height, 2), 0.5)
        places[stays.to_numpy()] = settled
        return Layout(places, discs)
    if edges is None or edges.is_empty() or agents.height < 3:
        return Layout(0.5 + 0.5 * spread(agents.height, 40), [])
    return Layout(_by_distance(agents["agent"].to_numpy().astype(np.int64), edges), [])


def first_holders(agents: pl.DataFrame, homes: pl.Series) -> Integers:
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
    return np.asarray(radii[:, None] * np.column_stack([np.sin(angles), np.cos(angles)]))


def _in_discs(community: pl.Series, spacing: float) -> Layout:
    names = community.unique(maintain_order=True).to_list()
    members = [(community == name).to_numpy() for name in names]
    radii = np.sqrt([inside.sum() for inside in members])
    room = radii + spacing * radii.max()
    angles = np.pi * (2 * np.cumsum(room) - room - room[0]) / room.sum()
    outward = np.column_stack([-np.cos(angles), np.sin(angles)])
    # The smallest ring on which no two discs touch.
    apart = np.linalg.norm(outward[:, None] - outward, axis=2) + np.diag(
        np.full(len(names), np.inf)
    )
    ring = ((room[:, None] + room) / apart).max()
    scale = (0.48 if len(names) == 2 else 0.42) / (ring + radii.max())
    places, discs = np.empty((len(community), 2)), []
    for name, inside, radius, way in zip(names, members, radii * scale, outward, strict=True):
        centre = 0.5 + ring * scale * way
        places[inside] = centre + 0.9 * radius * spread(int(inside.sum()), 10)
        side = np.array([0, 1]) if len(names) == 2 else way
        reach = radius + np.array([min(0.04 + 0.011 * len(name), 0.1), 0.05])
        discs.append(Disc(name, centre, radius, centre + side * reach))
    return Layout(places, discs)


def _by_distance(agents: Integers, edges: pl.DataFrame) -> Floats:
    import networkx as nx

    distances = hops(edges, agents)
    apart = np.isinf(distances)
    distances[apart] = 0.7 * distances[~apart].max() + 1
    # Classical scaling first, since from a circle Kamada and Kawai's method leaves rings twisted.
    squared = distances**2
    centred = squared.mean(0) + squared.mean(1)[:, None] - squared - squared.mean()
    values, vectors = np.linalg.eigh(centred / 2)
    places = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0))
    places += 0.05 * spread(len(agents), len(agents))
    if len(agents) <= MAX_NODES:
        layout = nx.kamada_kawai_layout(
            nx.empty_graph(len(agents)),
            dist={i: dict(enumerate(row)) for i, row in enumerate(distances.tolist())},
            pos=dict(enumerate(places)),
        )
        places = np.array([layout[i] for i in range(len(agents))])
    places = places - (places.max(0) + places.min(0)) / 2
    return np.asarray(places / np.ptp(places, axis=0).max() + 0.5, np.float64)


def strongest(edges: pl.DataFrame, community: pl.Series) -> pl.DataFrame:
    """All edges of a sparse graph. Of a dense one, those that show its shape.

    These are each agent's two heaviest, and the heaviest between communities. Ties are broken
    alike at every moment, so that edges do not flicker.
    """
    agents = pl.concat([edges["source"], edges["target"]]).n_unique()
    if edges.height <= max(EDGES_PER_AGENT * agents, 250):
        return edges
    weight = pl.col("weight") if "weight" in edges.columns else pl.lit(1)
    source, target = (pl.col(end).cast(pl.Int64) for end in ("source", "target"))
    shuffled = (source * 7919 + target) % 46_337 * (target * 104_729 + source + 1) % 65_521
    ranked = edges.with_columns(weight=weight).sort(-pl.col("weight"), shuffled).with_row_index()
    ends = ranked.unpivot(["source", "target"], index="index").sort("index")
    kept = ends.group_by("value").head(2)["index"]
    across = community.gather(ranked["source"]).ne_missing(community.gather(ranked["target"]))
    bridges = ranked.filter(across)["index"].head(agents // 2)
    return ranked[pl.concat([kept, bridges]).unique().sort()].select(edges.columns)
