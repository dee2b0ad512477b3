"""Clipped proximal policy optimisation (Schulman et al. 2017) for games of one step.

Every mean, norm and optimiser step is taken per agent. Rows are the last axis of every array,
since NumPy is quick along a long last axis.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from learning.neural.batch import Batch, Learnt, Parameters, Taken
from learning.neural.settings import BUILT_IN_BETAS, NeuralSettings
from sim.core.arrays import Floats32
from sim.core.compiling import loop

EPSILON = 1e-8
SHARPNESS = 8
"""A listener's scores are this many times those that its cross-entropy is taken of.

That loss teaches it the odds of each entity, and pointing at those odds would lose many games.
"""
ABSENT = np.float32(-1e9)
"""The score of padding. It is finite, so that probability times log-probability is 0."""
TINY = np.float32(1e-30)


def slowed(settings: NeuralSettings, batch: Batch, taken: Taken) -> NDArray[np.float64]:
    """The share of the step size and the bonuses that each agent keeps: less, the more it earned.

    Long steps get a population off chance, and short ones refine a language that works. This
    depends on no agent's age, so a late change is learnt as well as an early one.
    """
    rows = [taken.own * np.minimum(1 - taken.reward, 1), taken.own]
    missed, played = np.add.reduceat(rows, batch.starts[:-1], axis=1, dtype=np.float64)
    return np.asarray(((missed + 1) / (played + 1)) ** settings.slowing)


def slopes(
    settings: NeuralSettings,
    speaking: bool,
    batch: Batch,
    scores: Floats32,
    value: Floats32,
    taken: Taken,
    advantage: Floats32,
    pace: NDArray[np.float64],
) -> tuple[Floats32, Floats32]:
    """The derivatives of each agent's loss by its scores and its values.

    Scores have shape (options, choices, rows), and a row's value is the reward expected.
    The loss is equations 7 and 9 of Schulman et al., negated. A message is one action.
    """
    counts = batch.counts
    options = np.arange(len(scores), dtype=np.int32)[:, None, None]
    shown_topic = not speaking and settings.listener_loss == "cross-entropy"
    if not speaking:
        scores = np.where(options < batch.size, scores / (SHARPNESS if shown_topic else 1), ABSENT)
    log_policy = scores - scores.max(0)
    policy = np.exp(log_policy)
    total = policy.sum(0)
    policy /= total
    log_policy -= np.log(total)
    share = (1 / counts).astype(np.float32).repeat(counts)
    if shown_topic:
        return (policy - (options == taken.topic)) * (share / SHARPNESS), np.zeros_like(share)

    picked, chosen = options == taken.choices.T, taken.chosen.T
    ratio = np.exp(((log_policy * picked).sum(0) * chosen).sum(0)) / taken.probability
    clipped = np.where(advantage > 0, ratio > 1 + settings.clip, ratio < 1 - settings.clip)
    by_score = (policy - picked) * (ratio * advantage * ~clipped)

    # Both bonuses are entropies, whose derivative by a probability is -log(it) - 1. The 1 cancels.
    surprise = settings.entropy_bonus * log_policy
    if speaking and settings.variety_bonus:
        surprise += settings.variety_bonus * _log_mean_policy(
            batch, policy * chosen, settings.end_token
        )
    surprise *= pace.astype(np.float32).repeat(counts)
    surprise -= (policy * surprise).sum(0)
    by_score += policy * surprise / len(chosen)
    by_score *= chosen * share

    # Advice holds only successes, and would teach the baseline that every game is won.
    own_games = np.add.reduceat(taken.own, batch.starts[:-1], dtype=np.float32)
    weight = (2 * settings.value_weight / np.maximum(own_games, 1)).repeat(counts) * taken.own
    return by_score, weight * (value - taken.reward)


def _log_mean_policy(batch: Batch, policy: Floats32, end_token: bool) -> Floats32:
    """For each row, the log of its agent's mean policy over all its rows with the same place.

    The end token is left out and gets the others' mean, so that variety favours no length.
    """
    agent, cue = np.arange(len(batch.slots)).repeat(batch.counts), batch.cue[:, 0]
    group = agent * (cue.max() + 1) + cue
    order = group.argsort(kind="stable")
    groups = np.bincount(group).nonzero()[0]
    mean = np.add.reduceat(policy.take(order, axis=2), group[order].searchsorted(groups), axis=2)
    mean[:end_token] = 0
    mean /= mean.sum(0) + TINY
    logs = np.log(mean + TINY)
    logs[:end_token] = (mean * logs).sum(0)
    return np.asarray(logs.take(groups.searchsorted(group), axis=2))


def adam(
    settings: NeuralSettings,
    steps: dict[str, tuple[float, float]],
    learnt: Learnt,
    slots: NDArray[np.int64],
    gradients: Parameters,
    pace: NDArray[np.float64],
) -> None:
    """One step of AdamW for the networks in `slots`, each with its own step count and pace.

    `steps` gives the step size and the weight decay of each parameter.
    """
    flat = {name: each.reshape(len(slots), -1) for name, each in gradients.items() if each.size}
    if settings.largest_gradient:
        # Summed in order, so that the unused heads of a speaker change no bit.
        squares = sum(np.square(each, dtype=float).cumsum(1)[:, -1] for each in flat.values())
        shrink = np.minimum(settings.largest_gradient / (np.sqrt(squares) + 1e-6), 1)
        for each in flat.values():
            each *= shrink.astype(np.float32)[:, None]
    learnt.steps[slots] += 1
    betas = settings.betas or BUILT_IN_BETAS
    for name, gradient in flat.items():
        held, mean, square = (stack[name].reshape(-1, gradient.shape[1]) for stack in learnt[:3])
        rate, decay = steps[name]
        _adam(held, mean, square, gradient, slots, learnt.steps, rate * pace, decay, *betas)


@loop()
def _adam(
    parameters: Floats32,
    means: Floats32,
    squares: Floats32,
    gradients: Floats32,
    slots: NDArray[np.int64],
    steps: NDArray[np.int64],
    rate: NDArray[np.float64],
    decay: float,
    beta1: float,
    beta2: float,
) -> None:
    new_mean, new_square = np.float32(1 - beta1), np.float32(1 - beta2)
    for agent, slot in enumerate(slots):
        correction = sqrt(1 - beta2 ** steps[slot])
        stride = np.float32(rate[agent] * correction / (1 - beta1 ** steps[slot]))
        floor, kept = np.float32(EPSILON * correction), np.float32(1 - rate[agent] * decay)
        parameter, mean, square = parameters[slot], means[slot], squares[slot]
        gradient = gradients[agent]
        for at in range(len(gradient)):
            first = mean[at] + new_mean * (gradient[at] - mean[at])
            second = square[at] + new_square * (gradient[at] * gradient[at] - square[at])
            # Arithmetic on the denormal numbers that idle moments decay to is very slow.
            mean[at] = first if abs(first) > TINY else np.float32(0)
            square[at] = second if second > TINY else np.float32(0)
            parameter[at] = kept * parameter[at] - stride * first / (np.sqrt(second) + floor)
