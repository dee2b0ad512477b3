"""Users' own torch modules as speakers and listeners. Only this file imports torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call

from learning.neural import ppo
from learning.neural.batch import Batch, Learnt, Outputs, Parameters, Shapes, Taken
from learning.neural.inputs import UNIT
from learning.neural.settings import NeuralSettings
from sim.core.arrays import Floats32

BASELINE = "baseline"
"""The reward that an agent expects: one number, which is learnt beside its module."""
BASELINE_RATE = 0.05
PREFIX = "module."
SCORE_GRID = 2.0**10
"""To act, scores are computed in float64 and rounded to multiples of one over this. That hides
the last bits, in which torch's result for a row depends on the rest of the batch."""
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
    """One module, into which each agent's parameters are put in turn for all that agent's rows."""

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
        self._modules = {
            dtype: self._built(0).to(settings.device, dtype).eval()
            for dtype in (torch.float32, torch.float64)
        }
        first = self.initial(np.random.default_rng(0))
        self.shapes: Shapes = {name: values.shape for name, values in first.items()}
        widest = max(max(shape, default=1) for shape in self.shapes.values())
        self.moments = self.shapes
        self.row_size = inputs + 4 * widest * settings.length**2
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

    def step(self, settings: NeuralSettings, name: str) -> tuple[float, float]:
        return BASELINE_RATE if name == BASELINE else settings.rate(self._speaking), 0.0

    def initial(self, random: np.random.Generator) -> Parameters:
        module = self._built(int(random.integers(2**63)))
        return {BASELINE: np.zeros(1, np.float32)} | {
            PREFIX + name: parameter.detach().float().cpu().numpy()
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }

    def _try_out(self, first: Parameters, inputs: int) -> None:
        """Call the module as a run would, so that one of the wrong shape is refused at once."""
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
        choices = np.zeros((games, settings.length if self._speaking else 1), np.int32)
        once, again = (self.forward(parameters, batch, choices)[0] for _ in range(2))
        if not np.array_equal(once, again):
            raise self._chance_error()
        self.scores(parameters, batch)(choices[:, :0])

    def scores(
        self, parameters: Parameters, batch: Batch
    ) -> Callable[[NDArray[np.int32]], Floats32]:
        agents = list(self._agents(parameters, batch, torch.float64))

        def following(made: NDArray[np.int32]) -> Floats32:
            with _repeatable(), self._without_chance(), torch.no_grad():
                found = [self._call(own, batch, rows, seen, made) for own, rows, seen in agents]
                rounded = (torch.cat(found) * SCORE_GRID).round() / SCORE_GRID
            return rounded.float().cpu().numpy().T

        return following

    def train(
        self, settings: NeuralSettings, learnt: Learnt, minibatches: list[tuple[Batch, Taken]]
    ) -> None:
        ppo.train(settings, self, self._speaking, learnt, minibatches)

    def forward(self, parameters: Parameters, batch: Batch, choices: NDArray[np.int32]) -> Outputs:
        leaves, found = [], []
        with _repeatable(), self._without_chance(), torch.enable_grad():
            for own, rows, seen in self._agents(parameters, batch, torch.float32):
                leaves += [tensor.requires_grad_() for tensor in own.values()]
                each = range(choices.shape[1])
                calls = [self._call(own, batch, rows, seen, choices[:, :n]) for n in each]
                found.append(torch.stack(calls, 1))
            scores = torch.cat(found)
        names = [name for name in self.shapes if name != BASELINE]

        def backward(by_score: Floats32, by_value: Floats32) -> Parameters:
            gradient = {BASELINE: np.add.reduceat(by_value, batch.starts[:-1])[:, None]}
            if not scores.requires_grad:
                return gradient
            slopes = torch.from_numpy(np.ascontiguousarray(by_score.T)).to(scores.device)
            with _repeatable(), self._without_chance():
                parts = torch.autograd.grad(scores, leaves, slopes, materialize_grads=True)
            for number, name in enumerate(names):
                gradient[name] = torch.stack(parts[number :: len(names)]).cpu().numpy()
            return gradient

        value = parameters[BASELINE][batch.slots, 0].repeat(np.diff(batch.starts))
        return Outputs(np.ascontiguousarray(scores.detach().cpu().numpy().T), value, backward)

    @contextmanager
    def _without_chance(self) -> Iterator[None]:
        """Refuse a module that draws from torch's own generator, which no checkpoint holds."""
        device = self._settings.device

        def generators() -> list[Tensor]:
            on_device = [] if device == "cpu" else [torch.cuda.get_rng_state(device)]
            return [torch.get_rng_state(), *on_device]

        before = generators()
        yield
        if not all(map(torch.equal, before, generators())):
            raise self._chance_error()

    def _chance_error(self) -> ValueError:
        return ValueError(
            f"{self._name} draws random numbers as it runs, as F.dropout and torch.randn do, or "
            "keeps a state between calls. Its runs would neither repeat nor resume, so take that "
            "out of `forward`: chance enters where an agent chooses by the scores."
        )

    def _agents(
        self, parameters: Parameters, batch: Batch, dtype: torch.dtype
    ) -> Iterator[tuple[dict[str, Tensor], slice, Tensor]]:
        """Each agent's parameters, rows and inputs. A speaker's begin with the place, one-hot."""
        device = self._settings.device
        for slot, start, stop in zip(batch.slots, batch.starts, batch.starts[1:], strict=False):
            rows = slice(start, stop)
            own = {
                name.removeprefix(PREFIX): torch.tensor(stack[slot], dtype=dtype, device=device)
                for name, stack in parameters.items()
                if name != BASELINE
            }
            seen = batch.inputs[batch.at[rows]] * np.float32(1 / UNIT)
            if self._speaking:
                place = batch.cue[rows] == np.arange(1, self._places + 1)
                seen = np.hstack([place, seen[:, 0]])
            yield own, rows, torch.from_numpy(seen).to(device, dtype)

    def _call(
        self,
        own: dict[str, Tensor],
        batch: Batch,
        rows: slice,
        seen: Tensor,
        made: NDArray[np.int32],
    ) -> Tensor:
        """One agent's scores for its next choice, shape (rows, options)."""
        tokens = torch.from_numpy((made if self._speaking else batch.cue)[rows]).to(seen.device)
        if self._speaking:
            return self._checked(own, seen, tokens.long(), self._settings.vocabulary)
        # A module never sees padding: scenes of each size go through it apart.
        size, scores = batch.size[rows], seen.new_zeros(seen.shape[:2])
        for entities in np.unique(size).tolist():
            these = torch.from_numpy(np.flatnonzero(size == entities)).to(seen.device)
            scene, message = seen[these, :entities], tokens[these].long()
            scores[these, :entities] = self._checked(own, scene, message, entities)
        return scores

    def _checked(self, own: dict[str, Tensor], seen: Tensor, tokens: Tensor, width: int) -> Tensor:
        """Call the module, and raise `ValueError` unless it gives `width` scores for each game."""
        expected, cause = (len(seen), width), None
        try:
            with _default_dtype(seen.dtype):
                scores = functional_call(self._modules[seen.dtype], own, (seen, tokens))
        except Exception as error:
            fault, cause = f"raised {type(error).__name__}: {error}", error
        else:
            if not isinstance(scores, Tensor):
                fault = f"returned a {type(scores).__name__}"
            elif scores.shape != expected:
                fault = f"returned {tuple(scores.shape)}"
            elif not scores.isfinite().all():
                fault = "returned a score that is not finite. A lower learning rate may help"
            else:
                return scores.to(seen.dtype)
        raise ValueError(
            f"{self._name} must map {SIGNATURES[self._speaking]}. Given {tuple(seen.shape)} and "
            f"{tuple(tokens.shape)}, it should return {expected}, but it {fault}"
        ) from cause


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Let tensors that a module makes as it runs, such as a first state, match its parameters."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)


@contextmanager
def _repeatable() -> Iterator[None]:
    """Keep results from depending on the number of cores.

    cuDNN is off because its recurrent layers have no gradient in evaluation mode.
    """
    threads, cudnn = torch.get_num_threads(), torch.backends.cudnn.enabled
    torch.set_num_threads(1)
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.enabled = cudnn
