"""Users' own torch modules as speakers and listeners, trained by autograd and `torch.optim`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from learning.learner import Arrays
from learning.neural.actions import ABSENT
from learning.neural.calls import Calls, Shell, asking
from learning.neural.inputs import UNIT, Code
from learning.neural.losses import Played, loss_of
from learning.neural.optimisers import AgentOptimiser
from learning.neural.settings import NeuralSettings
from learning.neural.side import LESSON, Batch, Minibatch, Scores, Side
from learning.turn import Setup
from sim.core.arrays import Floats32, Ids, Indices, zeros

PREFIX, BASELINE = "parameters.module.", "parameters.baseline"
"""The stacks of a module's parameters, and that of the reward which an agent expects."""
BASELINE_GAMES = 16
"""How many games the former baseline counts for, beside a batch's own."""
SCORE_GRID = 2.0**10
"""To act, scores are computed in float64 and rounded to multiples of one over this. That hides
the last bits, in which torch's result for a row depends on the rest of the batch."""
FREE_ROWS = 512
"""About as many repeated rows as cost the same as one more call of a module."""
TRIAL_GAMES = 7
SIGNATURES = {
    True: "topic (games, inputs) and said (games, tokens so far) to (games, vocabulary)",
    False: "scene (games, entities, inputs) and message (games, length) to (games, entities)",
}
USES_CHANCE = (
    "draws random numbers as it runs or trains, as F.dropout and torch.randn do, or keeps a state "
    "between calls. Its runs would neither repeat nor resume, so take that out: chance enters "
    "where an agent chooses by the scores."
)


def check_device(device: str) -> None:
    """Raise `ValueError` if torch has no such device."""
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"learner.device is {device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Set it to 'cpu', or install a build of torch for your GPU."
        )


