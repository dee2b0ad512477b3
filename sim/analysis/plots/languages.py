"""Languages: heat maps, their divergences, success by class, and compositionality."""

import numpy as np
import polars as pl
from matplotlib.lines import Line2D

from sim.analysis.comparing.intervals import Names
from sim.analysis.language.compositionality import compositionality
from sim.analysis.language.divergence import UNRELATED
from sim.analysis.language.languages import class_curves, counts, divergence_matrix
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.style import (
    INK,
    caption,
    colour,
    colour_bar,
    count_axis,
    legend,
    look,
    new_chart,
    percent_axis,
    plain,
    series,
    value_axis,
)
from sim.analysis.reading.run_folder import Count, RunFolder, require_known
from sim.analysis.reading.selection import Selection

MAX_ROWS, MAX_COLUMNS = 6, 5
MAX_CLASSES, MAX_WORDS = 15, 12
MAX_TICKS = 40
MAX_LINES = 16
TITLES = {
    "topsim": "topographic similarity",
    "posdis": "positional disentanglement",
    "bosdis": "bag-of-symbols disentanglement",
}
MAX_SPEAKERS = 8


def plot_languages(run: RunFolder, evaluation: str = "test") -> Chart:
    """One run's languages, as heat maps of classes by words.

    Each community has a row of them.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.plot_languages().savefig("languages.png")
    """
    languages = counts(run, evaluation)
    classes = _commonest(languages, "class", MAX_CLASSES).sort().to_list()
    words = _commonest(languages, "word", MAX_WORDS).sort().to_list()
    forms = dict(languages.select("word", "form").unique().iter_rows())
    rows = []
    for community in languages.partition_by("community", maintain_order=True)[:MAX_ROWS]:
        speakers = community.partition_by("speaker", maintain_order=True)
        # Travellers come last, and are what the picture is for.
        rows.append(speakers[-MAX_COLUMNS:])
    columns = max(map(len, rows))
    width, height = 0.35 + 0.22 * len(words), 0.45 + 0.18 * len(classes)
    size = (1.9 + columns * width, 0.9 + len(rows) * height)
    chart, panels = new_chart(languages, len(rows), columns, size, sharex=True, sharey=True)
    for number, axes in enumerate(panels):
        row, column = divmod(number, columns)
        if column >= len(rows[row]):
            axes.set_visible(False)
            continue
        language = rows[row][column]
        shares = {cell[:2]: cell[2] for cell in language["class", "word", "share"].iter_rows()}
        grid = [[shares.get((name, word), 0) for word in words] for name in classes]
        image = axes.imshow(grid, vmin=0, vmax=1, cmap="Blues", aspect="auto")
        axes.set_title(plain(language["speaker"][0], 24), fontsize=8)
        axes.set_xticks(range(len(words)), [plain(forms[word], 12) for word in words], rotation=90)
        axes.set_yticks(range(len(classes)), [plain(name, 16) for name in classes])
        if column == 0 and (name := language["community"][0]) is not None:
            axes.set_ylabel(plain(f"community {name}", 24))
    percent_axis(colour_bar(chart, image, "share of the class's topics"))
    shown = {
        "languages": (sum(map(len, rows)), languages.select("speaker", "community").n_unique()),
        "classes": (len(classes), languages["class"].n_unique()),
        "words": (len(words), len(forms)),
    }
    if cut := [
        f"{some} of {every} {what}" for what, (some, every) in shown.items() if some < every
    ]:
        chart.suptitle(", ".join(cut), fontsize=9)
    return chart


def _commonest(languages: pl.DataFrame, column: str, most: int) -> pl.Series:
    uses = languages.group_by(column).agg(pl.sum("uses"))
    return uses.sort(-pl.col("uses"), column)[column].head(most)


def plot_divergence(run: RunFolder, evaluation: str = "test") -> Chart:
    """One run's matrix of divergences between languages.

    Args:
        evaluation: The name of the evaluation whose games are counted.

    >>> results.plot_divergence().savefig("divergence.png")
    """
    pairs = divergence_matrix(run, evaluation)
    languages = pairs.select("speaker", "traveller", "community").unique(maintain_order=True)
    count = languages.height
    chart, (axes,) = new_chart(pairs, size=(6.0, 4.8))
    # The scale is fixed, so that one language looks like one.
    measure, highest, title = "divergence", UNRELATED, "symmetric KL divergence (nats)"
    if pairs["jensen_shannon"].count() > pairs["divergence"].count():
        measure, highest, title = "jensen_shannon", 1.0, "Jensen-Shannon divergence (bits)"
    matrix = pairs[measure].to_numpy().reshape(count, count)
    image = axes.imshow(matrix, vmin=0, vmax=highest, cmap="viridis", interpolation="nearest")
    if pairs[measure].null_count():
        axes.set_title("blank: too few games to tell", fontsize=9)
    names = [
        plain(f"{speaker} in {community}" if travels else speaker, 30)
        for speaker, travels, community in languages.iter_rows()
    ]
    ticks = range(0, count, -(-count // MAX_TICKS))
    axes.set_xticks(ticks, names[:: ticks.step], rotation=90)
    axes.set_yticks(ticks, names[:: ticks.step])
    for border in np.flatnonzero(np.diff(languages["community"].rle_id().to_numpy())):
        axes.axhline(border + 0.5, color="white", linewidth=1)
        axes.axvline(border + 0.5, color="white", linewidth=1)
    colour_bar(chart, image, title)
    return chart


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
    runs = curves.partition_by(keys, maintain_order=True)[:MAX_COLUMNS] if keys else [curves]
    varied = [key for key in keys if curves[key].n_unique() > 1]
    size = (2.4 + 3 * len(runs), 5.0)
    chart, panels = new_chart(pl.concat(runs), 2, len(runs), size, sharex=True, sharey=True)
    for row, side in enumerate(("speaker", "listener")):
        played = curves.filter(side=side)["agent"].unique().sort()
        lines = {}
        for axes, run in zip(panels[row * len(runs) :], runs, strict=False):
            for index, agent in enumerate(played.head(MAX_LINES)):
                own = run.filter(side=side, agent=agent)
                (lines[agent],) = axes.plot(own["game"], own["success"], lw=1.2, **look(index))
            if row == 0:
                axes.set_title(plain(caption({key: run[key][0] for key in varied}), 45), fontsize=9)
            else:
                axes.set_xlabel("games played")
            value_axis(axes, "", is_rate=True)
            count_axis(axes.xaxis)
        panels[row * len(runs)].set_ylabel(f"{side}s' success: {plain(name, 20)}")
        title = f"{MAX_LINES} of {len(played)}" if len(played) > MAX_LINES else None
        where = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": 7}
        legend(axes, lines.values(), lines, title=title, title_fontsize=8, **where)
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

    scores, conditions = selection.gather(of_run), selection.keys
    several = bool(conditions) and scores.n_unique(selection.columns) > 1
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
            axes.plot(x, y, label=label, lw=1.2, marker=".", **look(index))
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
