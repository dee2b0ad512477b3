"""Named values that compiled code finds at one address, and reads as `self.name` or `record.name`.

They are laid out in 64-bit words. So a step takes them at no cost, and other values of the same
types need no other compilation. numba would pass every part of every array on every call, which for
a large state takes longer than a step, and makes far more code to compile.
"""

import typing
from collections.abc import Container, Mapping, Sequence
from functools import cache
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

import numpy as np
from llvmlite import ir
from numba import NumbaError, extending, typeof, types
from pydantic import BaseModel

from learning.jit.addresses import WORD, WORD_BYTES, address_of, emit_array, refusal, word_pointer
from sim.core.checksums import digest
from sim.core.code_cache import sources_checksum
from sim.core.numba_internals import AttributeTemplate, cgutils, value_of

NUMBERS = (types.boolean, types.int64, types.float64)
"""From narrow to wide."""
TEXT = types.unicode_type
PLAIN = {bool: types.boolean, int: types.int64, float: types.float64, str: TEXT}
_ARRAY_KINDS: dict[Any, Any] = {}


class FieldsType(types.Type):  # type: ignore[misc]
    """The types of some `Fields`, by name. `owner` names the class that they are the settings of.

    Each subclass has its own methods. Python passes a value as its address.
    """

    changing: Container[str] = ()
    """The fields that may change while compiled code runs. It need read the others only once."""

    def __init__(self, kinds: Any, owner: str = "") -> None:
        self.kinds, self.owner = dict(kinds), owner
        ends = [0, *accumulate(map(_width, self.kinds.values()))]
        self.places, self.width = dict(zip(self.kinds, ends, strict=False)), ends[-1]
        # Code on the disk is found by this name, and depends on how this module lays words out.
        layout = digest(f"{self.kinds} {owner} {sources_checksum(__name__)}")
        super().__init__(f"{type(self).__name__.removesuffix('Type')}_{layout[:12]}")

    def __init_subclass__(cls) -> None:
        model = extending.models.PrimitiveModel
        extending.register_model(cls)(lambda manager, kind: model(manager, kind, WORD))
        extending.unbox(cls)(lambda _, at, c: extending.NativeValue(c.pyapi.long_as_longlong(at)))

    def attribute(self, name: str) -> Any:
        """Return the type of an attribute, or None."""
        return self.kinds.get(name)


class Fields:
    """Shows named values at an `address` of type `kind`. Further rows follow the first.

    A value is a number, an array, None, or other `Fields`.
    """

    def __init__(self, kind: FieldsType, *rows: dict[Any, Any]) -> None:
        self.kind, self.parts, self._rows = kind, rows[0], rows
        each = [_words(row[name], own) for row in rows for name, own in kind.kinds.items()]
        self.words = np.array([word for words in each for word in words], np.int64)
        self.address = address_of(self.words)

    def set(self, name: str, value: Any) -> None:
        """Show another value of the same type."""
        place, words = self.kind.places[name], _words(value, self.kind.kinds[name])
        self.parts[name], self.words[place : place + len(words)] = value, words


class RecordType(FieldsType):
    """The type of a `Record`."""


class Record(Fields):
    """Shows a dict or a named tuple, which may hold further named tuples."""

    def __init__(self, value: Any, owner: str = "") -> None:
        self.value = value
        named = (value if isinstance(value, dict) else value._asdict()).items()
        parts = {name: Record(part) if isinstance(part, tuple) else part for name, part in named}
        super().__init__(type_for(RecordType, tuple(kinds_of(parts).items()), owner), parts)


class SettingsType(FieldsType):
    """The type of `self` in a step."""

    def attribute(self, name: str) -> Any:
        if name not in self.kinds:
            raise refusal(
                f"self.{name} is not a number, text, None or sequence of numbers, "
                "nor a method's call"
            )
        return self.kinds[name]


class Settings(Fields):
    """Shows the named attributes of each group's learner, a row for each group."""

    def __init__(self, groups: Sequence[BaseModel], names: set[str], owner: str = "") -> None:
        self._inner: list[Settings] = []
        kinds, rows = {}, list[dict[str, Any]]({} for _ in groups)
        for name in sorted(names):
            field = type(groups[0]).model_fields.get(name)
            declared = _declared(field.annotation if field else None)
            kind, values = self._column([getattr(group, name) for group in groups], declared)
            if kind is not None:
                kinds[name] = kind
                for row, value in zip(rows, values, strict=True):
                    row[name] = value
        super().__init__(type_for(SettingsType, tuple(kinds.items()), owner), *rows)

    def _column(self, values: list[Any], declared: set[Any]) -> tuple[Any, list[Any]]:
        """Return one setting's type, or None if it has none, and what to show for each group."""
        if all(isinstance(value, BaseModel) for value in values):
            self._inner.append(inner := Settings(values, set(type(values[0]).model_fields)))
            stride = inner.kind.width * WORD_BYTES
            return inner.kind, [inner.address + stride * row for row in range(len(values))]
        # The declared type counts, so that 1 and 0.5, or None and 3, compile alike.
        present = [value for value in values if value is not None]
        kinds = set(map(_plain_kind, present)) or {PLAIN[each] for each in declared & set(PLAIN)}
        if kinds and kinds <= set(NUMBERS):
            kind = types.float64 if float in declared else max(kinds, key=NUMBERS.index)
        elif kinds == {TEXT}:
            kind = TEXT
            values = [
                text if text is None else np.array([*map(ord, text)], "u4") for text in values
            ]
        elif not present:
            return types.none, values
        else:
            return _as_arrays(values)
        is_optional = type(None) in declared or len(present) < len(values)
        return types.Optional(kind) if is_optional else kind, values


