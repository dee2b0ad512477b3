"""What an agent does with a scene. Steps are numbered as in the paper.

`state.look(turn)` gives an agent its view of a scene, and the steps are that view's methods.
Compiled steps reach them through numba's overloads, and Python steps through `PythonView`. The
loop also finds `MEMORY`, `has_room` and `may_say` here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from learning.grounded import concepts, words
from learning.grounded.state_arrays import NO_SLOT, NO_STAMP, NOBODY, TOPIC, Lexicons, View
from learning.jit import lanes
from learning.jit.addresses import array_at, attach
from learning.jit.compiled_turn import READABLE, READINGS, SCENE
from learning.jit.fields import Record, RecordType
from learning.jit.lanes import WIDTH
from learning.turn import GAP, NO_WORD, UNDECIDED, UNKNOWN, Outcome
from sim.core.arrays import Floats32, Ids
from sim.core.compiling import called, compiled, entry, given
from sim.core.numba_internals import WITH_RUNTIME, inner_options

SUCCESS, UNKNOWN_WORD = int(Outcome.SUCCESS), int(Outcome.UNKNOWN_WORD)
BATCH = 63
"""As many words as have a bit each in a positive int64."""
AHEAD = 10
"""How many words ahead of the scan memory is fetched."""
MEMORY = types.int32[::1]
"""`turn.memory` has the slots of the candidates."""
ANY_LENGTH = 2**31
"""Of the readings, which a compiled turn knows only by their address."""
INT = types.int64


@compiled
def unsigned(slot: int) -> int:
    """Return a slot that the compiler knows is not negative."""
    return int(np.int64(slot) & 0xFFFFFFFF)


@compiled
def swapped(place: int, topic: int) -> int:
    """Turn a position in the scene into one in a view, or back. A view has the topic first."""
    return topic if place == TOPIC else TOPIC if place == topic else place


@compiled
def need_topic(view: View) -> None:
    if view.now[0].topic < 0:
        raise ValueError("the turn does not know the topic")


@compiled
def shortlisted(view: View) -> Ids:
    """Return the slots of the candidates that `choose` found."""
    return view.candidates[: view.now[0].found]


@compiled
def recall(view: View, candidates: Ids) -> None:
    """Put the candidates that a turn remembers back in the view."""
    lexicons, now, used = view.lexicons, view.now[0], view.lexicons.pool[0].used
    now.found = len(candidates)
    for place, slot in enumerate(candidates):
        if not (slot >= 0 and max(place, slot) < used and lexicons.words[slot].owner == now.agent):
            raise ValueError("turn.memory must be None, or what Grounded.speak left there")
        view.candidates[place] = slot


@compiled
def shortlist(lexicons: Lexicons, view: View, start: int, stop: int) -> int:
    """Return a bit for each of these items whose word may discriminate the topic."""
    items, bits = lexicons.lists.items, 0
    for place in range(start, stop):
        # Unsigned indices spare numba its test for negative ones.
        coming = min(place + AHEAD, len(items) - 1)
        lanes.prefetch(lexicons.terms, (unsigned(items[np.uint64(coming)]), 0))
        # Which words pass is too random to branch on.
        passes = concepts.may_discriminate(lexicons, view, unsigned(items[np.uint64(place)]))
        bits |= int(passes) << (place - start)
    return bits


@compiled
def scan(lexicons: Lexicons, view: View, start: int, stop: int) -> int:
    """Collect the words that discriminate the topic, among these items of the lists."""
    found = 0
    for batch in range(start, stop, BATCH):
        bits = shortlist(lexicons, view, batch, min(batch + BATCH, stop))
        while bits:
            slot = unsigned(lexicons.lists.items[batch + lanes.lowest_bit(bits)])
            bits &= bits - 1
            lanes.prefetch(lexicons.words, (slot,))
            lanes.prefetch(lexicons.profiles, (slot, 0, 0))
            view.candidates[found], view.powers[found] = slot, concepts.power(lexicons, view, slot)
            found += 1
    kept = 0
    for place in range(found):
        view.candidates[kept], view.powers[kept] = view.candidates[place], view.powers[place]
        kept += view.powers[place] > 0
    return kept


@called
def choose(view: View) -> int:
    """Step 4: return the most adequate candidate. Dormant words count if no live one does."""
    need_topic(view)
    lexicons, agent = view.lexicons, view.now[0].agent
    head = lexicons.lists.heads[agent]
    start, stop, found = head.start, head.start + lexicons.agents[agent].live, 0
    for _ in range(2):
        found = scan(lexicons, view, start, stop)
        if found > 0:
            break
        start, stop = stop, head.start + head.length
    view.now[0].found = found
    best, most, chosen = NO_WORD, 0.0, 0
    for place in range(found):
        record = lexicons.words[view.candidates[place]]
        adequacy = view.powers[place] * (record.score if record.score > 0 else 1.0)
        if adequacy > most or (adequacy == most and record.word < best):
            best, most, chosen = record.word, adequacy, view.candidates[place]
    words.expect(lexicons, view, chosen)
    if view.now[0].other != NOBODY:
        lanes.prefetch(lexicons.table, (words.hashed(lexicons, view.now[0].other, best),))
    return best


@called
def invent(view: View) -> int:
    """Step 4a: coin a word for the topic, unless even that would not discriminate it."""
    lexicons, agent = view.lexicons, view.now[0].agent
    slot = words.next_slot(lexicons)
    concepts.conceive(lexicons, view, slot, words.rules_of(lexicons, agent))
    if concepts.power(lexicons, view, slot) <= 0:
        return NO_WORD
    words.keep(lexicons, agent, lexicons.next_word[0])
    lexicons.next_word[0] += 1
    return int(lexicons.words[slot].word)


@compiled
def point(view: View, word: int) -> int:
    """Step 5: return the position of the entity that is most like the word's concept."""
    lexicons, agent = view.lexicons, view.now[0].agent
    slot, size = words.slot_of(lexicons, view, agent, word), view.now[0].size
    if slot == NO_SLOT or concepts.total_weight(lexicons, view, slot) == 0:
        return UNKNOWN
    best = lanes.single(0.0)
    for start in range(0, size, WIDTH):
        sums = concepts.similarities(lexicons, view, slot, start, False)[0]
        lanes.store(view.spare, (start,), sums)
        best = lanes.larger(best, sums)
    most, pointing, ties = lanes.largest(best), 0, 0
    for entity in range(size):
        is_best = view.spare[entity] == most
        pointing += entity * is_best
        ties += is_best
    return swapped(pointing, max(view.now[0].topic, TOPIC)) if ties == 1 else UNDECIDED


