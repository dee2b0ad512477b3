"""Named tuples of arrays that compiled code gets as one address.

numba would pass every part of every array on every call. For a large state that takes longer than
a step of a game, and makes far more code to compile.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numba import types

from learning.jit.addresses import address_of, overload_method, register
from learning.jit.fields import FieldsType, array_kind, array_words
from sim.core.numba_internals import inner_options


class RecordType(FieldsType):
    """The type of a `Record`, whose fields compiled code reads as attributes."""


register(RecordType)


class Record:
    """Shows a named tuple of arrays, None and such tuples at an `address` of type `kind`."""

    kind: RecordType
    address: int

    def __init__(self, value: Any) -> None:
        self.value = value
        self.parts: dict[str, Record] = {}
        kinds, words = {}, []
        for name, field in value._asdict().items():
            if field is None:
                kinds[name] = types.none
            elif isinstance(field, tuple):
                self.parts[name] = part = Record(field)
                kinds[name] = part.kind
                words.append(part.address)
            else:
                kinds[name] = array_kind(field)
                words += array_words(field)
        self.kind, self._words = RecordType("record", kinds), np.array(words, np.int64)
        self.address = address_of(self._words)


def add_methods(*functions: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call `record.function(...)`, with the record as the first argument."""
    for function in functions:
        own = inner_options(function) | options
        overload_method(RecordType, function.__name__, jit_options=own)(_giving(function))


def _giving(function: Callable[..., Any]) -> Callable[..., Any]:
    """numba reads the method's parameters from what this returns."""
    return wraps(function, updated=())(lambda *kinds: function)
