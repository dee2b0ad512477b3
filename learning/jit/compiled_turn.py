"""A `Turn` as compiled steps see it, with its memory and its neighbours.

It is a few numbers and addresses. Percepts are gathered, and further draws made, only by a step
that asks for them.
"""

import math
import operator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba import from_dtype, types
from numpy.typing import NDArray

from learning import neighbours
from learning.jit import addresses
from learning.jit.addresses import WORD, WORD_BYTES, array_at, attach, emitted, refusal, start_of
from learning.jit.fields import Fields, RecordType
from learning.jit.list_methods import AgentListsType, ListsHeader, lengthen
from learning.lists import AgentLists
from sim.core.draws import FIRST_OWN, PHASES, SHARED, compiled_uniform
from sim.core.motion import find_in_reach
from sim.core.numba_internals import RefType, as_dtype, cgutils, iternext_impl, jit

READINGS = types.Array(types.float32, 2, "C", readonly=True)
READABLE = types.Array(types.boolean, 1, "C", readonly=True)
SCENE = types.Array(types.int32, 1, "C", readonly=True)
INT = types.int64
NO_MEMORY = -1
LINKS = RecordType(
    {name: from_dtype(array.dtype)[:] for name, array in neighbours.Links()._asdict().items()}
)
WORKSPACE = RecordType(
    {
        "places": types.int64[::1],  # By side: where the record of its memory starts.
        "stamps": types.int64[::1],  # By side: that of the turn whose percepts were gathered last.
        "percepts": types.float32[:, ::1],  # By side.
        "records": AgentListsType(np.dtype(np.int64)),
        "recorded": types.int32[:],  # One number: the length of the one list of `records`.
        "links": LINKS,
    }
)
_NO_LINKS = Fields(LINKS, neighbours.Links()._asdict())


