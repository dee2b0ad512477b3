"""The steps of the game, each on a scene that the agent has looked at."""

from learning import lanes
from learning.compiled import compiled
from learning.game import NO_WORD, UNDECIDED, UNKNOWN, Outcome
from learning.grounded.concepts import conceive, senses_topic, shift
from learning.grounded.layout import CANDIDATES, ENTITIES, NO_SLOT, SLOT_MASK, Lexicons, View
from learning.grounded.similarity import concept_similarity, margin, similarities, total_weight
from learning.grounded.words import keep, next_slot, rescore, slot_of
from learning.lanes import WIDTH

SUCCESS, MISUNDERSTOOD = int(Outcome.SUCCESS), int(Outcome.MISUNDERSTOOD)
UNKNOWN_WORD, WORDLESS = int(Outcome.UNKNOWN_WORD), int(Outcome.NO_WORD)
AHEAD = 6
"""How many words ahead of the scan memory is fetched."""


@compiled
def scan(lexicons: Lexicons, view: View, start: int, stop: int) -> int:
    """Collect the words that discriminate the topic, among these items of the shelves."""
    items, hopeful = lexicons.shelves.items, 0
    # Most words fail among the first eight entities. Which ones is too random to branch on.
    for place in range(start, stop):
        coming = items[min(place + AHEAD, stop - 1)] & SLOT_MASK
        lanes.prefetch(lexicons.words, (coming,))
        lanes.prefetch(lexicons.terms, (coming, 0))
        slot = items[place] & SLOT_MASK
        leading = similarities(lexicons, view, slot, 0)
        view.candidates[hopeful] = slot
        hopeful += lanes.at_least(leading, lanes.first(leading)) == 1
    found = 0
    for place in range(hopeful):
        slot = view.candidates[place]
        lead = margin(lexicons, view, slot)
        view.candidates[found], view.powers[found] = slot, lead / total_weight(lexicons, view, slot)
        found += lead > 0
    return found


@compiled
def choose(lexicons: Lexicons, view: View, agent: int) -> int:
    """Step 4: return the most adequate candidate. Dormant words count if no live one does."""
    head = lexicons.shelves.heads[agent]
    start, stop = head["start"], head["start"] + lexicons.agents[agent]["live"]
    found = 0
    for _ in range(2):
        found = scan(lexicons, view, start, stop)
        if found > 0:
            break
        start, stop = stop, head["start"] + head["length"]
    view.sizes[CANDIDATES] = found
    best, most = NO_WORD, 0.0
    for place in range(found):
        record = lexicons.words[view.candidates[place]]
        adequacy = view.powers[place] * (record["score"] if record["score"] > 0 else 1.0)
        if adequacy > most or (adequacy == most and record["word"] < best):
            best, most = record["word"], adequacy
    return best


@compiled
def invent(lexicons: Lexicons, view: View, agent: int) -> int:
    """Step 4a: coin a word for the topic, unless even that would not discriminate it."""
    slot, pool = next_slot(lexicons), lexicons.pool[0]
    conceive(lexicons, view, slot)
    if margin(lexicons, view, slot) <= 0:
        return NO_WORD
    word: int = pool["next_word"]
    pool["next_word"] += 1
    keep(lexicons, agent, word)
    return word


@compiled
def speak(lexicons: Lexicons, view: View, agent: int, learning: bool) -> int:
    word = choose(lexicons, view, agent)
    return invent(lexicons, view, agent) if word == NO_WORD and learning else word


@compiled
def interpret(lexicons: Lexicons, view: View, agent: int, word: int) -> int:
    """Step 5: return the entity most like the word's concept."""
    slot, size = slot_of(lexicons, agent, word), view.sizes[ENTITIES]
    if slot == NO_SLOT or total_weight(lexicons, view, slot) == 0:
        return UNKNOWN
    best = lanes.every(0.0)
    for start in range(0, size, WIDTH):
        sums = similarities(lexicons, view, slot, start)
        lanes.store(view.spare, (1, start), sums)
        best = lanes.larger(best, sums)
    most, pointing, ties = lanes.largest(best), 0, 0
    for entity in range(size):
        is_best = view.spare[1, entity] == most
        pointing += entity * is_best
        ties += is_best
    return pointing if ties == 1 else UNDECIDED


@compiled
def inhibit(lexicons: Lexicons, view: View, agent: int, slot: int) -> None:
    """Lower the scores of the other candidates, by how like the word they are."""
    inhibition = lexicons.rules[0]["score_inhibition"]
    for place in range(view.sizes[CANDIDATES]):
        competitor = view.candidates[place]
        if competitor != slot:
            change = inhibition * concept_similarity(lexicons, view, slot, competitor)
            rescore(lexicons, agent, competitor, change)


@compiled
def align(
    lexicons: Lexicons, view: View, agent: int, word: int, outcome: int, speaking: bool
) -> None:
    """Steps 7 and 7a. The view holds the candidates from before the game."""
    rules, slot = lexicons.rules[0], slot_of(lexicons, agent, word)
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
        if outcome == SUCCESS:
            inhibit(lexicons, view, agent, slot)
