"""The state of the grounded learner: it owns the arrays, grows them and saves them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from learning.game import GAP, Setup
from learning.grounded import entries, layout
from learning.grounded.layout import NO_SLOT, SLOT_BITS, SLOT_MASK, Lexicons, View
from learning.jit.compilation import BLOCK, PLAYED, entry, given
from learning.jit.lanes import WIDTH, padded, zeros
from learning.jit.lists import contents, pack_lists, repacked, widened
from learning.jit.pinned import Pinned
from learning.learner import Arrays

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


class GroundedPopulation:
    """Built from saved arrays, which may have fewer agents, sensors and categories than now."""

    FULL = layout.FULL

    def __init__(self, settings: dict[str, Any], setup: Setup, saved: Arrays) -> None:
        self._rules = np.array([tuple(settings[n] for n in layout.RULES.names or ())], layout.RULES)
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
        self._lists = pack_lists(
            lengths, saved["words"][slots].astype(np.int64) << SLOT_BITS | slots
        )
        owners = np.repeat(np.arange(len(lengths)), lengths)
        self._agents = np.zeros(len(lengths), layout.AGENT)
        self._agents["live"] = np.bincount(owners, saved["scores"][slots] > 0, len(lengths))
        self._pinned = Pinned(self._assemble())
        self.address = self._pinned.address
        self.admit(setup)
        if used:
            entry(entries.derive_all, self._pinned.kind)(self.address)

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
        lengths, items = contents(self._lists)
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
        return np.array_equal(setup.categories, self._sensors["categories"])

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers and the larger scenes of a setup with the same sensors."""
        if newcomers := setup.agents - len(self._agents):
            self._agents = np.append(self._agents, np.zeros(newcomers, layout.AGENT))
            self._lists = widened(self._lists, newcomers)
        self._agents["speaks"] = setup.speaks
        self._largest_scene = max(self._largest_scene, setup.largest_scene)
        self._pinned.hold(self._assemble())

    def slots(self, agents: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the owner and the slot of each word that these agents know."""
        lengths, items = contents(self._lists, agents)
        return np.repeat(agents, lengths), items & SLOT_MASK

    def forget(self, agents: NDArray[np.int32]) -> None:
        """Chain these agents' slots to the list of free ones."""
        _, slots = self.slots(np.unique(agents))
        chain = np.append(slots, self._pool["free"])
        self.lexicons.words["word"][slots], self._pool["free"] = chain[1:], chain[0]
        self._lists.heads["length"][agents] = self._agents["live"][agents] = 0

    def make_room(self, one: int, other: int) -> None:
        """Grow storage until each of two agents can learn a word."""
        self._lists = repacked(self._lists, one, other)
        if len(self._by_slot["words"]) - self._pool["used"][0] < 2:
            # Each array is released before the next is copied, and rows cost nothing until used.
            del self.lexicons
            self._pinned.release()
            for name, old in self._by_slot.items():
                self._by_slot[name] = zeros((2 * len(old), *old.shape[1:]), old.dtype)
                self._by_slot[name][: len(old)] = old
        self._pinned.hold(self._assemble())

    def _assemble(self) -> tuple[Lexicons, View, View]:
        self.lexicons = Lexicons(
            rules=self._rules,
            pool=self._pool,
            agents=self._agents,
            lists=self._lists,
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
            sizes=np.zeros(2, np.int64),
            candidates=np.empty(slots, np.int32),
            powers=np.empty(slots),
            spare=zeros((entities,)),
            rewarded=zeros((padded(sensors),)),
            search=np.zeros((4 * int(self._rules["search"][0]), sensors + 1, entities)),
        )

    # Each entry is compiled, or read from the cache, when it is first used.

    @cached_property
    def speak(self) -> Callable[..., tuple[int, int]]:
        return entry(entries.speak, self._pinned.kind, *SCENE, INT, INT, BOOL)

    @cached_property
    def interpret(self) -> Callable[..., int]:
        return entry(entries.interpret, self._pinned.kind, *SCENE, INT, INT)

    @cached_property
    def align(self) -> Callable[..., int]:
        slots = given(types.int32)
        return entry(entries.align, self._pinned.kind, *SCENE, INT, INT, BOOL, slots, INT, INT)

    @cached_property
    def play(self) -> Callable[..., int]:
        return entry(entries.play, self._pinned.kind, BLOCK, PLAYED, INT)