class OwnModule(Side):
    """One module, into which the parameters of the agents of a batch are put."""

    def __init__(self, settings: NeuralSettings, speaking: bool, setup: Setup, code: Code) -> None:
        super().__init__(settings, speaking, setup, code)
        self._name = "learner.speaker" if speaking else "learner.listener"
        self._reads = self.inputs + self.places * speaking
        self._tensor = partial(torch.as_tensor, device=settings.device)
        self._shells = {
            dtype: Shell(self._built(0).to(settings.device, dtype).eval())
            for dtype in (torch.float32, torch.float64)
        }
        first = self.initial(np.random.default_rng(0))
        self._own = [name.removeprefix(PREFIX) for name in first]
        self.stacks[BASELINE] = zeros((0, 1))
        self.stacks |= {name: zeros((0, *values.shape)) for name, values in first.items()}
        self.size = 1 + sum(values.size for values in first.values())
        widest = max(length for held in self.stacks.values() for length in held.shape)
        # A listener reads the message once for all the entities of its scene.
        self.row_size = self.inputs + (4 if speaking else 1) * widest * settings.length

    def _built(self, seed: int) -> torch.nn.Module:
        arguments = self._reads, self.settings.vocabulary, self.settings.length
        rule = f"{self._name} is called with (inputs, vocabulary, length) = {arguments}, and"
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = asking(rule, self.settings.module(self.speaking), *arguments)
        if not isinstance(module, torch.nn.Module):
            raise ValueError(f"{self._name} gave a {type(module).__name__}, not a torch module")
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise ValueError(f"{self._name} has a lazy layer. Give its size, from `inputs`")
        return module

    def initial(self, random: np.random.Generator) -> Arrays:
        named = self._built(int(random.integers(2**63))).named_parameters()
        return {PREFIX + name: p.float().numpy(force=True) for name, p in named if p.requires_grad}

    def try_out(self) -> None:
        """Have one agent act, train and be saved, so that what cannot work is refused at once."""
        self.admit(np.ones(1, np.bool_), seed=0)
        lessons = np.zeros(TRIAL_GAMES, LESSON)
        lessons["at"], lessons["size"] = self.experience.free_rows(TRIAL_GAMES), self.entities
        lessons["probability"] = lessons["own"] = lessons["reward"][1::2] = 1
        games = self.minibatch(self.settings, lessons)
        once, again = (self.scores(games.batch)(games.choices[:, :-1]) for _ in range(2))
        if not np.array_equal(once, again):
            raise ValueError(f"{self._name} {USES_CHANCE}")
        self.train(self.settings, [games])
        self.save()

    def _values(self, slots: Indices) -> dict[str, Tensor]:
        """A copy of the parameters in these slots, or without an axis, in one."""
        return {name: self._tensor(self.stacks[PREFIX + name].take(slots, 0)) for name in self._own}

    def scores(self, batch: Batch) -> Scores:
        def weights(agents: Indices) -> dict[str, Tensor]:
            return {name: held.double() for name, held in self._values(batch.slots[agents]).items()}

        scores = self._scorer(batch, weights, torch.float64)

        def following(made: Ids) -> Floats32:
            with self._running(torch.float64), torch.no_grad():
                found = scores([made]).cpu().numpy()[:, 0]
            return np.asarray(np.rint(found.T * SCORE_GRID) / SCORE_GRID, np.float32)

        return following

    # Training

    def train(self, settings: NeuralSettings, minibatches: list[Minibatch]) -> None:
        if not self._own:
            return
        slots = minibatches[0].batch.slots
        for games in minibatches:
            _follow_rewards(self.stacks[BASELINE], games)
        with self._running(torch.float32), torch.enable_grad():
            optimisers = [self._optimiser(settings, slot) for slot in slots.tolist()]
            for games in minibatches * settings.epochs:
                for agent, loss in enumerate(self._losses(optimisers, games)):
                    again = partial(self._loss_alone, optimisers[agent], games, agent)
                    optimisers[agent].step(loss, again, games.pace.item(agent))
                self.stacks["steps"][slots] += 1
        for slot, optimiser in zip(slots, optimisers, strict=True):
            for name, parameter in optimiser.parameters.items():
                self.stacks[PREFIX + name][slot] = parameter.numpy(force=True)

    def _optimiser(self, settings: NeuralSettings, slot: int) -> AgentOptimiser:
        """An agent's optimiser, built anew from its state if its settings changed."""
        held = self.optimisers.get(slot)
        if isinstance(held, AgentOptimiser) and held.settings is settings:
            return held
        built = AgentOptimiser(settings, self.speaking, self._values(np.array(slot)), self._reads)
        if held:
            built.restore(dict(held.items()))
        self.optimisers[slot] = built
        return built

    def _loss_alone(self, optimiser: AgentOptimiser, games: Minibatch, agent: int) -> Tensor:
        rows = slice(*games.batch.starts[agent : agent + 2])
        alone = self.minibatch(optimiser.settings, games.lessons[rows])
        return self._losses([optimiser], alone._replace(advantage=games.advantage[rows]))[0]

    def _losses(self, optimisers: list[AgentOptimiser], games: Minibatch) -> list[Tensor]:
        """Return each agent's loss, and leave its gradient with the agent's parameters.

        One pass gives all agents their gradients, since no loss depends on another agent.
        """

        def weights(agents: Indices) -> dict[str, Tensor]:
            if not agents.ndim:
                return dict(optimisers[agents].parameters)
            each = [optimisers[agent].parameters for agent in agents]
            return {name: torch.stack([own[name] for own in each]) for name in self._own}

        batch, lessons, settings = games.batch, games.lessons, optimisers[0].settings
        scores = self._scorer(batch, weights, torch.float32)
        found = scores([games.choices[:, :made] for made in range(self.length)])
        # torch is several times slower along a short last axis.
        log_policy = found.permute(2, 0, 1).log_softmax(0).permute(1, 2, 0).contiguous()
        action, chosen = self._tensor(games.choices).long(), self._tensor(games.chosen)
        columns = (
            log_policy,
            (log_policy.gather(2, action[..., None])[..., 0] * chosen).sum(1),
            action,
            chosen,
            *map(self._tensor, (lessons["probability"], lessons["reward"], games.advantage)),
            self._tensor(lessons["topic"]).long(),
            self._tensor(batch.cue[:, 0] * self.speaking).long(),
            self._tensor(lessons["own"]),
        )
        parts = (torch.split(column, batch.counts.tolist()) for column in columns)
        agents = zip(games.pace.tolist(), *parts, strict=True)
        losses = [loss_of(Played(settings, self.speaking, *own)) for own in agents]
        torch.autograd.backward([loss for loss in losses if loss.requires_grad])
        return losses

    # Calling the module

    def _scorer(
        self, batch: Batch, weights: Callable[[Indices], dict[str, Tensor]], dtype: torch.dtype
    ) -> Callable[[list[Ids]], Tensor]:
        """Return a function from some growing runs of choices to the scores after each.

        Those have shape (rows, runs, options). `weights` gives the parameters of some agents of
        the batch, or without an axis, of one.
        """
        width = self.settings.vocabulary if self.speaking else self.entities
        groups: list[tuple[Calls, Indices]] = []
        order = np.empty(len(batch.at), np.int64)
        for agents, rows, size in _groups(batch):
            order[rows.ravel()] = sum(each.size for _, each in groups) + np.arange(rows.size)
            seen = batch.inputs[:, :size][batch.at[rows]]
            if self.speaking:
                place = np.int16(UNIT) * (batch.cue[rows] == np.arange(1, self.places + 1))
                seen = np.concatenate([place, seen[..., 0, :]], -1)
            inputs = self._tensor(seen).to(dtype).mul_(1 / UNIT)
            calls = Calls(self._shells[dtype], weights(agents), inputs, self.speaking)
            groups.append((calls, rows))
        in_order = len(groups) == 1 and groups[0][1].size == len(order)

        def following(runs: list[Ids]) -> Tensor:
            parts = []
            for calls, rows in groups:
                tokens = ((made if self.speaking else batch.cue)[rows] for made in runs)
                each = [self._checked(calls, self._tensor(t.astype(np.int64))) for t in tokens]
                scores = torch.stack(each, -2).flatten(0, -3)
                if missing := width - scores.shape[2]:
                    scores = torch.nn.functional.pad(scores, (0, missing), value=float(ABSENT))
                parts.append(scores)
            return parts[0] if in_order else torch.cat(parts).index_select(0, self._tensor(order))

        return following

    def _checked(self, calls: Calls, tokens: Tensor) -> Tensor:
        """Call the module, and raise `ValueError` unless it gives a score for each option."""
        seen = calls.seen.shape[tokens.dim() - 2 :]
        expected = seen[0], self.settings.vocabulary if self.speaking else seen[1]
        rule = (
            f"{self._name} must map {SIGNATURES[self.speaking]}. Given {tuple(seen)} and "
            f"{tuple(tokens.shape[-2:])}, it should return {expected}, but it"
        )
        if not isinstance(scores := asking(rule, calls.scores, tokens), Tensor):
            raise ValueError(f"{rule} returned a {type(scores).__name__}")
        if (found := scores.shape[tokens.dim() - 2 :]) != expected:
            raise ValueError(f"{rule} returned {tuple(found)}")
        if not np.isfinite((scores := scores.to(calls.seen.dtype)).numpy(force=True)).all():
            raise ValueError(f"{rule} gave a score that is not finite. Try a lower learning rate")
        return scores

    @contextmanager
    def _running(self, dtype: torch.dtype) -> Iterator[None]:
        """Keep results from depending on the number of cores, or on torch's own generator.

        Tensors that a module makes as it runs, such as a first state, match its parameters. cuDNN
        is off because its recurrent layers have no gradient in evaluation mode.
        """
        device = self.settings.device

        def generators() -> list[Tensor]:
            on_device = [] if device == "cpu" else [torch.cuda.get_rng_state(device)]
            return [torch.get_rng_state(), *on_device]

        before, threads, usual = generators(), torch.get_num_threads(), torch.get_default_dtype()
        cudnn, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        torch.set_num_threads(1)
        torch.set_default_dtype(dtype)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(usual)
            torch.backends.cudnn.enabled = cudnn
        if not all(map(torch.equal, before, generators())):
            raise ValueError(f"{self._name} {USES_CHANCE}")


