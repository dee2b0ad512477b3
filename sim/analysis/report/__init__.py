"""What goes into `report.html`, for a run and for a sweep."""

import time
from collections.abc import Sequence
from pathlib import Path

from sim.analysis.pages.news import News
from sim.analysis.pages.page import Section, page_html, png, render, save_html
from sim.analysis.reading import equal_times
from sim.analysis.reading.selection import Selection
from sim.analysis.report.conditions import Conditions
from sim.analysis.report.played import run_headline
from sim.analysis.report.run import run_sections
from sim.analysis.report.sweep import headline, sweep_sections
from sim.folder import NEWS, replacing


def write_report(selection: Selection, title: str | None, first: Sequence[Section]) -> Path:
    """Write the page of a run or a sweep into its folder, with the `first` sections on top.

    A run also gets its main figure as `dynamics.png`.
    """
    if selection.names is not None:
        own = sweep_sections(selection)
    else:
        from sim.analysis.plots.dynamics import plot

        selection.runs[0].log()  # A row of a light sweep has too little for a page.
        own = run_sections(selection.runs[0])
        with replacing(selection.folder / "dynamics.png") as draft:
            draft.write_bytes(png(plot(selection)))
    folder, news = selection.folder, News(page=time.time())
    html = page_html(title or selection.title, [*first, *own], news)
    path = save_html(folder / "report.html", html)
    # A sweep that is playing or was stopped has its own news, which stand.
    if len(selection.finished().runs) == len(selection.runs) or not (folder / NEWS).exists():
        news.write(folder)
    return path


def notebook_html(selection: Selection) -> str:
    """The top of the page, for a notebook's cell."""
    if selection.names is not None:
        section = headline(Conditions(selection, equal_times.comparable(selection)))
        calls = ["table", "means", "differences", "plot", "report"]
    elif selection.runs[0].finished:
        section = run_headline(selection.runs[0])
        calls = ["curves", "words", "plot", "animate", "report"]
    else:
        section, calls = Section("", "This run is unfinished."), ["games"]
    about = {"title": selection.title, "folder": selection.folder}
    return render("results.html", section=section, calls=calls, **about)
