"""All the speakers' networks, or all the listeners', with the experience that they train on."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.actions import END, choose, to_tokens, to_words
from learning.neural.inputs import Code, Inputs, Percepts, encode
from learning.neural.settings import NeuralSettings
from learning.turn import Setup
from sim.core.arrays import (
    Floats,
    Floats32,
    Ids,
    Integers,
    Mask,
    checked,
    copied,
    extended,
    stored,
    with_room,
)

NO_NETWORK = -1
MAX_NUMBERS = 2**21
"""About the most numbers that agents who train together hold. More would leave the cache."""
Scores = Callable[[Ids], Floats32]
"""From the choices so far, (rows, n), to the next one's scores, (options, rows)."""
FIELDS = {
    "game": np.int64,
    "at": np.int64,  # The row of `Experience.inputs`.
    "agent": np.int32,  # Who is to learn.
    "size": np.int32,  # How many of the entities are real.
    "cue": np.int32,  # For a speaker, the place plus 1; for a listener, the word heard.
    "action": np.int32,  # The word said, or the position pointed to.
    "topic": np.int32,
    "probability": np.float32,  # Of the action, under the policy of the agent who played.
    "reward": np.float32,  # 1 for a success, and otherwise 0.
    "own": np.bool_,  # False for advice.
}
LESSON = np.dtype(list(FIELDS.items()), align=True)
Lessons = NDArray[np.void]


class Batch(NamedTuple):
    """The situations of some agents on one side. Each agent's rows follow one another."""

    slots: Integers
    """Per agent: its row in the stacks."""
    starts: Integers
    """Per agent: its first row. The number of rows follows."""
    counts: Integers
    inputs: Inputs
    """Shape (any, entities, inputs): the topic alone for a speaker, the scene for a listener."""
    at: Integers
    """Per row: its position in `inputs`."""
    size: Ids
    cue: Ids
    """Per row: a listener's tokens heard. A speaker has one: the place plus 1, or 0 if unknown."""


class Minibatch(NamedTuple):
    """A batch with what was done in each row, and what came of it."""

    batch: Batch
    lessons: Lessons
    choices: Ids
    """Shape (rows, choices): a speaker's tokens, or a listener's pointing."""
    chosen: Mask
    """False for the padding after an end token."""
    advantage: Floats32
    """The reward less the baseline, which `train` fills in."""
    pace: Floats
    """The share of the step size and the bonuses that each agent keeps: less, the more it earned.

    Long steps get a population off chance, and short ones refine a language that works. This
    depends on no agent's age, so a late change is learnt as well as an early one.
    """


class Experience:
    """What agents have lived through or been told. Those who hear of one game share its inputs."""

    def __init__(self, entities: int, inputs: int) -> None:
        self.inputs = np.zeros((0, entities, inputs), np.int16)
        """A row stays where it is while a lesson needs it."""
        self._free = np.zeros(0, np.int64)
        self.lessons = self._room = np.zeros(0, LESSON)
        """In the order in which they came."""

    def free_rows(self, count: int) -> Integers:
        """Return rows of `inputs` to write to. The next call reuses those that no lesson took."""
        if count > len(self._free):
            held = len(self.inputs)
            self.inputs = with_room(self.inputs, held + count - len(self._free))
            self._free = np.append(self._free, np.arange(held, len(self.inputs)))
        return self._free[:count]

    def add(self, columns: Mapping[str, Any]) -> None:
        """Append lessons, given each of the `FIELDS`."""
        first, end = len(self.lessons), len(self.lessons) + len(columns["agent"])
        self._room = with_room(self._room, end)
        self.lessons, added = self._room[:end], self._room[first:end]
        for name in FIELDS:
            added[name] = columns[name]
        # The free rows are in order. Those that are skipped here come back at the next `keep`.
        self._free = self._free[self._free.searchsorted(columns["at"].max(initial=-1) + 1) :]

    def ordered(self, wanted: Mask) -> Lessons:
        """Return some lessons by agent, then game, however the games were cut into blocks."""
        rows = np.flatnonzero(wanted)
        agent, game, own = (self.lessons[name][rows] for name in ("agent", "game", "own"))
        return self.lessons.take(rows[np.lexsort((2 * game + own, agent))])

    def keep(self, wanted: Mask) -> None:
        """Drop all other lessons."""
        kept = self.lessons.compress(wanted)
        self.lessons = self._room[: len(kept)]
        self.lessons[:] = kept
        self._free = np.flatnonzero(np.bincount(kept["at"], minlength=len(self.inputs)) == 0)

    def save(self, wanted: Mask) -> Arrays:
        lessons = self.ordered(wanted)
        seen_by = np.column_stack([lessons["game"], np.where(lessons["own"], lessons["agent"], -1)])
        _, first, at = np.unique(seen_by, axis=0, return_index=True, return_inverse=True)
        columns = {f"lesson.{name}": lessons[name].copy() for name in FIELDS}
        return columns | {"lesson.at": at.ravel(), "inputs": self.inputs[lessons["at"][first]]}

    def restore(self, arrays: Arrays) -> None:
        """The lessons may be from before a world brought larger scenes or new sensors."""
        inputs = arrays["inputs"]
        self.inputs = copied(inputs, (len(inputs), *self.inputs.shape[1:]), np.int16)
        self.add({name: arrays[f"lesson.{name}"] for name in FIELDS})


