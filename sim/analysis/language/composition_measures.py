"""How compositional one language is, as EGG measures it (Chaabouni et al. 2020).

A language is two arrays with a row per object: the codes of its attributes, and its message.
A measure is None where it is undefined, as for a language of one message.
"""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.integer]
PADDING = -1
"""What follows the end of a message that is shorter than others."""
MAX_OBJECTS = 1000
"""Topographic similarity compares the pairs in a sample of this many objects."""
SHUFFLED_OBJECTS = 2000
"""A chance level takes as many shuffles as make about this many objects, and at least three."""


def edit_distances(messages: Codes) -> NDArray[np.float64]:
    """Levenshtein's distance over the mean length of the two, for each pair in `pdist` order."""
    first, second = np.triu_indices(len(messages), 1)
    lengths, width = (messages != PADDING).sum(1), messages.shape[1]
    ours, theirs = messages.T.take(first, axis=1), messages.T.take(second, axis=1)
    # One row of the usual table, for all pairs at once. A message that has ended keeps its row.
    row = np.arange(width + 1, dtype=np.int8)[:, None].repeat(len(first), axis=1)
    for position, tokens in enumerate(ours):
        below = np.empty_like(row)
        below[0], below[1:] = position + 1, np.minimum(row[1:] + 1, row[:-1] + (tokens != theirs))
        for column in range(width):
            np.minimum(below[column + 1], below[column] + 1, out=below[column + 1])
        row = np.where(tokens == PADDING, row, below)
    distance = row[lengths[second], np.arange(len(first))]
    return np.asarray(distance / np.maximum((lengths[first] + lengths[second]) / 2, 0.5), float)


def topsim(meanings: Codes, messages: Codes) -> float | None:
    """Spearman's correlation between objects' Hamming distances and messages' edit distances."""
    from scipy.spatial.distance import pdist
    from scipy.stats import spearmanr

    if len(meanings) < 3:
        return None
    kept = np.sort(np.random.default_rng(0).permutation(len(meanings))[:MAX_OBJECTS])
    distances = pdist(meanings[kept], "hamming"), edit_distances(messages[kept])
    return float(spearmanr(*distances).statistic) if all(map(np.ptp, distances)) else None


def posdis(meanings: Codes, messages: Codes, shuffles: int = 0) -> float | None:
    """Positional disentanglement: how far each position tells of one attribute alone.

    With `shuffles`, its mean when the messages are dealt out to the objects at random that often.
    """
    return _gap(meanings, messages, shuffles)


def bosdis(meanings: Codes, messages: Codes, shuffles: int = 0) -> float | None:
    """Bag-of-symbols disentanglement: the same for the number of times that each token occurs."""
    tokens = np.unique(messages[messages != PADDING])
    return _gap(meanings, (messages[:, :, None] == tokens).sum(1), shuffles)


def with_levels(meanings: Codes, messages: Codes) -> dict[str, float | None]:
    """The three measures, each with what it would be by `chance` on these same objects.

    Few objects also hold a compositional language down. `*_perfect` is the score of one that has
    a position for each attribute and a token for each value. Its topsim is always 1.
    """
    scores = {"topsim": topsim(meanings, messages)}
    # Over all ways to deal out the messages, the correlation averages exactly 0.
    scores["topsim_chance"] = None if scores["topsim"] is None else 0.0
    spelt_out = meanings + (meanings.max() + 1) * np.arange(meanings.shape[1])
    shuffles = int(np.clip(SHUFFLED_OBJECTS // len(meanings), 3, 200))
    for name, measure in (("posdis", posdis), ("bosdis", bosdis)):
        scores[name] = measure(meanings, messages)
        scores[f"{name}_chance"] = measure(meanings, messages, shuffles)
        scores[f"{name}_perfect"] = measure(meanings, spelt_out)
    return scores


def _gap(meanings: Codes, symbols: Codes, shuffles: int) -> float | None:
    """Over the columns that vary: the lead of the attribute that a column tells most about.

    That is the largest mutual information less the second largest, over the column's entropy.
    """
    columns = symbols.T[np.ptp(symbols, axis=0) > 0].astype(np.int64) - PADDING
    if meanings.shape[1] < 2 or not len(columns):
        return None
    order = np.tile(np.arange(len(meanings)), (max(shuffles, 1), 1))
    if shuffles:
        order = np.random.default_rng(0).permuted(order, axis=1)
    attributes = meanings.T[:, order].astype(np.int64)
    known, gaps = _entropy(attributes), []
    for column, entropy in zip(columns, _entropy(columns), strict=True):
        joint = _entropy(column + (column.max() + 1) * attributes)
        second, first = np.sort(known - joint, axis=0)[-2:]
        gaps.append((first - second) / entropy)
    return min(float(np.mean(gaps)), 1.0)


def _entropy(codes: Codes) -> NDArray[np.float64]:
    """In bits, along the last axis."""
    ordered, count = np.sort(codes), codes.shape[-1]
    starts = np.flatnonzero(np.diff(ordered, prepend=ordered[..., :1] - 1))
    shares = np.diff(starts, append=codes.size) / count
    bits = np.bincount(starts // count, -shares * np.log2(shares))
    return np.asarray(bits, np.float64).reshape(codes.shape[:-1])
