"""The grounded learner's knowledge as tables."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.grounded.layout import COUNT, M2, MEAN, WEIGHT, Lexicons, View


def knowledge(
    lexicons: Lexicons, owners: NDArray[np.int32], slots: NDArray[np.int64]
) -> dict[str, pl.DataFrame]:
    """Return `lexicons` and `concepts` for these words, ordered by agent, word and sensor."""
    order = np.lexsort((lexicons.words["word"][slots], owners))
    slots = slots[order]
    words = pl.DataFrame(
        {
            "agent": owners[order].astype(np.int32),
            "word": lexicons.words["word"][slots],
            "score": lexicons.words["score"][slots],
        }
    )
    weights = lexicons.profiles[slots, WEIGHT]
    rows, sensors = np.nonzero(weights)
    mean, m2, count = (lexicons.moments[slots[rows], row, sensors] for row in (MEAN, M2, COUNT))
    numeric = pl.Series(lexicons.sensors["categories"][sensors] == 0)
    concepts = words.select("agent", "word")[rows].with_columns(
        channel=pl.Series(sensors, dtype=pl.Int32),
        weight=pl.Series(weights[rows, sensors]),
        observations=pl.Series(count.astype(np.int64)),
        mean=pl.when(numeric).then(pl.Series(mean)),
        sd=pl.when(numeric).then(pl.Series(np.sqrt(m2 / count))),
        counts=_counts(lexicons, slots[rows], sensors),
    )
    return {"lexicons": words, "concepts": concepts}


def _counts(lexicons: Lexicons, slots: NDArray[np.int64], sensors: NDArray[np.intp]) -> pl.Series:
    """Return each row's counts per category, or null where its sensor is numeric."""
    parts = [pl.Series([None], dtype=pl.List(pl.Int64))]
    places, filled = np.zeros(len(slots), np.int64), 1
    for sensor in np.flatnonzero(lexicons.sensors["categories"]):
        categories, first, _ = lexicons.sensors[sensor]
        rows = np.flatnonzero(sensors == sensor)
        if len(rows):
            counts = lexicons.counts[slots[rows], first : first + categories]
            parts.append(pl.Series(counts.astype(np.int64)).arr.to_list())
            places[rows] = filled + np.arange(len(rows))
            filled += len(rows)
    return pl.concat(parts).gather(places)


def ranking(lexicons: Lexicons, view: View, found: int) -> pl.DataFrame:
    """Return the candidates in a view, in the speaker's order of preference."""
    words = lexicons.words[view.candidates[:found]]
    table = pl.DataFrame(
        {
            "word": words["word"].copy(),
            "score": words["score"].copy(),
            "power": view.powers[:found].copy(),
        }
    ).with_columns(adequacy=pl.col("score") * pl.col("power"))
    preference = pl.when(pl.col("score") > 0).then("adequacy").otherwise("power")
    return table.sort(preference, "word", descending=[True, False])
