"""From scores to actions. A message's tokens are the digits of its word, in base `vocabulary`."""

from math import exp

import numpy as np

from sim.core.arrays import Floats, Floats32, Ids
from sim.core.compiling import loop

END = 0
"""The token that ends a message, if messages may end early. It also pads what follows."""
GREEDY = -1.0
"""In place of a draw: take the most probable option at each choice."""
ABSENT = np.float32(-1e9)
"""The score of padding. It is finite, so that probability times log-probability is 0."""


def to_tokens(words: Ids, vocabulary: int, length: int) -> Ids:
    """Return the tokens of each word, shape (words, length)."""
    if length == 1:
        return np.ascontiguousarray(words[:, None], np.int32)
    powers = vocabulary ** np.arange(length - 1, -1, -1, dtype=np.int32)
    return (words[:, None] // powers % vocabulary).astype(np.int32, copy=False)


def to_words(tokens: Ids, vocabulary: int) -> Ids:
    """Return the word that each row of tokens spells."""
    words = tokens[:, 0]
    for token in tokens.T[1:]:
        words = words * vocabulary + token
    return words


@loop(strided=True)
def choose(
    scores: Floats32, options: Ids, draws: Floats, made: Ids, probability: Floats, odds: Floats
) -> None:
    """Make each row's next choice among its `options`, if any, and multiply its probability in.

    It samples by inverse CDF. Where the draw fell within the chosen option is the next draw.
    """
    for row, count in enumerate(options):
        if not count:
            continue
        best, total = 0, 0.0
        for option in range(count):
            best = option if scores[option, row] > scores[best, row] else best
        for option in range(count):
            odds[option] = exp(np.float64(scores[option, row]) - scores[best, row])
            total += odds[option]
        if draws[row] != GREEDY:
            left = draws[row] * total
            for option in range(count):
                if left < odds[option]:
                    best, draws[row] = option, left / odds[option]
                    break
                left -= odds[option]
        made[row] = best
        probability[row] *= odds[best] / total
