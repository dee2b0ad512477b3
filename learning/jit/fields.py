"""Named values that compiled code reads, as `self.name`, `state["name"]` or `record.name`.

They are laid out in 64-bit words, and passed as one address. So a step takes them at no cost, and
other values of the same types need no other compilation. numba would pass every part of every array
on every call, which for a large state takes longer than a step, and makes far more code to compile.
"""

import operator
import typing
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from llvmlite import ir
from numba import NumbaError, typeof, types
from numba.extending import infer_getattr, lower_getattr_generic, type_callable
from pydantic import BaseModel

from learning.jit.addresses import (
    WORD,
    WORD_BYTES,
    AddressType,
    address_of,
    emit_array,
    emit_fixed,
    lower_builtin,
    refusal,
    register,
    word_pointer,
)
from learning.jit.list_methods import ListsHeader
from learning.jit.vocabulary import VocabularyHeader
from learning.lists import AgentLists
from learning.vocabulary import Vocabulary
from sim.core.checksums import digest
from sim.core.code_cache import sources_checksum
from sim.core.numba_internals import AttributeTemplate, cgutils, value_of

NUMBERS = (types.boolean, types.int64, types.float64)
"""From narrow to wide."""
PLAIN = {bool: types.boolean, int: types.int64, float: types.float64, str: types.unicode_type}
_ARRAY_KINDS: dict[Any, Any] = {}


class FieldsType(AddressType):
    """The type of a learner's settings, or of a dict state. `owner` names the compiled class."""

    def __init__(self, role: str, kinds: Mapping[str, Any], owner: str = "") -> None:
        self.role, self.kinds, self.owner = role, dict(kinds), owner
        ends = np.cumsum([0, *map(_width, self.kinds.values())]).tolist()
        self.places, self.width = dict(zip(self.kinds, ends, strict=False)), ends[-1]
        # Code on the disk is found by this name, and depends on how this module lays words out.
        layout = digest(f"{self.kinds} {owner} {sources_checksum(__name__)}")
        super().__init__(f"{role}_{layout[:12]}")


class RecordType(FieldsType):
    """The type of a `Record`."""


register(FieldsType)
register(RecordType)


class Record:
    """Shows a named tuple or a dict at an `address` of type `kind`.

    It may hold arrays, None, such tuples, and whatever has a `kind` and an `address` itself.
    """

    def __init__(self, value: Any, owner: str = "") -> None:
        self.value, self._owner = value, owner
        self.parts: dict[str, Any] = {}
        words: list[int] = []
        for name, field in (value if isinstance(value, dict) else value._asdict()).items():
            self.parts[name] = part = Record(field) if isinstance(field, tuple) else field
            if part is not None:
                words += array_words(part) if isinstance(part, np.ndarray) else [part.address]
        self._words = np.array(words, np.int64)
        self.address: int = address_of(self._words)

    @cached_property
    def kind(self) -> RecordType:
        kinds = {
            name: array_kind(part)
            if isinstance(part, np.ndarray)
            else getattr(part, "kind", types.none)
            for name, part in self.parts.items()
        }
        return RecordType("record", kinds, self._owner)


class Settings:
    """The named attributes of each group's learner, one group after the other from `address`."""

    def __init__(self, groups: Sequence[BaseModel], names: set[str], owner: str = "") -> None:
        self._kept: list[Any] = []
        columns = {}
        for name in sorted(names):
            values = [getattr(group, name) for group in groups]
            field = type(groups[0]).model_fields.get(name)
            if column := self._column(values, field.annotation if field else None):
                columns[name] = column
        self.kind = FieldsType("self", {name: kind for name, (kind, _) in columns.items()}, owner)
        rows = [
            [word for _, words in columns.values() for word in words[group]]
            for group in range(len(groups))
        ]
        self._words = np.array(rows, np.int64)
        self.address = address_of(self._words)

    def _column(self, values: list[Any], annotation: Any) -> tuple[Any, list[list[int]]] | None:
        """Return one setting's type, and its words for each group. None if it has no type."""
        declared = _declared(annotation)
        present = [value for value in values if value is not None]
        if present and all(isinstance(value, BaseModel) for value in values):
            inner = Settings(values, set(type(values[0]).model_fields))
            self._kept.append(inner)
            stride = inner.kind.width * WORD_BYTES
            return inner.kind, [[inner.address + stride * row] for row in range(len(values))]
        # The declared type counts, so that 1 and 0.5, or None and 3, compile alike.
        kinds = {_plain_kind(value) for value in present} or {PLAIN.get(n) for n in declared}
        kinds -= set() if present else {None}
        if kinds and kinds <= set(NUMBERS):
            kind = types.float64 if float in declared else max(kinds, key=NUMBERS.index)
            words = [[_bits(value or 0, kind)] for value in values]
        elif kinds == {types.unicode_type}:
            texts = [np.array([*map(ord, value or "")], np.uint32) for value in values]
            kind, words = types.unicode_type, [[address_of(text), len(text)] for text in texts]
            self._kept += texts
        elif not present:
            return types.none, [[] for _ in values]
        elif len(present) == len(values) and (arrays := _as_arrays(values)):
            self._kept += arrays
            return typeof(arrays[0]), [array_words(array) for array in arrays]
        else:
            return None
        if type(None) in declared or len(present) < len(values):
            pairs = zip(values, words, strict=True)
            return types.Optional(kind), [[value is not None, *own] for value, own in pairs]
        return kind, words


