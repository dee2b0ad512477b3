"""An agent's words: finding, adding and scoring them."""

from learning.grounded.layout import NO_SLOT, SLOT_BITS, SLOT_MASK, Lexicons
from learning.jit.compilation import compiled
from learning.jit.lists import append, has_room

MIN_SCORE = 1e-9
"""Below this a score is 0, or rounding would keep 0.5 - 5 x 0.1 alive."""


@compiled
def can_learn(lexicons: Lexicons, one: int, other: int) -> bool:
    """Whether there is storage for a new word for each of two agents."""
    slots_left = len(lexicons.words) - lexicons.pool[0]["used"]
    return bool(slots_left >= 2 and has_room(lexicons.lists, one, other))


@compiled
def follow_rules(lexicons: Lexicons, agent: int) -> None:
    """Make the settings of this agent's group the present ones."""
    if len(lexicons.group_rules) > 1:
        lexicons.rules[0] = lexicons.group_rules[lexicons.agents[agent]["group"]]


@compiled
def place_of(lexicons: Lexicons, agent: int, word: int) -> int:
    """Return where a word is among the items of the lists, or -1."""
    head = lexicons.lists.heads[agent]
    for place in range(head["start"], head["start"] + head["length"]):
        if lexicons.lists.items[place] >> SLOT_BITS == word:
            return place
    return -1


@compiled
def slot_of(lexicons: Lexicons, agent: int, word: int) -> int:
    place = place_of(lexicons, agent, word)
    return NO_SLOT if place < 0 else int(lexicons.lists.items[place] & SLOT_MASK)


@compiled
def next_slot(lexicons: Lexicons) -> int:
    """Return the slot that `keep` will take, where a concept can be tried out first."""
    pool = lexicons.pool[0]
    if pool["used"] == len(lexicons.words):
        raise MemoryError("a step of the grounded learner has room for only one new word")
    return int(pool["used"] if pool["free"] == NO_SLOT else pool["free"])


@compiled
def keep(lexicons: Lexicons, agent: int, word: int) -> None:
    """Give the agent a word for the concept in the `next_slot`."""
    pool, slot = lexicons.pool[0], next_slot(lexicons)
    record = lexicons.words[slot]
    if pool["free"] == NO_SLOT:
        pool["used"] += 1
    else:
        pool["free"] = record["word"]
    record["word"], record["score"] = word, 0.0
    append(lexicons.lists, agent, word << SLOT_BITS | slot)
    rescore(lexicons, agent, slot, lexicons.rules[0]["initial_score"])


@compiled
def rescore(lexicons: Lexicons, agent: int, slot: int, change: float) -> None:
    """Change a word's entrenchment, and move the word if it wakes or goes dormant."""
    record = lexicons.words[slot]
    was_live = record["score"] > 0
    score = min(record["score"] + change, 1.0)
    live = score >= MIN_SCORE
    record["score"] = score if live else 0.0
    if live != was_live:
        items, owner = lexicons.lists.items, lexicons.agents[agent]
        border = lexicons.lists.heads[agent]["start"] + owner["live"] - was_live
        place = place_of(lexicons, agent, record["word"])
        if place < 0 or items[place] & SLOT_MASK != slot:
            raise ValueError("turn.memory must be None, or what Grounded.speak left there")
        items[place], items[border] = items[border], items[place]
        owner["live"] += 1 if live else -1
