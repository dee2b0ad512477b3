"""A `Turn` as compiled steps see it.

It is a few numbers and addresses. Percepts are gathered, and further draws made, only by a step
that asks for them. Every `turn.memory` is a record in one growing list of words: its length in
words, its shape, and then its items.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import make_attribute_wrapper, models, register_model
from numpy.typing import NDArray

from learning.jit.addresses import (
    WORD_BYTES,
    address_of,
    array_at,
    attach,
    by_types,
    emitted,
    known_as,
    overload_attribute,
    peek,
    poke,
    refusal,
    start_of,
)
from learning.jit.list_methods import ListsHeader, ListsType, arrays_of, lengthen
from learning.lists import AgentLists
from sim.core.compiling import compiled, pasted
from sim.core.draws import FIRST_OWN, PHASES, SHARED, compiled_uniform
from sim.core.numba_internals import as_dtype

MEMORY, GATHERED, PERCEPTS, RECORDS, RECORDED, ANSWER, LINKS, LIMIT = 0, 2, 4, 6, 7, 8, 9, 10
"""The words of a `Workspace`. The first three are pairs, for the speaker and the listener."""
NO_MEMORY = -1
READINGS = types.Array(types.float32, 2, "C", readonly=True)
READABLE = types.Array(types.boolean, 1, "C", readonly=True)
SCENE = types.Array(types.int32, 1, "C", readonly=True)
_FLOATS, _RECORDS = types.float32[:, ::1], ListsType(types.int64)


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
    workspace: int
    stamp: int
    """Two turns of one side with the same stamp perceive the same."""


class Moment(NamedTuple):
    """What differs between the steps of a turn."""

    phase: int
    learning: bool
    topic: int
    draw: float
    reply: int


MOMENT = types.NamedTuple(
    [types.int64, types.boolean, types.int64, types.float64, types.int64], Moment
)
SIDE = types.NamedUniTuple(types.int64, len(Side._fields), Side)
MEMBERS = [
    *zip(Side._fields, SIDE, strict=True),
    *zip(Moment._fields, MOMENT, strict=True),
    ("speaking", types.boolean),
    ("drawn", types.CPointer(types.int64)),
]


class TurnType(types.Type):  # type: ignore[misc]
    """`memory` is the type of the arrays that a learner remembers, or None."""

    def __init__(self, memory: Any) -> None:
        super().__init__("Turn" if memory is None else f"Turn({memory})")
        self.memory = memory


class FirstMemory(Exception):
    """Ends the typing of a step that remembers an array, whose type is the argument."""


@register_model(TurnType)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, MEMBERS)


for _name, _ in MEMBERS:
    make_attribute_wrapper(TurnType, _name, _name)


def check_memory(kind: Any, memory: Any) -> None:
    """Raise `ValueError` unless a memory from outside the steps is an array of their type."""
    fits = kind is not None and isinstance(memory, np.ndarray) and memory.ndim == kind.ndim
    if not fits or memory.dtype != as_dtype(kind.dtype):
        raise ValueError("a game's turn.memory is not what the learner's steps leave there")


class Workspace:
    """The memory that turns work in, at `address`."""

    def __init__(self) -> None:
        self.words = np.full(LIMIT + 1, NO_MEMORY, np.int64)
        self.address = address_of(self.words)
        self.records = ListsHeader(AgentLists(1))
        self.words[RECORDS], self.words[RECORDED] = self.records.address, 0
        self._room = -1

    @property
    def length(self) -> int:
        """The number of words in all records."""
        length: int = self.words.item(RECORDED)
        return length

    def fit(self, readings: int) -> None:
        """Make room for the percepts of scenes with this many readings."""
        if readings > self._room:
            self._room, self._percepts = readings, np.zeros((2, readings + 1), np.float32)
            self.words[PERCEPTS : PERCEPTS + 2] = [address_of(row) for row in self._percepts]

    def recorded(self) -> NDArray[np.int64]:
        """Return the words of all records."""
        return self.records.lists[0]._view()[: self.length]

    def resize(self, length: int) -> NDArray[np.int64]:
        """Keep only the first words of the records, or add to them, and return them all."""
        lists = self.records.lists
        if length > len(lists[0]):
            longer = np.resize(self.recorded(), 2 * length)
            lists.replace(np.array([0]), np.array([len(longer)]), longer)
        self.words[RECORDED] = length
        self.records.refresh()
        return self.recorded()

    def read(self, kind: Any, place: int) -> NDArray[Any] | None:
        """Return a copy of the memory whose record starts at a place."""
        if place == NO_MEMORY:
            return None
        record = self.recorded()[place + 1 :]
        shape = record[: kind.ndim].tolist()
        items = np.frombuffer(record[kind.ndim :], as_dtype(kind.dtype), math.prod(shape))
        return items.reshape(shape).copy()

    def write(self, kind: Any, memory: NDArray[Any] | None) -> int:
        """Add a record, and return its place."""
        if memory is None:
            return NO_MEMORY
        check_memory(kind, memory)
        place, data = self.length, memory.tobytes()
        length = 1 + memory.ndim + -(-len(data) // WORD_BYTES)
        words = self.resize(place + length)
        words[place], record = length, words[place + 1 :]
        record[: memory.ndim] = memory.shape
        record[memory.ndim :].view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
        return place

    def compact(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """Keep only the records at these places, and return where they are now."""
        words = self.recorded()
        lengths = words[places]
        moved: NDArray[np.int64] = np.cumsum(lengths) - lengths
        kept = words[np.repeat(places - moved, lengths) + np.arange(lengths.sum())]
        self.resize(len(kept))[:] = kept
        return moved


@compiled
def record_of(turn: Any) -> int:
    """Return the address of the shape in the record of a turn's memory, or 0 if that is None."""
    place = peek(turn.workspace, MEMORY + turn.side)
    if place == NO_MEMORY:
        return 0
    lists = arrays_of(known_as(peek(turn.workspace, RECORDS), _RECORDS))
    return int(start_of(lists.items) + WORD_BYTES * (lists.heads[0]["start"] + place + 1))


