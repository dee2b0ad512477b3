"""What agents know, at the end or at a record, in the data's own units."""

import numpy as np
import polars as pl

from learning.units import unscale
from sim.analysis.reading.run_folder import Absent, Count, RunFolder
from sim.core.arrays import Floats

READINGS = {"mean": pl.Float64, "sd": pl.Float64, "category": pl.String, "share": pl.Float64}
REASONS = {
    "lexicons": "its learner keeps no lexicon",
    "concepts": "only the grounded learner has concepts",
}
ADVICE = "Add the event Record(every=..., knowledge=True) to its scenario."


def _stored(run: RunFolder, name: str, game: Count) -> pl.DataFrame:
    """One of the learner's tables, as it was after this many games or at the end."""
    if game is not None and run.has(name):
        records, game = set(run.recorded_games()), run.count(game, "game", least=0)
        if run.settled:  # Nothing is learned after consensus.
            game = min(game, max(records))
        if game not in records:
            nearest = sorted(sorted(records, key=lambda other: (abs(other - game), other))[:2])
            games = " and ".join(f"{other:,}" for other in nearest)
            raise Absent(
                f"{run.folder} has no record of knowledge at game {game:,}. "
                + (f"The nearest are at {games}." if len(records) > 1 else ADVICE)
            )
        if game != max(records):
            return run.recorded(name, pl.col("game") == game).drop("game")
    return run.table(name, REASONS[name])


def lexicons(run: RunFolder, game: Count = None) -> pl.DataFrame:
    """The words that each agent knows.

    Args:
        game: The game of a `Record(knowledge=True)`. By default, the end.

    >>> results.lexicons().group_by("agent").len()
    """
    known = _stored(run, "lexicons", game).sort("agent", "word")
    return run.labelled(run.spelled(known), "agent")


def concepts(run: RunFolder, game: Count = None) -> pl.DataFrame:
    """What each agent's words mean, sensor by sensor, in the data's own units.

    Args:
        game: The game of a `Record(knowledge=True)`. By default, the end.

    >>> results.concepts().select("agent", "form", "weight", "text")
    """
    return concepts_where(run, pl.lit(True), game)


def concepts_where(run: RunFolder, keep: pl.Expr, game: Count = None) -> pl.DataFrame:
    """One row per agent, word and sensor with weight, heaviest first. `keep` filters by ids."""
    table = (
        _in_own_units(run, _stored(run, "concepts", game).filter(keep))
        .join(_stored(run, "lexicons", game)["agent", "word", "score"], ["agent", "word"], "left")
        .sort("agent", "word", -pl.col("weight"), "channel")
        .select("agent", "word", "score", "sensor", "weight", "observations", *READINGS, "text")
    )
    return run.labelled(run.spelled(table), "agent")


def require_records(run: RunFolder) -> None:
    """Refuse a run whose knowledge cannot be followed over time."""
    if not run.has("lexicons"):
        raise Absent(f"{run.folder} has no lexicons: {REASONS['lexicons']}.")
    if len(run.recorded_games()) < 2:
        raise Absent(f"{run.folder} has no record of knowledge before its end. {ADVICE}")


def drift(run: RunFolder, word: int) -> pl.DataFrame:
    """At each record, a word's `holders` in each community, and their mean concept by sensor.

    `weight` is the mean over all holders. The other means count each holder by its weight.
    """
    keys, weight = ["game", "community"], pl.col("weight").cast(pl.Float64)
    followed = _followed(run)
    knowing = run.recorded("lexicons", pl.col("word") == word).select("game", "agent", "word")
    groups = followed.join(knowing, ["game", "agent"], "left").group_by(keys)
    holders = groups.agg(holders=pl.count("word").cast(pl.Int64)).sort("game")
    communities = run.agents().select("community").unique(maintain_order=True)
    table = communities.join(holders, "community", nulls_equal=True, maintain_order="left_right")
    table = table.select(*keys, "holders")
    if not run.has_columns("concepts", "channel", "weight", "observations"):
        return table.with_columns(sensor=pl.lit(None, pl.String), weight=pl.lit(None, pl.Float64))
    held = run.recorded("concepts", pl.col("word") == word)
    held = _in_own_units(run, held.join(followed, ["game", "agent"], maintain_order="left"), *keys)
    means = held.group_by(*keys, "sensor").agg(
        weight.sum(),
        *(
            pl.when(value.count() > 0).then((value * (weight / weight.sum())).sum())
            for value in map(pl.col, ("mean", "sd"))
        ),
        pl.col("category").mode().sort().first(),
    )
    sensors = held.select("sensor").unique(maintain_order=True)
    sensors = sensors if sensors.height else sensors.clear(1)
    table = table.join(sensors, how="cross", maintain_order="left_right")
    table = table.join(means, [*keys, "sensor"], "left", nulls_equal=True, maintain_order="left")
    return table.with_columns((weight.fill_null(0) / pl.col("holders")).fill_nan(None))


def _followed(run: RunFolder) -> pl.DataFrame:
    """Who counts at each `game`: the recorded, and at the end also those who came after them."""
    agents, recorded = run.agents(), run.recorded_agents().select("game", "agent")
    *games, end = run.recorded_games()
    last = max((game for game in games if game < end), default=-1)
    kept = pl.col("agent").is_in(recorded["agent"].implode()) | (pl.col("joined_game") >= last)
    at_end = agents.filter(kept).select(pl.lit(end).alias("game"), "agent")
    rows = pl.concat([recorded, at_end], how="vertical_relaxed")
    return rows.with_columns(agents["community"].gather(rows["agent"]))


def _in_own_units(run: RunFolder, stored: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """Stored concepts with each sensor's name and readings, and the columns `kept`."""
    sensors = {sensor["channel"]: sensor for sensor in run.table("sensors").iter_rows(named=True)}
    identity = [*kept, "agent", "word", "channel", "weight", "observations"]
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
    return pl.concat(parts, how="diagonal")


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
    category = pl.lit(pl.Series(categories, dtype=pl.String)).gather(code)
    share = (counts.max() / counts.sum()).cast(pl.Float64).fill_nan(None)
    text = pl.format("{} ({}%)", category, (share * 100).round().cast(pl.Int64))
    return rows.select(category=category, share=share, text=text)
