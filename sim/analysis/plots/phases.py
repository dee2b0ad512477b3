"""The mean of one number as a colour, over two settings."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Patch

from sim.analysis.comparing.intervals import means
from sim.analysis.comparing.timing import runs_with
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.comparison import is_design, is_rate, spaced_by_ratios
from sim.analysis.plots.style import (
    FAINT,
    colour_bar,
    count_axis,
    legend,
    named,
    new_chart,
    percent_axis,
    plain,
    series,
    short,
    wrapped,
)
from sim.analysis.reading.selection import Selection, require_columns
from sim.core.arrays import Floats
from sim.errors import InputError, listing

MAX_PANELS = 12
FEW_VALUES = 8
"""Up to this many values of a setting get equal room, and each its own label."""


def plot_phases(
    selection: Selection,
    metric: str,
    x: str | None = None,
    y: str | None = None,
    *,
    frame: pl.DataFrame | None = None,
) -> Chart:
    """A phase diagram: each condition's mean as a colour, over two settings.

    A grid is drawn as cells, and a design as dots.

    Args:
        metric, frame: As for `plot_means`.
        x, y: The settings along the axes. By default, the first two that are numbers. Other
            settings of a grid get a panel for each value.

    >>> results.plot_phases("consensus", x="learner.beta", y="topology.agents")
    """
    runs, keys = runs_with(selection, metric, frame), selection.keys
    require_columns(runs, [name for name in (x, y) if name])
    varied = [key for key in keys if runs[key].n_unique() > 1]
    free = [key for key in varied if key not in (x, y)]
    free.sort(key=lambda key: not runs[key].dtype.is_numeric())
    x = x or (free.pop(0) if free else None)
    y = y or (free.pop(0) if free else None)
    if x is None or y is None or x == y or not {x, y} <= set(keys):
        raise InputError(f"A phase diagram needs two of the varied settings: {listing(varied)}.")
    cells = means(runs, metric, keys).drop_nulls([x, y])
    scattered = is_design(cells, keys)
    parts = series(cells, [key for key in free if key == "condition" or not scattered])
    if len(parts) > MAX_PANELS:
        raise InputError(f"That takes {len(parts):,} panels. Choose {listing(free)} with where().")
    columns = min(len(parts), 2 if len(parts) == 4 else 3)
    rows = -(-len(parts) // columns)
    size = (5.6, 4.2) if len(parts) == 1 else (1 + 3 * columns, 0.4 + 2.7 * rows)
    chart, panels = new_chart(cells, rows, columns, size)
    shades = Normalize(0, 1) if runs[metric].dtype == pl.Boolean else Normalize()
    shades.autoscale_None(cells["mean"].drop_nulls().to_numpy())
    palette = colormaps["viridis"].with_extremes(bad=FAINT)
    for axes, (title, part) in zip(panels, parts, strict=False):
        places, edges = [], []
        for key, axis, scale in (x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale):
            values, log = part[key], False
            if values.dtype.is_numeric() and values.n_unique() > FEW_VALUES:
                log = spaced_by_ratios(values)
                scale("log" if log else "linear")
                count_axis(axis)
            else:
                levels = values.unique().sort()
                names = [short(one) if values.dtype.is_numeric() else one for one in levels]
                axis.set_ticks(range(len(names)), [wrapped(name, 16) for name in names])
                values = values.rank("dense") - 1
            places.append(values.cast(pl.Float64).to_numpy())
            edges.append(_edges(np.unique(places[-1]), log))
            axis.set_label_text(named(key))
        mean = part["mean"].to_numpy()
        if scattered:
            axes.scatter(
                places[0], places[1], 45, mean, cmap=palette, norm=shades, plotnonfinite=True
            )
        else:
            grid = np.full((len(edges[1]) - 1, len(edges[0]) - 1), np.nan)
            grid[edges[1].searchsorted(places[1]) - 1, edges[0].searchsorted(places[0]) - 1] = mean
            axes.pcolormesh(*edges, grid, cmap=palette, norm=shades, rasterized=True)
        axes.set_title(plain(title, 50), fontsize=9)
    for axes in panels[len(parts) :]:
        axes.remove()
    scale_axis = colour_bar(chart, panels[0].collections[0], named(metric))
    (percent_axis if is_rate(runs[metric]) else count_axis)(scale_axis)
    if cells["mean"].has_nulls():
        legend(chart, [Patch(color=FAINT)], ["no mean: undefined, or some runs never got there"])
    return chart


def _edges(centres: Floats, log: bool) -> Floats:
    """The borders of cells, halfway between their centres."""
    if log:
        return np.exp(_edges(np.log(centres), log=False))
    if len(centres) == 1:
        return np.array([centres[0] - 0.5, centres[0] + 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[:-1] + padded[1:]) / 2)