class Side(ABC):
    """One network per agent who plays this side, stacked. A newcomer reuses a leaver's slot."""

    size: int
    """The number of one agent's parameters."""
    row_size: int
    """About how many numbers training holds for each entity of a row."""

    def __init__(self, settings: NeuralSettings, speaking: bool, setup: Setup, code: Code) -> None:
        self.settings, self.speaking, self._code = settings, speaking, code
        self.length = settings.length if speaking else 1
        """The number of choices in an action."""
        self.entities, self.inputs = 1 if speaking else setup.largest_scene, len(code.sensor)
        self.experience = Experience(self.entities, self.inputs)
        self.knows_place, self.places = settings.place_knowers(setup), settings.places(setup)
        self.slot, self.slots = np.zeros(0, np.int64), 0
        """Per agent: its row in the stacks, or `NO_NETWORK`. Rows from `slots` on are spare."""
        self._vacant: list[int] = []
        self.stacks: Arrays = {"steps": np.zeros(0, np.int64)}
        """Parameters and what else is learnt, by name. Row i belongs to one agent alone."""
        self.optimisers: dict[int, Any] = {}
        """By slot: the optimiser of a user's module, or its saved arrays. Both have `items()`."""

    @abstractmethod
    def initial(self, random: np.random.Generator) -> Arrays:
        """Draw one agent's rows of the stacks. Those left out are 0."""

    @abstractmethod
    def scores(self, batch: Batch) -> Scores:
        """Return what scores the batch's choices. A row's scores are the same in any batch."""

    @abstractmethod
    def train(self, settings: NeuralSettings, minibatches: list[Minibatch]) -> None:
        """Update some agents in place, under their group's settings. Each minibatch has all."""

    # Acting

    def see(self, percepts: Percepts, agents: Ids, cue: Ids) -> Arrays:
        """Return situations, as columns of lessons. Unless kept, they last until the next call."""
        at = self.experience.free_rows(len(agents))
        encode(self._code, percepts, self.experience.inputs, at)
        return {"agent": agents, "at": at, "size": percepts.size, "cue": cue}

    def batch(self, situations: Arrays | Lessons) -> Batch:
        """Arrange situations that are sorted by agent."""
        agents, cue = situations["agent"], situations["cue"]
        if self.speaking:
            cues = (cue * self.knows_place[agents]).astype(np.int32)[:, None]
        else:
            cues = to_tokens(cue, self.settings.vocabulary, self.settings.length)
        at, size = (np.ascontiguousarray(situations[name]) for name in ("at", "size"))
        starts = _starts(agents)
        slots, counts = self.slot[agents[starts[:-1]]], starts[1:] - starts[:-1]
        return Batch(slots, starts, counts, self.experience.inputs, at, size, cues)

    def act(self, situations: Arrays, draws: Floats) -> Floats:
        """Return each situation's word or pointing and its probability, shape (rows, 2)."""
        order, vocabulary = situations["agent"].argsort(kind="stable"), self.settings.vocabulary
        batch = self.batch({name: column[order] for name, column in situations.items()})
        scores, draws, rows = self.scores(batch), draws[order], len(order)
        options = np.full(rows, vocabulary, np.int32) if self.speaking else batch.size
        made, probability = np.zeros((rows, self.length), np.int32), np.ones(rows)
        for position in range(self.length):
            found = scores(made[:, :position])
            choose(found, options, draws, made[:, position], probability, np.empty(len(found)))
            if self.settings.end_token:
                options = options * (made[:, position] != END)
        acted = np.empty((rows, 2))
        acted[order, 0] = to_words(made, vocabulary)
        # A draw of exactly 0 may pick an action so unlikely that float32 would round it to 0.
        acted[order, 1] = np.maximum(probability, 1e-20).astype(np.float32)
        return acted

    # Training

    def update(self, variants: Sequence[NeuralSettings], setup: Setup) -> None:
        """Train each network that has enough experience, with the settings of its group."""
        agents = self.experience.lessons["agent"]
        counts, waiting = np.bincount(agents)[agents], self.slot[agents] >= 0
        for group, settings in enumerate(variants):
            ready = waiting & (counts >= settings.smallest_batch)
            if len(variants) > 1:
                ready &= setup.group[agents] == group
            if not ready.any():
                continue
            waiting &= ~ready
            lessons = self.experience.ordered(ready)
            if self.speaking and settings.token_cost:
                tokens = to_tokens(lessons["action"], settings.vocabulary, self.length)
                lessons["reward"] -= settings.token_cost * (tokens != END).sum(1)
            for cohort in self._cohorts(lessons):
                parts = _dealt(cohort, settings.minibatches)
                self.train(settings, [self.minibatch(settings, part) for part in parts])
        self.experience.keep(waiting)

    def _cohorts(self, lessons: Lessons) -> Iterator[Lessons]:
        """Cut lessons between agents, into parts of a bounded size."""
        per_agent, first, held = 4 * self.size, 0, 0
        for start, end in pairwise(_starts(lessons["agent"]).tolist()):
            held += (end - start) * self.entities * self.row_size + per_agent
            if held >= MAX_NUMBERS or end == len(lessons):
                yield lessons[first:end]
                first, held = end, 0

    def minibatch(self, settings: NeuralSettings, lessons: Lessons) -> Minibatch:
        """Arrange lessons that are sorted by agent."""
        batch, own = self.batch(lessons), lessons["own"]
        choices = to_tokens(lessons["action"], settings.vocabulary, self.length)
        chosen = np.ones(choices.shape, np.bool_)
        if settings.end_token:
            chosen[:, 1:] = choices[:, :-1] != END
        rows = [own * np.minimum(1 - lessons["reward"], 1), own]
        missed, played = np.add.reduceat(rows, batch.starts[:-1], axis=1, dtype=np.float64)
        pace = ((missed + 1) / (played + 1)) ** settings.slowing
        return Minibatch(batch, lessons, choices, chosen, np.empty(len(own), np.float32), pace)

    # Agents who come and go

    def needed(self, plays: Mask) -> int:
        """The number of networks held once the newcomers who play this side have theirs."""
        return self.slots + max(int(plays.sum()) - len(self._vacant), 0)

    def admit(self, plays: Mask, seed: int) -> None:
        """Take in newcomers, given for each whether it plays this side."""
        agents = (len(self.slot) + np.flatnonzero(plays)).tolist()
        self.slot = extended(self.slot, np.full(len(plays), NO_NETWORK))
        used, self.slots = self.slots, self.needed(plays)
        self._vacant += range(used, self.slots)  # Larger than all others, so it stays a heap.
        self.stacks = {name: with_room(held, self.slots) for name, held in self.stacks.items()}
        for agent in agents:
            self.slot[agent] = slot = heapq.heappop(self._vacant)
            drawn = self.initial(np.random.default_rng([seed, int(self.speaking), agent]))
            for name, held in self.stacks.items():
                held[slot] = drawn.get(name, 0)

    def forget(self, agents: Ids) -> None:
        """Free these agents' slots. Their lessons are dropped at the next update."""
        for slot in set(self.slot[agents].tolist()) - {NO_NETWORK}:
            heapq.heappush(self._vacant, slot)
            self.optimisers.pop(slot, None)
        self.slot[agents] = NO_NETWORK

    # Checkpoints

    def save(self) -> Arrays:
        arrays = {name: held[: self.slots] for name, held in self.stacks.items()}
        arrays["slot"] = self.slot
        for slot, state in sorted(self.optimisers.items()):
            arrays |= {f"optimiser.{slot}.{name}": held for name, held in state.items()}
        waiting = self.experience.save(self.slot[self.experience.lessons["agent"]] >= 0)
        return {name: held.copy() for name, held in arrays.items()} | waiting

    def restore(self, arrays: Arrays) -> None:
        """Take up what `save` returned. Inputs and places that it lacks start without weight."""
        self.slot, self.slots = np.array(arrays["slot"], np.int64), len(arrays["steps"])
        self._vacant = np.setdiff1d(np.arange(self.slots), self.slot).tolist()
        for name, held in self.stacks.items():
            self.stacks[name] = copied(arrays[name], (self.slots, *held.shape[1:]), held.dtype)
        for title, held in arrays.items():
            if title.startswith("optimiser."):
                _, slot, name = title.split(".", 2)
                self.optimisers.setdefault(int(slot), {})[name] = held.copy()
        self.experience.restore(arrays)

    def check(self, saved: Arrays, prefix: str, setup: Setup) -> None:
        """Raise `ValueError` unless compiled code can trust the arrays that have this prefix."""
        slots = len(stored(saved, f"{prefix}steps", "i", (None,), 0))
        slot = stored(saved, f"{prefix}slot", "i", (setup.agents,), NO_NETWORK, slots - 1)
        if len(np.unique(slot[slot >= 0])) < (slot >= 0).sum():
            raise ValueError(f"the stored {prefix}slot of the learner gives two agents one network")
        for name, held in self.stacks.items():
            title = f"{prefix}{name} of the learner"
            checked(saved.get(prefix + name), title, held.dtype, (slots, *held.shape[1:]))
        rows = len(stored(saved, f"{prefix}inputs", "i", (None, None, None)))
        shape = stored(saved, f"{prefix}lesson.at", "i", (None,), 0, rows - 1).shape
        stored(saved, f"{prefix}lesson.agent", "i", shape, 0, setup.agents - 1)
        self.check_lessons(saved, f"{prefix}lesson.", shape, setup)

    def check_lessons(self, saved: Arrays, prefix: str, shape: Any, setup: Setup) -> None:
        """The same for the columns that stored lessons and advice have in common."""
        last_word = self.settings.vocabulary**self.settings.length - 1
        cue, action = (setup.places, last_word) if self.speaking else (last_word, self.entities - 1)
        stored(saved, f"{prefix}size", "i", shape, 1, self.entities)
        stored(saved, f"{prefix}cue", "i", shape, 0, cue)
        stored(saved, f"{prefix}action", "i", shape, 0, action)


def _starts(agents: Ids) -> Integers:
    """The first row of each agent, and then the number of rows."""
    new = np.empty(len(agents) + 1, np.bool_)
    new[0], new[1:-1], new[-1] = True, agents[1:] != agents[:-1], True
    return new.nonzero()[0]


def _dealt(lessons: Lessons, count: int) -> list[Lessons]:
    """Deal each agent's lessons out in turn. Their order is random, so it needs no shuffle."""
    if count == 1:
        return [lessons]
    turn = np.arange(len(lessons)) - np.searchsorted(lessons["agent"], lessons["agent"])
    return [lessons[turn % count == part] for part in range(count)]
