"""The objects that words were used for, cut out of their pictures."""

from contextlib import suppress
from io import BytesIO

import numpy as np
import polars as pl
from PIL import Image

from sim.analysis.comparing.intervals import Names
from sim.analysis.language.meanings import meanings, spoken_of
from sim.analysis.plots.chart import Chart
from sim.analysis.plots.main_words import MAX_WORDS, chosen
from sim.analysis.plots.style import FAINT, INK, new_chart, plain
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.errors import InputError

PER_WORD, ROWS, MAX_ROWS = 10, 12, MAX_WORDS
SIDE = 80
"""Of a cut-out, in pixels."""


def objects_named(run: RunFolder, agent: object, evaluation: str | None) -> pl.DataFrame:
    """For each word, the commonest first, the stored cut-outs that it was said of most often."""
    if not run.worlds("cutouts-"):
        raise Absent(f"{run.folder} has no cut-outs: only a Clevr world with `images` has them.")
    counts = spoken_of(run, agent, evaluation).with_columns(total=pl.sum("uses").over("word"))
    shown = (
        counts.join(run.entities(prefix="cutouts-"), on=["world", "topic"])
        .sort(-pl.col("total"), "word", -pl.col("uses"), "world", "topic")
        .filter(pl.int_range(pl.len()).over("word") < PER_WORD)
    )
    if shown.is_empty():
        raise Absent(f"No word in {run.folder} was said of an object that has a cut-out.")
    texts = pl.DataFrame(schema={"word": shown["word"].dtype, "text": pl.String})
    with suppress(Absent):
        texts = meanings(run, agent=agent, evaluation=evaluation).select("word", "text")
    return run.spelled(shown.join(texts, on="word", how="left", maintain_order="left"))


def plot_cutouts(
    run: RunFolder,
    words: Names | None = None,
    *,
    agent: object = None,
    evaluation: str | None = None,
) -> Chart:
    """The objects that words were used for, cut out of the pictures of a `Clevr` world.

    Args:
        words: The forms to show. By default, the twelve that were said most.
        agent: Count only what the agent with this label said.
        evaluation: Count the games of this evaluation, such as "test", and not of training.

    >>> results.plot_cutouts(evaluation="test").savefig("objects.png")
    """
    objects = objects_named(run, agent, evaluation)
    return sheet(chosen(objects, words, ROWS, "No cut-out object was called"))


def sheet(objects: pl.DataFrame) -> Chart:
    """Draw rows of `objects_named`."""
    words = objects.partition_by("word", maintain_order=True)
    mosaic = np.full((SIDE * len(words), SIDE * PER_WORD, 3), 255, np.uint8)
    frame = objects.select("word", "form", "world", "topic", "uses")
    chart, (axes,) = new_chart(frame, size=(7.2, 0.54 * len(words) + 0.2))
    for row, word in enumerate(words):
        for column, jpeg in enumerate(word["jpeg"]):
            mosaic[SIDE * row :, SIDE * column :][:SIDE, :SIDE] = np.asarray(_decoded(jpeg))
        first = word.row(0, named=True)
        about = "\n".join(filter(None, [first["text"], f"said {first['total']:,} times"]))
        axes.text(-3.2, row + 0.32, plain(first["form"], 20), fontsize=8.5, fontweight="bold")
        axes.text(-3.2, row + 0.42, plain(about, 80), va="top", fontsize=7, color=INK)
        axes.axhline(row, color=FAINT, linewidth=0.5)
    axes.imshow(mosaic, extent=(0, PER_WORD, len(words), 0))
    axes.set_xlim(-3.2, PER_WORD)
    axes.set_axis_off()
    return chart


def _decoded(jpeg: bytes | None) -> Image.Image:
    try:
        image = Image.open(BytesIO(jpeg or b""), formats=["JPEG"])
        if image.size == (SIDE, SIDE):
            return image.convert("RGB")
    except (OSError, Image.DecompressionBombError):
        pass
    raise InputError("A cut-out in this run's worlds/cutouts-*.parquet is damaged.")
