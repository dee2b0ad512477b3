"""Languages as distributions over classes and words, and how far apart they are (Verma 2020).

A local speaker has one language: what it says in its own community. A traveller has one for
each community in which it spoke.
"""

from math import isqrt
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.analysis.meanings import tally
from sim.analysis.run_folder import Absent, RunFolder
from sim.metrics.log import LogReader, read

METRICS = ("intra_local", "inter_local", "intra_travel", "inter_travel")
MEASURES = ("divergence", "jensen_shannon")
SMOOTHING = 1
"""Added to the count of every class and word, since an unused word makes KL infinite."""
MAX_COMMUNITIES = 20
MAX_LANGUAGES = 200
"""Of each kind, when pairs are compared. Larger populations are thinned evenly."""
MAX_TERMS = 10**7
CURVE_POINTS = 50
EXPLANATION = (
    "A language is a speaker's distribution over classes and words in the test. The divergence is "
    "KL(p, q) + KL(q, p) in nats, with one added to every count. Jensen-Shannon (js) is "
    "unsmoothed, in bits, from 0 to 1. A lone traveller's intra-travel compares its speech to "
    "different listeners of one community."
)
LANGUAGE = ["speaker", "traveller", "place"]
WON = pl.col("outcome") == "success"


def _classes(run: RunFolder) -> pl.DataFrame:
    worlds = []
    for path in sorted((run.folder / "worlds").glob("[0-9]*.parquet")):
        if "label:class" in (entities := read(path)).columns:
            worlds.append(
                entities.select(
                    pl.col("label:class").alias("class"),
                    world=pl.lit(int(path.stem), pl.Int16),
                    topic=pl.col("entity").cast(pl.Int32),
                )
            )
    if not worlds:
        raise Absent(f"The world of {run.folder} has no `class` label, as a `classes` world has.")
    return pl.concat(worlds).drop_nulls()


def _evaluated(run: RunFolder, evaluation: str) -> pl.DataFrame:
    games = run.evaluation_games(evaluation).join(_classes(run), on=["world", "topic"])
    if games.is_empty():
        raise Absent(f"No topic of {evaluation!r} in {run.folder} has a known `class`.")
    return games


