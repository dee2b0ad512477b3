"""A matplotlib figure that needs no pyplot."""

from io import BytesIO
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sim.analysis.plots.style import INK, plain


class Chart(Figure):
    """A figure, with the data that it draws as `frame`."""

    frame: pl.DataFrame
    key: dict[str, Line2D]
    """The entries that `with_legend` will show."""

    def explain(self, text: str, **look: Any) -> None:
        """Add an entry to the key, beside a line with this look."""
        self.key[text] = Line2D([], [], **{"color": INK, "lw": 1.2, **look})

    def footnote(self, text: str) -> None:
        """Write this text small beneath the panels."""
        self.supxlabel(plain(text, 1000), fontsize=7, color=INK, wrap=True)

    def _repr_png_(self) -> bytes:
        # Jupyter shows a plain Figure only once pyplot has switched the inline backend on.
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()
