"""Messages as word numbers: the tokens are the digits of the word, in base `vocabulary`."""

import numpy as np
from numpy.typing import NDArray

END = 0
"""The token that ends a message, if messages may end early. It also pads what follows."""
MAX_WORDS = 2**31


def to_tokens(words: NDArray[np.int32], vocabulary: int, length: int) -> NDArray[np.int32]:
    """Return the tokens of each word, shape (words, length)."""
    if length == 1:
        return np.ascontiguousarray(words[:, None], np.int32)
    powers = vocabulary ** np.arange(length - 1, -1, -1, dtype=np.int32)
    return (words[:, None] // powers % vocabulary).astype(np.int32, copy=False)


def to_words(tokens: NDArray[np.int32], vocabulary: int) -> NDArray[np.int32]:
    """Return the word that each row of tokens spells."""
    words = tokens[:, 0]
    for token in tokens.T[1:]:
        words = words * vocabulary + token
    return words


def chosen(tokens: NDArray[np.int32], end_token: bool) -> NDArray[np.bool_]:
    """Say which tokens the speaker chose: all but the padding after an end token."""
    mask = np.ones(tokens.shape, np.bool_)
    if end_token:
        mask[:, 1:] = tokens[:, :-1] != END
    return mask
