"""The grounded learner's knowledge as tables, also in the data's own units."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.grounded.state_arrays import COUNT, M2, MEAN, WEIGHT, Lexicons
from learning.units import unscale

MAX_LISTED = 64
"""Beyond this many categories, `concepts` lists only those that a concept has seen."""


def knowledge(
    lexicons: Lexicons, owners: NDArray[np.int32], slots: NDArray[np.int32]
) -> dict[str, pl.DataFrame]:
    """Return `lexicons` and `concepts` for these words, ordered by agent, word and sensor."""
    order = np.lexsort((lexicons.words["word"][slots], owners))
    slots = slots[order]
    agents, words = owners[order].astype(np.int32), lexicons.words["word"].take(slots)
    weights = lexicons.profiles[slots, WEIGHT]
    # Flat indices take a third of the time, which a run that records its knowledge notices.
    cells = np.flatnonzero(weights != 0)
    rows = cells // weights.shape[1]
    sensors = cells - rows * weights.shape[1]
    _, depth, width = lexicons.moments.shape
    first = (slots.astype(np.int64) * depth * width).take(rows) + sensors
    mean, m2, count = (lexicons.moments.take(first + row * width) for row in (MEAN, M2, COUNT))
    concepts = pl.DataFrame(
        {
            "agent": agents.take(rows),
            "word": words.take(rows),
            "channel": sensors.astype(np.int32),
            "weight": weights.take(cells),
            "observations": count.astype(np.int64),
            "mean": mean,
            "sd": np.sqrt(m2 / count),
            "counts": pl.Series(dtype=pl.List(pl.Int64)).clear(len(rows)),
        }
    )
    if (categories := lexicons.sensors["categories"]).any():
        readings = pl.when(pl.Series(categories[sensors] == 0)).then(pl.col("mean", "sd"))
        concepts = concepts.with_columns(readings, **_counts(lexicons, slots[rows], sensors))
    known = pl.DataFrame({"agent": agents, "word": words, "score": lexicons.words["score"][slots]})
    return {"lexicons": known, "concepts": concepts}


def counted(
    lexicons: Lexicons, slots: NDArray[Any], sensors: NDArray[Any], listed: int = 0
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]:
    """Return the counts above 0 of pairs of a slot and a categorical sensor, in order.

    Each comes with the number of its pair and its category. A sensor with no more categories than
    `listed` has the counts of 0 too.
    """
    blocks = lexicons.blocks[slots, lexicons.sensors["block"][sensors]]
    rows, places = _runs(blocks["length"])
    places += blocks["start"][rows]
    seen = lexicons.counts[places] > 0
    sizes = lexicons.sensors["categories"][sensors].astype(np.int64)
    span = sizes.max(initial=1)
    keys = rows[seen] * span + lexicons.codes[places[seen]].astype(np.int64)
    rows, categories = _runs(np.where(sizes <= listed, sizes, 0))
    everything, owners = np.unique(np.append(keys, rows * span + categories), return_inverse=True)
    counts = np.zeros(len(everything))
    counts[owners[: len(keys)]] = lexicons.counts[places[seen]]
    return everything // span, (everything % span).astype(np.int32), counts


def _runs(lengths: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For runs of these lengths, end to end, return each item's run and its place in it."""
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]


def _counts(lexicons: Lexicons, slots: NDArray[Any], sensors: NDArray[Any]) -> dict[str, pl.Series]:
    """Return each row's `counts`, and their `categories` unless those are all, in order."""
    sizes = lexicons.sensors["categories"][sensors]
    categorical = np.flatnonzero(sizes)
    rows, categories, counts = counted(
        lexicons, slots[categorical], sensors[categorical], MAX_LISTED
    )
    lists = (
        pl.DataFrame({"row": categorical[rows], "counts": counts.astype(np.int64)})
        .with_columns(categories=pl.Series(categories))
        .group_by("row", maintain_order=True)
        .all()
    )
    table = pl.DataFrame({"row": np.arange(len(slots)), "many": sizes > MAX_LISTED})
    table = table.join(lists, "row", "left", maintain_order="left")
    columns = table.select("counts", pl.when("many").then("categories")).to_dict()
    if lexicons.sensors["categories"].max() <= MAX_LISTED:
        del columns["categories"]
    return columns


def ranking(lexicons: Lexicons, slots: NDArray[np.int32], powers: NDArray[Any]) -> pl.DataFrame:
    """Return the candidates in these slots, in the speaker's order of preference."""
    words = lexicons.words[slots]
    table = pl.DataFrame(
        {
            "word": words["word"].copy(),
            "score": words["score"].copy(),
            "power": powers[: len(slots)].copy(),
        }
    ).with_columns(adequacy=pl.col("score") * pl.col("power"))
    preference = pl.when(pl.col("score") > 0).then("adequacy").otherwise("power")
    return table.sort(preference, "word", descending=[True, False])


def in_own_units(table: pl.DataFrame, sensors: pl.DataFrame) -> pl.DataFrame:
    """Turn scaled `mean` and `sd`, and `counts` by category code, into the data's own terms.

    `sensors` has the row of the run's table of sensors for each row of `table`.
    """
    if {"mean", "sd"} <= set(table.columns):
        ends = (table["mean"].to_numpy() + np.outer([-1, 0, 1], table["sd"].to_numpy())).T
        for sensor in sensors.drop_nulls("raw").unique("channel").iter_rows(named=True):
            if len(sensor["raw"]) > 1:
                rows = (sensors["channel"] == sensor["channel"]).to_numpy()
                ends[rows] = unscale(ends[rows], *(np.array(sensor[k]) for k in ("scaled", "raw")))
        mean, sd = pl.Series(ends[:, 1]), pl.Series((ends[:, 2] - ends[:, 0]) / 2)
        table = table.with_columns(mean=mean.fill_nan(None), sd=sd.fill_nan(None))
    if "counts" in table.columns:
        codes = table.get_column("categories", default=pl.Series([None] * len(table)))
        listed = zip(sensors["categories"], codes.to_list(), table["counts"].to_list(), strict=True)
        texts = [counts and _in_words(names, codes, counts) for names, codes, counts in listed]
        table = table.drop("categories", strict=False)
        table = table.with_columns(counts=pl.Series(texts, dtype=pl.String))
    return table


def _in_words(names: pl.Series, codes: list[int] | None, counts: list[int]) -> str:
    pairs = zip(codes or range(len(counts)), counts, strict=True)
    return f"({', '.join(f'{names[code]} {count}' for code, count in pairs if count)})"
