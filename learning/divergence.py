"""How far apart speakers' languages are, as distributions over classes and words (Verma 2020)."""

from math import comb, isqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

METRICS = ("intra_local", "inter_local", "intra_travel", "inter_travel")
MEASURES = ("divergence", "jensen_shannon")
TERMS = 100
"""Of the series for the logarithm. Shares far below one in this many all count alike."""
DEPTHS = 9, 11, 14, 18, 22, 28, 35, 44, 55, 69, 85, TERMS
"""A sample is read to the last of these terms that it is longer than."""
MAX_SAID_ONCE = 0.25
"""Samples of up to `TERMS` utterances are too short if more than this share is never repeated."""
CHUNK = 10_000
MAX_COMMUNITIES = 20
MAX_LANGUAGES = 200
"""Of each kind, when pairs are compared. Larger populations are thinned evenly."""
MAX_COMPARED = 10**7
"""Pairs of languages, times the combinations of a class and a word."""
LANGUAGE = ["speaker", "traveller", "place"]
Floats = NDArray[np.float64]


def utterances(games: pl.DataFrame) -> pl.DataFrame:
    """What locals said at home and travellers anywhere, of topics that have a `class` label."""
    if "label:class" not in games.columns:
        return games.clear()
    return (
        games.rename({"label:class": "class"})
        .drop_nulls(["word", "class"])
        .with_columns(traveller=pl.col("role") == "traveller")
        .filter(pl.col("traveller") | pl.col("place").eq_missing(pl.col("home")))
        .with_columns(pl.col("place").fill_null(-1))
    )


def compare(counts: Floats) -> tuple[Floats, Floats]:
    """Between each two rows of counts: the paper's equation 1 in nats, and Jensen-Shannon in bits.

    They are NaN where the counts cannot tell. An estimate near 0 may be negative, so that a mean
    of them has no bias. Clip that mean.
    """
    totals, once = counts.sum(1), (counts == 1).sum(1)
    depth = np.append(0, DEPTHS)[np.searchsorted(DEPTHS, totals)]
    found = np.full((2, len(counts), len(counts)), np.nan)
    for each in np.unique(depth[depth > 0]).tolist():
        rows = np.flatnonzero(depth >= each)
        found[:, rows[:, None], rows] = estimates(counts[rows], each)
    # Judged over all short samples together: choosing each by its own luck would bias the rest.
    short = (depth > 0) & (depth < TERMS)
    if once[short].sum() > MAX_SAID_ONCE * totals[short].sum():
        found[0, short], found[0, :, short] = np.nan, np.nan
    found[:, np.eye(len(counts), dtype=bool)] = 0
    return found[0], found[1]


def estimates(counts: Floats, depth: int) -> Floats:
    """Both divergences between each two rows, each of which counts more than `depth` utterances.

    -log p is the sum of (1 - p)^j / j. Stopping at `TERMS` keeps it finite for an unused word, and
    makes each term the chance that j utterances all miss what another one said. Counting such
    misses has no bias, so two samples of one language average 0. Terms past `depth` repeat it.
    """
    weights = np.append(0, 1 / np.arange(1, depth + 1))
    weights[-1] += (1 / np.arange(depth + 1, TERMS + 1)).sum()
    # From an even mixture, i of i + k utterances are one language's with a binomial chance.
    terms = range(depth + 1)
    mixed = np.zeros((depth + 1, depth + 1))
    for j in terms:
        for i in terms[: j + 1]:
            mixed[i, j - i] = weights[j] * comb(j, i) / 2**j

    totals, languages = counts.sum(1)[:, None, None], len(counts)
    # Mean surprise at what the row says: under its own language, and under half of it.
    own, halved = np.zeros((2, languages, 1))
    # The same under the column's language, and under the mixture of the two.
    other, mixture = np.zeros((2, languages, languages))
    for part in np.array_split(counts[..., None], 1 + counts.size // CHUNK, axis=1):
        said = part / totals
        missed = _misses(part, totals, depth)
        said_and_missed = said * _misses(part - 1, totals - 1, depth)
        own[:, 0] += said_and_missed.sum(1) @ weights
        halved[:, 0] += said_and_missed.sum(1) @ mixed.sum(1)
        other += said[..., 0] @ (missed @ weights).T
        mixture += np.tensordot(said_and_missed @ mixed, missed, ((1, 2), (1, 2)))
    divergence, shannon, disjoint = (
        each - own + (each - own).T for each in (other, mixture, halved)
    )
    # Languages with nothing in common are 1 bit apart, also where the series falls short.
    return np.array([divergence, shannon / np.where(disjoint > 1e-9, disjoint, np.nan)])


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
    pairs = kept.select(keys).join(
        kept.select(pl.col(keys).name.prefix("other_")), how="cross", maintain_order="left_right"
    )
    measured = zip(MEASURES, compare(counts), strict=True)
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
