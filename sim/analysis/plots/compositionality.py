"""Compositionality over time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from sim.analysis.plots.style import colour, count_axis, dash, legend, new_chart, series

if TYPE_CHECKING:
    from sim.analysis.plots.chart import Chart

TITLES = {
    "topsim": "topographic similarity",
    "posdis": "positional disentanglement",
    "bosdis": "bag-of-symbols disentanglement",
}
MAX_SPEAKERS = 8


def plot_compositionality(scores: pl.DataFrame) -> Chart:
    """A panel for each measure, with a line for each speaker, or for each condition of a sweep.

    A sweep's line is the mean of its runs, and that of many speakers is their mean.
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
        means = groups.agg(pl.mean(*TITLES))
    chart, panels = new_chart(scores, 1, len(TITLES), (9.0, 3.2), sharex=True, sharey=True)
    lines = series(means, keys)
    for axes, (measure, title) in zip(panels, TITLES.items(), strict=True):
        for index, (label, line) in enumerate(lines):
            x, y = line["game"], line[measure]
            axes.plot(x, y, label=label, color=colour(index), ls=dash(index), lw=1.2, marker=".")
        axes.set_title(title, fontsize=9)
        axes.set_xlabel("games played")
        count_axis(axes.xaxis)
    panels[0].set_ylim(bottom=min(panels[0].get_ylim()[0], 0))
    panels[0].set_ylabel("mean over speakers" if pooled else "")
    if len(lines) > 1:
        legend(chart)
    return chart