@called
def learn(view: View, word: int, outcome: int, speaking: bool) -> None:
    """Steps 7 and 7a. The view holds the candidates from before the game."""
    need_topic(view)
    lexicons, agent = view.lexicons, view.now[0].agent
    rules, slot = words.rules_of(lexicons, agent), words.slot_of(lexicons, view, agent, word)
    unknown = outcome == UNKNOWN_WORD and not speaking
    if unknown and (slot == NO_SLOT or concepts.total_weight(lexicons, view, slot) == 0):
        if rules.adopt and concepts.senses_topic(view):
            fresh = words.next_slot(lexicons) if slot == NO_SLOT else slot
            concepts.conceive(lexicons, view, fresh, rules)
            if slot == NO_SLOT:
                words.keep(lexicons, agent, word)
    elif slot != NO_SLOT:
        # A listener that has met the word in an overlapping game since is not to blame.
        if not unknown:
            change = rules.score_reward if outcome == SUCCESS else rules.score_punishment
            words.rescore(lexicons, slot, change)
        if outcome == SUCCESS or not speaking:
            concepts.shift(lexicons, view, slot, rules)
        if outcome == SUCCESS and rules.score_inhibition != 0:
            for place in range(view.now[0].found):
                competitor = view.candidates[place]
                if competitor != slot:
                    alike = concepts.concept_similarity(lexicons, view, slot, competitor)
                    words.rescore(lexicons, competitor, rules.score_inhibition * alike)


