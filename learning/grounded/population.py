"""The state of the grounded learner: it owns the arrays, grows them and saves them."""

from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from learning.grounded import state_arrays
from learning.grounded.categories import add_counts
from learning.grounded.concepts import derive_all
from learning.grounded.state_arrays import (
    COUNT,
    M2,
    MEAN,
    NO_SLOT,
    NO_STAMP,
    NOBODY,
    STAMP,
    TOPIC_PLACE,
    Lexicons,
    View,
    Views,
)
from learning.grounded.steps import PythonView
from learning.grounded.tables import counted
from learning.grounded.words import enter_all, forget
from learning.jit.fields import Record
from learning.jit.lanes import WIDTH, padded
from learning.learner import Arrays
from learning.lists import AgentLists
from learning.steps import LAST_WORD
from learning.turn import GAP, Setup, Turn
from learning.vocabulary import Vocabulary
from sim.core.arrays import copied, zeros
from sim.core.compiling import entry
from sim.core.stored import stored

MIN_SLOTS = 64
MOMENTS = {"means": MEAN, "m2": M2, "observations": COUNT}
COUNTED = ("count_slots", "count_sensors", "count_categories")
"""Where each of the saved `counts` belongs. Only those above 0 are saved."""


class GroundedPopulation:
    """Built from saved arrays, which may have fewer agents, sensors and categories than now."""

    def __init__(self, groups: list[dict[str, Any]], setup: Setup, saved: Arrays) -> None:
        check(saved, setup)
        self._largest_scene, categories = setup.largest_scene, setup.categories
        self._categories = categories.tobytes()
        self._sensors = np.zeros(len(categories), state_arrays.SENSOR)
        self._sensors["categories"] = categories
        self._sensors["block"] = np.cumsum(categories > 0) - 1
        self._numeric = np.ones(padded(len(categories)), np.float32)
        self._numeric[: len(categories)] = categories == 0
        self._next_word = Vocabulary.of(setup).next_word
        self._next_word[0] = max(self._next_word[0], saved["next_word"])
        self._pool = self._new_pool(saved)
        self._by_slot = self._unpacked(saved)
        self._by_count = {name: zeros((0,), kind) for name, kind in state_arrays.BY_COUNT.items()}
        self._table = np.zeros(0, np.int32)
        self._take_lists(saved["lengths"], saved["slots"].astype(np.int32))
        self.retune(groups, setup)
        self.admit(setup)
        self._make_room()
        if len(saved["words"]):
            self._restore(saved)

    def retune(self, groups: list[dict[str, Any]], setup: Setup) -> None:
        """Take these as the rules of the setup's groups."""
        kind = state_arrays.RULES
        self._group_rules = np.array([tuple(g[n] for n in kind.names or ()) for g in groups], kind)
        self._rules = self._group_rules[:1].copy()
        known = min(len(self._agents), setup.agents)
        self._agents["group"][:known] = setup.group[:known]
        self._assemble()

    def _new_pool(self, saved: Arrays) -> NDArray[Any]:
        widths = [padded(count + 1) for count in self._sensors["categories"].tolist() if count]
        pool = np.zeros(1, state_arrays.POOL)
        pool["free"] = saved["free"]
        pool["used"], pool["widest"] = len(saved["words"]), max(widths, default=0) + WIDTH
        # A game can enlarge every block of three concepts: an invention, and one for each side.
        pool["counted"], pool["reserve"] = 2 * pool["widest"], 3 * sum(widths)
        return pool

    def _unpacked(self, saved: Arrays) -> Arrays:
        """Return the arrays that have a row per slot. New sensors are empty."""
        used, had, sensors = len(saved["words"]), len(saved["categories"]), len(self._sensors)
        slots, width = 2 * used + MIN_SLOTS, padded(sensors)
        arrays: Arrays = {
            "words": np.zeros(slots, state_arrays.WORD),
            "moments": zeros((slots, 3, width), np.float64),
            "positions": zeros((slots, width)),
            "blocks": np.zeros((slots, self._sensors["block"][-1] + 1), state_arrays.BLOCK),
            "terms": zeros((slots, sensors + 1), state_arrays.TERM),
            "profiles": zeros((slots, 3, width)),
        }
        words = arrays["words"][:used]
        words["word"], words["score"], words["owner"] = saved["words"], saved["scores"], NOBODY
        for name, row in MOMENTS.items():
            arrays["moments"][:used, row, :had] = saved[name]
        arrays["positions"][:used, :had] = saved["positions"]
        return arrays

    def _take_lists(self, lengths: NDArray[Any], slots: NDArray[np.int32]) -> None:
        self._lists, words = AgentLists.of(lengths, slots), self._by_slot["words"]
        owners = np.repeat(np.arange(len(lengths)), lengths)
        words["owner"][slots] = owners
        words["place"][slots] = np.arange(len(slots)) - (np.cumsum(lengths) - lengths)[owners]
        self._agents = np.zeros(len(lengths), state_arrays.AGENT)
        self._agents["live"] = np.bincount(owners, words["score"][slots] > 0, len(lengths))

    def _restore(self, saved: Arrays) -> None:
        """Put the saved counts in blocks, and fill in what is derived."""
        places = np.array([saved[name] for name in COUNTED], np.int64)
        counts, done = saved["counts"].astype(np.float64), 0
        while done < len(counts):
            done = self._call(add_counts, places, counts, done)
            self._make_room()
        self._call(derive_all)

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Call a compiled function whose first argument is the lexicons."""
        lexicons = self.record.parts["saying"].parts["lexicons"]
        return entry(function, lexicons.kind, *map(typeof, arguments))(lexicons.address, *arguments)

    def look(self, turn: Turn) -> PythonView:
        """Return the agent's view of the scene, with room for it to learn a word."""
        while not self._python_view.look_at(turn.percepts, turn.readable, turn.agent, turn.topic):
            self.make_room(turn.agent, turn.agent)
        return self._python_view

    def save(self) -> Arrays:
        """Return the state without what can be derived. The large arrays are views."""
        pool, lexicons = self._pool[0], self.lexicons
        used, sensors = pool["used"], len(self._sensors)
        lengths, slots = self._lists.contents()
        categorical = np.flatnonzero(self._sensors["categories"])
        pairs = np.repeat(np.arange(used), len(categorical)), np.tile(categorical, used)
        rows, categories, counts = counted(lexicons, *pairs)
        places: list[NDArray[Any]] = [pairs[0][rows], pairs[1][rows], categories]
        return {
            "next_word": np.array(self._next_word[0]),
            "free": np.array(pool["free"]),
            "categories": self._sensors["categories"],
            "lengths": lengths,
            "slots": slots,
            "words": lexicons.words["word"][:used],
            "scores": lexicons.words["score"][:used],
            **{name: lexicons.moments[:used, row, :sensors] for name, row in MOMENTS.items()},
            "positions": lexicons.positions[:used, :sensors],
            **{name: part.astype(np.int32) for name, part in zip(COUNTED, places, strict=True)},
            "counts": counts,
        }

    def check_open(self, words: NDArray[np.int32], memories: list[NDArray[Any]]) -> None:
        """Raise `ValueError` unless restored games have words and slots of this population."""
        pool, slots = self._pool[0], np.concatenate([np.zeros(0, np.int32), *memories])
        stored({"open games": words}, "open games", "i", (None,), 0, self._next_word[0] - 1)
        stored({"turn.memory": slots}, "turn.memory", "i", (None,), 0, pool["used"] - 1)

    def senses(self, setup: Setup) -> bool:
        """Whether the setup has the sensors and categories of this population."""
        return setup.categories.tobytes() == self._categories

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers and the larger scenes of a setup with the same sensors."""
        old, larger = len(self._lists), setup.largest_scene > self._largest_scene
        self._lists.grow(setup.agents)
        if missing := len(self._lists.arrays.heads) - len(self._agents):
            self._agents = np.append(self._agents, np.zeros(missing, state_arrays.AGENT))
        if len(self._group_rules) > 1:
            self._agents["group"][old : setup.agents] = setup.group[old:]
        if missing or larger:
            self._largest_scene = max(self._largest_scene, setup.largest_scene)
            self._assemble()

    def slots(self, agents: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the owner and the slot of each word that these agents know."""
        lengths, slots = self._lists.contents(agents)
        return np.repeat(agents, lengths), slots

    def forget(self, agents: NDArray[np.int32]) -> None:
        self._call(forget, np.array(agents, np.int32))

    def make_room(self, one: int, other: int) -> None:
        """Grow storage until each of two agents can learn a word."""
        self._lists.make_room(one, other)
        self._make_room()

    def _make_room(self) -> None:
        pool = self._pool[0]
        # Each array is released before the next is copied, and rows cost nothing until used.
        del self.lexicons, self.record, self._python_view
        for arrays, needed in (
            (self._by_slot, pool["used"] + 2),
            (self._by_count, pool["counted"] + pool["reserve"]),
        ):
            for name, old in arrays.items():
                if len(old) < needed:
                    arrays[name] = copied(old, (2 * int(needed), *old.shape[1:]), old.dtype)
        crowded = 2 * (pool["indexed"] + 2) > len(self._table)
        if crowded:
            size = 1 << int(4 * pool["used"] + MIN_SLOTS).bit_length()
            self._table, pool["indexed"] = np.full(size, NO_SLOT, np.int32), 0
        self._assemble()
        if crowded and pool["used"]:
            self._call(enter_all)

    def _assemble(self) -> None:
        self.lexicons = Lexicons(
            rules=self._rules,
            group_rules=self._group_rules,
            next_word=self._next_word,
            pool=self._pool,
            agents=self._agents,
            lists=self._lists.arrays,
            table=self._table,
            sensors=self._sensors,
            numeric=self._numeric,
            **self._by_slot,
            **self._by_count,
        )
        self.record = Record(Views(self._view(), self._view()))
        self._python_view = PythonView(self.record.parts["saying"])

    def _view(self) -> View:
        sensors, entities = len(self._sensors), padded(self._largest_scene)
        slots = len(self._by_slot["words"])
        rows = zeros((entities + WIDTH, padded(sensors)))
        rows[:] = GAP
        sizes = np.zeros(TOPIC_PLACE + 1, np.int64)
        sizes[STAMP], searches = NO_STAMP, self._group_rules["search"].any()
        return View(
            lexicons=self.lexicons,
            rows=rows,
            columns=zeros((padded(sensors), entities)),
            readable=zeros((padded(sensors),)),
            sizes=sizes,
            candidates=np.empty(slots, np.int32),
            powers=np.empty(slots),
            spare=zeros((entities,)),
            rewarded=zeros((padded(sensors),)),
            search=np.zeros((4, sensors + 1, entities)) if searches else None,
        )