class DictState:
    """Shows a dict state to compiled code, at an `address` of type `kind`."""

    def __init__(self) -> None:
        self.kind = FieldsType("state", {})
        self._numbers: list[tuple[str, Any, int]] = []
        self._others: list[tuple[str, Any]] = []
        self._headers: dict[int, Any] = {}
        self._size = -1

    def show(self, state: dict[str, Any], shared: dict[int, Any]) -> None:
        """Catch up with what Python has done to the state.

        States that one call works on have their headers `shared`, or growth would outdate some.
        """
        same = len(state) == self._size
        for name, value in self._others:
            same = same and state.get(name) is value
        for name, view, place in self._numbers:
            if same := same and type(state.get(name)) is type(view[place]):
                view[place] = state[name]
        if not same:
            self._lay_out(state, self._headers | shared)
        shared |= self._headers
        for header in self._headers.values():
            header.refresh()

    def collect(self, state: dict[str, Any]) -> None:
        """Copy the plain numbers back, which compiled code may have changed."""
        for name, view, place in self._numbers:
            state[name] = view[place]

    def _lay_out(self, state: dict[str, Any], headers: dict[int, Any]) -> None:
        kinds, words = {}, []
        self._size, self._others, self._headers = len(state), [], {}
        for name, value in sorted(state.items(), key=lambda pair: str(pair[0])):
            if (kind := _plain_kind(value)) in NUMBERS:
                kinds[name] = kind
                words.append(_bits(value, kind))
                continue
            self._others.append((name, value))
            if isinstance(value, AgentLists | Vocabulary):
                showing: Any = ListsHeader if isinstance(value, AgentLists) else VocabularyHeader
                self._headers[id(value)] = header = headers.get(id(value)) or showing(value)
                kinds[name] = header.kind
                words.append(header.address)
            elif isinstance(value, np.ndarray) and (kind := array_kind(value)):
                kinds[name] = kind
                words += array_words(value)
        if list(kinds.items()) != list(self.kind.kinds.items()):
            self.kind = FieldsType("state", kinds)
        self._words = np.array([*words, 0], np.int64)
        self.address = address_of(self._words)
        raw = self._words.data.cast("B")
        views = {types.int64: raw.cast("q"), types.float64: raw.cast("d")}
        self._numbers = [
            (name, views[kind], place)
            if kind in views
            else (name, raw.cast("?"), place * WORD_BYTES)
            for name, kind in kinds.items()
            for place in [self.kind.places[name]]
            if kind in NUMBERS
        ]


