"""How far apart speakers' languages are, in the words that they use for each class (Verma 2020)."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb, isqrt

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import LABELS, RunFolder
from sim.core.arrays import Floats

METRICS = ("intra_local", "inter_local", "intra_travel", "inter_travel")
MEASURES = ("divergence", "jensen_shannon")
TERMS = 20
"""Of the series for the logarithm. Shares of a class far below one in this many all count alike."""
UNRELATED = 2 * sum(1 / term for term in range(1, TERMS + 1))
"""The divergence of two languages with one word for each class, and never the same one."""
DEPTHS = 1, 2, 3, 4, 5, 6, 9, 13, TERMS
"""A class's utterances are read to the last of these terms that they outnumber."""
MIN_UTTERANCES = 8
"""That two languages must each have in the same classes."""
MAX_UNREPEATED = 0.25
"""The divergence is unknown if more of the speech than this is too rare for the series to weigh."""
CHUNK = 10_000
MAX_COMMUNITIES = 20
MAX_LANGUAGES = 200
"""Of each kind, when pairs are compared. Larger populations are thinned evenly."""
MAX_COMPARED = 10**7
"""Pairs of languages, times the combinations of a class and a word."""
LANGUAGE = ["speaker", "traveller", "place"]


def labelled_games(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The games with the speaker's `role` and `home` (a place), and the topic's `label:*`."""
    numbers = {name: place for place, name in run.places().items()}
    home = pl.col("community").replace_strict(numbers, default=None, return_dtype=pl.Int32)
    speakers = run.agents().select("role", speaker="agent", home=home)
    games = run.evaluation_games(evaluation).join(speakers, on="speaker", maintain_order="left")
    worlds = games["world"].drop_nulls().unique().sort()
    labels = run.entities(worlds).select("world", "topic", LABELS)
    return games.join(labels, on=["world", "topic"], how="left", maintain_order="left")


def of_languages(games: pl.DataFrame) -> pl.DataFrame:
    """What locals said at home and travellers anywhere. Without communities, `place` is -1."""
    spoken = games.drop_nulls("word").with_columns(traveller=pl.col("role") == "traveller")
    spoken = spoken.filter(pl.col("traveller") | pl.col("place").eq_missing(pl.col("home")))
    return spoken.with_columns(pl.col("place").fill_null(-1))


def compare(*classes: Floats) -> tuple[Floats, Floats]:
    """Between each two languages: the paper's equation 1 in nats, and Jensen-Shannon in bits.

    Each class has counts by language and word. Classes are compared one by one, and weigh by their
    utterances, so that neither their number nor how often each came up moves the result.

    Results are NaN where the counts cannot tell. An estimate near 0 may be negative, so that a
    mean of them has no bias. Clip that mean.
    """
    languages = len(classes[0])
    sums = np.zeros((4, languages, languages))
    weight, shared, shallow = np.zeros((3, languages, languages))
    for counts in classes:
        totals = counts.sum(1)
        rows = np.flatnonzero(totals > 1)
        if len(rows) < 2:
            continue
        counts, totals, pairs = counts[rows], totals[rows], np.ix_(rows, rows)
        depth = np.append(0, DEPTHS)[np.searchsorted(DEPTHS, totals)]
        found = np.empty((4, len(rows), len(rows)))
        for each in np.unique(depth).tolist():
            deep = np.flatnonzero(depth >= each)
            found[:, deep[:, None], deep] = estimates(counts[deep], each)
        both = totals[:, None] + totals
        sums[:, rows[:, None], rows] += both * found
        weight[pairs] += both
        shared[pairs] += np.minimum.outer(totals, totals)
        shallow[pairs] += np.minimum.outer(depth, depth) < TERMS
    enough = shared >= MIN_UTTERANCES
    divergence, shannon, disjoint, unrepeated = sums / np.where(enough, weight, np.nan)
    # Short samples are judged together: choosing each by its own luck would bias the rest.
    if (short := enough & (shallow > 0)).any():
        unrepeated[short] = unrepeated[short].mean()
    divergence[unrepeated > MAX_UNREPEATED] = np.nan
    # Languages with nothing in common are 1 bit apart, also where the series falls short.
    shannon /= np.where(disjoint > 1e-9, disjoint, np.nan)
    np.fill_diagonal(divergence, 0)
    np.fill_diagonal(shannon, 0)
    return divergence, shannon


@cache
def _series(depth: int) -> tuple[Floats, Floats]:
    """The weight of each term, and the same by how many utterances each of two languages gave."""
    weights = np.append(0, 1 / np.arange(1, depth + 1))
    weights[-1] += (1 / np.arange(depth + 1, TERMS + 1)).sum()
    # From an even mixture, i of i + k utterances are one language's with a binomial chance.
    mixed = np.zeros((depth + 1, depth + 1))
    for i, j in combinations_with_replacement(range(depth + 1), 2):
        mixed[i, j - i] = weights[j] * comb(j, i) / 2**j
    return weights, mixed


def estimates(counts: Floats, depth: int) -> Floats:
    """Four matrices for one class, between rows that each count more than `depth` utterances.

    They are the divergence, Jensen-Shannon, what that would be with no word in common, and the
    chance that `depth` utterances miss what the same language says in another.

    -log p is the sum of (1 - p)^j / j. Stopping at `TERMS` keeps it finite for an unused word, and
    makes each term the chance that j utterances all miss what another one said. Counting such
    misses has no bias, so two samples of one language average 0. Terms past `depth` repeat it.
    """
    weights, mixed = _series(depth)
    totals, languages = counts.sum(1)[:, None, None], len(counts)
    # Mean surprise at what the row says: under its own language, and under half of it.
    own, halved, unrepeated = np.zeros((3, languages, 1))
    # The same under the column's language, and under the mixture of the two.
    other, mixture = np.zeros((2, languages, languages))
    for part in np.array_split(counts[..., None], 1 + counts.size // CHUNK, axis=1):
        said = part / totals
        missed = _misses(part, totals, depth)
        said_and_missed = said * _misses(part - 1, totals - 1, depth)
        own[:, 0] += said_and_missed.sum(1) @ weights
        halved[:, 0] += said_and_missed.sum(1) @ mixed.sum(1)
        unrepeated[:, 0] += said_and_missed[..., -1].sum(1)
        other += said[..., 0] @ (missed @ weights).T
        mixture += np.tensordot(said_and_missed @ mixed, missed, ((1, 2), (1, 2)))
    sides = other - own, mixture - own, halved - own, unrepeated / 2
    return np.array([each + each.T for each in sides])


def _misses(counts: Floats, totals: Floats, depth: int) -> Floats:
    """The chance that 0, 1, ... `depth` utterances, drawn without replacement, miss each cell."""
    drawn = np.arange(depth)
    each = np.maximum(totals - np.maximum(counts, 0) - drawn, 0) / (totals - drawn)
    return np.concatenate([np.ones_like(counts), each.cumprod(-1)], axis=-1)


def language_pairs(speech: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Compare every ordered pair of languages. The second's columns are named `other_*`.

    A language is all the rows of `speech` that agree on the columns `keys`.
    """
    used = speech.select("class", "word").unique().sort("class", "word").with_row_index("column")
    most = min(MAX_LANGUAGES, isqrt(MAX_COMPARED // max(used.height, 1)))
    kept = _thinned(speech.select(keys).unique().sort(keys), most).with_row_index("row")
    spoken = speech.join(kept, on=keys).join(used, on=["class", "word"])
    counts = np.zeros((kept.height, used.height))
    np.add.at(counts, (spoken["row"].to_numpy(), spoken["column"].to_numpy()), 1)
    others = kept.select(pl.col(keys).name.prefix("other_"))
    pairs = kept.select(keys).join(others, how="cross", maintain_order="left_right")
    classes = np.split(counts, used["class"].is_first_distinct().arg_true().to_numpy()[1:], axis=1)
    measured = zip(MEASURES, compare(*classes), strict=True)
    return pairs.with_columns(
        pl.Series(name, matrix.ravel(), nan_to_null=True) for name, matrix in measured
    )


def _thinned(found: pl.DataFrame, most: int) -> pl.DataFrame:
    if found.height <= most:
        return found
    places = found["place"].unique().sort()
    places = places.gather_every(-(-len(places) // MAX_COMMUNITIES))
    each = max(most // len(places), 2)
    spaced = pl.int_range(pl.len()) * each % pl.len() < each
    return found.filter(pl.col("place").is_in(places.implode()), spaced.over("place", "traveller"))


def paper_divergences(speech: pl.DataFrame) -> pl.DataFrame:
    """One row: the paper's four divergences, and each again as Jensen-Shannon (`*_js`)."""
    pairs = language_pairs(speech, LANGUAGE)
    local = pairs.filter(~pl.col("traveller"), ~pl.col("other_traveller"))
    travel = pairs.filter("traveller", "other_traveller")
    together = pl.col("place") == pl.col("other_place")
    itself = pl.col("speaker") == pl.col("other_speaker")
    intra_travel = travel.filter(together, ~itself)
    if travel["speaker"].n_unique() == 1:
        # A lone traveller has no fellow, so its speech is compared between listeners.
        heard = language_pairs(speech.filter("traveller"), [*LANGUAGE, "listener"])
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
    if (pairs := pairs.drop_nulls(measure)).is_empty():
        return None
    groups = pairs.group_by("place", "other_place", maintain_order=True).agg(measure)
    mean = groups[measure].list.mean().to_numpy().mean()
    return float(np.clip(mean, 0, 1 if measure == "jensen_shannon" else None))


def divergence_summary(games: pl.DataFrame | None) -> dict[str, float | None] | None:
    """The paper's divergences in a test's labelled games, or None without classes and words."""
    if games is None or "label:class" not in games.columns:
        return None
    speech = of_languages(games.drop_nulls("label:class")).rename({"label:class": "class"})
    return paper_divergences(speech).row(0, named=True) if speech.height else None
