"""What agents know at the end, in the data's own units."""

import numpy as np
import polars as pl

from learning.units import unscale
from sim.analysis.reading.run_folder import RunFolder
from sim.core.arrays import Floats

READINGS = {"mean": pl.Float64, "sd": pl.Float64, "category": pl.String, "share": pl.Float64}


def lexicons(run: RunFolder) -> pl.DataFrame:
    """The words that each agent knows at the end, with labels and forms."""
    known = run.table("lexicons", "its learner keeps no lexicon").sort("agent", "word")
    return run.labelled(run.spelled(known), "agent")


def concepts(run: RunFolder, keep: pl.Expr | None = None) -> pl.DataFrame:
    """One row per agent, word and sensor with weight, heaviest first. `keep` filters by ids."""
    stored = run.table("concepts", "only the grounded learner has concepts")
    if keep is not None:
        stored = stored.filter(keep)
    sensors = {sensor["channel"]: sensor for sensor in run.table("sensors").iter_rows(named=True)}
    identity = ["agent", "word", "channel", "weight", "observations"]
    empty = pl.DataFrame(schema={"sensor": pl.String, **READINGS, "text": pl.String})
    parts = [stored.select(identity).clear().hstack(empty)]
    for (channel,), rows in stored.partition_by("channel", as_dict=True).items():
        sensor = sensors[channel]
        if sensor["categories"]:
            readings = _categorical(rows, sensor["categories"])
        else:
            readings = _numeric(rows, np.array(sensor["scaled"]), np.array(sensor["raw"]))
        name = pl.lit(sensor["sensor"], pl.String)
        readings = readings.with_columns(sensor=name, text=pl.format("{} {}", name, "text"))
        parts.append(rows.select(identity).hstack(readings))
    scores = run.table("lexicons", "its learner keeps no lexicon").select("agent", "word", "score")
    table = (
        pl.concat(parts, how="diagonal")
        .join(scores, on=["agent", "word"], how="left")
        .sort("agent", "word", -pl.col("weight"), "channel")
        .select("agent", "word", "score", "sensor", "weight", "observations", *READINGS, "text")
    )
    return run.labelled(run.spelled(table), "agent")


def _numeric(rows: pl.DataFrame, scaled: Floats, raw: Floats) -> pl.DataFrame:
    centre, spread = (rows[name].cast(pl.Float64).to_numpy() for name in ("mean", "sd"))
    # A rank scale stretches unevenly, so the spread is carried over by its two ends.
    # A power of two changes no digit, and keeps a range such as ±1e308 from overflowing.
    power = np.frexp(np.abs(raw).max())[1]
    raw = np.ldexp(raw, -power)
    low, mean, high = (unscale(centre + side * spread, scaled, raw) for side in (-1, 0, 1))
    with np.errstate(over="ignore"):
        mean, sd = np.ldexp(mean, power), np.ldexp((high - low) / 2, power)
    texts = [_plus_minus(*pair) for pair in zip(mean.tolist(), sd.tolist(), strict=True)]
    return pl.DataFrame({"mean": mean, "sd": sd, "text": texts})


def _plus_minus(mean: float, sd: float) -> str:
    """Write both to the second significant digit of the spread."""
    if sd <= 0:
        return f"{mean:.4g}"
    if not 1e-9 < sd < 1e12:
        return f"{mean:.4g} ± {sd:.2g}"
    decimals = max(1 - int(f"{sd:.1e}".partition("e")[2]), 0)
    return f"{mean:z,.{decimals}f} ± {sd:,.{decimals}f}"


def _categorical(rows: pl.DataFrame, categories: list[str]) -> pl.DataFrame:
    counts = pl.col("counts").list
    code = counts.arg_max()
    if "categories" in rows.columns:
        # Of a sensor with many categories, only those seen are counted.
        code = pl.coalesce(pl.col("categories").list.get(code), code)
    return rows.select(
        category=pl.lit(pl.Series(categories, dtype=pl.String)).gather(code),
        share=(counts.max() / counts.sum()).cast(pl.Float64).fill_nan(None),
    ).with_columns(
        text=pl.format("{} ({}%)", "category", (pl.col("share") * 100).round().cast(pl.Int64))
    )
