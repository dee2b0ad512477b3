"""Passing a tuple of arrays to compiled code as one address.

numba unpacks every array of every argument on every call, which for a learner's state takes
longer than a step of a game. A pinned value is unpacked once.
"""

from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from learning.jit.addresses import WORD_BYTES, AddressType, address_of, register
from sim.core.compiling import entry

MAX_PINNED_BYTES = 4096


class _PinnedType(AddressType):
    def __init__(self, held: Any) -> None:
        super().__init__(f"Pinned({held})")
        self.held = held


register(_PinnedType)


def opened(kind: Any) -> Any:
    """Return the type of `at(address)`, given that of the address."""
    return kind.held if isinstance(kind, _PinnedType) else kind


def _pointer(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    held = context.get_value_type(kind.held)
    assert context.get_abi_sizeof(held) <= MAX_PINNED_BYTES
    return builder.inttoptr(address, held.as_pointer())


def _read(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(address, _PinnedType):
            return values[0]
        return builder.load(_pointer(context, builder, address, values[0]))

    return opened(address)(address), lower


def _write(_: Any, address: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _pointer(context, builder, address, values[0]))

    return types.void(address, value), lower


at, _put = intrinsic(_read), intrinsic(_write)
"""In compiled code, `at(address)` is the pinned value. Any other kind of address stays as it is."""


def _pin(address: int, value: Any) -> None:
    _put(address, value)


class Pinned:
    """Holds one value at a time, all of the first one's type, at an `address` of type `kind`."""

    def __init__(self, value: Any) -> None:
        self._unpacked = np.zeros(MAX_PINNED_BYTES // WORD_BYTES, np.int64)
        self.address = address_of(self._unpacked)
        self.kind = _PinnedType(typeof(value))
        self._pin = entry(_pin, self.kind, self.kind.held)
        self.hold(value)

    def hold(self, value: Any) -> None:
        """Put this value at the address, and keep its arrays alive."""
        self._pin(self.address, value)
        self._value = value

    def release(self) -> None:
        """Let the arrays go. The address must not be used until the next `hold`."""
        del self._value
