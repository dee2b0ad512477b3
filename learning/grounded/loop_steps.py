"""The grounded learner's steps as the loop calls them, and as compiled subclasses inherit them."""

from typing import Any

from numba import types

from learning.grounded import steps
from learning.grounded.similarity import look
from learning.grounded.state_arrays import CANDIDATES, STAMP, TOPIC, Lexicons, View
from learning.grounded.words import can_learn, hashed
from learning.jit import lanes
from learning.jit.addresses import WORD_BYTES, array_at, peek, poke
from learning.jit.compiled_turn import READABLE, READINGS, SCENE, new_record, record_of
from learning.turn import Outcome
from sim.core.compiling import called, compiled

State = tuple[Lexicons, View, View]
"""With a view for the speaker and one for a listener."""
MEMORY = types.int32[::1]
"""`turn.memory` has the slots of the candidates."""
ANY_LENGTH = 2**31
"""Of the readings, which a turn knows only by their address."""


@compiled
def notice(state: State, turn: Any) -> View:
    """Return the agent's view of the scene. It looks only if it has not just done so."""
    lexicons, saying, hearing = state
    view = saying if turn.speaking else hearing
    if view.sizes[STAMP] != turn.stamp:
        steps.check(lexicons, view, turn.agent, turn.size, turn.sensors, turn.true_topic)
        readings = array_at(turn.readings_at, (ANY_LENGTH, turn.sensors), READINGS)
        scene = array_at(turn.scene_at, (turn.size,), SCENE)
        readable = array_at(turn.readable_at, (turn.sensors,), READABLE)
        look(view, readings, scene, readable, turn.true_topic)
        view.sizes[STAMP] = turn.stamp
    return view


@called
def weigh(lexicons: Lexicons, view: View, agent: int) -> None:
    """Find the candidates of a listener that was not asked for a word of its own."""
    steps.choose(lexicons, view, agent)


@compiled
def has_room(self: Any, state: State, one: int, other: int) -> bool:
    return can_learn(state[0], one, other)


@compiled
def speak(self: Any, state: State, turn: Any) -> int:
    view = notice(state, turn)
    word = steps.speak(state[0], view, turn.agent, turn.learning)
    if turn.speaking:
        lanes.prefetch(state[0].table, (hashed(state[0], turn.partner, word),))
    found = view.sizes[CANDIDATES]
    record = new_record(turn, 1 + (found + 1) // 2)
    poke(record, 0, found)
    memory = array_at(record + WORD_BYTES, (found,), MEMORY)
    for place in range(found):
        memory[place] = view.candidates[place]
    return word


@compiled
def may_say(self: Any, state: State, turn: Any, word: int) -> bool:
    return steps.may_say(state[0], notice(state, turn), turn.agent, word)


@compiled
def interpret(self: Any, state: State, turn: Any, word: int) -> int:
    place = steps.interpret(state[0], notice(state, turn), turn.agent, word)
    # In a view, the topic has swapped places with the first entity.
    topic: int = turn.true_topic
    return topic if place == TOPIC else TOPIC if place == topic else place


@compiled
def align(self: Any, state: State, turn: Any, word: int, outcome: Outcome) -> None:
    lexicons, view, record = state[0], notice(state, turn), record_of(turn)
    if outcome == Outcome.SUCCESS:
        # Only a success needs the candidates.
        if record:
            steps.recall(lexicons, view, array_at(record + WORD_BYTES, (peek(record, 0),), MEMORY))
        else:
            weigh(lexicons, view, turn.agent)
    steps.align(lexicons, view, turn.agent, word, outcome.value, turn.speaking)
