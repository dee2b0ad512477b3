"""What goes into `report.html`, for a run and for a sweep."""

from collections.abc import Sequence
from pathlib import Path

from sim.analysis.page import Section, write_page
from sim.analysis.report.run import run_sections
from sim.analysis.report.sweep import sweep_sections
from sim.analysis.selection import Selection


def write_report(selection: Selection, title: str | None, first: Sequence[Section]) -> Path:
    """Write the page of a run or a sweep into its folder, with the `first` sections on top."""
    is_sweep = selection.names is not None
    own = sweep_sections(selection) if is_sweep else run_sections(selection.runs[0])
    name = title or selection.folder.resolve().name
    return write_page(selection.folder / "report.html", name, [*first, *own])
