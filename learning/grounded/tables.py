"""The grounded learner's knowledge as tables, also in the data's own units."""

import numpy as np
import polars as pl

from learning.grounded.state_arrays import COUNT, M2, MEAN, WEIGHT, Lexicons
from learning.units import unscale
from sim.core.arrays import Floats, Ids, Indices

MAX_LISTED = 64
"""Beyond this many categories, `concepts` lists only those that a concept has seen."""


def knowledge(lexicons: Lexicons, owners: Ids, slots: Ids) -> dict[str, pl.DataFrame]:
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
    if len(lexicons.categorical):
        readings = pl.when(pl.Series(lexicons.categories[sensors] == 0)).then(pl.col("mean", "sd"))
        concepts = concepts.with_columns(readings, **_counts(lexicons, slots[rows], sensors))
    known = pl.DataFrame({"agent": agents, "word": words, "score": lexicons.words["score"][slots]})
    return {"lexicons": known, "concepts": concepts}


def counted(lexicons: Lexicons, slots: Indices, sensors: Indices) -> tuple[Indices, Ids, Floats]:
    """Return the counts above 0 of pairs of a slot and a categorical sensor, in order.

    Each comes after the number of its pair and its category.
    """
    blocks = lexicons.blocks[slots, lexicons.block_numbers[sensors]]
    rows = np.repeat(np.arange(len(blocks)), blocks["length"])
    before = blocks["length"].cumsum() - blocks["length"]
    places = np.arange(len(rows)) + (blocks["start"] - before)[rows]
    seen = np.flatnonzero(lexicons.counts[places])
    seen = seen[np.lexsort((lexicons.codes[places[seen]], rows[seen]))]
    return rows[seen], lexicons.codes[places[seen]].astype(np.int32), lexicons.counts[places[seen]]


def _counts(lexicons: Lexicons, slots: Indices, sensors: Indices) -> dict[str, pl.Series]:
    """Return each row's `counts`, and their `categories` unless those are all, in order."""
    sizes = lexicons.categories[sensors]
    categorical, many = np.flatnonzero(sizes), sizes > MAX_LISTED
    rows, codes, counts = counted(lexicons, slots[categorical], sensors[categorical])
    seen = pl.DataFrame({"row": categorical[rows], "categories": codes, "counts": counts})
    table = pl.DataFrame({"row": np.arange(len(slots)), "size": sizes, "many": many})
    every = table.filter(~many & (sizes > 0)).select(
        "row", categories=pl.int_ranges("size", dtype=pl.Int32), counts=0.0
    )
    cells = pl.concat([seen, every.explode("categories")])
    cells = cells.group_by("row", "categories").agg(pl.sum("counts").cast(pl.Int64))
    lists = cells.sort("categories").group_by("row").all()
    table = table.join(lists, "row", "left", maintain_order="left")
    listed = [pl.when("many").then("categories")] if lexicons.categories.max() > MAX_LISTED else []
    return table.select("counts", *listed).to_dict()


def ranking(lexicons: Lexicons, slots: Ids, powers: Floats) -> pl.DataFrame:
    """Return the candidates in these slots, in the speaker's order of preference."""
    words, scores = (lexicons.words[name][slots] for name in ("word", "score"))
    table = pl.DataFrame({"word": words, "score": scores, "power": powers[: len(slots)].copy()})
    table = table.with_columns(adequacy=pl.col("score") * pl.col("power"))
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