def _declared(annotation: Any) -> set[Any]:
    """Return the classes that an annotation allows."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return set(map(type, parts))
    if origin is typing.Annotated:
        return _declared(parts[0])
    if origin in (typing.Union, type(int | None)):
        return set().union(*map(_declared, parts))
    return {origin or annotation}


def _plain_kind(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return None
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, Real):
        return types.int64 if isinstance(value, Integral) else types.float64
    return types.unicode_type if isinstance(value, str) else None


def array_kind(array: np.ndarray[Any, Any]) -> Any:
    # A growing population brings new arrays all the time, and `typeof` is slow.
    key = array.dtype, array.ndim, array.flags.num
    if key not in _ARRAY_KINDS:
        try:
            _ARRAY_KINDS[key] = typeof(array)
        except (NumbaError, ValueError):
            _ARRAY_KINDS[key] = None
    return _ARRAY_KINDS[key]


def _as_arrays(values: list[Any]) -> list[Any]:
    """Return sequences of numbers as read-only arrays of one type, and anything else as []."""
    if not all(isinstance(value, tuple | list | np.ndarray) for value in values):
        return []
    try:
        arrays = [np.array(value, order="C") for value in values]
    except ValueError:
        return []
    if any(a.dtype.kind not in "biuf" or a.ndim != arrays[0].ndim for a in arrays):
        return []
    arrays = [array.astype(np.result_type(*arrays)) for array in arrays]
    for array in arrays:
        array.setflags(write=False)
    return arrays


def _bits(value: Any, kind: Any) -> int:
    return int(np.float64(value).view(np.int64)) if kind == types.float64 else int(value)


def array_words(array: np.ndarray[Any, Any]) -> list[int]:
    return [address_of(array), *array.shape, *array.strides]


def _width(kind: Any) -> int:
    if isinstance(kind, types.Optional):
        return 1 + _width(kind.type)
    if isinstance(kind, types.Array):
        return 1 + 2 * int(kind.ndim)
    return {types.unicode_type: 2, types.none: 0}.get(kind, 1)


def _emit(context: Any, builder: Any, kind: Any, words: list[Any]) -> Any:
    """Emit the value of a type that these words stand for."""
    if isinstance(kind, types.Optional):
        value = _emit(context, builder, kind.type, words[1:])
        some = context.make_optional_value(builder, kind.type, value)
        none = context.make_optional_none(builder, kind.type)
        return builder.select(builder.trunc(words[0], ir.IntType(1)), some, none)
    if isinstance(kind, types.Array):
        shape, strides = words[1 : 1 + kind.ndim], words[1 + kind.ndim :]
        return emit_array(context, builder, kind, words[0], shape, strides)
    if kind == types.unicode_type:
        text = cgutils.create_struct_proxy(kind)(context, builder)
        text.data, text.length = builder.inttoptr(words[0], text.data.type), words[1]
        text.kind, text.hash = text.kind.type(4), text.hash.type(-1)
        return value_of(text)
    if kind == types.none:
        return context.get_dummy_value()
    if kind == types.boolean:
        return builder.trunc(words[0], ir.IntType(1))
    return builder.bitcast(words[0], ir.DoubleType()) if kind == types.float64 else words[0]


def _load(context: Any, builder: Any, fields: Any, address: Any, name: str) -> Any:
    kind, first = fields.kinds[name], fields.places[name]
    places = range(first, first + _width(kind))
    if _is_state(fields) and kind in NUMBERS:
        words = [builder.load(word_pointer(builder, address, first))]
    else:
        words = [emit_fixed(builder, address, place) for place in places]
    return _emit(context, builder, kind, words)


def _kind_of(fields: Any, name: str) -> Any:
    if name in fields.kinds:
        return fields.kinds[name]
    if fields.role == "state":
        usable = ", ".join(fields.kinds) or "none"
        raise refusal(
            f"the state has no array, number or AgentLists named {name!r}, and compiled steps see "
            f"no plain list or dict. It has: {usable}"
        )
    raise refusal(
        f"self.{name} is not a number, text, None or sequence of numbers, nor a method's call"
    )


def _is_state(kind: Any) -> bool:
    return isinstance(kind, FieldsType) and kind.role == "state"


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = FieldsType

    def generic_resolve(self, fields: Any, name: str) -> Any:
        if _is_state(fields):
            raise refusal('compiled steps can use the state only as state["name"]')
        return _kind_of(fields, name)


lower_getattr_generic(FieldsType)(_load)


def _type_get(state: Any, name: Any) -> Any:
    if _is_state(state) and isinstance(name, types.StringLiteral):
        return _kind_of(state, name.literal_value)
    return None


def _type_set(state: Any, name: Any, value: Any) -> Any:
    kind = _type_get(state, name)
    if kind is None:
        return None
    if kind in NUMBERS:
        given = types.unliteral(value)
        wide = 2 if isinstance(given, types.Float) else 0 if given == types.boolean else 1
        if isinstance(given, types.Number | types.Boolean) and wide <= NUMBERS.index(kind):
            return types.void
    arrays = isinstance(kind, types.Array) and isinstance(value, types.Array)
    if arrays and (kind.dtype, kind.ndim) == (value.dtype, value.ndim):
        return types.void
    raise refusal(
        f"state[{name.literal_value!r}] started as {kind}, and cannot become {value}. "
        "Give it its final type in `start`"
    )


type_callable(operator.getitem)(lambda _: _type_get)
type_callable(operator.setitem)(lambda _: _type_set)


@lower_builtin(operator.getitem, FieldsType, types.StringLiteral)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    state, name = signature.args
    return _load(context, builder, state, values[0], name.literal_value)


def _overwrite(old: Any, new: Any) -> None:
    if old.shape != new.shape:
        raise ValueError("an array of the state cannot change its shape. AgentLists can grow")
    # The new array may be a view of the old, such as its reverse.
    copy = new.copy()
    for index in np.ndindex(old.shape):
        old[index] = copy[index]


@lower_builtin(operator.setitem, FieldsType, types.StringLiteral, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    state, literal, given = signature.args
    name = literal.literal_value
    kind = state.kinds[name]
    if isinstance(kind, types.Array):
        old = _load(context, builder, state, values[0], name)
        context.compile_internal(builder, _overwrite, types.void(kind, given), [old, values[2]])
    else:
        number = context.cast(builder, values[2], given, kind)
        word = (
            builder.zext(number, WORD) if kind == types.boolean else builder.bitcast(number, WORD)
        )
        builder.store(word, word_pointer(builder, values[0], state.places[name]))
    return context.get_dummy_value()
