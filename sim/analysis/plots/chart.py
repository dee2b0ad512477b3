"""A matplotlib figure that needs no pyplot."""

from io import BytesIO

import polars as pl
from matplotlib.figure import Figure


class Chart(Figure):
    """A figure, with the data that it draws as `frame`."""

    frame: pl.DataFrame

    def _repr_png_(self) -> bytes:
        # Jupyter shows a plain Figure only once pyplot has switched the inline backend on.
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()
