"""The state of the grounded learner: it owns the arrays, grows them and saves them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from learning.arrays import stored
from learning.game import GAP, Setup
from learning.grounded import entries, layout
from learning.grounded.layout import NO_SLOT, NO_STAMP, SLOT_BITS, SLOT_MASK, Lexicons, View
from learning.jit.compilation import entry, given
from learning.jit.lanes import WIDTH, padded, zeros
from learning.jit.pinned import Pinned
from learning.learner import Arrays
from learning.lists import AgentLists

MIN_SLOTS = 64
MOMENTS = {"means": layout.MEAN, "m2": layout.M2, "observations": layout.COUNT}
SCENE = (given(types.float32, 2), given(types.boolean))
INT, BOOL = types.int64, types.boolean


def blank() -> Arrays:
    """Return the saved form of a population without agents or sensors."""
    return {
        "next_word": np.array(0),
        "free": np.array(NO_SLOT),
        "categories": np.zeros(0, np.int32),
        "lengths": np.zeros(0, np.int32),
        "slots": np.zeros(0, np.int32),
        "words": np.zeros(0, np.int32),
        "scores": np.zeros(0),
        **{name: np.zeros((0, 0)) for name in (*MOMENTS, "positions", "counts")},
    }


def check(saved: Arrays, setup: Setup) -> None:
    """Raise `ValueError` unless compiled code can trust every saved index and shape."""
    had = stored(saved, "categories", "i", (None,), 0)
    now = setup.categories[: len(had)]
    if len(had) > len(now) or (had > now).any() or ((had == 0) != (now == 0)).any():
        raise ValueError("the learner's saved state has other sensors than the run")
    if len(stored(saved, "lengths", "i", (None,), 0)) > setup.agents:
        raise ValueError("the learner's saved state has more agents than the run")
    stored(saved, "next_word", "i", (), 0, 2**31 - 1)
    words = stored(saved, "words", "i", (None,), NO_SLOT, 2**31 - 1)
    used = len(words)
    stored(saved, "scores", "f", (used,), 0, 1)
    for name in (*MOMENTS, "positions"):
        stored(saved, name, "f", (used, len(had)))
    stored(saved, "counts", "f", (used, int(had.sum())), 0)
    held = np.bincount(stored(saved, "slots", "i", (None,), 0, used - 1), minlength=used)
    # Each slot is in one list or in the chain of free ones, whose end is the only other link.
    links = np.append(words[held == 0], stored(saved, "free", "i", (), NO_SLOT))
    if (
        held.max(initial=0) > 1
        or not np.array_equal(np.sort(links)[1:], np.flatnonzero(held == 0))
        or links.min() != NO_SLOT
    ):
        raise ValueError("the slots in the learner's saved state are not each used once")


class GroundedPopulation:
    """Built from saved arrays, which may have fewer agents, sensors and categories than now."""

    FULL = layout.FULL

    def __init__(self, groups: list[dict[str, Any]], setup: Setup, saved: Arrays) -> None:
        check(saved, setup)
        names = layout.RULES.names or ()
        self._group_rules = np.array([tuple(g[n] for n in names) for g in groups], layout.RULES)
        self._rules = self._group_rules[:1].copy()
        self._categories = setup.categories.tobytes()
        self._largest_scene = setup.largest_scene
        self._sensors = np.zeros(len(setup.channels), layout.SENSOR)
        self._sensors["categories"] = setup.categories
        self._sensors["first_count"] = np.cumsum(setup.categories) - setup.categories
        widths = [padded(count + 1) if count else 0 for count in setup.categories]
        self._sensors["first_root"], self._roots = np.cumsum(widths) - widths, sum(widths)
        self._numeric = np.ones(padded(len(setup.channels)), np.float32)
        self._numeric[: len(setup.channels)] = setup.categories == 0
        used = len(saved["words"])
        self._pool = np.array([(saved["next_word"], used, saved["free"])], layout.POOL)
        self._by_slot = self._unpacked(saved)
        slots, lengths = saved["slots"], saved["lengths"]
        self._lists = AgentLists.of(
            lengths, saved["words"][slots].astype(np.int64) << SLOT_BITS | slots
        )
        owners = np.repeat(np.arange(len(lengths)), lengths)
        self._agents = np.zeros(len(lengths), layout.AGENT)
        self._agents["live"] = np.bincount(owners, saved["scores"][slots] > 0, len(lengths))
        self._agents["group"] = setup.group[: len(lengths)]
        self.pinned = Pinned(self._assemble())
        self.address = self.pinned.address
        self.admit(setup)
        if used:
            entry(entries.derive_all, self.pinned.kind)(self.address)

    def _unpacked(self, saved: Arrays) -> Arrays:
        """Return the arrays that have a row per slot. New sensors and categories are empty."""
        used, had, sensors = len(saved["words"]), saved["categories"], len(self._sensors)
        slots, width = 2 * used + MIN_SLOTS, padded(sensors)
        arrays: Arrays = {
            "words": np.zeros(slots, layout.WORD),
            "moments": zeros((slots, 3, width), np.float64),
            "positions": zeros((slots, width)),
            "counts": np.zeros((slots, self._sensors["categories"].sum())),
            "terms": zeros((slots, sensors + 1), layout.TERM),
            "profiles": zeros((slots, 3, width)),
            "roots": zeros((slots, self._roots)),
        }
        words = arrays["words"][:used]
        words["word"], words["score"] = saved["words"], saved["scores"]
        for name, row in MOMENTS.items():
            arrays["moments"][:used, row, : len(had)] = saved[name]
        arrays["positions"][:used, : len(had)] = saved["positions"]
        moved = self._sensors["first_count"][: len(had)] - (np.cumsum(had) - had)
        arrays["counts"][:used, np.arange(had.sum()) + np.repeat(moved, had)] = saved["counts"]
        return arrays

    def save(self) -> Arrays:
        """Return the state without what can be derived. The large arrays are views."""
        pool, lexicons = self._pool[0], self.lexicons
        used, sensors = pool["used"], len(self._sensors)
        lengths, items = self._lists.contents()
        return {
            "next_word": np.array(pool["next_word"]),
            "free": np.array(pool["free"]),
            "categories": self._sensors["categories"],
            "lengths": lengths,
            "slots": (items & SLOT_MASK).astype(np.int32),
            "words": lexicons.words["word"][:used],
            "scores": lexicons.words["score"][:used],
            **{name: lexicons.moments[:used, row, :sensors] for name, row in MOMENTS.items()},
            "positions": lexicons.positions[:used, :sensors],
            "counts": lexicons.counts[:used],
        }

    def senses(self, setup: Setup) -> bool:
        """Whether the setup has the sensors and categories of this population."""
        return setup.categories.tobytes() == self._categories

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers and the larger scenes of a setup with the same sensors."""
        old, larger = len(self._lists), setup.largest_scene > self._largest_scene
        self._lists.grow(setup.agents)
        if missing := len(self._lists.arrays.heads) - len(self._agents):
            self._agents = np.append(self._agents, np.zeros(missing, layout.AGENT))
        if len(self._group_rules) > 1:
            self._agents["group"][old : setup.agents] = setup.group[old:]
        if missing or larger:
            self._largest_scene = max(self._largest_scene, setup.largest_scene)
            self.pinned.hold(self._assemble())

    def slots(self, agents: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the owner and the slot of each word that these agents know."""
        lengths, items = self._lists.contents(agents)
        return np.repeat(agents, lengths), items & SLOT_MASK

    def forget(self, agents: NDArray[np.int32]) -> None:
        self._forget(self.address, np.asarray(agents, np.int32))

    def make_room(self, one: int, other: int) -> None:
        """Grow storage until each of two agents can learn a word."""
        self._lists.make_room(one, other)
        if len(self._by_slot["words"]) - self._pool["used"][0] < 2:
            # Each array is released before the next is copied, and rows cost nothing until used.
            del self.lexicons
            self.pinned.release()
            for name, old in self._by_slot.items():
                self._by_slot[name] = zeros((2 * len(old), *old.shape[1:]), old.dtype)
                self._by_slot[name][: len(old)] = old
        self.pinned.hold(self._assemble())

    def _assemble(self) -> tuple[Lexicons, View, View]:
        self.lexicons = Lexicons(
            rules=self._rules,
            group_rules=self._group_rules,
            pool=self._pool,
            agents=self._agents,
            lists=self._lists.arrays,
            sensors=self._sensors,
            numeric=self._numeric,
            **self._by_slot,
        )
        self.view = self._view()
        return self.lexicons, self.view, self._view()

    def _view(self) -> View:
        sensors, entities = len(self._sensors), padded(self._largest_scene)
        slots = len(self._by_slot["words"])
        rows = zeros((entities + WIDTH, padded(sensors)))
        rows[:] = GAP
        return View(
            rows=rows,
            columns=zeros((padded(sensors), entities)),
            readable=zeros((padded(sensors),)),
            sizes=np.array([0, 0, NO_STAMP], np.int64),
            order=np.arange(entities, dtype=np.int32),
            candidates=np.empty(slots, np.int32),
            powers=np.empty(slots),
            spare=zeros((entities,)),
            rewarded=zeros((padded(sensors),)),
            search=np.zeros((4 * int(self._group_rules["search"].any()), sensors + 1, entities)),
        )

    # Each entry is compiled, or read from the cache, when it is first used.

    @cached_property
    def speak(self) -> Callable[..., tuple[int, int]]:
        return entry(entries.speak, self.pinned.kind, *SCENE, INT, INT, BOOL)

    @cached_property
    def interpret(self) -> Callable[..., int]:
        return entry(entries.interpret, self.pinned.kind, *SCENE, INT, INT)

    @cached_property
    def align(self) -> Callable[..., int]:
        slots = given(types.int32)
        return entry(entries.align, self.pinned.kind, *SCENE, INT, INT, BOOL, slots, INT, INT)

    @cached_property
    def _forget(self) -> Callable[..., None]:
        return entry(entries.forget, self.pinned.kind, given(types.int32))
