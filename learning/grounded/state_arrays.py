"""The arrays that the compiled game works on.

Where sensors or entities are the last axis of a float array, they are padded to whole lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.lists import ListArrays

NO_SLOT = -1
NOBODY = -1

RULES = np.dtype(
    [
        ("initial_score", "f8"),
        ("score_reward", "f8"),
        ("score_punishment", "f8"),
        ("score_inhibition", "f8"),
        ("initial_m2", "f8"),
        ("sigmoid_slope", "f8"),
        ("initial_position", "f4"),
        ("weight_reward", "f4"),
        ("weight_punishment", "f4"),
        ("search", "?"),
        ("adopt", "?"),
        ("update_distributions", "?"),
        ("update_weights", "?"),
    ],
    align=True,
)
POOL = np.dtype([(n, "i8") for n in ("used", "free", "indexed", "counted", "reserve", "widest")])
AGENT = np.dtype([("live", "i4"), ("group", "i4")], align=True)
SENSOR = np.dtype([("categories", "i4"), ("block", "i4")], align=True)
# A free slot's `word` is the next free slot. `place` is the slot's in its owner's list.
WORD = np.dtype([("score", "f8"), ("word", "i4"), ("owner", "i4"), ("place", "i4")], align=True)
BLOCK = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4"), ("unseen", "f4")], align=True)
BY_COUNT = {"codes": np.float32, "counts": np.float64, "roots": np.float32}
TERM = np.dtype(
    [("kind", "u2"), ("sensor", "u2"), ("mean", "f4"), ("scale", "f4"), ("weight", "f4")],
    align=True,
)
END, NUMERIC, CATEGORICAL = range(3)
MEAN, M2, COUNT = range(3)
SD, WEIGHT = 1, 2


class Lexicons(NamedTuple):
    """What all agents know. Each word of each agent has a slot, which never changes."""

    rules: NDArray[Any]
    """One record: the settings of the agent that is learning."""
    group_rules: NDArray[Any]
    """The settings of each group."""
    next_word: NDArray[np.int64]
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
    table: NDArray[np.int32]
    """A hash table of slots, by owner and word. It is at most half full."""
    sensors: NDArray[Any]
    """Per sensor: its number of categories, and its column in `blocks` if it has any."""
    numeric: NDArray[np.float32]
    """Per sensor: 1, or 0 for a categorical one."""
    words: NDArray[Any]
    """Per slot: the word and its score."""
    moments: NDArray[np.float64]
    """Welford's running statistics, shape (slots, 3, sensors). Categories have only a count."""
    positions: NDArray[np.float32]
    """Slots by sensors: where the weight stands on the sigmoid."""
    blocks: NDArray[Any]
    """Slots by categorical sensors: where the counts lie. `unseen` is the root for a count of 0."""
    codes: NDArray[np.float32]
    """Flat: the category of each count."""
    counts: NDArray[np.float64]
    terms: NDArray[Any]
    """Derived, for equation 1. Per slot: the sensors with weight, numeric first, then `END`."""
    profiles: NDArray[np.float32]
    """Derived, for equation 2. Slots by `MEAN`, `SD` and `WEIGHT` by sensors."""
    roots: NDArray[np.float32]
    """Derived. For each count, the square root of its category's share."""


class View(NamedTuple):
    """Working space for one agent's side of a game."""

    lexicons: Lexicons
    rows: NDArray[np.float32]
    """Entities by sensors, the `TOPIC` first. `GAP` where nothing is read."""
    columns: NDArray[np.float32]
    """The same, sensors by entities."""
    readable: NDArray[np.float32]
    """Per sensor: 1 or 0."""
    sizes: NDArray[np.int64]
    """The numbers that `ENTITIES` and the names after it stand for."""
    candidates: NDArray[np.int32]
    """The slots of the words that discriminate the topic."""
    powers: NDArray[np.float64]
    """Their discriminative power."""
    spare: NDArray[np.float32]
    """As long as the entities, for getting at single lanes."""
    rewarded: NDArray[np.float32]
    """Per sensor: 1 or 0."""
    search: NDArray[np.float64] | None
    """The tables of the search over supersets, if any group searches."""


class Views(NamedTuple):
    """The state as compiled steps get it."""

    saying: View
    hearing: View


ENTITIES, CANDIDATES, STAMP, LAST_SLOT, LOOKER, PARTNER, TOPIC_PLACE = range(7)
"""How many entities and candidates a view has, the stamp of its last look, the slot that it used
last, whose view it is, who hears the word, and where in the scene the topic is, or -1."""
NO_STAMP = -1
TOPIC = 0
