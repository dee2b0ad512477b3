"""Users' own torch modules as speakers and listeners, trained by autograd and `torch.optim`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from learning.neural import ppo
from learning.neural.batch import Batch, Learnt, Parameters, Shapes, Taken
from learning.neural.calls import Calls, Shell
from learning.neural.inputs import UNIT
from learning.neural.losses import Played, default_loss
from learning.neural.optimisers import AgentOptimiser, step_shares
from learning.neural.settings import NeuralSettings
from sim.core.arrays import Floats32

BASELINE = "baseline"
"""The reward that an agent expects: one number, which is kept beside its module."""
BASELINE_GAMES = 16
"""How many games the former baseline counts for, beside a batch's own."""
PREFIX = "module."
SCORE_GRID = 2.0**10
"""To act, scores are computed in float64 and rounded to multiples of one over this. That hides
the last bits, in which torch's result for a row depends on the rest of the batch."""
FREE_ROWS = 512
"""About as many repeated rows as cost the same as one more call of a module."""
TRIAL_GAMES, TRIAL_ENTITIES = 7, 3
SIGNATURES = {
    True: "topic (games, inputs) and said (games, tokens so far) to (games, vocabulary)",
    False: "scene (games, entities, inputs) and message (games, length) to (games, entities)",
}


def check_device(device: str) -> None:
    """Raise `ValueError` if torch has no such device."""
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"learner.device is {device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Set it to 'cpu', or install a build of torch for your GPU."
        )


