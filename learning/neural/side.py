"""All the speakers' networks, or all the listeners', with their experience."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.batch import Batch, Learnt, Networks, Shapes, Taken
from learning.neural.experience import Experience, Lessons
from learning.neural.messages import END, chosen, to_tokens, to_words
from learning.neural.policy import choose
from learning.neural.settings import NeuralSettings
from sim.core.arrays import copied, enlarged, with_room

NO_NETWORK = -1
MAX_NUMBERS = 2**21
"""About the most numbers that agents who train together hold. More would leave the cache."""


class Side:
    """One network per agent who plays this side, stacked. A newcomer reuses a leaver's slot."""

    networks: Networks

    def __init__(self, settings: NeuralSettings, speaking: bool) -> None:
        self.settings, self.speaking = settings, speaking
        self.agents = self.slots = 0
        """How many rows of `slot`, and of the stacks, are in use. The rest are spare."""
        self.slot = np.empty(0, np.int64)
        """Per agent: its row in the stacks, or `NO_NETWORK`."""
        self.knows_place = np.empty(0, np.bool_)
        self.learnt = Learnt({}, {}, {}, np.zeros(0, np.int64), {})
        self.experience = Experience()
        self._vacant: list[int] = []

    @property
    def stacks(self) -> dict[str, Shapes]:
        """The titles of the first three fields of `learnt`, with one agent's shapes in each."""
        moments = self.networks.moments
        return {"parameters": self.networks.shapes, "mean": moments, "square": moments}

    # Acting

    def batch(
        self,
        agents: NDArray[np.int32],
        at: NDArray[np.int64],
        size: NDArray[np.int32],
        cue: NDArray[np.int32],
    ) -> Batch:
        """Arrange rows that are sorted by agent. `cue` is the place plus 1, or the word heard."""
        starts = _starts(agents)
        if self.speaking:
            cues = (cue * self.knows_place[agents]).astype(np.int32)[:, None]
        else:
            cues = to_tokens(cue, self.settings.vocabulary, self.settings.length)
        at, size = np.ascontiguousarray(at), np.ascontiguousarray(size)
        return Batch(self.slot[agents[starts[:-1]]], starts, self.experience.inputs, at, size, cues)

    def act(
        self, batch: Batch, draws: NDArray[np.float64]
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Return each row's word or pointing, and its probability."""
        settings, scores = self.settings, self.networks.scores(self.learnt.parameters, batch)
        if not self.speaking:
            made, probability = choose(scores, batch.size, draws, 1, False)
            return made[:, 0], probability
        options = np.full(len(draws), settings.vocabulary, np.int32)
        made, probability = choose(scores, options, draws, settings.length, settings.end_token)
        return to_words(made, settings.vocabulary), probability

    # Training

    def update(self, variants: Sequence[NeuralSettings], group: NDArray[np.int32] | None) -> None:
        """Train each network that has enough experience, and leave the others untouched.

        Agent i trains with the settings `variants[group[i]]`.
        """
        agents = self.experience.lessons["agent"]
        counts, waiting = np.bincount(agents)[agents], self.slot[agents] >= 0
        for number, settings in enumerate(variants):
            ready = waiting & (counts >= settings.smallest_batch)
            if group is not None:
                ready &= group[agents] == number
            if ready.any():
                waiting &= ~ready
                for lessons in self._cohorts(self.experience.ordered(ready)):
                    self._train(settings, lessons)
        self.experience.keep(waiting)

    def _cohorts(self, lessons: Lessons) -> Iterator[Lessons]:
        """Cut lessons between agents, into parts of a bounded size."""
        networks, starts = self.networks, _starts(lessons["agent"]).tolist()
        per_row = self.experience.inputs.shape[1] * networks.row_size
        per_agent, first, held = 4 * sum(map(prod, networks.shapes.values())), 0, 0
        for start, end in pairwise(starts):
            held += (end - start) * per_row + per_agent
            if held >= MAX_NUMBERS or end == len(lessons):
                yield lessons[first:end]
                first, held = end, 0

    def _train(self, settings: NeuralSettings, lessons: Lessons) -> None:
        parts = [lessons]
        if (count := settings.minibatches) > 1:
            # The games came in random order, so dealing them out in turn needs no shuffle.
            turn = np.arange(len(lessons)) - np.searchsorted(lessons["agent"], lessons["agent"])
            parts = [lessons[turn % count == part] for part in range(count)]
        self.networks.train(settings, self.learnt, [self._minibatch(settings, p) for p in parts])

    def _minibatch(self, settings: NeuralSettings, lessons: Lessons) -> tuple[Batch, Taken]:
        agent, at, size, cue = (lessons[name] for name in ("agent", "at", "size", "cue"))
        length = settings.length if self.speaking else 1
        choices = to_tokens(lessons["action"], settings.vocabulary, length)
        reward = lessons["reward"].copy()
        if self.speaking and settings.token_cost:
            reward -= settings.token_cost * (choices != END).sum(1)
        taken = Taken(
            choices,
            chosen(choices, settings.end_token),
            lessons["probability"].copy(),
            reward,
            lessons["topic"].copy(),
            lessons["own"].copy(),
        )
        return self.batch(agent, at, size, cue), taken

    # Agents and inputs that come and go

    def needed(self, newcomers: int) -> int:
        """The number of networks held once this many newcomers have theirs."""
        return self.slots + max(newcomers - len(self._vacant), 0)

    def reshape(self, networks: Networks) -> None:
        """Take up an architecture with more inputs or places. They start without weight."""
        self.networks = networks
        for stack, shapes in zip(self.learnt[:3], self.stacks.values(), strict=True):
            for name, shape in shapes.items():
                held = stack.get(name, np.zeros((0, *shape), np.float32))
                stack[name] = enlarged(held, (len(self.learnt.steps), *shape))

    def grow(self, plays: NDArray[np.bool_], knows_place: NDArray[np.bool_], seed: int) -> None:
        """Take in newcomers, given for each whether it plays this side and knows the place."""
        known, self.agents = self.agents, self.agents + len(plays)
        self.slot, self.knows_place = (
            with_room(array, self.agents) for array in (self.slot, self.knows_place)
        )
        self.slot[known : self.agents] = NO_NETWORK
        self.knows_place[known : self.agents] = knows_place
        used, self.slots = self.slots, self.needed(int(plays.sum()))
        for slot in range(used, self.slots):
            heapq.heappush(self._vacant, slot)
        self.learnt = self.learnt._replace(steps=with_room(self.learnt.steps, self.slots))
        self.reshape(self.networks)
        for agent in (known + np.flatnonzero(plays)).tolist():
            self.slot[agent] = slot = heapq.heappop(self._vacant)
            random = np.random.default_rng([seed, int(self.speaking), agent])
            for name, values in self.networks.initial(random).items():
                self.learnt.parameters[name][slot] = values
            for name in self.networks.moments:
                self.learnt.mean[name][slot] = self.learnt.square[name][slot] = 0
            self.learnt.steps[slot] = 0

    def forget(self, agents: NDArray[np.int32]) -> None:
        """Free these agents' slots. Their lessons are dropped at the next update."""
        for slot in set(self.slot[agents].tolist()) - {NO_NETWORK}:
            heapq.heappush(self._vacant, slot)
            self.learnt.optimisers.pop(slot, None)
        self.slot[agents] = NO_NETWORK

    # Checkpoints

    def save(self) -> Arrays:
        arrays: Arrays = {
            "slot": self.slot[: self.agents],
            "steps": self.learnt.steps[: self.slots],
        }
        for title, stack in zip(self.stacks, self.learnt[:3], strict=True):
            arrays |= {f"{title}.{name}": held[: self.slots] for name, held in stack.items()}
        for slot, state in sorted(self.learnt.optimisers.items()):
            arrays |= {f"optimiser.{slot}.{name}": held for name, held in state.items()}
        waiting = self.experience.save(self.slot[self.experience.lessons["agent"]] >= 0)
        return {name: held.copy() for name, held in arrays.items()} | waiting

    def restore(self, arrays: Arrays, knows_place: NDArray[np.bool_]) -> None:
        """Take up saved arrays, whose shapes and indices have been checked."""
        slot, steps = (np.array(arrays[name], np.int64) for name in ("slot", "steps"))
        parameters, mean, square = (
            {
                name: copied(arrays[f"{title}.{name}"], (len(steps), *shape), np.float32)
                for name, shape in shapes.items()
            }
            for title, shapes in self.stacks.items()
        )
        self.learnt = Learnt(parameters, mean, square, steps, {})
        for title, held in arrays.items():
            if title.startswith("optimiser."):
                _, row, name = title.split(".", 2)
                self.learnt.optimisers.setdefault(int(row), {})[name] = held.copy()
        self.slot, self.knows_place = slot, knows_place.copy()
        self.agents, self.slots = len(self.slot), len(self.learnt.steps)
        self._vacant = np.setdiff1d(np.arange(self.slots), self.slot).tolist()
        self.experience.restore(arrays)


def _starts(agents: NDArray[np.int32]) -> NDArray[np.int64]:
    """The first row of each agent, and then the number of rows."""
    new = np.empty(len(agents) + 1, np.bool_)
    new[0] = new[-1] = True
    new[1:-1] = agents[1:] != agents[:-1]
    return new.nonzero()[0]
