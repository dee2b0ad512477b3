"""A dict state as compiled steps see it, with the `Vocabulary` that it may hold."""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import type_callable

from learning.jit import addresses
from learning.jit.addresses import WORD, array_at, attach, lower_builtin, refusal, start_of
from learning.jit.fields import NUMBERS, Fields, FieldsType, emit_field, kinds_of, type_for
from learning.jit.list_methods import AgentListsType, ListsHeader
from learning.lists import AgentLists
from learning.vocabulary import Vocabulary
from sim.core.numba_internals import WITH_RUNTIME, as_dtype


class StateType(FieldsType):
    """The type of a dict state."""

    def __init__(self, kinds: Any) -> None:
        super().__init__(kinds)
        self.changing = [name for name, kind in self.kinds.items() if kind in NUMBERS]

    def attribute(self, name: str) -> Any:
        raise refusal('compiled steps can use the state only as state["name"]')


class DictState:
    """Shows the arrays, numbers, lists and vocabulary of a dict state to compiled code."""

    def __init__(self) -> None:
        self._numbers: list[tuple[str, Any]] = []
        self._others: list[tuple[str, Any]] = []
        self._headers: dict[int, Any] = {}
        self._size = -1

    def show(self, state: dict[str, Any], shared: dict[int, Any]) -> Fields:
        """Catch up with what Python has done to the state.

        States that one call works on have their headers `shared`, or growth would outdate some.
        """
        same = len(state) == self._size
        for name, value in self._others:
            same = same and state.get(name) is value
        for name, view in self._numbers:
            if same := same and type(state.get(name)) is type(view[0]):
                view[0] = state[name]
        if not same:
            self._shown = self._lay_out(state, self._headers | shared)
        shared |= self._headers
        for header in self._headers.values():
            header.refresh()
        return self._shown

    def collect(self, state: dict[str, Any]) -> None:
        """Copy the plain numbers back, which compiled code may have changed."""
        for name, view in self._numbers:
            state[name] = view[0]

    def _lay_out(self, state: dict[str, Any], headers: dict[int, Any]) -> Fields:
        self._size, self._headers, parts = len(state), {}, {}
        for name in sorted(state, key=str):
            if isinstance(value := state[name], AgentLists | Vocabulary):
                showing: Any = ListsHeader if isinstance(value, AgentLists) else VocabularyHeader
                self._headers[id(value)] = parts[name] = headers.get(id(value)) or showing(value)
            elif not isinstance(value, str | None):
                parts[name] = value
        kind = type_for(StateType, tuple(kinds_of(parts).items()))
        shown = Fields(kind, parts)
        self._others = [pair for pair in state.items() if pair[0] not in kind.changing]
        self._numbers = [
            (name, shown.words[kind.places[name] :].view(as_dtype(kind.kinds[name])).data)
            for name in kind.changing
        ]
        return shown


def _type_get(state: Any, name: Any) -> Any:
    if not (isinstance(state, StateType) and isinstance(name, types.StringLiteral)):
        return None
    if name.literal_value not in state.kinds:
        raise refusal(
            f"the state has no array, number or AgentLists named {name.literal_value!r}, and "
            f"compiled steps see no plain list or dict. It has: {', '.join(state.kinds) or 'none'}"
        )
    return state.kinds[name.literal_value]


def _type_set(state: Any, name: Any, value: Any) -> Any:
    if (kind := _type_get(state, name)) is None:
        return None
    if kind in NUMBERS and isinstance(value, types.Number | types.Boolean):
        width = 2 if isinstance(value, types.Float) else 1 if isinstance(value, types.Number) else 0
        if width <= NUMBERS.index(kind):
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


@lower_builtin(operator.getitem, StateType, types.StringLiteral)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    state, name = signature.args
    return emit_field(context, builder, state, values[0], name.literal_value)


@lower_builtin(operator.setitem, StateType, types.StringLiteral, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    state, literal, given = signature.args
    kind = state.kinds[name := literal.literal_value]
    if isinstance(kind, types.Array):
        old = emit_field(context, builder, state, values[0], name)
        context.compile_internal(builder, _overwrite, types.void(kind, given), [old, values[2]])
    else:
        number = context.cast(builder, values[2], given, kind)
        word = (builder.zext if kind == types.boolean else builder.bitcast)(number, WORD)
        builder.store(word, addresses.word_pointer(builder, values[0], state.places[name]))
    return context.get_dummy_value()


def _overwrite(old: Any, new: Any) -> None:
    if old.shape != new.shape:
        raise ValueError("an array of the state cannot change its shape. AgentLists can grow")
    # The new array may be a view of the old, such as its reverse.
    copy = new.copy()
    for index in np.ndindex(old.shape):
        old[index] = copy[index]


class VocabularyType(FieldsType):
    """The type of a `Vocabulary`, most of whose methods are compiled as they are written."""


WORDS = types.Array(types.int32, 1, "C", readonly=True)
LISTS, TALLY = AgentListsType(np.dtype(np.int32)), types.int64[::1]
VOCABULARY = VocabularyType({"_held": LISTS, "_counts": LISTS, "_tally": TALLY, "next_word": TALLY})


class VocabularyHeader(Fields):
    """Shows a `Vocabulary` to compiled code."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._lists = {name: ListsHeader(vars(vocabulary)[name]) for name in ("_held", "_counts")}
        arrays = {"_tally": np.asarray(vocabulary._tally), "next_word": vocabulary.next_word}
        super().__init__(VOCABULARY, self._lists | arrays)

    def refresh(self) -> None:
        """Catch up with what Python has done to the vocabulary."""
        for header in self._lists.values():
            header.refresh()


def _words(self: Any, agent: int) -> Any:
    held = self._held[agent]._view()
    return array_at(start_of(held), held.shape, WORDS)


INLINED: dict[str, Any] = {"forceinline": True, **WITH_RUNTIME}
attach(VocabularyType, "words", _words, **INLINED)
attach(VocabularyType, "holds", lambda self, agent, word: word in self._held[agent], **INLINED)
for _name in "coin", "add", "note_game", "_note_consensus":
    attach(VocabularyType, _name, vars(Vocabulary)[_name], **INLINED)
for _name in "total", "distinct", "agreed":
    _getter = vars(Vocabulary)[_name].fget
    attach(VocabularyType, _name, _getter, addresses.overload_attribute, **INLINED)