class OwnModule:
    """One module, into which the parameters of the agents of a batch are put."""

    def __init__(
        self,
        settings: NeuralSettings,
        build: Callable[..., Any],
        speaking: bool,
        inputs: int,
        cues: int,
    ) -> None:
        self._settings, self._build, self._speaking = settings, build, speaking
        self._name = "learner.speaker" if speaking else "learner.listener"
        self._places = cues - 1 if speaking else 0
        self._inputs = self._places + inputs
        self._shells = {
            dtype: Shell(self._built(0).to(settings.device, dtype).eval())
            for dtype in (torch.float32, torch.float64)
        }
        first = self.initial(np.random.default_rng(0))
        self.shapes: Shapes = {name: values.shape for name, values in first.items()}
        self.moments: Shapes = {}
        self._own = {k.removeprefix(PREFIX): v for k, v in self.shapes.items() if k != BASELINE}
        self._shares = step_shares(self._own, self._inputs, settings.vocabulary)
        widest = max(max(shape, default=1) for shape in self.shapes.values())
        # A listener reads the message once for all the entities of its scene.
        self.row_size = inputs + (4 if speaking else 1) * widest * settings.length
        self._try_out(first, inputs)

    def _built(self, seed: int) -> torch.nn.Module:
        arguments = self._inputs, self._settings.vocabulary, self._settings.length
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                module = self._build(*arguments)
            except Exception as error:
                raise ValueError(
                    f"{self._name} is called with (inputs, vocabulary, length) = {arguments}, "
                    f"and raised {type(error).__name__}: {error}"
                ) from error
        if not isinstance(module, torch.nn.Module):
            raise ValueError(f"{self._name} gave a {type(module).__name__}, not a torch module")
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise ValueError(f"{self._name} has a lazy layer. Give its size, from `inputs`")
        return module

    def initial(self, random: np.random.Generator) -> Parameters:
        module = self._built(int(random.integers(2**63)))
        return {BASELINE: np.zeros(1, np.float32)} | {
            PREFIX + name: parameter.detach().float().cpu().numpy()
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }

    def _try_out(self, first: Parameters, inputs: int) -> None:
        """Act and train as a run would, so that what cannot work is refused at once."""
        settings, games = self._settings, TRIAL_GAMES
        entities, cues = (1, 1) if self._speaking else (TRIAL_ENTITIES, settings.length)
        batch = Batch(
            np.zeros(1, np.int64),
            np.array([0, games]),
            np.zeros((games, entities, inputs), np.int16),
            np.arange(games),
            np.full(games, entities, np.int32),
            np.zeros((games, cues), np.int32),
        )
        parameters = {name: values[None] for name, values in first.items()}
        made = np.zeros((games, settings.length if self._speaking else 1), np.int32)
        once, again = (self.scores(parameters, batch)(made[:, :-1]) for _ in range(2))
        if not np.array_equal(once, again):
            raise self._chance_error()
        won, ones = np.arange(games, dtype=np.float32) % 2, np.ones(games, np.float32)
        taken = Taken(made, made == 0, ones, won, made[:, 0], ones > 0)
        learnt = Learnt(parameters, {}, {}, np.zeros(1, np.int64), {})
        self.train(settings, learnt, [(batch, taken)])
        for optimiser in learnt.optimisers.values():
            optimiser.items()

    # Acting

    def scores(
        self, parameters: Parameters, batch: Batch
    ) -> Callable[[NDArray[np.int32]], Floats32]:
        def weights(agents: NDArray[np.intp]) -> dict[str, Tensor]:
            slots = batch.slots[agents]
            return {n: self._tensor(parameters[PREFIX + n][slots]).double() for n in self._own}

        scores = self._scorer(batch, weights, torch.float64)

        def following(made: NDArray[np.int32]) -> Floats32:
            with self._running(torch.float64), torch.no_grad():
                found = scores([made]).cpu().numpy()[:, 0]
            return np.asarray(np.rint(found.T * SCORE_GRID) / SCORE_GRID, np.float32)

        return following

    # Training

    def train(
        self, settings: NeuralSettings, learnt: Learnt, minibatches: list[tuple[Batch, Taken]]
    ) -> None:
        if not self._own:
            return
        slots = minibatches[0][0].slots
        advantages = [_advantages(learnt.parameters[BASELINE], *each) for each in minibatches]
        with self._running(torch.float32), torch.enable_grad():
            optimisers = [self._optimiser(settings, learnt, slot) for slot in slots.tolist()]
            for number in list(range(len(minibatches))) * settings.epochs:
                self._step(optimisers, *minibatches[number], advantages[number])
                learnt.steps[slots] += 1
        for slot, optimiser in zip(slots, optimisers, strict=True):
            for name, parameter in optimiser.parameters.items():
                learnt.parameters[PREFIX + name][slot] = parameter.detach().cpu().numpy()

    def _optimiser(self, settings: NeuralSettings, learnt: Learnt, slot: int) -> AgentOptimiser:
        """An agent's optimiser, built anew from its state if its settings or sizes changed."""
        held = learnt.optimisers.get(slot, {})
        if not (isinstance(held, AgentOptimiser) and held.fits(settings, self._own)):
            stacks = {name: learnt.parameters[PREFIX + name] for name in self._own}
            values = {
                name: self._tensor(stack[slot, ...]).clone() for name, stack in stacks.items()
            }
            held = AgentOptimiser(
                settings, self._speaking, values, self._shares, dict(held.items())
            )
            learnt.optimisers[slot] = held
        return held

    def _step(
        self, optimisers: list[AgentOptimiser], batch: Batch, taken: Taken, advantage: Floats32
    ) -> None:
        """One pass gives all agents their gradients, since no loss depends on another agent."""
        paces = ppo.slowed(optimisers[0].settings, batch, taken).tolist()

        def again(agent: int) -> Tensor:
            rows = slice(*batch.starts[agent : agent + 2])
            starts = np.array([0, rows.stop - rows.start])
            situations = batch.at[rows], batch.size[rows], batch.cue[rows]
            alone = Batch(batch.slots[[agent]], starts, batch.inputs, *situations)
            optimisers[agent].forget_gradient()
            games = alone, Taken._make(column[rows] for column in taken), advantage[rows]
            return self._losses([optimisers[agent]], *games, [paces[agent]])[0]

        for agent, loss in enumerate(self._losses(optimisers, batch, taken, advantage, paces)):
            if loss.requires_grad:
                optimisers[agent].step(loss, partial(again, agent), paces[agent])
            optimisers[agent].forget_gradient()

    def _losses(
        self,
        optimisers: list[AgentOptimiser],
        batch: Batch,
        taken: Taken,
        advantage: Floats32,
        paces: list[float],
    ) -> list[Tensor]:
        """Return each agent's loss, and leave its gradient with the agent's parameters."""

        def weights(agents: NDArray[np.intp]) -> dict[str, Tensor]:
            if not agents.ndim:
                return dict(optimisers[agents].parameters)
            each = [optimisers[agent].parameters for agent in agents]
            return {name: torch.stack([own[name] for own in each]) for name in self._own}

        settings, scores = optimisers[0].settings, self._scorer(batch, weights, torch.float32)
        found = scores([taken.choices[:, :n] for n in range(taken.choices.shape[1])])
        # torch is several times slower along a short last axis.
        log_policy = found.permute(2, 0, 1).log_softmax(0).permute(1, 2, 0).contiguous()
        action, chosen = self._tensor(taken.choices).long(), self._tensor(taken.chosen)
        columns = (
            log_policy,
            (log_policy.gather(2, action[..., None])[..., 0] * chosen).sum(1),
            action,
            chosen,
            *map(self._tensor, (taken.probability, taken.reward, advantage)),
            self._tensor(taken.topic).long(),
            self._tensor(batch.cue[:, 0] * self._speaking).long(),
            self._tensor(taken.own),
        )
        counts = np.diff(batch.starts).tolist()
        agents = zip(paces, *(torch.split(column, counts) for column in columns), strict=True)
        losses = [_loss(Played(settings, self._speaking, *games)) for games in agents]
        torch.autograd.backward([loss for loss in losses if loss.requires_grad])
        return losses

    # Calling the module

    def _scorer(
        self,
        batch: Batch,
        weights: Callable[[NDArray[np.intp]], dict[str, Tensor]],
        dtype: torch.dtype,
    ) -> Callable[[list[NDArray[np.int32]]], Tensor]:
        """Return a function from some growing runs of choices to the scores after each.

        Those have shape (rows, runs, options). `weights` gives the parameters of some agents of
        the batch, or without an axis, of one.
        """
        width = self._settings.vocabulary if self._speaking else batch.inputs.shape[1]
        groups: list[tuple[Calls, NDArray[np.intp]]] = []
        order = np.empty(len(batch.at), np.int64)
        for agents, rows, size in _groups(batch):
            order[rows.ravel()] = sum(each.size for _, each in groups) + np.arange(rows.size)
            seen = batch.inputs[:, :size][batch.at[rows]]
            if self._speaking:
                place = np.int16(UNIT) * (batch.cue[rows] == np.arange(1, self._places + 1))
                seen = np.concatenate([place, seen[..., 0, :]], -1)
            inputs = self._tensor(seen).to(dtype).mul_(1 / UNIT)
            calls = Calls(self._shells[dtype], weights(agents), inputs, self._speaking)
            groups.append((calls, rows))
        in_order = len(groups) == 1 and groups[0][1].size == len(order)

        def following(runs: list[NDArray[np.int32]]) -> Tensor:
            parts = []
            for calls, rows in groups:
                tokens = ((made if self._speaking else batch.cue)[rows] for made in runs)
                each = [self._checked(calls, self._tensor(t.astype(np.int64))) for t in tokens]
                scores = torch.stack(each, -2).flatten(0, -3)
                if missing := width - scores.shape[2]:
                    scores = torch.nn.functional.pad(scores, (0, missing), value=float(ppo.ABSENT))
                parts.append(scores)
            return parts[0] if in_order else torch.cat(parts).index_select(0, self._tensor(order))

        return following

    def _checked(self, calls: Calls, tokens: Tensor) -> Tensor:
        """Call the module, and raise `ValueError` unless it gives a score for each option."""
        seen, cause = calls.seen.shape[tokens.dim() - 2 :], None
        expected = seen[0], self._settings.vocabulary if self._speaking else seen[1]
        try:
            scores = calls.scores(tokens)
        except Exception as error:
            fault, cause = f"raised {type(error).__name__}: {error}", error
        else:
            if not isinstance(scores, Tensor):
                fault = f"returned a {type(scores).__name__}"
            elif (found := scores.shape[tokens.dim() - 2 :]) != expected:
                fault = f"returned {tuple(found)}"
            elif not np.isfinite((scores := scores.to(calls.seen.dtype)).numpy(force=True)).all():
                fault = "returned a score that is not finite. A lower learning rate may help"
            else:
                return scores
        raise ValueError(
            f"{self._name} must map {SIGNATURES[self._speaking]}. Given {tuple(seen)} and "
            f"{tuple(tokens.shape[-2:])}, it should return {expected}, but it {fault}"
        ) from cause

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self._settings.device)

    @contextmanager
    def _running(self, dtype: torch.dtype) -> Iterator[None]:
        """Keep results from depending on the number of cores, or on torch's own generator.

        Tensors that a module makes as it runs, such as a first state, match its parameters. cuDNN
        is off because its recurrent layers have no gradient in evaluation mode.
        """
        device = self._settings.device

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
            raise self._chance_error()

    def _chance_error(self) -> ValueError:
        return ValueError(
            f"{self._name} draws random numbers as it runs or trains, as F.dropout and torch.randn "
            "do, or keeps a state between calls. Its runs would neither repeat nor resume, so take "
            "that out: chance enters where an agent chooses by the scores."
        )


