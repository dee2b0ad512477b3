"""Frames, figures and reports from run folders and sweep folders."""

from sim.analysis.comparing.intervals import means
from sim.analysis.pages.animation import Animation
from sim.analysis.pages.page import Section, write_page
from sim.analysis.plots.panels import count_axis, legend, new_chart, percent_axis
from sim.analysis.plots.style import COLOURS, colour, plain
from sim.analysis.reading.run_folder import Absent
from sim.analysis.results import Results

__all__ = [
    "COLOURS",
    "Absent",
    "Animation",
    "Results",
    "Section",
    "colour",
    "count_axis",
    "legend",
    "means",
    "new_chart",
    "percent_axis",
    "plain",
    "write_page",
]