def _speech(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The utterances that make up the languages."""
    roles = run.agents().select(
        speaker="agent", home="community", traveller=pl.col("role") == "traveller"
    )
    games = _named(run, _evaluated(run, evaluation).drop_nulls("word")).join(roles, on="speaker")
    counted = pl.col("traveller") | pl.col("community").eq_missing(pl.col("home"))
    if (speech := games.filter(counted)).is_empty():
        raise Absent(f"Nobody spoke in {evaluation!r} of {run.folder}, so there is no language.")
    return speech.with_columns(pl.col("place").fill_null(-1))


def _named(
    run: RunFolder, frame: pl.DataFrame, place: str = "place", name: str = "community"
) -> pl.DataFrame:
    places = dict(run.table("communities").iter_rows()) if run.has("communities") else {}
    named = pl.col(place).replace_strict(places, default=None, return_dtype=pl.String)
    return frame.with_columns(named.alias(name))


def languages(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """How often each speaker said each word of each class, unsmoothed.

    `probability` sums to 1 over a language, and `share` over each class in it.
    """
    counts = _speech(run, evaluation).group_by(*LANGUAGE, "community", "class", "word")
    uses = pl.col("uses")
    table = (
        counts.agg(uses=pl.len().cast(pl.Int64))
        .sort("place", "traveller", "speaker", "class", "word")
        .with_columns(
            probability=uses / uses.sum().over(LANGUAGE),
            share=uses / uses.sum().over(*LANGUAGE, "class"),
        )
    )
    return run.spelled(run.labelled(table.drop("place"), "speaker"))


def compare(
    counts: NDArray[np.float64], cells: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Between each two rows of counts: the paper's equation 1, and Jensen-Shannon.

    The first is in nats and smoothed over all `cells`, of which those that nobody used need no
    column. The second is in bits, from 0 to 1, and needs no smoothing.
    """
    totals = counts.sum(1, keepdims=True)
    weights = np.append(np.ones(counts.shape[1]), cells - counts.shape[1])
    smooth = (np.pad(counts, ((0, 0), (0, 1))) + SMOOTHING) / (totals + SMOOTHING * cells)
    logs, plain = np.log(smooth), counts / totals
    entropies = _entropy(plain)
    divergence, shannon = np.empty((2, len(counts), len(counts)))
    for row in range(len(counts)):
        divergence[row] = ((smooth - smooth[row]) * (logs - logs[row]) * weights).sum(1)
        shannon[row] = _entropy((plain + plain[row]) / 2) - (entropies + entropies[row]) / 2
    return divergence, shannon.clip(0, 1)


def _entropy(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    bits: NDArray[np.float64] = -(rows * np.log2(np.where(rows > 0, rows, 1))).sum(1)
    return bits


def _pairs(speech: pl.DataFrame, keys: list[str], vocabulary: int | None) -> pl.DataFrame:
    """Every ordered pair of the languages that `keys` tell apart, the second as `other_*`."""
    cells = speech["class"].n_unique() * (vocabulary or speech["word"].n_unique())
    used = speech.select("class", "word").unique().sort("class", "word").with_row_index("column")
    most = min(MAX_LANGUAGES, isqrt(MAX_TERMS // max(used.height, 1)))
    kept = _thinned(speech.select(keys).unique().sort(keys), most).with_row_index("row")
    spoken = speech.join(kept, on=keys).join(used, on=["class", "word"])
    counts = np.zeros((kept.height, used.height))
    np.add.at(counts, (spoken["row"].to_numpy(), spoken["column"].to_numpy()), 1)
    pairs = kept.select(keys).join(
        kept.select(pl.col(keys).name.prefix("other_")), how="cross", maintain_order="left_right"
    )
    measured = zip(MEASURES, compare(counts, cells), strict=True)
    return pairs.with_columns(pl.Series(name, matrix.ravel()) for name, matrix in measured)


def _thinned(found: pl.DataFrame, most: int) -> pl.DataFrame:
    if found.height <= most:
        return found
    places = found["place"].unique().sort()
    places = places.gather_every(-(-len(places) // MAX_COMMUNITIES))
    each = max(most // len(places), 2)
    spaced = pl.int_range(pl.len()) * each % pl.len() < each
    return found.filter(pl.col("place").is_in(places.implode()), spaced.over("place", "traveller"))


def _vocabulary(run: RunFolder) -> int | None:
    """The learner's fixed number of words. Otherwise, those heard in the evaluation count."""
    vocabulary = run.record["scenario"]["learner"].get("vocabulary")
    return vocabulary if isinstance(vocabulary, int) else None


def divergence_matrix(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """The divergence between every two languages."""
    pairs = _pairs(_speech(run, evaluation), LANGUAGE, _vocabulary(run))
    pairs = pairs.sort(
        "place", "traveller", "speaker", "other_place", "other_traveller", "other_speaker"
    )
    pairs = _named(run, _named(run, pairs), "other_place", "other_community")
    sides = (
        f"{side}{name}" for side in ("", "other_") for name in ("speaker", "traveller", "community")
    )
    return run.labelled(pairs, "speaker", "other_speaker").select(*sides, *MEASURES)


def divergence_metrics(
    run: RunFolder, evaluation: str = "test", vocabulary: int | None = None
) -> pl.DataFrame:
    """One row: the paper's four divergences, and each again as Jensen-Shannon (`*_js`)."""
    speech, vocabulary = _speech(run, evaluation), vocabulary or _vocabulary(run)
    pairs = _pairs(speech, LANGUAGE, vocabulary)
    local = pairs.filter(~pl.col("traveller"), ~pl.col("other_traveller"))
    travel = pairs.filter("traveller", "other_traveller")
    together = pl.col("place") == pl.col("other_place")
    itself = pl.col("speaker") == pl.col("other_speaker")
    intra_travel = travel.filter(together, ~itself)
    if travel["speaker"].n_unique() == 1:
        # A lone traveller has no fellow, so its speech is compared between listeners.
        heard = _pairs(speech.filter("traveller"), [*LANGUAGE, "listener"], vocabulary)
        intra_travel = heard.filter(together, pl.col("listener") != pl.col("other_listener"))
    groups = (
        local.filter(together, ~itself),
        local.filter(~together, pl.min_horizontal("place", "other_place") >= 0),
        intra_travel,
        travel.filter(~together, itself),
    )
    values = {
        metric + suffix: _mean_over_places(group, measure)
        for suffix, measure in zip(("", "_js"), MEASURES, strict=True)
        for metric, group in zip(METRICS, groups, strict=True)
    }
    return pl.DataFrame([values], schema=dict.fromkeys(values, pl.Float64))


def _mean_over_places(pairs: pl.DataFrame, measure: str) -> float | None:
    """Each community, or pair of them, counts alike whatever its size."""
    if pairs.is_empty():
        return None
    groups = pairs.group_by("place", "other_place", maintain_order=True).agg(measure)
    return float(groups[measure].list.mean().to_numpy().mean())


def divergences(folder: Path, vocabulary: int) -> dict[str, float | None] | None:
    """The summary's `divergence`, or None where the test's topics have no `class` label."""
    try:
        return divergence_metrics(RunFolder(folder), "test", vocabulary).row(0, named=True)
    except Absent:
        return None


def traveller_closeness(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """From what a traveller says in each `community` to the locals of each `other_community`."""
    pairs = divergence_matrix(run, evaluation).filter("traveller", ~pl.col("other_traveller"))
    if pairs.is_empty():
        raise Absent(f"{run.folder} has no traveller, or no local speaker to compare it with.")
    groups = pairs.group_by("speaker", "community", "other_community", maintain_order=True)
    return groups.agg(*MEASURES).with_columns(
        pl.col(MEASURES).list.mean(), local=pl.col("community") == pl.col("other_community")
    )


def class_success(run: RunFolder, evaluation: str = "test") -> pl.DataFrame:
    """Each agent's success with each class of topic, as speaker and as listener."""
    games = _evaluated(run, evaluation).select("class", "speaker", "listener", won=WON)
    return _by_agent(run, tally([_sides(games)]), [])


def class_curves(run: RunFolder, window: int | str | None = None) -> pl.DataFrame:
    """The same during training, in windows that end at `game`. Lost games are left out."""
    log, classes = LogReader(run.folder), _classes(run)
    log.require_whole("Success by agent and class")
    if not log.end:
        raise Absent(f"{run.folder} has no training games.")
    width = -(-log.end // CURVE_POINTS) if window is None else run.count(window, "window")
    end = ((pl.col("game") // width + 1) * width).clip(upper_bound=log.end)
    chunks = (
        games.filter(pl.col("outcome") != "lost")
        .join(classes, on=["world", "topic"])
        .select(end, "class", "speaker", "listener", won=WON)
        for games in log.chunks(["game", "speaker", "listener", "world", "topic", "outcome"])
    )
    return _by_agent(run, tally(map(_sides, chunks)), ["game"])


def _sides(games: pl.DataFrame) -> pl.DataFrame:
    sides = ["speaker", "listener"]
    others = games.drop(sides).columns
    return games.unpivot(sides, index=others, variable_name="side", value_name="agent")


def _by_agent(run: RunFolder, counts: pl.DataFrame, index: list[str]) -> pl.DataFrame:
    keys, uses = [*index, "agent", "side", "class"], pl.col("uses")
    table = counts.group_by(keys).agg(
        games=uses.sum(), success=(uses * pl.col("won")).sum() / uses.sum()
    )
    return run.labelled(table.sort(keys), "agent")
