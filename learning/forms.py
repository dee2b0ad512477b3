"""Pronounceable spellings for word numbers."""

import numpy as np
from numpy.typing import NDArray

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvwxz" for vowel in "aeiou"]
SHORTEST = 3
# Shares no factor with the number of syllables, so that multiplying by it permutes the words of
# each length. Words coined one after another then look nothing alike.
STRIDE = 2_654_435_761


def pronounce(words: NDArray[np.int32]) -> list[str]:
    """Give each word number a form of its own, such as "zapose"."""
    return [_spell(word) for word in words.tolist()]


def _spell(word: int) -> str:
    base, length = len(SYLLABLES), SHORTEST
    while word >= base**length:
        word -= base**length
        length += 1
    code = (word + 1) * STRIDE % base**length
    return "".join(SYLLABLES[code // base**place % base] for place in range(length))
