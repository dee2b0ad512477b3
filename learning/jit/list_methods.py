"""`AgentLists` as compiled steps see them: with a list's methods, and growing within a step.

Compiled code finds the arrays through a header. When the flat array runs out it calls back into
Python, which packs the lists into a larger one and rewrites the header.
"""

import ctypes
import operator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import make_attribute_wrapper, models, register_model

from learning.jit.addresses import (
    WORD,
    AddressType,
    address_of,
    attach,
    emit_array,
    emit_fixed,
    emit_struct,
    emitted,
    index,
    lower_builtin,
    overload,
    peek,
    peek_fixed,
    refusal,
    register,
    wide,
    word_pointer,
)
from learning.jit.semantics import check_fits
from learning.lists import HEAD, MIN_ROOM, AgentList, AgentLists, ListArrays, move
from sim.core.compiling import compiled
from sim.core.numba_internals import WITH_RUNTIME, cgutils

HEADS, AGENTS, ITEMS, CAPACITY, USED, CALLBACK, OWNER = range(7)
"""The words of a header."""
SHORT = 64
"""The length up to which a list is copied to the stack, which is faster than allocating."""


class ListsHeader:
    """Shows an `AgentLists` to compiled code, at an `address` of type `kind`."""

    def __init__(self, lists: AgentLists) -> None:
        self.lists, self._words = lists, np.zeros(OWNER + 1, np.int64)
        self._words[CALLBACK:] = _RESERVE_ADDRESS, id(self)
        self.address = address_of(self._words)
        self.kind = _lists_type(lists.arrays.items.dtype)
        self._shown: list[ListArrays] = []
        self._show()

    def refresh(self) -> None:
        """Catch up with what Python has done to the lists. No compiled code may be running."""
        if self._shown[0] is not self.lists.arrays:
            self._shown.clear()
            self._show()
        self._words[AGENTS] = len(self.lists)

    def _show(self) -> None:
        heads, items, used = arrays = self.lists.arrays
        # A running step may still hold a view of the earlier arrays.
        self._shown.append(arrays)
        self._words[:CALLBACK] = (
            *(address_of(heads), len(self.lists)),
            *(address_of(items), len(items), address_of(used)),
        )

    def _reserve(self, spare: int) -> None:
        self.lists.reserve(spare)
        self._show()


_RESERVE = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_int64)(ListsHeader._reserve)
_RESERVE_ADDRESS = ctypes.cast(_RESERVE, ctypes.c_void_p).value or 0


class ListsType(AddressType):
    """The type of `AgentLists`."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"AgentLists({item})")
        self.item = item


@cache
def _lists_type(dtype: np.dtype[Any]) -> ListsType:
    return ListsType(from_dtype(dtype))


class ListType(types.IterableType):  # type: ignore[misc]
    """The type of `lists[agent]`."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"AgentList({item})")
        self.item = item

    @property
    def iterator_type(self) -> Any:
        return types.ArrayIterator(self.item[::1])


@register_model(ListType)
class _ListModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("lists", ListsType(kind.item)), ("agent", types.int64)])


register(ListsType)
make_attribute_wrapper(ListType, "lists", "lists")
make_attribute_wrapper(ListType, "agent", "agent")


def _type_arrays(_: Any, lists: Any) -> Any:
    kinds = [from_dtype(HEAD)[::1], lists.item[::1], types.int64[::1]]
    return types.NamedTuple(kinds, ListArrays)(lists)


@emitted(_type_arrays)
def arrays_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the `ListArrays` that a header shows now."""
    words = [builder.load(word_pointer(builder, values[0], n)) for n in range(CALLBACK)]
    spans = zip(signature.return_type, words[0::2], [*words[1::2], WORD(1)], strict=True)
    arrays = [emit_array(context, builder, kind, start, [size]) for kind, start, size in spans]
    return context.make_tuple(builder, signature.return_type, arrays)


@emitted(lambda _, lists, spare: types.void(lists, types.int64))
def _reserve(context: Any, builder: Any, signature: Any, values: Any) -> None:
    callback, owner = (builder.load(word_pointer(builder, values[0], n)) for n in (CALLBACK, OWNER))
    kind = ir.FunctionType(ir.VoidType(), [WORD, WORD])
    builder.call(builder.inttoptr(callback, kind.as_pointer()), [owner, values[1]])


def _emit_view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit one agent's items, as an array that is good until its list grows."""
    (kind,), (value,) = signature.args, values
    lists, agent = builder.extract_value(value, 0), builder.extract_value(value, 1)
    heads = emit_fixed(builder, lists, HEADS)
    items = builder.load(word_pointer(builder, lists, ITEMS))
    head = builder.gep(builder.inttoptr(heads, _HEAD.as_pointer()), [agent])
    start, length = (builder.load(cgutils.gep_inbounds(builder, head, 0, n)) for n in range(2))
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(kind.item)))
    first = builder.add(items, builder.mul(start, itemsize))
    return emit_array(context, builder, kind.item[::1], first, [builder.sext(length, WORD)])


_HEAD = ir.LiteralStructType([WORD, ir.IntType(32), ir.IntType(32)])
_view = emitted(lambda _, own: own.item[::1](own))(_emit_view)
_list = emitted(lambda _, lists, agent: ListType(lists.item)(lists, types.int64))(emit_struct)


