"""`AgentLists` as compiled steps see them: with a list's methods, and growing within a step.

Compiled code finds the arrays through a header. When the flat array runs out it calls back into
Python, which packs the lists into a larger one and rewrites the header.
"""

import ctypes
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types

from learning.jit import addresses
from learning.jit.addresses import WORD, attach, emit_array, emitted, index, whole, word_pointer
from learning.jit.fields import Fields, FieldsType, emit_field, type_for
from learning.jit.semantics import check_fits
from learning.lists import HEAD, MIN_ROOM, AgentList, AgentLists, ListArrays, move
from sim.core.compiling import compiled
from sim.core.numba_internals import WITH_RUNTIME, cgutils

SHORT = 64
"""The length up to which a list is copied to the stack, which is faster than allocating."""
_HEAD = ir.LiteralStructType([WORD, ir.IntType(32), ir.IntType(32)])


class AgentListsType(FieldsType):
    """The type of `AgentLists`. It has the fields of their `ListArrays`, and three numbers."""

    changing = ("items",)

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.item = from_dtype(dtype)
        arrays = {"heads": from_dtype(HEAD)[::1], "items": self.item[::1], "used": types.int64[::1]}
        super().__init__(arrays | dict.fromkeys(("agents", "callback", "header"), types.int64))


class ListsHeader(Fields):
    """Shows an `AgentLists` to compiled code."""

    def __init__(self, lists: AgentLists) -> None:
        self.lists = lists
        self._shown: list[ListArrays] = [lists.arrays]
        """A running step may still hold a view of earlier arrays."""
        kind = type_for(AgentListsType, lists.arrays.items.dtype)
        numbers = {"agents": len(lists), "callback": _RESERVE_ADDRESS, "header": id(self)}
        super().__init__(kind, lists.arrays._asdict() | numbers)

    def refresh(self) -> None:
        """Catch up with what Python has done to the lists. No compiled code may be running."""
        if self._shown[0] is not self.lists.arrays:
            self._shown = [self.lists.arrays]
            for name, array in self.lists.arrays._asdict().items():
                self.set(name, array)
        self.words[self.kind.places["agents"]] = len(self.lists)

    def _reserve(self, spare: int) -> None:
        self.lists.reserve(spare)
        self._shown.append(self.lists.arrays)
        self.set("items", self.lists.arrays.items)


_RESERVE = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_int64)(ListsHeader._reserve)
_RESERVE_ADDRESS = ctypes.cast(_RESERVE, ctypes.c_void_p).value


@emitted(lambda _, callback, header, spare: types.void(callback, header, types.int64))
def _call_back(context: Any, builder: Any, signature: Any, values: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [WORD, WORD])
    builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])


class ListType(types.SimpleIterableType):  # type: ignore[misc]
    """The type of `lists[agent]`."""

    def __init__(self, lists: AgentListsType) -> None:
        self.array, self.members = lists.kinds["items"], {"lists": lists, "agent": types.int64}
        super().__init__(f"AgentList({lists.item})", types.ArrayIterator(self.array))


def _emit_view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit one agent's items, as an array that is good until its list grows."""
    (kind,), (lists, agent) = signature.args, cgutils.unpack_tuple(builder, *values)
    header = kind.members["lists"]
    heads = emit_field(context, builder, header, lists, "heads")
    heads = context.make_array(header.kinds["heads"])(context, builder, heads).data
    head = builder.gep(builder.bitcast(heads, _HEAD.as_pointer()), [agent])
    start, length = (builder.load(cgutils.gep_inbounds(builder, head, 0, n)) for n in range(2))
    items = builder.load(word_pointer(builder, lists, header.places["items"]))
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(header.item)))
    first = builder.add(items, builder.mul(start, itemsize))
    return emit_array(context, builder, kind.array, first, [builder.sext(length, WORD)])


_view = emitted(lambda _, own: own.array(own))(_emit_view)
_list = emitted(lambda _, lists, agent: ListType(lists)(lists, types.int64))(addresses.emit_struct)


@addresses.lower_builtin("getiter", ListType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Iterate over a copy, as Python steps do, so that a loop may change its list."""
    array, view = signature.args[0].array, _emit_view(context, builder, signature, values)
    items = context.make_array(array)(context, builder, view)
    copy = cgutils.alloca_once(builder, view.type)
    # A generator's loop outlives the call that began it, and so that call's stack.
    limit = 0 if isinstance(context.fndesc.restype, types.IteratorType) else SHORT
    with builder.if_else(builder.icmp_signed("<=", items.nitems, WORD(limit))) as (short, long):
        with short:
            stack = cgutils.alloca_once(builder, context.get_data_type(array.dtype), SHORT)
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


@compiled
def lengthen(lists: Any, agent: int, added: int) -> int:
    """Add places to the end of an agent's list, and return where in `items` the first is."""
    head = lists.heads[agent]
    if head["length"] + added > head["room"]:
        room = max(2 * head["room"], head["length"] + added, MIN_ROOM)
        if room >= 2**31:
            raise MemoryError("an agent's list is too long")
        if lists.used[0] + room > len(lists.items):
            _call_back(lists.callback, lists.header, room)
        move(lists, agent, room)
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


def _get(own: Any, place: Any) -> Any:
    return _view(own)[_within(whole(place), len(_view(own)))]


def _set(own: Any, place: Any, item: Any) -> None:
    check_fits(_view(own), item)
    _view(own)[_within(whole(place), len(_view(own)))] = item


def _append(own: Any, item: Any) -> None:
    check_fits(_view(own), item)
    place = lengthen(own.lists, own.agent, 1)
    own.lists.items[place] = item


def _pop(own: Any, place: Any = -1) -> Any:
    items = _view(own)
    first = _within(whole(place), len(items))
    item = items[first]
    for later in range(first + 1, len(items)):
        items[later - 1] = items[later]
    own.lists.heads[own.agent]["length"] -= 1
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
    own.lists.heads[own.agent]["length"] = length


addresses.define_length(AgentListsType, lambda own: own.agents)
attach(AgentListsType, operator.getitem, lambda own, at: _list(own, _within(whole(at), own.agents)))
addresses.define_struct(ListType, ("lists", "agent"))
addresses.define_length(ListType, lambda own: len(_view(own)))
attach(ListType, operator.contains, lambda own, item: _place(own, item) >= 0)
attach(ListType, operator.getitem, _get)
attach(ListType, operator.setitem, _set)
for _method in _append, _pop, _index, _count:
    attach(ListType, _method.__name__[1:], _method)
for _name in "remove", "clear", "array":
    attach(ListType, _name, vars(AgentList)[_name])
attach(ListType, "_shorten", _shorten)
attach(ListType, "_view", lambda own: _view(own), forceinline=True, **WITH_RUNTIME)