@cache
def type_for(family: Any, *arguments: Any) -> Any:
    """Return a `FieldsType`. Making it again would take a good part of a short run."""
    return family(*arguments)


def kinds_of(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return the types of those values that `Fields` can show."""
    return {name: kind for name, value in values.items() if (kind := _kind(value)) is not None}


def _kind(value: Any) -> Any:
    if isinstance(value, Fields):
        return value.kind
    if not isinstance(value, np.ndarray):
        return types.none if value is None else _plain_kind(value)
    # A growing population brings new arrays all the time, and `typeof` is slow.
    key = value.dtype, value.ndim, value.flags.num
    if key not in _ARRAY_KINDS:
        try:
            _ARRAY_KINDS[key] = typeof(value)
        except (NumbaError, ValueError):
            _ARRAY_KINDS[key] = None
    return _ARRAY_KINDS[key]


def _plain_kind(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, Real):
        return types.int64 if isinstance(value, Integral) else types.float64
    return TEXT if isinstance(value, str) else None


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


def _as_arrays(values: list[Any]) -> tuple[Any, list[Any]]:
    """Return sequences of numbers as read-only arrays of one type, after that type or None."""
    if not all(isinstance(value, tuple | list | np.ndarray) for value in values):
        return None, []
    try:
        arrays = [np.array(value, order="C") for value in values]
    except ValueError:
        return None, []
    if any(a.dtype.kind not in "biuf" or a.ndim != arrays[0].ndim for a in arrays):
        return None, []
    arrays = [array.astype(np.result_type(*arrays)) for array in arrays]
    return _kind(arrays[0]).copy(readonly=True), arrays


def _words(value: Any, kind: Any) -> list[int]:
    """Return the words that stand for a value. Text comes as an array of its characters."""
    if value is None:
        return [0] * _width(kind)
    if type(kind) is types.Optional:
        return [1, *_words(value, kind.type)]
    if isinstance(value, np.ndarray):
        return [address_of(value), *value.shape, *value.strides]
    if isinstance(value, Fields):
        return [value.address]
    return [int(np.float64(value).view(np.int64) if kind is types.float64 else value)]


def _width(kind: Any) -> int:
    if isinstance(kind, types.Optional):
        return 1 + _width(kind.type)
    if isinstance(kind, types.Array):
        return 1 + 2 * int(kind.ndim)
    return {TEXT: 3, types.none: 0}.get(kind, 1)


def _emit_value(context: Any, builder: Any, kind: Any, words: list[Any]) -> Any:
    """The reverse of `_words`."""
    if isinstance(kind, types.Optional):
        value = _emit_value(context, builder, kind.type, words[1:])
        some = context.make_optional_value(builder, kind.type, value)
        none = context.make_optional_none(builder, kind.type)
        return builder.select(builder.trunc(words[0], ir.IntType(1)), some, none)
    if isinstance(kind, types.Array):
        shape, strides = words[1 : 1 + kind.ndim], words[1 + kind.ndim :]
        return emit_array(context, builder, kind, words[0], shape, strides)
    if kind == TEXT:
        text = cgutils.create_struct_proxy(kind)(context, builder)
        text.data, text.length = builder.inttoptr(words[0], text.data.type), words[1]
        text.kind, text.hash = text.kind.type(4), text.hash.type(-1)
        return value_of(text)
    if kind == types.none:
        return context.get_dummy_value()
    if kind == types.boolean:
        return builder.trunc(words[0], ir.IntType(1))
    return builder.bitcast(words[0], ir.DoubleType()) if kind == types.float64 else words[0]


def emit_field(context: Any, builder: Any, fields: Any, address: Any, name: str | int) -> Any:
    """Emit the value of one field."""
    kind, first = fields.kinds[name], fields.places[name]
    words = [builder.load(word_pointer(builder, address, first + n)) for n in range(_width(kind))]
    for word in () if name in fields.changing else words:
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return _emit_value(context, builder, kind, words)


@extending.infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = FieldsType

    def generic_resolve(self, fields: Any, name: str) -> Any:
        return fields.attribute(name)


extending.lower_getattr_generic(FieldsType)(emit_field)
