"""`turn.neighbours` as compiled steps see it."""

import operator
from typing import Any

from numba import from_dtype, types
from numba.extending import make_attribute_wrapper, models, register_model

from learning.jit.addresses import (
    WORD,
    attach,
    emit_struct,
    emitted,
    known_as,
    lower_builtin,
    overload,
    overload_attribute,
    peek_fixed,
    refusal,
    wide,
)
from learning.jit.compiled_turn import LINKS, TurnType
from learning.jit.fields import RecordType
from learning.jit.list_methods import define_length
from learning.neighbours import Links, is_neighbour, neighbour_at, row_in_reach, row_of, start_time
from sim.core.motion import find_in_reach
from sim.core.numba_internals import RefType, cgutils, iternext_impl

ARRAYS = {name: from_dtype(array.dtype)[:] for name, array in Links()._asdict().items()}
LINKS_TYPE = RecordType("links", ARRAYS)
MEMBERS = [("links", LINKS_TYPE), *((name, types.int64) for name in ("start", "length", "own"))]


class NeighboursType(types.SimpleIterableType):  # type: ignore[misc]
    """The type of `Neighbours`."""


class IteratorType(types.SimpleIteratorType):  # type: ignore[misc]
    """The type of a loop over them."""


NEIGHBOURS = NeighboursType("Neighbours", IteratorType("iter(Neighbours)", types.int64))
LOOP = [("row", NEIGHBOURS), ("position", types.EphemeralPointer(types.int64))]
register_model(NeighboursType)(lambda manager, kind: models.StructModel(manager, kind, MEMBERS))
register_model(IteratorType)(lambda manager, kind: models.StructModel(manager, kind, LOOP))
for _name, _ in MEMBERS:
    make_attribute_wrapper(NeighboursType, _name, _name)


_new_neighbours = emitted(lambda _, links, start, length, own: NEIGHBOURS(*dict(MEMBERS).values()))(
    emit_struct
)


def _neighbours(turn: Any) -> Any:
    if peek_fixed(turn.workspace, LINKS) <= 0:
        raise ValueError("turn.neighbours needs a run, and a step that names it")
    links = known_as(peek_fixed(turn.workspace, LINKS), LINKS_TYPE)
    if len(links.grid):
        found = find_in_reach(links, links.seat[turn.agent], start_time(links, turn.game))
        start, length, own = row_in_reach(links, turn.agent, found)
    else:
        start, length, own = row_of(links, turn.agent, turn.game)
    return _new_neighbours(links, start, length, own)


attach(TurnType, "neighbours", _neighbours, overload_attribute, forceinline=True)
define_length(NeighboursType, lambda row: row.length)


def _define_for_number(operation: Any, function: Any) -> None:
    @overload(operation, jit_options={"forceinline": True})
    def choose(row: Any, number: Any) -> Any:
        if row == NEIGHBOURS and not isinstance(number, types.Integer):
            raise refusal(f"turn.neighbours takes a whole number, not {number}")
        return function if row == NEIGHBOURS else None


_define_for_number(operator.getitem, lambda row, number: wide(neighbour_at(row, wide(number))))
_define_for_number(operator.contains, lambda row, number: is_neighbour(row, wide(number)))


@lower_builtin("getiter", NeighboursType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = cgutils.alloca_once_value(builder, WORD(0))
    return cgutils.make_anonymous_struct(builder, [values[0], position])


def _item(row: Any, position: int) -> Any:
    return row[position]


def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    loop = context.make_helper(builder, signature.args[0], values[0])
    position, row = builder.load(loop.position), context.make_helper(builder, NEIGHBOURS, loop.row)
    result.set_valid(is_left := builder.icmp_signed("<", position, row.length))
    with builder.if_then(is_left):
        item = types.int64(NEIGHBOURS, types.int64)
        result.yield_(context.compile_internal(builder, _item, item, [loop.row, position]))
        builder.store(builder.add(position, WORD(1)), loop.position)


lower_builtin("iternext", IteratorType)(iternext_impl(RefType.UNTRACKED)(_next))
