"""The arrays that the compiled game works on.

Where sensors or entities are the last axis of a float array, they are padded to whole lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.lists import ListArrays
from sim.core.arrays import Floats, Floats32, Ids, Integers

NO_SLOT = NOBODY = NO_STAMP = -1
TOPIC = 0
MEAN, M2, COUNT = range(3)
SD, WEIGHT = 1, 2
NO_ROOM = "a step of the grounded learner has room for only one new word"


def _record(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


RULES = _record(
    **dict.fromkeys(("initial_score", "initial_m2", "sigmoid_slope"), "f8"),
    **dict.fromkeys(("score_reward", "score_punishment", "score_inhibition"), "f8"),
    **dict.fromkeys(("initial_position", "weight_reward", "weight_punishment"), "f4"),
    **dict.fromkeys(("search", "adopt", "update_distributions", "update_weights"), "?"),
)
POOL = _record(used="i8", free="i8", indexed="i8", counted="i8", reserve="i8", widest="i8")
AGENT = _record(live="i4", group="i4")
# A free slot's `word` is the next free slot. `place` is the slot's in its owner's list.
WORD = _record(score="f8", word="i4", owner="i4", place="i4")
BLOCK = _record(start="i8", length="i4", room="i4", unseen="f4", dense="?")
TERM = _record(kind="u2", sensor="u2", mean="f4", scale="f4", weight="f4")
NOW = _record(agent="i8", other="i8", size="i8", topic="i8", stamp="i8", found="i8", slot="i8")


class Lexicons(NamedTuple):
    """What all agents know. Each word of each agent has a slot, which never changes."""

    rules: NDArray[Any]
    """A record of each group's settings."""
    next_word: Integers
    """That of the run's `Vocabulary`."""
    pool: NDArray[Any]
    """One record: the slots ever `used`, and the first `free` one of them.

    Also how much of the table is `indexed`, how much of the flat arrays is `counted`, and how much
    of those a game needs in `reserve`. They begin with two spare stretches, each `widest` long.
    """
    agents: NDArray[Any]
    """Per agent, and for some to come."""
    lists: ListArrays
    """Per agent: the slots of its words, the `live` ones before the dormant."""
    categories: Ids
    """Per sensor: its number of categories, or 0."""
    numeric: Floats32
    """Per sensor: 1, or 0 for a categorical one."""
    categorical: Integers
    block_numbers: Integers
    """The sensors that have categories, and per sensor, its place among them."""
    words: NDArray[Any]
    """Per slot: the word and its score."""
    moments: Floats
    """Welford's running statistics, shape (slots, 3, sensors). Categories have only a count."""
    positions: Floats32
    """Slots by sensors: where the weight stands on the sigmoid."""
    blocks: NDArray[Any]
    """Slots by categorical sensors: where the counts lie. `unseen` is the root for a count of 0."""
    terms: NDArray[Any]
    """Derived, for equation 1. Per slot: the sensors with weight, numeric first, then `END`."""
    profiles: Floats32
    """Derived, for equation 2. Slots by `MEAN`, `SD` and `WEIGHT` by sensors."""
    table: Ids = np.zeros(0, np.int32)
    """A hash table of slots, by owner and word. It is at most half full."""
    counts: Floats = np.zeros(0)
    codes: Floats32 = np.zeros(0, np.float32)
    """Flat: the category of each count."""
    roots: Floats32 = np.zeros(0, np.float32)
    """Derived. For each count, the square root of its category's share."""


class View(NamedTuple):
    """Working space for one agent's side of a game."""

    lexicons: Lexicons
    now: NDArray[Any]
    """One record: whose view it is, who hears the word, the scene's size, where its topic is or
    -1, the stamp of the last look, how many candidates were `found`, and the `slot` used last."""
    rows: Floats32
    """Entities by sensors, the `TOPIC` first. `GAP` where nothing is read."""
    columns: Floats32
    """The same, sensors by entities."""
    readable: Floats32
    rewarded: Floats32
    """Both per sensor: 1 or 0."""
    candidates: Ids
    powers: Floats
    """The slots of the words that discriminate the topic, and their discriminative power."""
    spare: Floats32
    """As long as the entities, for getting at single lanes."""
    search: Floats | None
    """The tables of the search over supersets, if any group searches."""
