"""Pronounceable spellings for word numbers."""

import numpy as np
from numpy.typing import NDArray

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvwxz" for vowel in "aeiou"]
SHORTEST, LONGEST = 3, 5
"""In syllables. The longest are enough for every int32."""
# Shares no factor with the number of syllables, so that multiplying by it permutes the words of
# each length. Words coined one after another then look nothing alike.
STRIDE = 2_654_435_761


def pronounce(words: NDArray[np.int32]) -> list[str]:
    """Give each word number a form of its own, such as "zapose"."""
    base, lengths = len(SYLLABLES), np.arange(SHORTEST, LONGEST + 1)
    firsts = np.cumsum(base**lengths) - base**lengths
    longer = np.searchsorted(firsts, words, side="right") - 1
    codes = (words - firsts[longer] + 1) * STRIDE % base ** lengths[longer]
    places = np.arange(LONGEST)
    syllables = np.array(SYLLABLES)[codes[:, None] // base**places % base]
    syllables[places >= lengths[longer, None]] = ""
    forms: list[str] = syllables.view(f"U{2 * LONGEST}").ravel().tolist()
    return forms
