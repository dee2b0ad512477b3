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


def posdis(meanings: Codes, messages: Codes) -> float | None:
    """Positional disentanglement: how far each position tells of one attribute alone."""
    return _gap(meanings, messages)


def bosdis(meanings: Codes, messages: Codes) -> float | None:
    """Bag-of-symbols disentanglement: the same for the number of times that each token occurs."""
    tokens = np.unique(messages[messages != PADDING])
    return _gap(meanings, (messages[:, :, None] == tokens).sum(1))


def _gap(meanings: Codes, symbols: Codes) -> float | None:
    """Over the columns that vary: the lead of the attribute that a column tells most about.

    That is the largest mutual information less the second largest, over the column's entropy.
    """
    if meanings.shape[1] < 2:
        return None
    gaps, known = [], [_entropy(attribute) for attribute in meanings.T]
    for column in symbols.T.astype(np.int64) - PADDING:
        if entropy := _entropy(column):
            joint = [_entropy(column + (column.max() + 1) * attribute) for attribute in meanings.T]
            second, first = np.sort(np.subtract(known, joint))[-2:]
            gaps.append((first - second) / entropy)
    return min(float(np.mean(gaps)), 1.0) if gaps else None


def _entropy(codes: Codes) -> float:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-(shares * np.log2(shares)).sum())
