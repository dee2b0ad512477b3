"""Clipped proximal policy optimisation (Schulman et al. 2017) for games of one step.

Tensors are agents by rows. Every mean, norm and optimiser step is taken per agent.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from learning.neural.networks import PARAMETER_GRID, Parameters, Seen, forward, snapped
from learning.neural.settings import NeuralSettings

BETAS = 0.9, 0.999
EPSILON = 1e-8
SLOWEST_PACE = 0.1
"""Annealing stops here, so that old agents still adapt when their world changes."""


class Learnt(NamedTuple):
    """The parameters of some agents, with Adam's state."""

    parameters: Parameters
    mean: Parameters
    square: Parameters
    steps: Tensor


class Batch(NamedTuple):
    """What was done in each situation, and what came of it."""

    action: Tensor
    probability: Tensor
    """Of that action when it was taken: the adviser's, for advice."""
    reward: Tensor
    own: Tensor
    """1 for the agent's own games; 0 for advice and padding."""
    real: Tensor
    """0 for padding."""


@torch.enable_grad()
def train(
    settings: NeuralSettings, learnt: Learnt, seen: Seen, batch: Batch, speaking: bool
) -> None:
    """Update each agent on its own rows, in place."""
    parameters = {name: held.detach().requires_grad_() for name, held in learnt.parameters.items()}
    # Advantages are fixed before the first step. With one minibatch, its own pass gives them.
    advantage = torch.empty_like(batch.reward)
    if settings.minibatches > 1:
        with torch.no_grad():
            advantage = batch.reward - forward(parameters, seen, speaking)[1]
    for step in range(settings.epochs * settings.minibatches):
        # The games came in random order, so dealing them out in turn needs no shuffle.
        rows = slice(step % settings.minibatches, None, settings.minibatches)
        scores, value = forward(parameters, Seen(*(part[:, rows] for part in seen)), speaking)
        if step == 0 and settings.minibatches == 1:
            advantage = batch.reward - value.detach()
        pace = annealed(settings, learnt.steps)
        minibatch = Batch(*(part[:, rows] for part in batch))
        losses = loss(settings, scores, value, advantage[:, rows], minibatch, pace)
        if speaking and settings.variety_bonus:
            spread = variety(scores, seen.cue[:, rows], minibatch.real)
            losses = losses - settings.variety_bonus * pace * spread
        # No agent's loss involves another's parameters, so the sum hands each its own gradient.
        gradients = torch.autograd.grad(losses.sum(), list(parameters.values()))
        adam(settings, learnt, dict(zip(parameters, gradients, strict=True)), pace)
    for held in learnt.parameters.values():
        held.copy_(snapped(held, PARAMETER_GRID))


def annealed(settings: NeuralSettings, steps: Tensor) -> Tensor:
    """The share of the step size and the bonuses that is left after an agent's own steps."""
    age = steps / (settings.annealing or torch.inf)
    return (1 / (1 + age.float().square())).clamp(min=SLOWEST_PACE)


def loss(
    settings: NeuralSettings,
    scores: Tensor,
    value: Tensor,
    advantage: Tensor,
    batch: Batch,
    pace: Tensor,
) -> Tensor:
    """Each agent's loss: equations 7 and 9 of Schulman et al., negated."""
    # With the few actions before the many rows, torch vectorises over the rows.
    log_policy = scores.mT.log_softmax(1)
    policy = log_policy.exp()
    ratio = policy.gather(1, batch.action[:, None]).squeeze(1) / batch.probability
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    surrogate = torch.minimum(ratio * advantage, clipped * advantage)
    entropy = -(policy * log_policy).sum(1)
    gain = _mean(surrogate + settings.entropy_bonus * pace[:, None] * entropy, batch.real)
    # Advice holds only successes, and would teach the baseline that every game is won.
    error = _mean((value - batch.reward).square(), batch.own)
    return settings.value_weight * error - gain


def variety(scores: Tensor, cue: Tensor, real: Tensor) -> Tensor:
    """The entropy of each speaker's tokens over all its topics, averaged over places."""
    in_place = one_hot(cue).mT * real[:, None]
    used = in_place @ scores.mT.softmax(1).mT
    share = used / in_place.sum(-1, keepdim=True).clamp(min=1)
    return -(used * share.clamp(min=1e-12).log()).sum((1, 2)) / real.sum(1)


def adam(settings: NeuralSettings, learnt: Learnt, gradients: Parameters, pace: Tensor) -> None:
    """One step of AdamW. torch's own has one step count per tensor, and we need one per agent."""
    if settings.largest_gradient:
        norms = torch.stack([gradient.flatten(1).norm(dim=1) for gradient in gradients.values()])
        shrink = (settings.largest_gradient / (norms.norm(dim=0) + 1e-6)).clamp(max=1)
        gradients = {name: each * _per_agent(shrink, each) for name, each in gradients.items()}
    steps = learnt.steps.add_(1).double()
    rate = settings.learning_rate * pace
    correction = (1 - BETAS[1] ** steps).sqrt()
    stride = (rate * correction / (1 - BETAS[0] ** steps)).float()
    floor = (EPSILON * correction).float()
    weight = learnt.parameters["weight"]
    weight.mul_(_per_agent(1 - rate * settings.weight_decay, weight))
    for name, gradient in gradients.items():
        mean = learnt.mean[name].lerp_(gradient, 1 - BETAS[0])
        square = learnt.square[name].mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        spread = square.sqrt().add_(_per_agent(floor, square))
        learnt.parameters[name].addcmul_(mean / spread, _per_agent(stride, mean), value=-1)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum(1) / counted.sum(1).clamp(min=1)


def _per_agent(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 1))
