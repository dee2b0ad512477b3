"""Passing a tuple of arrays to compiled code as one address.

numba unpacks every array of every argument on every call, which for a learner's state takes
longer than a step of a game. A pinned value is unpacked once.
"""

from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from learning.jit.compilation import entry

MAX_PINNED_BYTES = 4096


class _AddressType(types.Type):  # type: ignore[misc]
    def __init__(self, held: Any) -> None:
        super().__init__(f"Address({held})")
        self.held = held


register_model(_AddressType)(models.OpaqueModel)


def _unbox(kind: Any, number: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(number))


unbox(_AddressType)(_unbox)


def _pointer(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    held = context.get_value_type(kind.held)
    assert context.get_abi_sizeof(held) <= MAX_PINNED_BYTES
    return builder.bitcast(address, held.as_pointer())


def _read(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, address, values[0]))

    return address.held(address), lower


def _write(_: Any, address: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], _pointer(context, builder, address, values[0]))

    return types.void(address, value), lower


at, _put = intrinsic(_read), intrinsic(_write)
"""In compiled code, `at(address)` is the pinned value."""


def _pin(address: int, value: Any) -> None:
    _put(address, value)


class Pinned:
    """Holds one value at a time, all of the first one's type, at an `address` of type `kind`."""

    def __init__(self, value: Any) -> None:
        self._unpacked = np.zeros(MAX_PINNED_BYTES // 8, np.int64)
        self.address: int = self._unpacked.ctypes.data
        self.kind = _AddressType(typeof(value))
        self._pin = entry(_pin, self.kind, self.kind.held)
        self.hold(value)

    def hold(self, value: Any) -> None:
        """Put this value at the address, and keep its arrays alive."""
        self._pin(self.address, value)
        self._value = value

    def release(self) -> None:
        """Let the arrays go. The address must not be used until the next `hold`."""
        del self._value
