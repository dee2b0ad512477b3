"""The state of the grounded learner: it owns the arrays, grows them and saves them."""

from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from learning.grounded import state_arrays
from learning.grounded.categories import add_counts
from learning.grounded.concepts import derive_all
from learning.grounded.state_arrays import NO_SLOT, NO_STAMP, NOBODY, Lexicons, View
from learning.grounded.steps import PythonView
from learning.grounded.tables import counted
from learning.grounded.words import enter_all
from learning.jit.fields import Record
from learning.jit.lanes import WIDTH, padded
from learning.learner import Arrays
from learning.lists import AgentLists
from learning.steps import LAST_WORD
from learning.turn import GAP, Setup, Turn
from learning.vocabulary import Vocabulary
from sim.core.arrays import Ids, copied, stored, zeros
from sim.core.compiling import entry

MIN_SLOTS = 64
BY_SLOT = "words", "moments", "positions", "blocks", "terms", "profiles"
BY_COUNT = "codes", "counts", "roots"
MOMENTS = "means", "m2", "observations"
"""The names under which `MEAN`, `M2` and `COUNT` are saved."""
COUNTED = "count_slots", "count_sensors", "count_categories"
"""Where each of the saved `counts` belongs. Only those above 0 are saved."""


class GroundedPopulation:
    """Built from saved arrays, if any. They may have fewer agents, sensors and categories."""

    _python_view: PythonView
    record: Any
    """The state as compiled steps get it: a view for `saying`, and one for `hearing`."""

    def __init__(self, rules: NDArray[Any], setup: Setup, saved: Arrays | None = None) -> None:
        self.lists, self._largest_scene = AgentLists(0, np.int32), setup.largest_scene
        if saved is not None:
            check(saved, setup)
            self.lists = AgentLists.of(saved["lengths"], saved["slots"].astype(np.int32))
        categories, used = setup.categories, 0 if saved is None else len(saved["words"])
        slots, sensors = 2 * used + MIN_SLOTS, len(categories)
        widths = [padded(count + 1) for count in categories.tolist() if count]
        # A game can enlarge every block of three concepts: an invention, and one for each side.
        widest, reserve = max(widths, default=0) + WIDTH, 3 * sum(widths)
        self.lexicons = Lexicons(
            rules=rules,
            next_word=Vocabulary.of(setup).next_word,
            pool=np.array([(0, NO_SLOT, 0, 2 * widest, reserve, widest)], state_arrays.POOL),
            agents=np.zeros(0, state_arrays.AGENT),
            lists=self.lists.arrays,
            categories=categories.astype(np.int32),
            numeric=np.float32(1) - copied(categories > 0, (padded(sensors),), np.float32),
            categorical=np.flatnonzero(categories),
            block_numbers=np.cumsum(categories > 0) - 1,
            words=np.zeros(slots, state_arrays.WORD),
            moments=zeros((slots, 3, padded(sensors)), np.float64),
            positions=zeros((slots, padded(sensors))),
            blocks=np.zeros((slots, len(widths)), state_arrays.BLOCK),
            terms=zeros((slots, sensors + 1), state_arrays.TERM),
            profiles=zeros((slots, 3, padded(sensors))),
        )
        self.admit(setup)
        self.retune(rules, setup)
        if saved is not None:
            self._restore(saved)

    def _restore(self, saved: Arrays) -> None:
        lexicons, lengths, slots = self.lexicons, saved["lengths"], saved["slots"]
        used, sensors = saved["positions"].shape
        lexicons.next_word[0] = max(lexicons.next_word[0], saved["next_word"])
        lexicons.pool["used"], lexicons.pool["free"] = used, saved["free"]
        for row, name in enumerate(MOMENTS):
            lexicons.moments[:used, row, :sensors] = saved[name]
        lexicons.positions[:used, :sensors] = saved["positions"]
        words, owners = lexicons.words[:used], np.repeat(np.arange(len(lengths)), lengths)
        words["word"], words["score"], words["owner"] = saved["words"], saved["scores"], NOBODY
        words["owner"][slots] = owners
        words["place"][slots] = np.arange(len(slots)) - owners.searchsorted(owners)
        np.add.at(lexicons.agents["live"], owners, words["score"][slots] > 0)
        self._make_room(table=np.zeros(0, np.int32))
        places, done = np.array([saved[name] for name in COUNTED], np.int64), 0
        while done < len(saved["counts"]):
            done = self._call(add_counts, places, np.asarray(saved["counts"], np.float64), done)
            self._make_room()
        self._call(derive_all, self.lists.contents()[1])

    def save(self) -> Arrays:
        """Return the state without what can be derived. The large arrays are views."""
        lexicons, (lengths, slots) = self.lexicons, self.lists.contents()
        used, sensors = lexicons.pool[0]["used"], len(lexicons.categories)
        categorical = lexicons.categorical
        pairs = np.repeat(np.arange(used), len(categorical)), np.tile(categorical, used)
        rows, categories, counts = counted(lexicons, *pairs)
        places = np.array([pairs[0][rows], pairs[1][rows], categories], np.int32)
        return {
            "next_word": np.array(lexicons.next_word[0]),
            "free": np.array(lexicons.pool[0]["free"]),
            "categories": lexicons.categories,
            "lengths": lengths,
            "slots": slots,
            "words": lexicons.words["word"][:used],
            "scores": lexicons.words["score"][:used],
            **{name: lexicons.moments[:used, row, :sensors] for row, name in enumerate(MOMENTS)},
            "positions": lexicons.positions[:used, :sensors],
            **dict(zip(COUNTED, places, strict=True)),
            "counts": counts,
        }

    def check_open(self, words: Ids, memories: list[NDArray[Any]]) -> None:
        """Raise `ValueError` unless restored games have words and slots of this population."""
        lexicons, slots = self.lexicons, np.concatenate([np.zeros(0, np.int32), *memories])
        stored({"open games": words}, "open games", "i", (None,), 0, lexicons.next_word[0] - 1)
        stored({"turn.memory": slots}, "turn.memory", "i", (None,), 0, lexicons.pool[0]["used"] - 1)

    def look(self, turn: Turn) -> PythonView:
        """Return the agent's view of the scene, with room for it to learn a word."""
        while not self._python_view.look_at(turn.percepts, turn.readable, turn.agent, turn.topic):
            self.make_room(turn.agent, turn.agent)
        return self._python_view

    def retune(self, rules: NDArray[Any], setup: Setup) -> None:
        """Take these as the rules of the setup's groups."""
        self.lexicons.agents["group"][: setup.agents] = setup.group[: len(self.lexicons.agents)]
        self._make_room(rules=rules)

    def admit(self, setup: Setup) -> None:
        """Take in the newcomers and the larger scenes of a setup with the same sensors."""
        old, agents = len(self.lists), self.lexicons.agents
        self.lists.grow(setup.agents)
        if setup.agents > len(agents) or setup.largest_scene > self._largest_scene:
            agents = copied(agents, self.lists.arrays.heads.shape, agents.dtype)
            self._largest_scene = max(self._largest_scene, setup.largest_scene)
            self._make_room(agents=agents)
        if len(self.lexicons.rules) > 1:
            agents["group"][old : setup.agents] = setup.group[old:]

    def forget(self, agents: Ids) -> None:
        """Chain these agents' slots to the free ones."""
        lexicons, slots = self.lexicons, self.lists.contents(np.unique(agents))[1]
        chain = np.append(lexicons.pool["free"], slots)
        lexicons.words["word"][slots], lexicons.pool["free"] = chain[:-1], chain[-1]
        lexicons.words["owner"][slots] = NOBODY
        lexicons.lists.heads["length"][agents] = lexicons.agents["live"][agents] = 0

    def make_room(self, one: int, other: int) -> None:
        """Grow storage until each of two agents can learn a word."""
        self.lists.make_room(one, other)
        self._make_room()

    def _make_room(self, **replaced: Any) -> None:
        """Replace these arrays, enlarge those that are full, and show them all to compiled code."""
        # Each array is released before the next is copied, and rows cost nothing until used.
        if hasattr(self, "record"):
            del self.record, self._python_view
        self.lexicons = self.lexicons._replace(lists=self.lists.arrays, **replaced)
        pool = self.lexicons.pool[0]
        for name in BY_SLOT + BY_COUNT:
            needed = pool["used"] + 2 if name in BY_SLOT else pool["counted"] + pool["reserve"]
            if len(old := getattr(self.lexicons, name)) < needed:
                larger: Any = copied(old, (2 * int(needed), *old.shape[1:]), old.dtype)
                self.lexicons = self.lexicons._replace(**{name: larger})
        if crowded := 2 * (pool["indexed"] + 2) > len(self.lexicons.table):
            size, pool["indexed"] = 1 << int(4 * pool["used"] + MIN_SLOTS).bit_length(), 0
            self.lexicons = self.lexicons._replace(table=np.full(size, NO_SLOT, np.int32))
        self.record = Record({"saying": self._view(), "hearing": self._view()})
        self._python_view = PythonView(self.record.parts["saying"])
        if crowded and pool["used"]:
            self._call(enter_all, self.lists.contents()[1])

    def _view(self) -> View:
        lexicons, entities = self.lexicons, padded(self._largest_scene)
        slots, width = lexicons.positions.shape
        view = View(
            lexicons=lexicons,
            now=np.zeros(1, state_arrays.NOW),
            rows=zeros((entities + WIDTH, width)),
            columns=zeros((width, entities)),
            readable=zeros((width,)),
            rewarded=zeros((width,)),
            candidates=np.empty(slots, np.int32),
            powers=np.empty(slots),
            spare=zeros((entities,)),
            search=np.zeros((4, width + 1, entities)) if lexicons.rules["search"].any() else None,
        )
        view.rows[:], view.now["stamp"] = GAP, NO_STAMP
        return view

    def _call(self, function: Any, *arguments: Any) -> Any:
        """Call a compiled function whose first argument is the lexicons."""
        lexicons = self.record.parts["saying"].parts["lexicons"]
        return entry(function, lexicons.kind, *map(typeof, arguments))(lexicons.address, *arguments)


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
