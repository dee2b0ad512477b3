"""The state of the grounded learner: it owns the arrays, grows them and saves them."""

from functools import cached_property
from typing import Any

import numpy as np
from numba import typeof, types
from numpy.typing import NDArray

from learning.compiled import BLOCK, PLAYED, entry, given
from learning.game import Setup
from learning.grounded import entries, layout
from learning.grounded.layout import NO_SLOT, SLOT_BITS, SLOT_MASK, Lexicons, View
from learning.lanes import padded
from learning.learner import Arrays
from learning.shelves import contents, repacked, shelve, widened

LEAST_SLOTS = 64
SCENE = (given(types.float32, 2), given(types.boolean))
INT, BOOL = types.int64, types.boolean


def blank() -> Arrays:
    """Return the saved form of a population without agents or channels."""
    return {
        "next_word": np.array(0),
        "free": np.array(NO_SLOT),
        "categories": np.zeros(0, np.int32),
        "lengths": np.zeros(0, np.int32),
        "slots": np.zeros(0, np.int32),
        "words": np.zeros(0, np.int32),
        "scores": np.zeros(0),
        "concepts": np.zeros((0, 0), layout.CHANNEL),
        "counts": np.zeros((0, 0), np.uint32),
    }


class Population:
    """Built from saved arrays, which may have fewer agents, channels and categories than now."""

    def __init__(self, settings: dict[str, Any], setup: Setup, saved: Arrays) -> None:
        self._rules = np.array([tuple(settings[n] for n in layout.RULES.names or ())], layout.RULES)
        self._largest_scene = setup.largest_scene
        self._sensors = np.zeros(len(setup.channels), layout.SENSOR)
        self._sensors["categories"] = setup.categories
        self._sensors["first"] = np.cumsum(setup.categories) - setup.categories
        used, channels = len(saved["words"]), len(setup.channels)
        self._pool = np.array([(saved["next_word"], used, saved["free"])], layout.POOL)
        words = np.zeros(used, layout.WORD)
        words["word"], words["score"] = saved["words"], saved["scores"]
        self._by_slot: Arrays = {"words": words, **self._widened(saved)}
        self._by_slot["terms"] = np.zeros((used, channels), layout.TERM)
        self._by_slot["profiles"] = np.zeros((used, 3, padded(channels)), np.float32)
        slots, lengths = saved["slots"], saved["lengths"]
        self._shelves = shelve(lengths, saved["words"][slots].astype(np.int64) << SLOT_BITS | slots)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        self._agents = np.zeros(len(lengths), layout.AGENT)
        self._agents["live"] = np.bincount(owners, saved["scores"][slots] > 0, len(lengths))
        del words
        self._add_slots()
        self.admit(setup)
        if used:
            entry(entries.derive_all, typeof(self.lexicons))(self.lexicons)

    def _widened(self, saved: Arrays) -> Arrays:
        """Return the concepts and counts, with empty columns for new channels and categories."""
        concepts, counts, had = saved["concepts"], saved["counts"], saved["categories"]
        if np.array_equal(had, self._sensors["categories"]):
            return {
                "concepts": np.require(concepts, layout.CHANNEL, "CW"),
                "counts": np.require(counts, np.uint32, "CW"),
            }
        wide = np.zeros((len(concepts), len(self._sensors)), layout.CHANNEL)
        wide[:, : len(had)] = concepts
        wide_counts = np.zeros((len(counts), self._sensors["categories"].sum()), np.uint32)
        moved = self._sensors["first"][: len(had)] - (np.cumsum(had) - had)
        wide_counts[:, np.arange(had.sum()) + np.repeat(moved, had)] = counts
        return {"concepts": wide, "counts": wide_counts}

    def save(self) -> Arrays:
        """Return the state without what can be derived. The large arrays are views."""
        pool, lexicons = self._pool[0], self.lexicons
        lengths, items = contents(self._shelves)
        return {
            "next_word": np.array(pool["next_word"]),
            "free": np.array(pool["free"]),
            "categories": self._sensors["categories"],
            "lengths": lengths,
            "slots": (items & SLOT_MASK).astype(np.int32),
            "words": lexicons.words["word"][: pool["used"]],
            "scores": lexicons.words["score"][: pool["used"]],
            "concepts": lexicons.concepts[: pool["used"]],
            "counts": lexicons.counts[: pool["used"]],
        }

    def senses(self, setup: Setup) -> bool:
        """Whether the setup has the channels and categories of this population."""
        return np.array_equal(setup.categories, self._sensors["categories"])

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers and the larger scenes of a setup with the same channels."""
        if newcomers := setup.agents - len(self._agents):
            self._agents = np.append(self._agents, np.zeros(newcomers, layout.AGENT))
            self._shelves = widened(self._shelves, newcomers)
        self._agents["speaks"] = setup.speaks
        self._largest_scene = max(self._largest_scene, setup.largest_scene)
        self._assemble()

    def slots(self, agents: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the owner and the slot of each word that these agents know."""
        lengths, items = contents(self._shelves, agents)
        return np.repeat(agents, lengths), items & SLOT_MASK

    def forget(self, agents: NDArray[np.int32]) -> None:
        """Chain these agents' slots to the list of free ones."""
        _, slots = self.slots(np.unique(agents))
        chain = np.append(slots, self._pool["free"])
        self.lexicons.words["word"][slots], self._pool["free"] = chain[1:], chain[0]
        self._shelves.heads["length"][agents] = self._agents["live"][agents] = 0

    def make_room(self, one: int, other: int) -> None:
        """Grow storage until each of two agents can learn a word."""
        self._shelves = repacked(self._shelves, one, other)
        if len(self._by_slot["words"]) - self._pool["used"][0] < 2:
            del self.lexicons
            self._add_slots()
        self._assemble()

    def _add_slots(self) -> None:
        slots = len(self._by_slot["words"]) * 5 // 4 + LEAST_SLOTS
        for name in self._by_slot:
            shape = (slots, *self._by_slot[name].shape[1:])
            try:
                # In place, the system moves pages and never holds two copies.
                self._by_slot[name].resize(shape)
            except ValueError:  # Someone still holds the array, or a view of it.
                old = self._by_slot[name]
                self._by_slot[name] = np.zeros(shape, old.dtype)
                self._by_slot[name][: len(old)] = old

    def _assemble(self) -> None:
        self.lexicons = Lexicons(
            self._rules, self._pool, self._agents, self._shelves, self._sensors, **self._by_slot
        )
        self.views = (self._view(), self._view())
        self.view = self.views[0]

    def _view(self) -> View:
        channels, entities = len(self._sensors), padded(self._largest_scene)
        slots = len(self._by_slot["words"])
        return View(
            scene=np.zeros((channels, entities), np.float32),
            readable=np.zeros(padded(channels), np.float32),
            sizes=np.zeros(2, np.int64),
            candidates=np.empty(slots, np.int32),
            powers=np.empty(slots),
            spare=np.zeros((2, max(entities, padded(channels))), np.float32),
            rewarded=np.zeros(channels, np.bool_),
            search=np.zeros((4 * int(self._rules["search"][0]), channels + 1, entities)),
        )

    # Each entry is compiled, or read from the cache, when it is first used.

    def _step(self, function: Any, *arguments: Any) -> Any:
        return entry(function, typeof(self.lexicons), typeof(self.view), *SCENE, *arguments)

    @cached_property
    def speak(self) -> Any:
        return self._step(entries.speak, INT, INT, BOOL)

    @cached_property
    def interpret(self) -> Any:
        return self._step(entries.interpret, INT, INT)

    @cached_property
    def align(self) -> Any:
        return self._step(entries.align, INT, INT, BOOL, given(types.int32), INT, INT)

    @cached_property
    def play(self) -> Any:
        return entry(entries.play, typeof(self.lexicons), typeof(self.views), BLOCK, PLAYED, INT)