@compiled
def new_record(turn: Any, words: int) -> int:
    """Make a record with room for these words the turn's memory, and return `record_of`."""
    place = peek(turn.workspace, RECORDED)
    records = known_as(peek(turn.workspace, RECORDS), _RECORDS)
    missing = place + 1 + words - arrays_of(records).heads[0]["length"]
    if missing > 0:
        lengthen(records, 0, missing)
    poke(turn.workspace, MEMORY + turn.side, place)
    poke(turn.workspace, RECORDED, place + 1 + words)
    record = record_of(turn)
    poke(record, -1, 1 + words)
    return record


@by_types
def remember(turn: Any, memory: Any) -> Any:
    """What `turn.memory = memory` is compiled to."""
    if not isinstance(turn, TurnType):
        raise refusal("a step cannot change the learner's settings")
    if memory == types.none:
        return lambda turn, memory: poke(turn.workspace, MEMORY + turn.side, NO_MEMORY)
    if isinstance(memory, types.Optional):
        plain = memory.type

        def remember_if_any(turn: Any, memory: Any) -> None:
            if memory is None:
                remember(turn, None)
            else:
                remember(turn, known_as(memory, plain))

        return remember_if_any
    if not (isinstance(memory, types.Array) and memory.ndim):
        raise refusal(f"turn.memory holds a NumPy array or None, not {types.unliteral(memory)}")
    kind = types.Array(memory.dtype, memory.ndim, "C")
    if turn.memory is None:
        raise FirstMemory(kind)
    if kind != turn.memory:
        raise refusal(f"turn.memory is {turn.memory} elsewhere, and cannot be {kind} here")
    axes, flat, itemsize = kind.ndim, kind.dtype[::1], as_dtype(kind.dtype).itemsize

    def copy(turn: Any, memory: Any) -> None:
        record = new_record(turn, axes + (memory.size * itemsize + WORD_BYTES - 1) // WORD_BYTES)
        for axis in range(axes):
            poke(record, axis, memory.shape[axis])
        items = array_at(record + WORD_BYTES * axes, (memory.size,), flat)
        for place, item in enumerate(memory.flat):
            items[place] = item

    return copy


@emitted(
    lambda _, at, kind: types.UniTuple(types.int64, kind.instance_type.ndim)(types.int64, kind)
)
def _shape(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = context.get_value_type(signature.return_type)
    return builder.load(builder.inttoptr(values[0], shape.as_pointer()))


@overload_attribute(TurnType, "known_memory")
def _known_memory(turn: Any) -> Any:
    """`turn.memory` where the code takes it for an array. Few NumPy calls take an optional one."""
    kind = turn.memory
    if kind is None:
        raise refusal("no step puts an array in turn.memory")
    offset = WORD_BYTES * kind.ndim

    def read(turn: Any) -> Any:
        record = record_of(turn)
        if record == 0:
            raise TypeError("turn.memory is None")
        return array_at(record + offset, _shape(record, kind), kind)

    return read


@overload_attribute(TurnType, "memory")
def _memory(turn: Any) -> Any:
    if turn.memory is None:
        return lambda turn: None
    return lambda turn: turn.known_memory if record_of(turn) else None


@compiled
def _gather(turn: Any) -> int:
    address = peek(turn.workspace, PERCEPTS + turn.side)
    if peek(turn.workspace, GATHERED + turn.side) != turn.stamp:
        poke(turn.workspace, GATHERED + turn.side, turn.stamp)
        percepts = array_at(address, (turn.size, turn.sensors), _FLOATS)
        scene = array_at(turn.scene_at, (turn.size,), SCENE)
        for entity in range(turn.size):
            readings = array_at(turn.readings_at, (scene[entity] + 1, turn.sensors), READINGS)
            for sensor in range(turn.sensors):
                percepts[entity, sensor] = readings[scene[entity], sensor]
    return int(address)


@pasted
def own_draw(key: int, game: int, agent: int, phase: int, number: int) -> float:
    """Return one of the numbers of an agent's phase, as `Turn` does."""
    return compiled_uniform(key, game, agent, FIRST_OWN - phase - PHASES * number)


def _random(turn: Any) -> float:
    turn.drawn[0] += 1
    return own_draw(turn.key, turn.game, turn.agent, turn.phase, turn.drawn[0])


ATTRIBUTES = {
    "percepts": lambda turn: array_at(_gather(turn), (turn.size, turn.sensors), READINGS),
    "readable": lambda turn: array_at(turn.readable_at, (turn.sensors,), READABLE),
    "shared_draw": lambda turn: compiled_uniform(turn.key, turn.game, 0, SHARED),
}
for _name, _function in ATTRIBUTES.items():
    attach(TurnType, _name, _function, overload_attribute)
attach(TurnType, "random", _random)
