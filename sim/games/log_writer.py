"""Turning the log's columns into frames, and writing them as parts of the log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.folder import OUTCOMES, log_parts, write_table

COLUMNS = {
    "time": np.float64,
    "duration": np.float64,
    "speaker": np.int32,
    "listener": np.int32,
    "place": np.int32,
    "world": np.int16,
    "size": np.int16,
    "topic": np.int32,
    "word": np.int32,
    "outcome": np.uint8,
    "coherent": np.int8,
}
NULL_IF_NEGATIVE = ("place", "world", "topic", "word", "coherent")


Columns = Mapping[str, NDArray[Any]]
"""An array for each of `COLUMNS`, and `gauges` of shape (games, gauges)."""


def distinct(*words: pl.Series | NDArray[Any]) -> NDArray[np.int32]:
    """The words in any of these, in order. NumPy's `unique` is far slower on many words."""
    pieces = [pl.Series("word", piece).cast(pl.Int32) for piece in words]
    return pl.concat(pieces).drop_nulls().unique().sort().to_numpy()


def log_frame(first: int, columns: Columns, gauges: Sequence[str]) -> pl.DataFrame:
    """The games numbered from `first`, as the run folder stores them."""
    table = {"game": pl.int_range(first, first + len(columns["time"]), eager=True)}
    for name in COLUMNS:
        values = columns[name]
        column = pl.Series(values)
        if name in NULL_IF_NEGATIVE and values.max(initial=-1) < 0:
            column = column.clear(len(column))
        elif name in NULL_IF_NEGATIVE and values.min() < 0:
            column = column.clone().scatter(np.flatnonzero(values < 0), None)
        table[name] = column
    table["outcome"] = pl.Series(OUTCOMES.categories, dtype=OUTCOMES).gather(table["outcome"])
    table["coherent"] = table["coherent"].cast(pl.Boolean)
    for index, name in enumerate(gauges):
        table[name] = pl.Series(columns["gauges"][:, index])
    return pl.DataFrame(table)


class LogWriter:
    """Takes ended games in order, and stores them in a run folder."""

    def __init__(self, gauges: Sequence[str]) -> None:
        self._gauges = gauges
        self._folder: Path | None = None
        self.words = np.empty(0, np.int32)
        """Every word that has been written."""

    def store_in(self, folder: Path) -> None:
        """Write to this folder from now on. Until then, games are discarded."""
        self._folder = folder

    def write(self, first: int, columns: Columns) -> None:
        """Store the games numbered from `first`. The arrays may be reused after the call."""
        if self._folder:
            part = log_frame(first, columns, self._gauges)
            write_table(self._folder / "games" / f"{first:012d}.parquet", part)
            self.words = distinct(self.words, part["word"].unique())

    def finish(self) -> None:
        """Give a run that played no game an empty log."""
        if self._folder and not log_parts(self._folder):
            columns = {name: np.empty(0, dtype) for name, dtype in COLUMNS.items()}
            self.write(0, columns | {"gauges": np.empty((0, len(self._gauges)), np.int32)})

    def save(self) -> dict[str, Any]:
        """What a checkpoint keeps of the writer."""
        return {"words": self.words}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from what `save` returned."""
        self.words = saved["words"]
