"""The graph coloured by dialect, and the matrix of who understands whom."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from sim.analysis.dialects import (
    Floats,
    Metric,
    PairMeasurement,
    Unit,
    clustered,
    hops,
    intelligibility,
)
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import (
    FAINT,
    INK,
    colour,
    legend,
    marker,
    named,
    new_chart,
    percent_axis,
    plain,
)
from sim.analysis.run_folder import RunFolder
from sim.metrics.inventory import Integers

MAX_NODES = 300
"""Of a larger graph, only the agents who were sampled are drawn."""
MAX_EDGES = 3000
Measured = list[tuple[PairMeasurement, list[int | None]]]


def spread_out(measured: Measured, most: int) -> Measured:
    """Up to `most` moments, evenly spaced, with the first and the last."""
    chosen = np.unique(np.linspace(0, len(measured) - 1, most).round().astype(int))
    return [measured[index] for index in chosen]


def at_games(measured: Measured, games: Sequence[int]) -> Measured:
    """The moment nearest to each of these games."""
    moments = np.array([moment.game for moment, _ in measured])
    nearest = dict.fromkeys(int(np.abs(moments - game).argmin()) for game in games)
    return [measured[index] for index in nearest]


def _positions(agents: Integers, edges: pl.DataFrame | None, order: Integers) -> Floats:
    """Place agents in a unit square by their distances in the graph, or else on a circle."""
    angles = 2 * np.pi * np.argsort(order) / len(agents)
    circle = np.column_stack([np.sin(angles), np.cos(angles)])
    if edges is None or len(agents) < 3:
        return np.asarray((circle + 1) / 2, np.float64)
    distances = hops(edges, agents)
    apart = np.isinf(distances)
    distances[apart] = 0.7 * distances[~apart].max() + 1
    # Classical scaling first, since from a circle Kamada and Kawai's method leaves rings twisted.
    squared = distances**2
    centred = squared.mean(0) + squared.mean(1)[:, None] - squared - squared.mean()
    values, vectors = np.linalg.eigh(centred / 2)
    places = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0)) + 0.05 * circle
    if len(agents) <= MAX_NODES:
        layout = nx.kamada_kawai_layout(
            nx.empty_graph(len(agents)),
            dist={i: dict(enumerate(row)) for i, row in enumerate(distances.tolist())},
            pos=dict(enumerate(places)),
        )
        places = np.array([layout[i] for i in range(len(agents))])
    places = places - (places.max(0) + places.min(0)) / 2
    return np.asarray(places / np.ptp(places, axis=0).max() + 0.5, np.float64)


def _present(moment: PairMeasurement) -> pl.Expr:
    stayed = pl.col("left_game").is_null() | (pl.col("left_game") > moment.game)
    return (pl.col("joined_game") <= moment.game) & stayed


def drawing(
    run: RunFolder, measured: Measured
) -> list[tuple[PairMeasurement, pl.DataFrame, Floats]]:
    """Each moment with its nodes, and its edges as pairs of points. Agents keep their places."""
    everyone = run.agents()
    drawn = np.unique(np.concatenate([moment.agents for moment, _ in measured]))
    if everyone.height <= MAX_NODES:
        there = everyone.filter(pl.any_horizontal(_present(moment) for moment, _ in measured))
        drawn = np.union1d(drawn, there["agent"].to_numpy())
    edges = [moment.edges() for moment, _ in measured]
    graphs = [graph for graph in edges if graph is not None]
    union = pl.concat(graphs).unique() if graphs else None
    agents = everyone[drawn]
    order = agents.select(pl.arg_sort_by("community", "agent")).to_series().to_numpy()
    places = _positions(drawn, union, order.astype(np.int64))
    agents = agents.with_columns(x=places[:, 0], y=places[:, 1])
    frames = []
    for (moment, numbers), graph in zip(measured, edges, strict=True):
        dialects = pl.DataFrame(
            {"agent": moment.agents, "dialect": numbers},
            schema={"agent": agents["agent"].dtype, "dialect": pl.Int64},
        ).with_columns(sampled=True)
        nodes = (
            agents.join(dialects, on="agent", how="left", maintain_order="left")
            .with_columns(pl.col("sampled").fill_null(False))
            .filter(pl.col("sampled") | _present(moment))
            .select(pl.col("label").alias("agent"), "community", "sampled", "dialect", "x", "y")
        )
        ends = np.empty((0, 2), np.int64) if graph is None else graph.to_numpy()
        ends = ends[np.isin(ends, drawn).all(axis=1)]
        ends = ends[:: len(ends) // MAX_EDGES + 1]
        frames.append((moment, nodes, places[np.searchsorted(drawn, ends)]))
    return frames


def dialect_graph(
    run: RunFolder, games: Sequence[int] | None, metric: Metric, threshold: float | None
) -> Chart:
    """Draw the graph coloured by dialect. `Results.plot_dialects` explains the arguments."""
    measured = clustered(run, metric, threshold)
    frames = drawing(run, at_games(measured, games) if games else spread_out(measured, 4))
    table = pl.concat(moment.stamped(nodes) for moment, nodes, _ in frames)
    columns = len(frames) if len(frames) <= 4 else 3 if len(frames) in (5, 6, 9) else 4
    rows, side = -(-len(frames) // columns), min(7.2 / columns, 4.2)
    chart, panels = new_chart(table, rows, columns, (side * columns, (side + 0.2) * rows + 0.4))
    dialects = table["dialect"].drop_nulls().unique().sort().to_list()
    looks: dict[str, tuple[pl.Expr, dict[str, str]]] = {
        "not sampled": (~pl.col("sampled"), {"marker": ".", "color": FAINT}),
        "shares no dialect": (
            pl.col("sampled") & pl.col("dialect").is_null(),
            {"marker": "o", "color": "white", "markeredgecolor": INK},
        ),
    }
    for number in dialects:
        look = {"marker": marker(number), "color": colour(number), "markeredgecolor": "white"}
        looks[f"dialect {number}"] = (pl.col("dialect") == number, look)
    key = {}
    for axes in panels:
        axes.set_axis_off()
    for axes, (moment, nodes, edges) in zip(panels, frames, strict=False):
        axes.add_collection(
            LineCollection(list(edges), colors="#BBBBBB", linewidths=0.35, zorder=1)
        )
        size = float(np.clip(18 * side / np.sqrt(nodes.height), 3.5, 10))
        for name, (belongs, look) in looks.items():
            if (members := nodes.filter(belongs)).height:
                key[name] = Line2D(
                    members["x"].to_numpy(), members["y"].to_numpy(), ls="", ms=size, mew=0.4
                )
                key[name].set(**look)
                axes.add_line(key[name])
        axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05), aspect="equal")
        axes.set_title(f"game {moment.game:,}", fontsize=9)
    explained = list(looks)[: 2 if len(dialects) > 12 else None]
    if names := [name for name in explained if name in key]:
        legend(chart, [key[name] for name in names], names, loc="outside lower center")
    return chart


def matrix(run: RunFolder, by: Unit, game: int | None, metric: Metric) -> Chart:
    """Speakers by listeners, with agents sorted by community and then by dialect."""
    measured = clustered(run, metric, None)
    moment, numbers = measured[-1] if game is None else at_games(measured, [game])[0]
    frame = moment.stamped(intelligibility(moment, by))
    members = run.agents()[moment.agents].with_columns(dialect=pl.Series(numbers, dtype=pl.Int64))
    members = members.sort("community", "dialect", "agent", nulls_last=True)
    names = members.select(
        pl.col("label" if by == "agent" else "community").alias("name"), "community"
    ).unique("name", maintain_order=True)
    speakers, listeners = (
        names.filter(pl.col("name").is_in(frame[side].implode(), nulls_equal=True))
        for side in ("speaker", "listener")
    )
    rows, columns = ({n: i for i, n in enumerate(side["name"])} for side in (speakers, listeners))
    cells = np.full((len(rows), len(columns)), np.nan)
    for speaker, listener, value in frame.select("speaker", "listener", metric).iter_rows():
        cells[rows[speaker], columns[listener]] = np.nan if value is None else value

    chart, (axes,) = new_chart(frame, size=(5.4, 4.6))
    shades = colormaps["viridis"].with_extremes(bad="#EEEEEE")
    image = axes.imshow(cells, shades, vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    axes.spines[:].set_visible(False)
    for axis, side, divide in (
        (axes.xaxis, listeners, axes.axvline),
        (axes.yaxis, speakers, axes.axhline),
    ):
        blocks = side["community"].rle().struct.unnest()
        ends = blocks["len"].cum_sum().to_numpy() - 0.5
        if by == "agent" and blocks.height <= 30:
            for end in ends[:-1]:
                divide(end, color="white", linewidth=1)
        ticks: dict[float, object] = {}
        if side.height <= 30:
            ticks = dict(enumerate(side["name"]))
        elif 1 < blocks.height <= 30:
            ticks = dict(zip(ends - blocks["len"].to_numpy() / 2, blocks["value"], strict=True))
        labels = [plain("none" if name is None else name, 20) for name in ticks.values()]
        upright = axis is axes.xaxis and sum(map(len, labels)) > 40
        axis.set_ticks(list(ticks), labels, rotation=90 if upright else 0)
    if cells.size <= 100:
        for (row, column), value in np.ndenumerate(cells):
            if not np.isnan(value):
                ink = "white" if value < 0.6 else "black"
                axes.text(column, row, f"{value:.0%}", ha="center", va="center", size=7, c=ink)
    axes.set(xlabel="listener", ylabel="speaker")
    axes.set_title(f"game {moment.game:,}", fontsize=9)
    bar = chart.colorbar(image, shrink=0.8)
    bar.set_label(named(metric), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    percent_axis(bar.ax.yaxis)
    return chart
