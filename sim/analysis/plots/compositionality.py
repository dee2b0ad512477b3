"""Compositionality over time."""

import polars as pl
from matplotlib.lines import Line2D

from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import INK, colour, count_axis, dash, legend, new_chart, series

TITLES = {
    "topsim": "topographic similarity",
    "posdis": "positional disentanglement",
    "bosdis": "bag-of-symbols disentanglement",
}
MAX_SPEAKERS = 8


def plot_compositionality(scores: pl.DataFrame) -> Chart:
    """A panel for each measure, with a line for each speaker, or for each condition of a sweep.

    A sweep's line is the mean of its runs, and that of many speakers is their mean. A pale band in
    each line's colour is its chance level.
    """
    conditions = scores.columns[: scores.columns.index("seed")] if "seed" in scores else []
    several = "seed" in scores and scores.select(*conditions, "seed").n_unique() > 1
    speakers = ["speaker", "community"]
    pooled = several or scores.select(speakers).n_unique() > MAX_SPEAKERS
    # A test that follows a repeated evaluation may be on other objects, so each has its own line.
    keys = [*conditions, "name", *([] if pooled else speakers)]
    means = scores
    for within in (["seed"] if several else [], []):
        groups = means.group_by(*keys, *within, "game", maintain_order=True)
        means = groups.agg(pl.mean(*TITLES, "^.*_chance$"))
    chart, panels = new_chart(scores, 1, len(TITLES), (9.0, 3.2), sharex=True, sharey=True)
    lines = series(means, keys)
    for axes, (measure, title) in zip(panels, TITLES.items(), strict=True):
        for index, (label, line) in enumerate(lines):
            x, y = line["game"], line[measure]
            axes.plot(x, y, label=label, color=colour(index), ls=dash(index), lw=1.2, marker=".")
        for index, (_, line) in enumerate(lines):
            x, chance = line["game"], line[f"{measure}_chance"]
            axes.plot(x, chance, color=colour(index), lw=5, alpha=0.25, marker="_", ms=9, mew=5)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel("games played")
        count_axis(axes.xaxis)
    panels[0].set_ylim(bottom=min(panels[0].get_ylim()[0], 0))
    panels[0].set_ylabel("mean over speakers" if pooled else "")
    handles, labels = panels[0].get_legend_handles_labels() if len(lines) > 1 else ([], [])
    legend(chart, [*handles, Line2D([], [], color=INK, lw=5, alpha=0.25)], [*labels, "chance"])
    return chart
