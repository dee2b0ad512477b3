"""A `Vocabulary` as compiled steps see it. Its methods are compiled as they are written."""

from typing import Any

import numpy as np
from numba import types

from learning.jit.addresses import (
    AddressType,
    address_of,
    array_at,
    attach,
    known_as,
    overload_attribute,
    peek_fixed,
    register,
    start_of,
)
from learning.jit.list_methods import ListsHeader, ListsType
from learning.vocabulary import CONSENSUS, Vocabulary
from sim.core.numba_internals import WITH_RUNTIME

HELD, COUNTS, TALLY, NEXT_WORD = range(4)
"""The addresses in a header."""
NUMBERS, WORDS = types.int64[::1], types.Array(types.int32, 1, "C", readonly=True)
LISTS = ListsType(types.int32)
INLINED: dict[str, Any] = {"forceinline": True, **WITH_RUNTIME}


class VocabularyType(AddressType):
    """The type of a `Vocabulary`."""


register(VocabularyType)


class VocabularyHeader:
    """Shows a `Vocabulary` to compiled code, at an `address` of type `kind`."""

    kind = VocabularyType("Vocabulary")

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._lists = ListsHeader(vocabulary._held), ListsHeader(vocabulary._counts)
        arrays = map(address_of, (np.asarray(vocabulary._tally), vocabulary.next_word))
        self._words = np.array([*(header.address for header in self._lists), *arrays], np.int64)
        self.address = address_of(self._words)

    def refresh(self) -> None:
        """Catch up with what Python has done to the vocabulary."""
        for header in self._lists:
            header.refresh()


def _words(self: Any, agent: int) -> Any:
    held = self._held[agent]._view()
    return array_at(start_of(held), held.shape, WORDS)


ATTRIBUTES = {
    "_held": lambda self: known_as(peek_fixed(self, HELD), LISTS),
    "_counts": lambda self: known_as(peek_fixed(self, COUNTS), LISTS),
    "_tally": lambda self: array_at(peek_fixed(self, TALLY), (CONSENSUS + 1,), NUMBERS),
    "next_word": lambda self: array_at(peek_fixed(self, NEXT_WORD), (1,), NUMBERS),
    **{name: vars(Vocabulary)[name].fget for name in ("total", "distinct", "agreed")},
}
METHODS = {
    "words": _words,
    "holds": lambda self, agent, word: word in self._held[agent],
    **{name: vars(Vocabulary)[name] for name in ("coin", "add", "note_game", "_note_consensus")},
}
for _name, _function in ATTRIBUTES.items():
    attach(VocabularyType, _name, _function, overload_attribute, **INLINED)
for _name, _function in METHODS.items():
    attach(VocabularyType, _name, _function, **INLINED)
