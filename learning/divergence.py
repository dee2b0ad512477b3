"""How far apart speakers' languages are, as distributions over classes and words (Verma 2020)."""

from math import isqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

METRICS = ("intra_local", "inter_local", "intra_travel", "inter_travel")
MEASURES = ("divergence", "jensen_shannon")
SMOOTHING = 1
"""Added to the count of every class and word, since an unused word makes KL infinite."""
MAX_COMMUNITIES = 20
MAX_LANGUAGES = 200
"""Of each kind, when pairs are compared. Larger populations are thinned evenly."""
MAX_TERMS = 10**7
LANGUAGE = ["speaker", "traveller", "place"]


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


def language_pairs(speech: pl.DataFrame, keys: list[str], vocabulary: int | None) -> pl.DataFrame:
    """Compare every ordered pair of languages. The second's columns are named `other_*`.

    A language is all the rows of `speech` that agree on the columns `keys`.
    """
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


def paper_divergences(speech: pl.DataFrame, vocabulary: int | None) -> pl.DataFrame:
    """One row: the paper's four divergences, and each again as Jensen-Shannon (`*_js`)."""
    pairs = language_pairs(speech, LANGUAGE, vocabulary)
    local = pairs.filter(~pl.col("traveller"), ~pl.col("other_traveller"))
    travel = pairs.filter("traveller", "other_traveller")
    together = pl.col("place") == pl.col("other_place")
    itself = pl.col("speaker") == pl.col("other_speaker")
    intra_travel = travel.filter(together, ~itself)
    if travel["speaker"].n_unique() == 1:
        # A lone traveller has no fellow, so its speech is compared between listeners.
        heard = language_pairs(speech.filter("traveller"), [*LANGUAGE, "listener"], vocabulary)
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