def _groups(batch: Batch) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], int]]:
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


def _advantages(baseline: Floats32, batch: Batch, taken: Taken) -> Floats32:
    """Move each agent's baseline to the mean of its own rewards, and return the rewards less it.

    Advice holds only successes, and would teach the baseline that every game is won.
    """
    total, games = np.add.reduceat([taken.reward * taken.own, taken.own], batch.starts[:-1], 1)
    expected = (total + BASELINE_GAMES * baseline[batch.slots, 0]) / (games + BASELINE_GAMES)
    baseline[batch.slots, 0] = expected
    return np.asarray(taken.reward - expected.repeat(np.diff(batch.starts)))


def _loss(games: Played) -> Tensor:
    """Call the loss, and raise `ValueError` unless it gives one finite number."""
    cause, own = None, games.settings.loss
    try:
        # The tensors are views of all agents' games, and a user's loss may write to its own.
        copies = (each.clone() if isinstance(each, Tensor) else each for each in games)
        loss = own(Played._make(copies)) if own else default_loss(games)
    except Exception as error:
        fault, cause = f"raised {type(error).__name__}: {error}", error
    else:
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and np.isfinite(loss.item())):
            fault = f"returned {loss!r:.60}"
        elif not loss.requires_grad and games.log_policy.requires_grad and loss:
            fault = (
                "has no gradient. Compute it from `log_policy` or `log_probability`, "
                "or return a tensor of 0 to skip the step"
            )
        else:
            return loss
    side = "speaker" if games.speaking else "listener"
    raise ValueError(
        f"learner.loss must map one agent's games to a tensor of one finite number, "
        f"but for a {side} it {fault}"
    ) from cause