@called
def take_in(view: View, percepts: Floats32, scene: Any, readable: Any, topic: int) -> None:
    """Put a scene in a view: these rows of the percepts, or with None all of them."""
    size, sensors = len(percepts) if scene is None else len(scene), percepts.shape[1]
    if not max(topic, TOPIC) < size <= view.columns.shape[1]:
        raise ValueError("the scene lacks the topic, or is larger than the setup's largest")
    if not sensors == len(readable) == len(view.lexicons.categories):
        raise ValueError("the percepts do not have the setup's channels")
    view.now[0].size, view.now[0].stamp, view.now[0].topic = size, NO_STAMP, topic
    in_lanes = sensors >= WIDTH and percepts.strides[1] == percepts.itemsize
    for place in range(size):
        position = swapped(place, max(topic, TOPIC))
        entity = position if scene is None else scene[position]
        if in_lanes:
            for start in range(0, sensors, WIDTH):
                # The last lanes overlap those before, so as not to read past the row.
                inside = min(start, sensors - WIDTH)
                lanes.store(view.rows, (place, inside), lanes.load(percepts, (entity, inside)))
        else:
            for sensor in range(sensors):
                view.rows[place, sensor] = percepts[entity, sensor]
    for sensor in range(sensors):
        view.readable[sensor] = readable[sensor]
        if not readable[sensor]:
            view.rows[:size, sensor] = GAP
    for start in range(0, sensors, WIDTH):
        for place in range(size, size + WIDTH):
            lanes.store(view.rows, (place, start), GAP)
        for place in range(0, size, WIDTH):
            lanes.transpose(view.rows, view.columns, place, start)


@compiled
def hand_to(view: View, agent: int, partner: int) -> None:
    if not 0 <= agent < len(view.lexicons.agents):
        raise ValueError("the agent is not in the setup")
    view.now[0].agent, view.now[0].other = agent, partner


@compiled
def look(state: Any, turn: Any) -> View:
    """Return the view of a compiled turn. It takes in the scene unless it has just done so."""
    view: View = state.saying if turn.speaking else state.hearing
    hand_to(view, turn.agent, turn.partner if turn.speaking else NOBODY)
    if view.now[0].stamp != turn.stamp:
        percepts = array_at(turn.readings_at, (ANY_LENGTH, turn.sensors), READINGS)
        scene = array_at(turn.scene_at, (turn.size,), SCENE)
        readable = array_at(turn.readable_at, (turn.sensors,), READABLE)
        take_in(view, percepts, scene, readable, turn.true_topic)
        view.now[0].stamp = turn.stamp
    return view


def look_at(view: View, percepts: Floats32, readable: Any, agent: int, topic: int) -> bool:
    """`look` for the parts of a Python turn. Return whether the agent has room for a word."""
    hand_to(view, agent, NOBODY)
    take_in(view, percepts, None, readable, topic)
    return words.can_learn(view.lexicons, agent, agent)


@compiled
def has_room(self: Any, state: Any, one: int, other: int) -> bool:
    return words.can_learn(state.saying.lexicons, one, other)


@compiled
def may_say(self: Any, state: Any, turn: Any, word: int) -> bool:
    """Whether a word discriminates the topic. If not, `speak` cannot return it."""
    view = look(state, turn)
    slot = words.slot_of(view.lexicons, view, turn.agent, word)
    return slot != NO_SLOT and concepts.power(view.lexicons, view, slot) > 0


for _method in look, choose, invent, point, recall, learn:
    attach(RecordType, _method.__name__, _method, **inner_options(_method))
# Without its runtime, numba lets no function return an array of the state.
attach(RecordType, "shortlisted", shortlisted, **inner_options(shortlisted) | WITH_RUNTIME)

FROM_PYTHON: dict[str, tuple[Any, ...]] = {
    "look_at": (look_at, given(types.float32, 2), given(types.boolean), INT, INT),
    "choose": (choose,),
    "invent": (invent,),
    "point": (point, INT),
    "recall": (recall, given(types.int32)),
    "learn": (learn, INT, INT, types.boolean),
}
"""Each method of a view, with the types of its arguments."""


class PythonView:
    """A view whose methods Python can call. Each is compiled, or loaded, when it is first used."""

    def __init__(self, view: Record) -> None:
        self._view, self.arrays = view, view.value
        self._found = self.arrays.now["found"]

    def shortlisted(self) -> Ids:
        return np.array(self.arrays.candidates[: self._found.item()])

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in FROM_PYTHON:
            raise AttributeError(name)
        function, *kinds = FROM_PYTHON[name]
        method = partial(entry(function, self._view.kind, *kinds), self._view.address)
        setattr(self, name, method)
        return method
