"""All the speakers' networks, or all the listeners', with their experience."""

from math import prod

import numpy as np
import torch
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural import networks, ppo
from learning.neural.experience import Episodes, Experience, Situations
from learning.neural.networks import Parameters, Seen, Shapes, tensor
from learning.neural.settings import NeuralSettings

NO_NETWORK = -1
GROUPS = "parameters", "mean", "square"


class Side:
    """One network per agent who plays this side, stacked. A newcomer reuses a leaver's slot."""

    def __init__(self, settings: NeuralSettings, speaking: bool) -> None:
        self.settings, self.speaking = settings, speaking
        self.slot = np.empty(0, np.int64)
        """Per agent: its row in the stacks, or `NO_NETWORK`."""
        steps = torch.zeros(0, dtype=torch.int64, device=settings.device)
        self.learnt = ppo.Learnt({}, {}, {}, steps)
        self.experience = Experience()

    def policy(self, agents: NDArray[np.int32], situations: Situations) -> NDArray[np.float64]:
        """Return each action's probability in each situation."""
        actions = self.settings.vocabulary if self.speaking else situations.inputs.shape[1]
        scores = np.empty((len(agents), actions))
        for cohort in networks.cohorts(agents, *self._sizes(situations.inputs)):
            slots = self._slots(cohort.agents)
            parameters = {
                name: stack[slots] if name == "weight" else stack[slots].double()
                for name, stack in self.learnt.parameters.items()
            }
            seen = self._seen(situations, cohort.rows)
            found, _ = networks.forward(parameters, seen, self.speaking, exact=True)
            scores[cohort.rows] = found.cpu().numpy()
        # torch's exponential depends on an element's position in its tensor; NumPy's does not.
        odds: NDArray[np.float64] = np.exp(scores - scores.max(1, keepdims=True))
        odds /= odds.cumsum(1)[:, -1:]  # In order, so that padding changes no bit.
        return odds

    def update(self) -> None:
        """Train each network that has enough experience, and leave the others untouched."""
        if not self.experience.lessons:
            return
        episodes, lessons = self.experience.gathered()
        ready = np.bincount(lessons.agent)[lessons.agent] >= self.settings.smallest_batch
        self.experience.keep(episodes, lessons.take(~ready))
        lessons = lessons.take(ready)
        episode = np.searchsorted(episodes.game, lessons.game)
        for cohort in networks.cohorts(lessons.agent, *self._sizes(episodes.inputs)):
            rows, device = episode[cohort.rows], self.settings.device
            batch = ppo.Batch(
                action=tensor(episodes.action[rows], torch.int64, device),
                probability=tensor(episodes.probability[rows], torch.float32, device),
                reward=tensor(episodes.reward[rows], torch.float32, device),
                own=tensor(lessons.own[cohort.rows] & cohort.real, torch.float32, device),
                real=tensor(cohort.real, torch.float32, device),
            )
            self._train(cohort.agents, self._seen(episodes, rows), batch)

    def _train(self, agents: NDArray[np.int32], seen: Seen, batch: ppo.Batch) -> None:
        slots = self._slots(agents)
        parameters, mean, square = (
            {name: stack.index_select(0, slots) for name, stack in group.items()}
            for group in self._groups
        )
        learnt = ppo.Learnt(parameters, mean, square, self.learnt.steps[slots])
        ppo.train(self.settings, learnt, seen, batch, self.speaking)
        for group, trained in zip(self._groups, (parameters, mean, square), strict=True):
            for name, stack in group.items():
                stack.index_copy_(0, slots, trained[name])
        self.learnt.steps[slots] = learnt.steps

    def _seen(self, source: Situations | Episodes, rows: NDArray[np.int64]) -> Seen:
        device, inputs = self.settings.device, source.inputs.take(rows, axis=0)
        if unsensed := self.learnt.parameters["weight"].shape[2] - inputs.shape[3]:
            inputs = np.pad(inputs, [(0, 0)] * 3 + [(0, unsensed)])
        size, cue = (tensor(part[rows], torch.int64, device) for part in (source.size, source.cue))
        return Seen(tensor(inputs, torch.int16, device), size, cue)

    def _slots(self, agents: NDArray[np.int32]) -> torch.Tensor:
        return tensor(self.slot[agents], torch.int64, self.settings.device)

    def _sizes(self, inputs: NDArray[np.int16]) -> tuple[int, int]:
        """About how many numbers one row takes, and one agent."""
        parameters = self.learnt.parameters
        widest = max(inputs.shape[2], self.settings.hidden, prod(parameters["head_bias"].shape[1:]))
        return inputs.shape[1] * widest, sum(prod(held.shape[1:]) for held in parameters.values())

    @property
    def _groups(self) -> tuple[Parameters, Parameters, Parameters]:
        return self.learnt.parameters, self.learnt.mean, self.learnt.square

    def needed(self, plays: NDArray[np.bool_]) -> int:
        """The number of networks held once the newcomers among `plays` have theirs."""
        present = int((self.slot >= 0).sum() + plays[len(self.slot) :].sum())
        return max(present, len(self.learnt.steps))

    def grow(self, plays: NDArray[np.bool_], shapes: Shapes, seed: int) -> None:
        """Make room for new agents and inputs. New inputs start without weight."""
        known, slots = len(self.slot), self.needed(plays)
        for group in self._groups:
            for name, shape in shapes.items():
                group[name] = self._enlarged(group.get(name), (slots, *shape))
        steps = self.learnt.steps
        self.learnt = self.learnt._replace(
            steps=torch.cat([steps, steps.new_zeros(slots - len(steps))])
        )
        free = np.setdiff1d(np.arange(slots), self.slot)
        self.slot = np.append(self.slot, np.full(len(plays) - known, NO_NETWORK))
        for agent, slot in zip(known + np.flatnonzero(plays[known:]), free.tolist(), strict=False):
            self.slot[agent] = slot
            random = np.random.default_rng([seed, int(self.speaking), int(agent)])
            for name, shape in shapes.items():
                self.learnt.parameters[name][slot] = networks.initial(name, shape, random)
                self.learnt.mean[name][slot] = self.learnt.square[name][slot] = 0
            self.learnt.steps[slot] = 0

    def _enlarged(self, stack: torch.Tensor | None, shape: tuple[int, ...]) -> torch.Tensor:
        if stack is not None and stack.shape == shape:
            return stack
        larger = torch.zeros(shape, dtype=torch.float32, device=self.settings.device)
        if stack is not None:
            larger[tuple(map(slice, stack.shape))] = stack
        return larger

    def forget(self, agents: NDArray[np.int32]) -> None:
        self.slot[agents] = NO_NETWORK
        if self.experience.lessons:
            episodes, lessons = self.experience.gathered()
            self.experience.keep(episodes, lessons.take(self.slot[lessons.agent] >= 0))

    def save(self) -> Arrays:
        tensors = {"steps": self.learnt.steps}
        for title, group in zip(GROUPS, self._groups, strict=True):
            tensors |= {f"{title}.{name}": stack for name, stack in group.items()}
        arrays = {name: held.cpu().numpy().copy() for name, held in tensors.items()}
        return arrays | {"slot": self.slot.copy()} | self.experience.save()

    def restore(self, arrays: Arrays, shapes: Shapes) -> None:
        device = self.settings.device
        parameters, mean, square = (
            {name: torch.tensor(arrays[f"{title}.{name}"], device=device) for name in shapes}
            for title in GROUPS
        )
        steps = torch.tensor(arrays["steps"], device=device)
        self.learnt = ppo.Learnt(parameters, mean, square, steps)
        self.slot = arrays["slot"].copy()
        self.experience.restore(arrays)
