"""The built-in speaker and listener, and their training by PPO (Schulman et al. 2017) and AdamW.

Every mean, norm and optimiser step is taken per agent. Rows are the last axis of scores and their
slopes, since NumPy is quick along a long last axis.
"""

from math import prod

import numpy as np

from learning.learner import Arrays
from learning.neural.actions import ABSENT
from learning.neural.inputs import Code
from learning.neural.layers import BLOCK, TINY, Layers, Pass, adam, backward, forward
from learning.neural.settings import BUILT_IN_BETAS, SHARPNESS, NeuralSettings
from learning.neural.side import Batch, Minibatch, Scores, Side
from learning.turn import Setup
from sim.core.arrays import Floats32, zeros

RANGES = {"relu": (0, np.inf), "hardtanh": (-1, 1)}
FIRST_SPREAD = 0.8
"""The standard deviation of a new hidden unit's weighted sum."""
KINDS = "parameters", "mean", "square"
"""Each parameter has a stack of its values, and one for each of Adam's moments."""


class BuiltIn(Side):
    """One hidden layer, and linear heads whose last output is the value baseline.

    A speaker scores the tokens of each position, through the head of its place. A listener has a
    head for each token at each position, and scores each entity with the sum of those it heard.
    """

    def __init__(self, settings: NeuralSettings, speaking: bool, setup: Setup, code: Code) -> None:
        super().__init__(settings, speaking, setup, code)
        units, tokens = settings.units, settings.length * settings.vocabulary
        self._cues = self.places + 1 if speaking else settings.vocabulary
        self._added = speaking and settings.community == "added"
        heads = (1 if self._added else self._cues, tokens + 1) if speaking else (tokens, 2)
        self._options, self.row_size = heads[1] - 1, units + 8 * heads[1]
        # A category is many inputs of which one is on, so the first layer's spread is by sensors.
        # The first head is drawn before those of places, so that it does not depend on them.
        self._layers = {
            "weight": ((units, self.inputs), FIRST_SPREAD * max(len(setup.categories), 1) ** -0.5),
            "bias": ((units,), 0.0),
            "head": ((*heads, units), units**-0.5),
            "head_bias": (heads, 0.0),
            "place": ((self._cues if self._added else 0, units), 1.0),
        }
        """Each parameter's shape, and the standard deviation of its first values."""
        self.size = sum(prod(shape) for shape, _ in self._layers.values())
        for name, (shape, _) in self._layers.items():
            self.stacks |= {f"{kind}.{name}": zeros((0, *shape)) for kind in KINDS}

    def initial(self, random: np.random.Generator) -> Arrays:
        return {
            f"parameters.{name}": spread * random.standard_normal(shape, np.float32)
            for name, (shape, spread) in self._layers.items()
        }

    def scores(self, batch: Batch) -> Scores:
        scores = self._scores(self._forward(batch, self._options))
        return lambda made: scores[:, made.shape[1]]

    def _forward(self, batch: Batch, outputs: int) -> Pass:
        """Compute the first outputs of the heads."""
        settings, heads, rows = self.settings, batch.cue, len(batch.at)
        if not 0 <= heads.min() <= heads.max() < self._cues:
            raise ValueError("a neural agent was given a place or a word that it cannot have")
        if self._added:
            heads = np.zeros_like(heads)
        elif heads.shape[1] > 1:
            heads = heads + settings.vocabulary * np.arange(settings.length, dtype=np.int32)
        network = Layers(*(self.stacks[f"parameters.{name}"] for name in Layers._fields))
        hidden = np.empty((rows, self.entities, settings.units), np.float32)
        found = np.zeros((outputs, self.entities, rows), np.float32)
        through = Pass(network, heads, hidden, found, *map(np.float32, RANGES[settings.activation]))
        forward(batch, through)
        return through

    def _scores(self, through: Pass) -> Floats32:
        """A view of the outputs that are scores, shape (options, choices, rows)."""
        outputs = through.outputs[: self._options]
        if not self.speaking:
            return outputs[0, :, None]
        return outputs.reshape(self.length, -1, outputs.shape[2]).swapaxes(0, 1)

    def train(self, settings: NeuralSettings, minibatches: list[Minibatch]) -> None:
        for turn, games in enumerate(minibatches * settings.epochs):
            batch, size = games.batch, games.batch.size.astype(np.float32)
            through = self._forward(batch, self._options + 1)
            scores, value = self._scores(through), through.outputs[-1].sum(0) / size
            if turn < len(minibatches):
                games.advantage[:] = games.lessons["reward"] - value
            # The outputs make way for the loss's slopes by them.
            scores[:], by_value = _slopes(settings, self.speaking, games, scores, value)
            through.outputs[-1] = by_value / size
            weight, *others = ((len(batch.slots), *each.shape[1:]) for each in through.layers)
            # Only long rows gain more from starting on a cache line than that costs.
            gradient = Layers(zeros(weight), *(np.zeros(shape, np.float32) for shape in others))
            by_unit = np.zeros((BLOCK, settings.units), np.float32)
            backward(batch, through, gradient, by_unit, zeros((BLOCK, self.inputs)))
            self._step(settings, games, gradient)

    def _step(self, settings: NeuralSettings, games: Minibatch, gradient: Layers) -> None:
        """One step of AdamW for each agent, with its own step count and pace."""
        slots, steps, betas = games.batch.slots, self.stacks["steps"], settings.betas
        flat = {k: v.reshape(len(slots), -1) for k, v in gradient._asdict().items() if v.size}
        if settings.largest_gradient:
            # Summed in order, so that the unused heads of a speaker change no bit.
            squares = sum(np.square(each, dtype=float).cumsum(1)[:, -1] for each in flat.values())
            shrink = np.minimum(settings.largest_gradient / (np.sqrt(squares) + 1e-6), 1)
            for each in flat.values():
                each *= shrink.astype(np.float32)[:, None]
        steps[slots] += 1
        # Adam moves every weight about equally far, so a unit with many inputs needs less. Biases
        # keep that pace. Quicker ones would drop a token before it has come to mean anything.
        rate = settings.rate(self.speaking)
        slow = rate * (settings.slow_share or max(self.inputs, 1) ** -0.5)
        for name, each in flat.items():
            held = tuple(self.stacks[f"{kind}.{name}"].reshape(-1, each.shape[1]) for kind in KINDS)
            rates = (rate if name == "head" else slow) * games.pace
            decay = settings.weight_decay if name == "weight" else 0.0
            adam(held, each, slots, steps, rates, decay, betas or BUILT_IN_BETAS)