def blank() -> Arrays:
    """Return the saved form of a population without agents or sensors."""
    return {
        "next_word": np.array(0),
        "free": np.array(NO_SLOT),
        **{n: np.zeros(0, np.int32) for n in ("categories", "lengths", "slots", "words", *COUNTED)},
        **{name: np.zeros(0) for name in ("scores", "counts")},
        **{name: np.zeros((0, 0)) for name in (*MOMENTS, "positions")},
    }


def check(saved: Arrays, setup: Setup) -> None:
    """Raise `ValueError` unless compiled code can trust every saved index and shape."""
    had = stored(saved, "categories", "i", (None,), 0)
    now = setup.categories[: len(had)]
    if len(had) > len(now) or (had > now).any() or ((had == 0) != (now == 0)).any():
        raise ValueError("the learner's saved state has other sensors than the run")
    if len(stored(saved, "lengths", "i", (None,), 0)) > setup.agents:
        raise ValueError("the learner's saved state has more agents than the run")
    stored(saved, "next_word", "i", (), 0, LAST_WORD)
    words = stored(saved, "words", "i", (None,), NO_SLOT, LAST_WORD)
    used = len(words)
    stored(saved, "scores", "f", (used,), 0, 1)
    for name in (*MOMENTS, "positions"):
        stored(saved, name, "f", (used, len(had)))

    shape = stored(saved, "counts", "f", (None,), 0).shape
    stored(saved, "count_slots", "i", shape, 0, used - 1)
    sensors = stored(saved, "count_sensors", "i", shape, 0, len(had) - 1)
    if (stored(saved, "count_categories", "i", shape, 0) >= had[sensors]).any():
        raise ValueError("the learner's saved state counts a category that its sensor lacks")

    held = np.bincount(stored(saved, "slots", "i", (None,), 0, used - 1), minlength=used)
    # Each slot is in one agent's list, or has one link to it in the chain of free ones.
    links = np.append(words[held == 0], stored(saved, "free", "i", (), NO_SLOT))
    linked = np.append(NO_SLOT, np.flatnonzero(held == 0))
    if held.max(initial=0) > 1 or not np.array_equal(np.sort(links), linked):
        raise ValueError("the slots in the learner's saved state are not each used once")
