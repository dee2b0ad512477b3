"""The colours of every figure and page."""

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C"]
"""Okabe and Ito's palette, with grey for its yellow, which is too faint as a line."""
INK, FAINT = "#444444", "#D9D9D9"
SHARED = "#777777"
"""For a stretch of curve that is the same in several conditions."""
