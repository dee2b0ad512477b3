"""`state.look(turn)`, which gives an agent its view of a scene, and the methods of that view.

Compiled steps reach them through numba's overloads, and Python steps through `PythonView`. The
loop also finds `MEMORY`, `has_room` and `may_say` here.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from learning.grounded import steps
from learning.grounded.similarity import power
from learning.grounded.state_arrays import (
    CANDIDATES,
    ENTITIES,
    LOOKER,
    NO_SLOT,
    NO_STAMP,
    NOBODY,
    PARTNER,
    STAMP,
    TOPIC,
    TOPIC_PLACE,
    View,
    Views,
)
from learning.grounded.words import can_learn, slot_of
from learning.jit import lanes
from learning.jit.addresses import array_at
from learning.jit.compiled_turn import READABLE, READINGS, SCENE
from learning.jit.lanes import WIDTH
from learning.jit.records import Record, add_methods
from learning.turn import GAP
from sim.core.compiling import called, compiled, entry, given
from sim.core.numba_internals import WITH_RUNTIME

MEMORY = types.int32[::1]
"""`turn.memory` has the slots of the candidates."""
ANY_LENGTH = 2**31
"""Of the readings, which a compiled turn knows only by their address."""
INT = types.int64
Percepts = NDArray[np.float32]


@compiled
def take_in(view: View, percepts: Percepts, scene: Any, readable: Any, topic: int) -> None:
    """Put a scene in a view: these rows of the percepts, or with None all of them."""
    size, sensors = len(percepts) if scene is None else len(scene), percepts.shape[1]
    if not max(topic, TOPIC) < size <= view.columns.shape[1]:
        raise ValueError("the scene lacks the topic, or is larger than the setup's largest")
    if not sensors == len(readable) == len(view.lexicons.sensors):
        raise ValueError("the percepts do not have the setup's channels")
    view.sizes[ENTITIES], view.sizes[STAMP], view.sizes[TOPIC_PLACE] = size, NO_STAMP, topic
    unread = 0
    for sensor in range(sensors):
        view.readable[sensor] = readable[sensor]
        unread += not readable[sensor]
    in_lanes = sensors >= WIDTH and percepts.strides[1] == percepts.itemsize
    for place in range(size):
        position = steps.swapped(place, max(topic, TOPIC))
        entity = position if scene is None else scene[position]
        if in_lanes:
            for start in range(0, sensors, WIDTH):
                # The last lanes overlap those before, so as not to read past the row.
                inside = min(start, sensors - WIDTH)
                lanes.store(view.rows, (place, inside), lanes.load(percepts, (entity, inside)))
        else:
            for sensor in range(sensors):
                view.rows[place, sensor] = percepts[entity, sensor]
    if unread:
        for sensor in range(sensors):
            if not readable[sensor]:
                for place in range(size):
                    view.rows[place, sensor] = GAP
    for start in range(0, sensors, WIDTH):
        for place in range(size, size + WIDTH):
            lanes.store(view.rows, (place, start), GAP)
        for place in range(0, size, WIDTH):
            lanes.transpose(view.rows, view.columns, place, start)


@compiled
def hand_to(view: View, agent: int, partner: int) -> None:
    if not 0 <= agent < len(view.lexicons.agents):
        raise ValueError("the agent is not in the setup")
    view.sizes[LOOKER], view.sizes[PARTNER] = agent, partner


@called
def take_in_at(view: View, readings: int, scene: int, readable: int, size: int, topic: int) -> None:
    """`take_in`, given the addresses of its arrays."""
    sensors = len(view.lexicons.sensors)
    percepts = array_at(readings, (ANY_LENGTH, sensors), READINGS)
    rows = array_at(scene, (size,), SCENE)
    take_in(view, percepts, rows, array_at(readable, (sensors,), READABLE), topic)


@compiled
def look(state: Views, turn: Any) -> View:
    """Return the view of a compiled turn. It takes in the scene unless it has just done so."""
    view = state.saying if turn.speaking else state.hearing
    hand_to(view, turn.agent, turn.partner if turn.speaking else NOBODY)
    if view.sizes[STAMP] != turn.stamp:
        if turn.sensors != len(view.lexicons.sensors):
            raise ValueError("the percepts do not have the setup's channels")
        take_in_at(
            view, turn.readings_at, turn.scene_at, turn.readable_at, turn.size, turn.true_topic
        )
        view.sizes[STAMP] = turn.stamp
    return view


def look_at(view: View, percepts: Percepts, readable: Any, agent: int, topic: int) -> bool:
    """`look` for the parts of a Python turn. Return whether the agent has room for a word."""
    hand_to(view, agent, NOBODY)
    take_in(view, percepts, None, readable, topic)
    return can_learn(view.lexicons, agent, agent)


@compiled
def has_room(self: Any, state: Views, one: int, other: int) -> bool:
    return can_learn(state.saying.lexicons, one, other)


@compiled
def may_say(self: Any, state: Views, turn: Any, word: int) -> bool:
    """Whether a word discriminates the topic. If not, `speak` cannot return it."""
    view = look(state, turn)
    slot = slot_of(view.lexicons, view, turn.agent, word)
    return slot != NO_SLOT and power(view.lexicons, view, slot) > 0


add_methods(look, steps.choose, steps.invent, steps.point, steps.recall, steps.learn)
# Without its runtime, numba lets no function return an array of the state.
add_methods(steps.shortlisted, **WITH_RUNTIME)


class PythonView:
    """A view whose methods Python can call. Each is compiled, or loaded, when it is first used."""

    def __init__(self, view: Record) -> None:
        self._view, self.arrays = view, view.value
        self._found = self.arrays.sizes.data

    def shortlisted(self) -> NDArray[np.int32]:
        slots: NDArray[np.int32] = self.arrays.candidates[: self._found[CANDIDATES]]
        return slots.copy()

    def _bound(self, function: Callable[..., Any], *kinds: Any) -> Callable[..., Any]:
        return partial(entry(function, self._view.kind, *kinds), self._view.address)

    @cached_property
    def look_at(self) -> Callable[..., bool]:
        return self._bound(look_at, given(types.float32, 2), given(types.boolean), INT, INT)

    @cached_property
    def choose(self) -> Callable[[], int]:
        return self._bound(steps.choose)

    @cached_property
    def invent(self) -> Callable[[], int]:
        return self._bound(steps.invent)

    @cached_property
    def point(self) -> Callable[[int], int]:
        return self._bound(steps.point, INT)

    @cached_property
    def recall(self) -> Callable[[NDArray[np.int32]], None]:
        return self._bound(steps.recall, given(types.int32))

    @cached_property
    def learn(self) -> Callable[[int, int, bool], None]:
        return self._bound(steps.learn, INT, INT, types.boolean)