def _slopes(
    settings: NeuralSettings, speaking: bool, games: Minibatch, scores: Floats32, value: Floats32
) -> tuple[Floats32, Floats32]:
    """The derivatives of each agent's loss by its scores, and by the rewards that it expected.

    The loss is equations 7 and 9 of Schulman et al., negated. A message is one action.
    """
    batch, lessons, advantage = games.batch, games.lessons, games.advantage
    options = np.arange(len(scores), dtype=np.int32)[:, None, None]
    shown_topic = not speaking and settings.listener_loss == "cross-entropy"
    if not speaking:
        scores = np.where(options < batch.size, scores / (SHARPNESS if shown_topic else 1), ABSENT)
    log_policy = scores - scores.max(0)
    policy = np.exp(log_policy)
    total = policy.sum(0)
    policy /= total
    log_policy -= np.log(total)
    share = (1 / batch.counts).astype(np.float32).repeat(batch.counts)
    if shown_topic:
        return (policy - (options == lessons["topic"])) * (share / SHARPNESS), np.zeros_like(share)

    picked, chosen = options == games.choices.T, games.chosen.T
    ratio = np.exp(((log_policy * picked).sum(0) * chosen).sum(0)) / lessons["probability"]
    clipped = np.where(advantage > 0, ratio > 1 + settings.clip, ratio < 1 - settings.clip)
    by_score = (policy - picked) * (ratio * advantage * ~clipped)

    # Both bonuses are entropies, whose derivative by a probability is -log(it) - 1. The 1 cancels.
    surprise = settings.entropy_bonus * log_policy
    if speaking and (bonus := settings.variety_bonus):
        surprise += bonus * _log_mean_policy(batch, policy * chosen, settings.end_token)
    surprise *= games.pace.astype(np.float32).repeat(batch.counts)
    surprise -= (policy * surprise).sum(0)
    by_score += policy * surprise / len(chosen)
    by_score *= chosen * share

    # Advice holds only successes, and would teach the baseline that every game is won.
    own_games = np.add.reduceat(lessons["own"], batch.starts[:-1], dtype=np.float32)
    weight = (2 * settings.value_weight / np.maximum(own_games, 1)).repeat(batch.counts)
    return by_score, weight * lessons["own"] * (value - lessons["reward"])


def _log_mean_policy(batch: Batch, policy: Floats32, end_token: bool) -> Floats32:
    """For each row, the log of its agent's mean policy over all its rows with the same place.

    The end token is left out and gets the others' mean, so that variety favours no length.
    """
    agent, cue = np.arange(len(batch.slots)).repeat(batch.counts), batch.cue[:, 0]
    group = agent * (cue.max() + 1) + cue
    order, groups = group.argsort(kind="stable"), np.bincount(group).nonzero()[0]
    mean = np.add.reduceat(policy.take(order, axis=2), group[order].searchsorted(groups), axis=2)
    mean[:end_token] = 0
    mean /= mean.sum(0) + TINY
    logs = np.log(mean + TINY)
    logs[:end_token] = (mean * logs).sum(0)
    return np.asarray(logs.take(groups.searchsorted(group), axis=2))
