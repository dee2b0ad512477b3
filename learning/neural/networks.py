"""The built-in speaker and listener: one hidden layer, and linear heads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from learning.neural import layers, ppo
from learning.neural.batch import Batch, Learnt, Parameters, Shapes, Taken
from learning.neural.layers import Layers, Pass
from learning.neural.settings import NeuralSettings
from sim.core.arrays import Floats32

RANGES = {"relu": (0, np.inf), "hardtanh": (-1, 1)}
FIRST_SPREAD = 0.8
"""The standard deviation of a new hidden unit's weighted sum."""


class BuiltIn:
    """A speaker scores the tokens of each position, through the head of its place.

    A listener has a head for each token at each position. It scores each entity with the sum of
    those that it heard. The last output of a head is the value baseline.
    """

    def __init__(
        self, settings: NeuralSettings, speaking: bool, inputs: int, sensors: int, cues: int
    ) -> None:
        self._sensors = max(sensors, 1)
        self._settings, self._speaking = settings, speaking
        units, tokens = settings.units, settings.length * settings.vocabulary
        self._cues = cues if speaking else settings.vocabulary
        self._added = speaking and settings.community == "added"
        heads = (1 if self._added else cues, tokens + 1) if speaking else (tokens, 2)
        self.shapes: Shapes = {
            "weight": (units, inputs),
            "bias": (units,),
            "head": (*heads, units),
            "head_bias": heads,
            "place": (cues if self._added else 0, units),
        }
        self.moments, self._options = self.shapes, heads[1] - 1
        self.row_size = units + 8 * heads[1]

    def initial(self, random: np.random.Generator) -> Parameters:
        """The first head is drawn before those of places, so that it does not depend on them.

        A category is many inputs of which one is on, so the first layer's spread is by sensors.
        """
        weight, head = FIRST_SPREAD * self._sensors**-0.5, self._settings.units**-0.5
        spreads = {"weight": weight, "head": head, "place": 1.0}
        return {
            name: spreads.get(name, 0.0) * random.standard_normal(shape, np.float32)
            for name, shape in self.shapes.items()
        }

    def scores(
        self, parameters: Parameters, batch: Batch
    ) -> Callable[[NDArray[np.int32]], Floats32]:
        outputs = layers.forward(Layers(**parameters), batch, self._pass(batch), self._options)
        scores = self._scores(outputs)
        return lambda made: scores[:, made.shape[1]]

    def train(
        self, settings: NeuralSettings, learnt: Learnt, minibatches: list[tuple[Batch, Taken]]
    ) -> None:
        network, steps, advantages = Layers(**learnt.parameters), self._steps(settings), []
        for turn, (batch, taken) in enumerate(minibatches * settings.epochs):
            through, size = self._pass(batch), batch.size.astype(np.float32)
            outputs = layers.forward(network, batch, through, self._options + 1)
            scores, value = self._scores(outputs), outputs[-1].sum(0) / size
            if turn < len(minibatches):
                advantages.append(taken.reward - value)
            pace, advantage = (
                ppo.slowed(settings, batch, taken),
                advantages[turn % len(minibatches)],
            )
            # The outputs make way for the loss's slopes by them.
            scores[:], by_value = ppo.slopes(
                settings, self._speaking, batch, scores, value, taken, advantage, pace
            )
            outputs[-1] = by_value / size
            gradients = layers.backward(network, batch, through, outputs)._asdict()
            ppo.adam(settings, steps, learnt, batch.slots, gradients, pace)

    def _steps(self, settings: NeuralSettings) -> dict[str, tuple[float, float]]:
        """Adam moves every weight about equally far, so a unit with many inputs needs less.

        Biases keep that pace. Quicker ones would drop a token before it has come to mean anything.
        """
        rate = settings.rate(self._speaking)
        slow = rate * (settings.slow_share or max(self.shapes["weight"][1], 1) ** -0.5)
        special = {"weight": (slow, settings.weight_decay), "head": (rate, 0.0)}
        return dict.fromkeys(self.shapes, (slow, 0.0)) | special

    def _scores(self, outputs: Floats32) -> Floats32:
        """A view of the outputs that are scores."""
        if not self._speaking:
            return outputs[0, :, None]
        length = self._settings.length
        return outputs[: self._options].reshape(length, -1, outputs.shape[2]).swapaxes(0, 1)

    def _pass(self, batch: Batch) -> Pass:
        settings, heads = self._settings, batch.cue
        if not 0 <= heads.min() <= heads.max() < self._cues:
            raise ValueError("a neural agent was given a place or a word that it cannot have")
        if self._added:
            heads = np.zeros_like(heads)
        elif heads.shape[1] > 1:
            heads = heads + settings.vocabulary * np.arange(settings.length, dtype=np.int32)
        hidden = np.empty((len(batch.at), batch.inputs.shape[1], settings.units), np.float32)
        return Pass(heads, hidden, *map(np.float32, RANGES[settings.activation]))