class Workspace(Fields):
    """The memory that turns work in.

    Every `turn.memory` is a record in one growing list of words: its length in words, its shape,
    and then its items.
    """

    def __init__(self) -> None:
        self._lists, self._links = AgentLists(1), neighbours.Links()
        self.places, self.recorded = np.full(2, NO_MEMORY), self._lists.arrays.heads["length"]
        parts: dict[str, Any] = {"places": self.places, "stamps": np.full(2, -1)}
        parts |= {"percepts": np.zeros((2, 1), np.float32), "links": _NO_LINKS}
        parts |= {"records": ListsHeader(self._lists), "recorded": self.recorded}
        super().__init__(WORKSPACE, parts)

    def fit(self, readings: int) -> None:
        """Make room for the percepts of scenes with this many readings."""
        if readings > self.parts["percepts"].shape[1]:
            self.set("percepts", np.zeros((2, readings), np.float32))

    def show_links(self, neighbourhoods: neighbours.Neighbourhoods | None) -> None:
        """Let the next steps read the society as it is now."""
        if neighbourhoods and (links := neighbourhoods.links()) is not self._links:
            self._links = links
            self.set("links", Fields(LINKS, links._asdict()))

    def read(self, kind: Any, place: int) -> NDArray[Any] | None:
        """Return a copy of the memory whose record starts at a place."""
        if place == NO_MEMORY or kind is None:
            return None
        record = self._lists[0]._view()[place + 1 :]
        shape = record[: kind.ndim].tolist()
        items = np.frombuffer(record[kind.ndim :], as_dtype(kind.dtype), math.prod(shape))
        return items.reshape(shape).copy()

    def write(self, memory: NDArray[Any] | None) -> int:
        """Add a record, and return its place."""
        if memory is None:
            return NO_MEMORY
        place, data = self.recorded.item(), memory.tobytes()
        items = np.frombuffer(data + bytes(-len(data) % WORD_BYTES), np.int64)
        record = self._resized(place + 1 + memory.ndim + len(items))[place:]
        record[: 1 + memory.ndim], record[1 + memory.ndim :] = (len(record), *memory.shape), items
        return int(place)

    def compact(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """Keep only the records at these places, and return where they are now."""
        words = self._lists[0]._view()
        lengths = words[places]
        moved: NDArray[np.int64] = np.cumsum(lengths) - lengths
        kept = words[np.repeat(places - moved, lengths) + np.arange(lengths.sum())]
        self._resized(len(kept))[:] = kept
        return moved

    def _resized(self, length: int) -> NDArray[np.int64]:
        """Keep only the first words of the records, or add to them, and return them all."""
        if length > self._lists.arrays.heads["room"][0]:
            longer = np.resize(self._lists[0]._view(), 2 * length)
            self._lists.replace(np.array([0]), np.array([len(longer)]), longer)
        self.recorded[0] = length
        self.parts["records"].refresh()
        return self._lists[0]._view()


def check_memory(kind: Any, memory: Any) -> None:
    """Raise `ValueError` unless a memory from outside the steps is an array of their type."""
    fits = kind is not None and isinstance(memory, np.ndarray) and memory.ndim == kind.ndim
    if not fits or memory.dtype != as_dtype(kind.dtype):
        raise ValueError("a game's turn.memory is not what the learner's steps leave there")


class Side(NamedTuple):
    """What stays the same in an agent's turn from one step to the next."""

    game: int
    agent: int
    partner: int
    place: int
    group: int
    key: int
    side: int
    """0 for the speaker, and 1 for a listener."""
    size: int
    true_topic: int
    """Also known before the feedback, so that a built-in listener looks at a scene only once."""
    sensors: int
    readings_at: int
    scene_at: int
    """The address of the scene's rows in the readings."""
    readable_at: int
    stamp: int
    """Two turns of one side with the same stamp perceive the same."""
    workspace: Any


class Moment(NamedTuple):
    """What differs between the steps of a turn."""

    phase: int
    learning: bool
    topic: int
    draw: float
    reply: int


SIDE = types.NamedTuple([*[INT] * (len(Side._fields) - 1), WORKSPACE], Side)
MOMENT = types.NamedTuple([INT, types.boolean, INT, types.float64, INT], Moment)


class TurnType(types.Type):  # type: ignore[misc]
    """`memory` is the type of the arrays that a learner remembers, or None."""

    members: ClassVar = dict(zip(Side._fields + Moment._fields, [*SIDE, *MOMENT], strict=True))
    members |= {"speaking": types.boolean, "drawn": types.CPointer(INT)}

    def __init__(self, memory: Any) -> None:
        super().__init__("Turn" if memory is None else f"Turn({memory})")
        self.memory = memory


def _percepts(turn: Any) -> Any:
    work, shape = turn.workspace, (turn.size, turn.sensors)
    if work.stamps[turn.side] != turn.stamp:
        work.stamps[turn.side] = turn.stamp
        scene = array_at(turn.scene_at, (turn.size,), SCENE)
        for entity in range(turn.size):
            readings = array_at(turn.readings_at, (scene[entity] + 1, turn.sensors), READINGS)
            for sensor in range(turn.sensors):
                reading = readings[scene[entity], sensor]
                work.percepts[turn.side, entity * turn.sensors + sensor] = reading
    return array_at(start_of(work.percepts) + turn.side * work.percepts.strides[0], shape, READINGS)


def _own_draw(key: int, game: int, agent: int, phase: int, number: int) -> float:
    return compiled_uniform(key, game, agent, FIRST_OWN - phase - PHASES * number)


own_draw = jit(_own_draw, inline="always")
"""A number of an agent's phase, as in `Turn`. Copied into a caller, it compiles faster."""


def _random(turn: Any) -> Any:
    turn.drawn[0] += 1
    return own_draw(turn.key, turn.game, turn.agent, turn.phase, turn.drawn[0])


ATTRIBUTES = {
    "percepts": _percepts,
    "readable": lambda turn: array_at(turn.readable_at, (turn.sensors,), READABLE),
    "shared_draw": lambda turn: compiled_uniform(turn.key, turn.game, 0, SHARED),
}
addresses.define_struct(TurnType, TurnType.members)
attach(TurnType, "random", _random)
for _name, _function in ATTRIBUTES.items():
    attach(TurnType, _name, _function, addresses.overload_attribute)


# turn.memory


class FirstMemory(Exception):
    """Ends the typing of a step that remembers an array, whose type is the argument."""


@addresses.by_types
def remember(turn: Any, memory: Any) -> Any:
    """What `turn.memory = memory` is compiled to."""
    if not isinstance(turn, TurnType):
        raise refusal("a step cannot change the learner's settings")
    if memory == types.none:
        return _forget
    array = memory.type if isinstance(memory, types.Optional) else memory
    if not (isinstance(array, types.Array) and array.ndim):
        raise refusal(f"turn.memory holds a NumPy array or None, not {types.unliteral(array)}")
    kind = types.Array(array.dtype, array.ndim, "C")
    if turn.memory is None:
        raise FirstMemory(kind)
    if kind != turn.memory:
        raise refusal(f"turn.memory is {turn.memory} elsewhere, and cannot be {kind} here")
    axes, flat, itemsize = kind.ndim, kind.dtype[::1], as_dtype(kind.dtype).itemsize

    def copy(turn: Any, memory: Any) -> None:
        if memory is None:
            turn.workspace.places[turn.side] = NO_MEMORY
            return
        work, length = turn.workspace, 1 + axes - (-memory.size * itemsize // WORD_BYTES)
        work.places[turn.side] = work.recorded[0]
        first = lengthen(work.records, 0, length)
        words = work.records.items
        words[first] = length
        for axis in range(axes):
            words[first + 1 + axis] = memory.shape[axis]
        items = array_at(start_of(words) + WORD_BYTES * (first + 1 + axes), (memory.size,), flat)
        for place, item in enumerate(memory.flat):
            items[place] = item

    return copy


def _forget(turn: Any, memory: None) -> None:
    turn.workspace.places[turn.side] = NO_MEMORY


@emitted(lambda _, turn, record: turn.memory(turn, INT))
def _recorded(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the array in the record at an address."""
    kind = signature.return_type
    *shape, items = (
        addresses.word_pointer(builder, values[1], 1 + n) for n in range(kind.ndim + 1)
    )
    start, lengths = builder.ptrtoint(items, WORD), list(map(builder.load, shape))
    return addresses.emit_array(context, builder, kind, start, lengths)


@addresses.overload_attribute(TurnType, "known_memory")
def _known_memory(turn: Any) -> Any:
    """`turn.memory` where the code takes it for an array. Few NumPy calls take an optional one."""
    if turn.memory is None:
        raise refusal("no step puts an array in turn.memory")

    def read(turn: Any) -> Any:
        lists, place = turn.workspace.records, turn.workspace.places[turn.side]
        if place == NO_MEMORY:
            raise TypeError("turn.memory is None")
        record = start_of(lists.items) + WORD_BYTES * (lists.heads[0]["start"] + place)
        return _recorded(turn, record)

    return read


@addresses.overload_attribute(TurnType, "memory")
def _memory(turn: Any) -> Any:
    if turn.memory is None:
        return lambda turn: None
    return lambda turn: None if turn.workspace.places[turn.side] == NO_MEMORY else turn.known_memory


# turn.neighbours


class NeighboursType(types.SimpleIterableType):  # type: ignore[misc]
    """The type of `Neighbours`."""

    members: ClassVar = {"links": LINKS, "start": INT, "length": INT, "own": INT}


class IteratorType(types.SimpleIteratorType):  # type: ignore[misc]
    """The type of a loop over them."""

    members = NeighboursType.members | {"position": types.EphemeralPointer(INT)}


NEIGHBOURS = NeighboursType("Neighbours", IteratorType("iter(Neighbours)", INT))
_ROW = NEIGHBOURS(*NeighboursType.members.values())
_row = emitted(lambda _, links, start, length, own: _ROW)(addresses.emit_struct)


def _neighbours(turn: Any) -> Any:
    links = turn.workspace.links
    if not len(links.version):
        raise ValueError("turn.neighbours needs a run, and a step that names it")
    if len(links.grid):
        found = find_in_reach(
            links, links.seat[turn.agent], neighbours.start_time(links, turn.game)
        )
        start, length, own = neighbours.row_in_reach(links, turn.agent, found)
    else:
        start, length, own = neighbours.row_of(links, turn.agent, turn.game)
    return _row(links, start, length, own)


def _neighbour(row: Any, position: Any) -> Any:
    return addresses.wide(neighbours.neighbour_at(row, addresses.whole(position)))


def _contains(row: Any, agent: Any) -> bool:
    return neighbours.is_neighbour(row, addresses.whole(agent))


@addresses.lower_builtin("getiter", NeighboursType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = cgutils.alloca_once_value(builder, WORD(0))
    return cgutils.make_anonymous_struct(
        builder, [*cgutils.unpack_tuple(builder, *values), position]
    )


def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    loop = context.make_helper(builder, *signature.args, *values)
    position = builder.load(loop.position)
    result.set_valid(is_left := builder.icmp_signed("<", position, loop.length))
    with builder.if_then(is_left):
        row = cgutils.make_anonymous_struct(builder, cgutils.unpack_tuple(builder, *values)[:-1])
        item = context.compile_internal(builder, _neighbour, INT(NEIGHBOURS, INT), [row, position])
        result.yield_(item)
        builder.store(builder.add(position, WORD(1)), loop.position)


addresses.lower_builtin("iternext", IteratorType)(iternext_impl(RefType.UNTRACKED)(_next))
addresses.define_struct(IteratorType)
addresses.define_struct(NeighboursType, NeighboursType.members)
addresses.define_length(NeighboursType, lambda row: row.length)
attach(NeighboursType, operator.getitem, _neighbour, forceinline=True)
attach(NeighboursType, operator.contains, _contains, forceinline=True)
attach(TurnType, "neighbours", _neighbours, addresses.overload_attribute, forceinline=True)
