"""One pair of agents trained by a plain torch loop, modelled on that of EGG.

The speaker learns by REINFORCE from a 0-or-1 reward, with a running mean as its baseline and an
entropy bonus. The listener learns by cross-entropy with the topic, or by REINFORCE too.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from neural_networks import draw

from sim.randomness import Streams

BATCH = 256
BATCHES_DRAWN_AT_ONCE = 64
torch.set_num_threads(1)


@dataclass(frozen=True)
class Tuning:
    """What a user of the loop has to choose."""

    rate: float
    entropy_bonus: float
    listener_loss: str = "cross-entropy"


class Data:
    """A world's scenes, and its entities as koinesim's networks read them."""

    def __init__(self, world, seed):
        entities = world.load(Streams(seed).generator("split"))
        numbers = entities.readings.select(pl.col(pl.Float64)).to_numpy()
        if numbers.size:
            known = numbers[entities.training]
            inputs = (numbers - known.mean(0)) / np.maximum(known.std(0), 1e-9)
        else:
            inputs = entities.readings.to_dummies().to_numpy()
        self.inputs = torch.tensor(inputs, dtype=torch.float32).clamp(-5, 5).contiguous()
        self._scenes, self._random = entities.scenes, np.random.default_rng(seed)

    def games(self, split, count):
        """Return the entities of each scene, and the topic's place among them."""
        scenes = self._scenes[split]
        drawn = scenes.draw(self._random.random((count, scenes.width)))
        topics = self._random.integers(scenes.largest, size=count)
        if getattr(scenes, "topic_first", False):
            drawn = np.take_along_axis(drawn, np.arange(scenes.largest) - topics[:, None], 1)
        return torch.tensor(drawn, dtype=torch.int64), torch.tensor(topics)

    def batches(self, clock):
        """Training games without end. They are drawn off the clock, as a stored data set is."""
        while True:
            with clock.paused():
                scenes, topics = self.games("train", BATCH * BATCHES_DRAWN_AT_ONCE)
            yield from zip(scenes.split(BATCH), topics.split(BATCH), strict=True)


def train(data, speaker, listener, tuning, clock):
    """Train until the `clock` raises `Finished`."""
    parameters = [*speaker.parameters(), *listener.parameters()]
    optimiser = torch.optim.Adam(parameters, tuning.rate, fused=True)

    def play(entities, topic, greedy):
        scene = data.inputs.index_select(0, entities.flatten()).unflatten(0, entities.shape)
        message, logs, entropy = speaker.speak(scene[torch.arange(len(topic)), topic], greedy)
        return listener(scene, message), logs.sum(1), entropy.mean()

    @torch.no_grad()
    def held_out(games):
        entities, topic = data.games("test", games)
        return (play(entities, topic, True)[0].argmax(1) == topic).float().mean().item()

    mean_reward = 0.0
    for step, (entities, topic) in enumerate(data.batches(clock)):
        clock.played(step * BATCH, held_out)
        scores, logs, entropy = play(entities, topic, False)
        if tuning.listener_loss == "cross-entropy":
            pointed, loss = scores.argmax(1), torch.nn.functional.cross_entropy(scores, topic)
        else:
            pointed, pointing_logs, _ = draw(scores, False)
            logs, loss = logs + pointing_logs, 0.0
        reward = (pointed == topic).float()
        # EGG's mean is over the whole run. One that forgets keeps up with the reward.
        mean_reward += (reward.mean().item() - mean_reward) * max(1 / (step + 1), 0.1)
        loss = loss - ((reward - mean_reward) * logs).mean() - tuning.entropy_bonus * entropy
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
