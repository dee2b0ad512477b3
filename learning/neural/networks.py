"""The built-in speaker and listener: one hidden layer, and linear heads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from learning.neural import layers, ppo
from learning.neural.batch import Batch, Learnt, Outputs, Parameters, Shapes, Taken
from learning.neural.layers import Layers, Pass
from learning.neural.settings import NeuralSettings
from sim.core.arrays import Floats32

RANGES = {"relu": (0, np.inf), "hardtanh": (-1, 1)}


class BuiltIn:
    """A speaker scores the tokens of each position, through the head of its place.

    A listener has a head for each token at each position. It scores each entity with the sum of
    those that it heard. The last output of a head is the value baseline.
    """

    def __init__(self, settings: NeuralSettings, speaking: bool, inputs: int, cues: int) -> None:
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
        self.moments = self.shapes
        self.row_size = units + 8 * heads[1]

    def step(self, settings: NeuralSettings, name: str) -> tuple[float, float]:
        """Adam moves every weight about equally far, so a unit with many inputs needs less.

        Biases keep that pace. Quicker ones would drop a token before it has come to mean anything.
        """
        slow = settings.slow_share or min(2 * self.shapes["weight"][1] ** -0.5, 1)
        rate = settings.rate(self._speaking) * (1 if name == "head" else slow)
        return rate, settings.weight_decay if name == "weight" else 0.0

    def initial(self, random: np.random.Generator) -> Parameters:
        """The first head is drawn before those of places, so that it does not depend on them."""
        units, inputs = self.shapes["weight"]
        spreads = {"weight": max(inputs, 1) ** -0.5, "head": units**-0.5, "place": 1.0}
        return {
            name: spreads.get(name, 0.0) * random.standard_normal(shape, np.float32)
            for name, shape in self.shapes.items()
        }

    def scores(
        self, parameters: Parameters, batch: Batch
    ) -> Callable[[NDArray[np.int32]], Floats32]:
        scores = self._scores(layers.forward(Layers(**parameters), batch, self._pass(batch)))
        return lambda made: scores[:, made.shape[1]]

    def train(
        self, settings: NeuralSettings, learnt: Learnt, minibatches: list[tuple[Batch, Taken]]
    ) -> None:
        ppo.train(settings, self, self._speaking, learnt, minibatches)

    def forward(self, parameters: Parameters, batch: Batch, choices: NDArray[np.int32]) -> Outputs:
        network, through = Layers(**parameters), self._pass(batch)
        outputs = layers.forward(network, batch, through)
        size = batch.size.astype(np.float32)

        def backward(by_score: Floats32, by_value: Floats32) -> Parameters:
            slopes = np.empty_like(outputs)
            self._scores(slopes)[:] = by_score
            slopes[-1] = by_value / size
            return layers.backward(network, batch, through, slopes)._asdict()

        return Outputs(self._scores(outputs), outputs[-1].sum(0) / size, backward)

    def _scores(self, outputs: Floats32) -> Floats32:
        """A view of the outputs that are scores."""
        if not self._speaking:
            return outputs[0, :, None]
        return outputs[:-1].reshape(self._settings.length, -1, outputs.shape[2]).swapaxes(0, 1)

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