def _groups(batch: Batch) -> Iterator[tuple[Indices, Indices, int]]:
    """Yield agents who go through the module together, each one's rows, and their scenes' size.

    An agent with fewer rows than the others repeats its last. One who is alone has no axis.
    """
    if len(batch.slots) == 1 and (batch.size == batch.size[0]).all():
        yield np.array(0), np.arange(len(batch.at)), int(batch.size[0])
        return
    owner = np.arange(len(batch.slots)).repeat(batch.counts)
    for size in np.unique(batch.size).tolist():
        rows = np.flatnonzero(batch.size == size)
        counts = np.bincount(owner[rows])
        starts, left = counts.cumsum() - counts, np.flatnonzero(counts)
        while len(left):
            most = counts[left].max()
            alike = most - counts[left] <= max(most // 2, FREE_ROWS // len(left))
            agents, left = left[alike], left[~alike]
            turn = np.minimum(np.arange(most), counts[agents, None] - 1)
            own = rows[starts[agents, None] + turn]
            yield (agents, own, size) if len(agents) > 1 else (agents[0], own[0], size)


def _follow_rewards(baseline: Floats32, games: Minibatch) -> None:
    """Move each agent's baseline to the mean of its own rewards, and fill in the advantages.

    Advice holds only successes, and would teach the baseline that every game is won.
    """
    batch, reward, own = games.batch, games.lessons["reward"], games.lessons["own"]
    total, played = np.add.reduceat([reward * own, own], batch.starts[:-1], 1)
    expected = (total + BASELINE_GAMES * baseline[batch.slots, 0]) / (played + BASELINE_GAMES)
    baseline[batch.slots, 0] = expected
    games.advantage[:] = reward - expected.repeat(batch.counts)
