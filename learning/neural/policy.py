"""From scores to actions: a listener's pointing, or a speaker's tokens one after another."""

from collections.abc import Callable
from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.neural.messages import END
from sim.core.arrays import Floats32
from sim.core.compiling import loop

GREEDY = -1.0
"""In place of a draw: take the most probable option at each choice."""


class Choosing(NamedTuple):
    """An action for each row, as far as it has been chosen."""

    options: NDArray[np.int32]
    """How many there are to choose from. 0 once a message has ended."""
    draw: NDArray[np.float64]
    probability: NDArray[np.float64]


def choose(
    scores: Callable[[NDArray[np.int32]], Floats32],
    options: NDArray[np.int32],
    draws: NDArray[np.float64],
    length: int,
    end_token: bool,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Make `length` choices for each row. Return them, and the probability of all together."""
    made = np.zeros((len(draws), length), np.int32)
    choosing = Choosing(options.copy(), draws.copy(), np.ones(len(draws)))
    for position in range(length):
        found = scores(made[:, :position])
        _choose(found, choosing, made[:, position], np.empty(len(found)))
        if end_token:
            choosing.options[made[:, position] == END] = 0
    return made, choosing.probability


@loop(strided=True)
def _choose(
    scores: Floats32, choosing: Choosing, made: NDArray[np.int32], odds: NDArray[np.float64]
) -> None:
    """Sample by inverse CDF. Where the draw fell within the chosen option is the next draw."""
    for row, options in enumerate(choosing.options):
        if not options:
            continue
        best, total = 0, 0.0
        for option in range(options):
            best = option if scores[option, row] > scores[best, row] else best
        for option in range(options):
            odds[option] = exp(np.float64(scores[option, row]) - scores[best, row])
            total += odds[option]
        if choosing.draw[row] != GREEDY:
            left = choosing.draw[row] * total
            for option in range(options):
                if left < odds[option]:
                    best, choosing.draw[row] = option, left / odds[option]
                    break
                left -= odds[option]
        made[row] = best
        choosing.probability[row] *= odds[best] / total
