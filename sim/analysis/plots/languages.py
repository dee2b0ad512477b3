"""Languages: heat maps of them and between them, success by class, and compositionality."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes

from sim.analysis.comparing.intervals import Names
from sim.analysis.language.compositionality import compositionality
from sim.analysis.language.dialects import Clustered, Metric, Unit, intelligibility
from sim.analysis.language.languages import best_known, class_curves, counts, divergence_matrix
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.frames import nearest
from sim.analysis.plots.main_words import main_languages
from sim.analysis.plots.panels import (
    colour_bar,
    count_axis,
    legend,
    new_chart,
    value_axis,
    with_legend,
)
from sim.analysis.plots.style import colour, look, named, plain, series
from sim.analysis.reading.run_folder import Count, RunFolder, require_known
from sim.analysis.reading.selection import Selection

MAX_COLUMNS, MAX_LABELS, MAX_LINES, MAX_SPEAKERS = 5, 30, 16, 8
SHADES = colormaps["viridis"].with_extremes(bad="#EEEEEE")
TITLES = {
    "topsim": "topographic similarity",
    "posdis": "positional disentanglement",
    "bosdis": "bag-of-symbols disentanglement",
}


def plot_languages(run: RunFolder, evaluation: str = "test") -> Chart:
    """One run's languages, as heat maps of classes by words.

    Each community has a row of them.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.plot_languages().savefig("languages.png")
    """
    languages = counts(run, evaluation)
    classes, words, rows = main_languages(languages)
    forms = dict(languages["word", "form"].iter_rows())
    columns = max(map(len, rows))
    width, height = 0.35 + 0.22 * len(words), 0.45 + 0.18 * len(classes)
    size = (1.9 + columns * width, 0.9 + len(rows) * height)
    chart, panels = new_chart(languages, len(rows), columns, size, sharex=True, sharey=True)
    for number, row in enumerate(rows):
        own = panels[number * columns :][:columns]
        for axes, language in zip(own, row, strict=False):
            shares = {cell[:2]: cell[2] for cell in language["class", "word", "share"].iter_rows()}
            grid = [[shares.get((name, word), 0) for word in words] for name in classes]
            image = axes.imshow(grid, vmin=0, vmax=1, cmap="Blues", aspect="auto")
            axes.set_title(plain(language["speaker"][0], 24), fontsize=8)
            axes.set_xticks(range(len(words)), [plain(forms[w], 12) for w in words], rotation=90)
            axes.set_yticks(range(len(classes)), [plain(name, 16) for name in classes])
        for axes in own[len(row) :]:
            axes.set_visible(False)
        if (name := row[0]["community"][0]) is not None:
            own[0].set_ylabel(plain(f"community {name}", 24))
    colour_bar(chart, image, "share of the class's topics", is_rate=True)
    shown = [
        (sum(map(len, rows)), languages.n_unique(["speaker", "community"]), "languages"),
        (len(classes), languages["class"].n_unique(), "classes"),
        (len(words), len(forms), "words"),
    ]
    if cut := [f"{some} of {every} {what}" for some, every, what in shown if some < every]:
        chart.suptitle(", ".join(cut), fontsize=9)
    return chart


def plot_divergence(run: RunFolder, evaluation: str = "test") -> Chart:
    """One run's matrix of divergences between languages.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.plot_divergence().savefig("divergence.png")
    """
    pairs = divergence_matrix(run, evaluation)
    name = pl.when("traveller").then(pl.format("{} in {}", "speaker", "community"))
    languages = pairs["speaker", "traveller", "community"].unique(maintain_order=True)
    languages = languages.with_columns(name=pl.coalesce(name, "speaker"))
    chart, (axes,) = new_chart(pairs, size=(6.0, 4.8))
    measure, highest, title = best_known(pairs)
    cells = pairs[measure].to_numpy().reshape(languages.height, -1)
    image = axes.imshow(cells, SHADES, vmin=0, vmax=highest, interpolation="nearest")
    colour_bar(chart, image, title)
    _name_sides(axes, languages, languages)
    if pairs[measure].null_count():
        axes.set_title("grey: too few games to tell", fontsize=9)
    return chart


def matrix(measured: Clustered, by: Unit, game: int | None, metric: Metric) -> Chart:
    """Speakers by listeners, with agents sorted by community and then by dialect."""
    moment, numbers = measured[-1 if game is None else nearest(measured, [game])[0]]
    frame = moment.stamped(intelligibility(moment, by))
    names = (
        moment.run.agents()[moment.agents]
        .sort("community", pl.Series(numbers, dtype=pl.Int64), "agent", nulls_last=True)
        .select("community", name="label" if by == "agent" else "community")
        .unique("name", maintain_order=True)
    )
    speakers, listeners = (
        names.filter(pl.col("name").is_in(frame[side].implode(), nulls_equal=True))
        for side in ("speaker", "listener")
    )
    rows, columns = ({n: i for i, n in enumerate(side["name"])} for side in (speakers, listeners))
    cells = np.full((len(rows), len(columns)), np.nan)
    for speaker, listener, value in frame["speaker", "listener", metric].iter_rows():
        cells[rows[speaker], columns[listener]] = value
    chart, (axes,) = new_chart(frame, size=(5.4, 4.6))
    image = axes.imshow(cells, SHADES, vmin=0, vmax=1, interpolation="nearest", aspect="auto")
    colour_bar(chart, image, named(metric), is_rate=True)
    _name_sides(axes, speakers, listeners)
    for (row, column), value in np.ndenumerate(cells) if cells.size <= 100 else ():
        if not np.isnan(value):
            ink = "white" if value < 0.6 else "black"
            axes.text(column, row, f"{value:.0%}", ha="center", va="center", size=7, c=ink)
    axes.set(xlabel="listener", ylabel="speaker")
    axes.set_title(f"game {moment.game:,}", fontsize=9)
    return chart


def _name_sides(axes: Axes, rows: pl.DataFrame, columns: pl.DataFrame) -> None:
    """Label a matrix by each `name`, or if those are many by `community`, and rule its blocks."""
    axes.spines[:].set_visible(False)
    for axis, side, rule in (axes.xaxis, columns, axes.axvline), (axes.yaxis, rows, axes.axhline):
        sizes, communities = side["community"].rle().struct.unnest()
        ends = sizes.cum_sum().to_numpy() - 0.5
        for end in ends[:-1] if len(ends) <= min(MAX_LABELS, side.height - 1) else ():
            rule(end, color="white", linewidth=1)
        step = -(-side.height // MAX_LABELS)
        places, names = np.arange(0.0, side.height, step), side["name"][::step]
        if step > 1 and 1 < len(ends) <= MAX_LABELS:
            from scipy.optimize import isotonic_regression

            # A small community is narrower than its name, so names move just far enough apart.
            room = np.arange(len(ends)) * side.height / (MAX_LABELS + 1)
            firsts = isotonic_regression(ends - sizes.to_numpy() / 2 - room).x
            places, names = firsts.clip(-0.5, ends[-1] - room[-1]) + room, communities
            axis.set_ticks(ends[:-1], minor=True)
            axis.set_tick_params(which="major", length=0, pad=6)
        labels = [plain("no community" if name is None else name, 24) for name in names]
        letters = 40 * np.diff(places).min(initial=side.height) / side.height
        upright = axis is axes.xaxis and max(map(len, labels)) > letters
        axis.set_ticks(places, labels, rotation=90 * upright, fontsize=7.5)


def plot_class_success(
    selection: Selection, name: str | None = None, window: Count = None
) -> Chart:
    """Each agent's success with one class of topic, during training.

    Agents differ between seeds, so each condition of a sweep is shown by its first seed.

    Args:
        name: The class. By default, the first.
        window: As for `class_curves`.

    >>> results.plot_class_success("cat")
    """
    curves, keys = selection.gather(lambda run: class_curves(run, window)), selection.keys
    classes = curves["class"].unique().sort().to_list()
    name = classes[0] if name is None else name
    require_known([name], classes, "There is no class")
    curves = curves.filter(pl.col("class") == name)
    if keys:
        curves = curves.filter(pl.col("seed") == pl.col("seed").first().over(keys))
    runs = series(curves, keys)[:MAX_COLUMNS]
    frame, size = pl.concat(run for _, run in runs), (2.4 + 3 * len(runs), 5.0)
    chart, panels = new_chart(frame, 2, len(runs), size, sharex=True, sharey=True)
    chart.suptitle(plain(name, 60), fontsize=9)
    for side, row in ("speaker", panels[: len(runs)]), ("listener", panels[len(runs) :]):
        agents = curves.filter(side=side)["agent"].unique().sort()
        for axes, (title, run) in zip(row, runs, strict=True):
            for index, agent in enumerate(agents[:MAX_LINES]):
                axes.plot(*run.filter(side=side, agent=agent)["game", "success"], **look(index))
            axes.set_title(plain(title, 45) if side == "speaker" else "", fontsize=9)
            axes.set_xlabel(named("game"))
            value_axis(axes, f"{side}s' success", is_rate=True)
            count_axis(axes.xaxis)
            axes.label_outer()
        cut = f"{MAX_LINES} of {len(agents)}" if len(agents) > MAX_LINES else None
        where = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": 7}
        legend(axes, axes.lines, list(agents[:MAX_LINES]), title=cut, title_fontsize=8, **where)
    return chart


def plot_compositionality(
    selection: Selection,
    labels: Names | None = None,
    *,
    evaluation: str | None = None,
    window: Count = None,
) -> Chart:
    """The three measures of compositionality over time, by speaker or by condition.

    A sweep's line is the mean of its runs, and that of many speakers is their mean. A pale band in
    each line's colour is its chance level.

    Args:
        labels, evaluation, window: As for `compositionality`. Without the last two, training
            is cut into ten spans.

    >>> results.plot_compositionality().savefig("compositionality.png")
    """

    def of_run(run: RunFolder) -> pl.DataFrame:
        tenth = None if evaluation else max(-(-run.summary()["games"] // 10), 1)
        return compositionality(run, labels, evaluation=evaluation, window=window or tenth)

    means = scores = selection.gather(of_run)
    several = bool(selection.keys) and scores.n_unique(selection.columns) > 1
    speakers = ["speaker", "community"]
    pooled = several or scores.n_unique(speakers) > MAX_SPEAKERS
    # A test that follows a repeated evaluation may be on other objects, so each has its own line.
    keys = [*selection.keys, "name", *([] if pooled else speakers)]
    for within in (["seed"] if several else [], []):
        groups = means.group_by(*keys, *within, "game", maintain_order=True)
        means = groups.agg(pl.mean(*TITLES, "^.*_chance$"))
    chart, panels = new_chart(scores, 1, len(TITLES), (9.0, 3.2), sharex=True, sharey=True)
    lines = series(means, keys)
    for axes, (measure, title) in zip(panels, TITLES.items(), strict=True):
        for index, (label, line) in enumerate(lines):
            (chart.key[label],) = axes.plot(line["game"], line[measure], marker=".", **look(index))
        for index, (_, line) in enumerate(lines):
            x, chance = line["game", f"{measure}_chance"]
            axes.plot(x, chance, color=colour(index), lw=5, alpha=0.25, marker="_", ms=9, mew=5)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel(named("game"))
        count_axis(axes.xaxis)
    value_axis(panels[0], "mean over speakers" if pooled else "", is_rate=False)
    chart.key.pop("", None)  # A lone line has no name.
    chart.explain("chance", lw=5, alpha=0.25)
    return with_legend(chart)
