"""The section that shows what each word was used for, in the pictures' own pixels."""

from collections.abc import Iterator

import polars as pl
from markupsafe import Markup

from sim.analysis.pages.page import Section, render
from sim.analysis.reading.run_folder import Absent, RunFolder


def cutout_sections(run: RunFolder) -> Iterator[Section]:
    """The commonest words, and then folded away the others."""
    if not run.worlds("cutouts-"):
        return
    from sim.analysis.plots.words import MAX_ROWS, PER_WORD, ROWS, objects_named

    try:
        objects, games = objects_named(run, None, "test"), "the held-out test"
    except Absent:
        if not run.record["scenario"]["keep_log"]:
            return
        objects, games = objects_named(run, None, None), "training"
    rank = pl.col("word").rle_id()
    text = (
        f"For each word, up to {PER_WORD} objects that it was said of most often in {games}, cut "
        "out of the pictures at one scale. A word for a place in the picture has mixed objects."
    )
    yield Section("Words in pictures", text, figures=[_sheet(objects.filter(rank < ROWS))])
    if (others := objects.filter(rank.is_between(ROWS, ROWS + MAX_ROWS - 1))).height:
        rarer = objects["word"].n_unique() - ROWS - MAX_ROWS
        text = f"plot_cutouts() shows any of the {rarer:,} rarer words." if rarer > 0 else ""
        yield Section("More words in pictures", text, figures=[_sheet(others)], folded=True)


def _sheet(objects: pl.DataFrame) -> Markup:
    return Markup(render("cutouts.html", words=objects.partition_by("word")))