@compiled
def lengthen(lists: Any, agent: int, added: int) -> int:
    """Add places to the end of an agent's list, and return where in `items` the first is."""
    head = arrays_of(lists).heads[agent]
    if head["length"] + added > head["room"]:
        room = max(2 * head["room"], head["length"] + added, MIN_ROOM)
        if room >= 2**31:
            raise MemoryError("an agent's list is too long")
        if arrays_of(lists).used[0] + room > peek(lists, CAPACITY):
            _reserve(lists, room)
        move(arrays_of(lists), agent, room)
    head["length"] += added
    return int(head["start"] + head["length"] - added)


@compiled
def _place(own: Any, item: Any) -> int:
    items = _view(own)
    for place in range(len(items)):
        if items[place] == item:
            return place
    return -1


@compiled
def _within(place: int, length: int) -> int:
    if index(place) < index(length):  # One comparison for the usual case.
        return place
    if not -length <= place < 0:
        raise IndexError("list index out of range")
    return place + length


@lower_builtin("getiter", ListType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Iterate over a copy, as Python steps do, so that a loop may change its list."""
    (kind,) = signature.args
    array, item = kind.item[::1], context.get_data_type(kind.item)
    view = _emit_view(context, builder, signature, values)
    items, copy = (
        context.make_array(array)(context, builder, view),
        cgutils.alloca_once(builder, view.type),
    )
    # A generator's loop outlives the call that began it, and so that call's stack.
    limit = 0 if isinstance(context.fndesc.restype, types.IteratorType) else SHORT
    with builder.if_else(builder.icmp_signed("<=", items.nitems, WORD(limit))) as (short, long):
        with short:
            stack = cgutils.alloca_once(builder, item, SHORT)
            cgutils.memcpy(builder, stack, items.data, items.nitems)
            start = builder.ptrtoint(stack, WORD)
            builder.store(emit_array(context, builder, array, start, [items.nitems]), copy)
        with long:
            builder.store(context.compile_internal(builder, _copied, array(array), [view]), copy)
    iterate = context.get_function("getiter", signature.return_type(array))
    iterator = iterate(builder, [builder.load(copy)])
    context.nrt.decref(builder, array, builder.load(copy))
    return iterator


def _copied(items: Any) -> Any:
    return items.copy()


def define_length(kind: type, length: Any) -> None:
    """Let the values of a numba type have a length, and be true unless it is 0."""
    truths = (bool, lambda own: len(own) > 0), (operator.not_, lambda own: len(own) == 0)
    for operation, body in (len, length), *truths:
        overload(operation)(_only_for(kind, body))


def _only_for(kind: type, body: Any) -> Any:
    return lambda own: body if isinstance(own, kind) else None


define_length(ListsType, lambda own: peek_fixed(own, AGENTS))
define_length(ListType, lambda own: len(_view(own)))


@overload(operator.contains)
def _contains(own: Any, item: Any) -> Any:
    return (lambda own, item: _place(own, item) >= 0) if isinstance(own, ListType) else None


@overload(operator.getitem)
def _get(own: Any, place: Any) -> Any:
    if not isinstance(own, ListsType | ListType):
        return None
    if not isinstance(place, types.Integer):
        raise refusal(f"the agents' lists take a whole number as index, not {place}")
    if isinstance(own, ListsType):
        return lambda own, place: _list(own, _within(wide(place), peek_fixed(own, AGENTS)))
    return lambda own, place: _view(own)[_within(wide(place), len(_view(own)))]


@overload(operator.setitem)
def _set(own: Any, place: Any, item: Any) -> Any:
    def set_item(own: Any, place: Any, item: Any) -> Any:
        check_fits(_view(own), item)
        _view(own)[_within(wide(place), len(_view(own)))] = item

    return set_item if isinstance(own, ListType) and isinstance(place, types.Integer) else None


def _append(own: Any, item: Any) -> None:
    check_fits(_view(own), item)
    place = lengthen(own.lists, own.agent, 1)
    arrays_of(own.lists).items[place] = item


def _pop(own: Any, place: Any = -1) -> Any:
    items = _view(own)
    first = _within(wide(place), len(items))
    item = items[first]
    for later in range(first + 1, len(items)):
        items[later - 1] = items[later]
    arrays_of(own.lists).heads[own.agent]["length"] -= 1
    return item


def _index(own: Any, item: Any) -> int:
    place = _place(own, item)
    if place < 0:
        raise ValueError("the item is not in the list")
    return place


def _count(own: Any, item: Any) -> int:
    found = 0
    for held in _view(own):
        found += held == item
    return found


def _shorten(own: Any, length: int) -> None:
    arrays_of(own.lists).heads[own.agent]["length"] = length


for _method in _append, _pop, _index, _count:
    attach(ListType, _method.__name__[1:], _method)
for _name in "remove", "clear", "array":
    attach(ListType, _name, vars(AgentList)[_name])
attach(ListType, "_shorten", _shorten)
attach(ListType, "_view", lambda own: _view(own), forceinline=True, **WITH_RUNTIME)
