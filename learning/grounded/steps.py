"""What an agent does with a scene that it has looked at. Steps are numbered as in the paper."""

import numpy as np
from numpy.typing import NDArray

from learning.grounded.concepts import conceive, senses_topic, shift
from learning.grounded.similarity import (
    concept_similarity,
    may_discriminate,
    power,
    similarities,
    total_weight,
)
from learning.grounded.state_arrays import (
    CANDIDATES,
    ENTITIES,
    LOOKER,
    NO_SLOT,
    NOBODY,
    PARTNER,
    TOPIC,
    TOPIC_PLACE,
    Lexicons,
    View,
)
from learning.grounded.words import expect, follow_rules, hashed, keep, next_slot, rescore, slot_of
from learning.jit import lanes
from learning.jit.lanes import WIDTH
from learning.turn import NO_WORD, UNDECIDED, UNKNOWN, Outcome
from sim.core.compiling import called, compiled

SUCCESS, UNKNOWN_WORD = int(Outcome.SUCCESS), int(Outcome.UNKNOWN_WORD)
BATCH = 63
"""As many words as have a bit each in a positive int64."""
AHEAD = 10
"""How many words ahead of the scan memory is fetched."""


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
    if view.sizes[TOPIC_PLACE] < 0:
        raise ValueError("the turn does not know the topic")


@compiled
def shortlisted(view: View) -> NDArray[np.int32]:
    """Return the slots of the candidates that `choose` found."""
    return view.candidates[: view.sizes[CANDIDATES]]


@compiled
def recall(view: View, candidates: NDArray[np.int32]) -> None:
    """Put the candidates that a turn remembers back in the view."""
    lexicons = view.lexicons
    view.sizes[CANDIDATES] = len(candidates)
    for place in range(len(candidates)):
        if candidates[place] < 0 or max(place, candidates[place]) >= lexicons.pool[0]["used"]:
            raise ValueError("turn.memory must be None, or what Grounded.speak left there")
        view.candidates[place] = candidates[place]


@compiled
def shortlist(lexicons: Lexicons, view: View, start: int, stop: int) -> int:
    """Return a bit for each of these items whose word may discriminate the topic."""
    items, bits = lexicons.lists.items, 0
    for place in range(start, stop):
        # Unsigned indices spare numba its test for negative ones.
        coming = min(place + AHEAD, len(items) - 1)
        lanes.prefetch(lexicons.terms, (unsigned(items[np.uint64(coming)]), 0))
        # Which words pass is too random to branch on.
        passes = may_discriminate(lexicons, view, unsigned(items[np.uint64(place)]))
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
            view.candidates[found], view.powers[found] = slot, power(lexicons, view, slot)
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
    lexicons, agent = view.lexicons, view.sizes[LOOKER]
    head = lexicons.lists.heads[agent]
    start, stop = head["start"], head["start"] + lexicons.agents[agent]["live"]
    found = 0
    for _ in range(2):
        found = scan(lexicons, view, start, stop)
        if found > 0:
            break
        start, stop = stop, head["start"] + head["length"]
    view.sizes[CANDIDATES] = found
    best, most, chosen = NO_WORD, 0.0, 0
    for place in range(found):
        record = lexicons.words[view.candidates[place]]
        adequacy = view.powers[place] * (record["score"] if record["score"] > 0 else 1.0)
        if adequacy > most or (adequacy == most and record["word"] < best):
            best, most, chosen = record["word"], adequacy, view.candidates[place]
    expect(lexicons, view, chosen)
    if view.sizes[PARTNER] != NOBODY:
        lanes.prefetch(lexicons.table, (hashed(lexicons, view.sizes[PARTNER], best),))
    return best


@called
def invent(view: View) -> int:
    """Step 4a: coin a word for the topic, unless even that would not discriminate it."""
    lexicons, agent = view.lexicons, view.sizes[LOOKER]
    follow_rules(lexicons, agent)
    slot = next_slot(lexicons)
    conceive(lexicons, view, slot)
    if power(lexicons, view, slot) <= 0:
        return NO_WORD
    word: int = lexicons.next_word[0]
    lexicons.next_word[0] += 1
    keep(lexicons, agent, word)
    return word


@compiled
def point(view: View, word: int) -> int:
    """Step 5: return the position of the entity that is most like the word's concept."""
    lexicons, agent = view.lexicons, view.sizes[LOOKER]
    slot, size = slot_of(lexicons, view, agent, word), view.sizes[ENTITIES]
    if slot == NO_SLOT or total_weight(lexicons, view, slot) == 0:
        return UNKNOWN
    best = lanes.single(0.0)
    for start in range(0, size, WIDTH):
        sums = similarities(lexicons, view, slot, start, False)[0]
        lanes.store(view.spare, (start,), sums)
        best = lanes.larger(best, sums)
    most, pointing, ties = lanes.largest(best), 0, 0
    for entity in range(size):
        is_best = view.spare[entity] == most
        pointing += entity * is_best
        ties += is_best
    return swapped(pointing, max(view.sizes[TOPIC_PLACE], TOPIC)) if ties == 1 else UNDECIDED


@compiled
def inhibit(lexicons: Lexicons, view: View, agent: int, slot: int) -> None:
    """Lower the scores of the other candidates, by how like the word they are."""
    inhibition = lexicons.rules[0]["score_inhibition"]
    for place in range(view.sizes[CANDIDATES]):
        competitor = view.candidates[place]
        if competitor != slot:
            change = inhibition * concept_similarity(lexicons, view, slot, competitor)
            rescore(lexicons, agent, competitor, change)


@called
def learn(view: View, word: int, outcome: int, speaking: bool) -> None:
    """Steps 7 and 7a. The view holds the candidates from before the game."""
    need_topic(view)
    lexicons, agent = view.lexicons, view.sizes[LOOKER]
    follow_rules(lexicons, agent)
    rules, slot = lexicons.rules[0], slot_of(lexicons, view, agent, word)
    unknown = outcome == UNKNOWN_WORD and not speaking
    if unknown and (slot == NO_SLOT or total_weight(lexicons, view, slot) == 0):
        if rules["adopt"] and senses_topic(view):
            conceive(lexicons, view, next_slot(lexicons) if slot == NO_SLOT else slot)
            if slot == NO_SLOT:
                keep(lexicons, agent, word)
    elif slot != NO_SLOT:
        # A listener that has met the word in an overlapping game since is not to blame.
        if not unknown:
            change = rules["score_reward"] if outcome == SUCCESS else rules["score_punishment"]
            rescore(lexicons, agent, slot, change)
        if outcome == SUCCESS or not speaking:
            shift(lexicons, view, slot)
        if outcome == SUCCESS and rules["score_inhibition"] != 0:
            inhibit(lexicons, view, agent, slot)
