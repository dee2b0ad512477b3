"""What figures and pages draw alike: the colours, names and points of their lines."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import TRAVELLERS
from sim.core.arrays import Floats, Integers

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C"]
"""Okabe and Ito's palette, with grey for its yellow, which is too faint as a line."""
INK, FAINT = "#444444", "#D9D9D9"
SHARED = "#777777"
"""For a stretch of curve that is the same in several conditions."""
MAX_NAMED = 24
"""The most lines that get a name in a legend."""
DASHES = ["-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1))]
NAMES = {
    "game": "games played",
    "success": "communicative success",
    "coherence": "linguistic coherence",
    "inventory": "inventory size",
    "lost": "lost games",
    "consensus": "runs that reached consensus",
    "consensus_game": "games to consensus",
}
LABELS = ("agent", "speaker", "listener", "community", "role", "group")
"""Columns whose values say too little without the column's name."""


def colour(index: int) -> str:
    """The colour of the line with this index, from 0.

    >>> axes.plot(x, y, color=colour(1))
    """
    return COLOURS[index % len(COLOURS)]


def look(index: int, **changes: Any) -> dict[str, Any]:
    """A line's arguments of `plot`. Dashes tell apart lines whose colours have come round again."""
    dash = DASHES[index // len(COLOURS) % len(DASHES)]
    return {"color": colour(index), "ls": dash, "lw": 1.2, **changes}


def shortened(text: str, longest: int) -> str:
    """Cut the middle out of a longer text. Paths and lists of settings differ at their ends."""
    if len(text) <= longest:
        return text
    head, tail = text[: longest - longest // 2 - 1], text[len(text) - longest // 2 :]
    # Part of a number would read as another number.
    return re.sub(r"(?<=[^\d.])[\d.]+$", "", head) + "…" + re.sub(r"^[\d.]+(?=[^\d.])", "", tail)


def plain(text: object, longest: int = 200) -> str:
    """Make text that matplotlib shows as it is, not as mathematics.

    Args:
        text: Any value.
        longest: Longer text loses its middle.

    >>> axes.set_title(plain("price in $"))
    """
    return shortened(str(text), longest).replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    """Like `plain`, on lines of about `width` characters."""
    lines = [""]
    for piece in re.split(r"(?<=[ (/])", plain(text)):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    # Only a word far longer than a line is broken.
    return "\n".join(textwrap.fill(line, max(width, 40)) for line in lines)


def named(column: str) -> str:
    """The axis label of a column. A key into a list makes no phrase, so it stays as typed."""
    if any(part.isdigit() for part in column.split(".")):
        return plain(column)
    return plain(NAMES.get(column, column.replace("_", " ").replace(".", " ")))


def caption(values: Mapping[str, object]) -> str:
    """Name a line by the values that set it apart. A drawn number is cut to six digits."""

    def phrase(key: str, value: object) -> str:
        if key == "hit":
            return "hit" if value else "not hit"
        is_label = key in LABELS and (key, value) != ("community", TRAVELLERS)
        if isinstance(value, str) and not is_label:
            return value
        value = float(f"{value:.6g}") if isinstance(value, float) else value
        return f"{key.rpartition('.')[2]} {'none' if value is None else value}"

    return ", ".join(phrase(key, value) for key, value in values.items())


def series(frame: pl.DataFrame, keys: Sequence[str]) -> list[tuple[str, pl.DataFrame]]:
    """Split a frame into captioned parts, by those keys that vary in it."""
    varied = [key for key in keys if frame[key].n_unique() > 1]
    parts = frame.partition_by(varied, maintain_order=True) if varied else [frame]
    return [(caption({key: part[key][0] for key in varied}), part) for part in parts]


def outline(across: Floats, values: Floats, most: int = 1500) -> Integers:
    """The rows that keep every dip: each line's extremes in each narrow strip, and the ends.

    `across` runs from 0 to 1, and `values` has a column for each line.
    """
    if len(across) <= most:
        return np.arange(len(across))
    columns, row = pl.DataFrame(values, nan_to_null=True, orient="row"), pl.col("index")
    extremes = [
        row.get(pick(pl.col(name))).alias(name + pick.__name__)
        for name in columns.columns
        for pick in (pl.Expr.arg_min, pl.Expr.arg_max)
    ]
    strips = columns.with_row_index().with_columns(strip=(across * most / 3).astype(int))
    kept = strips.group_by("strip").agg(extremes).drop("strip").fill_null(0)
    return np.union1d(kept.to_numpy(), [0, len(across) - 1]).astype(np.int64)
