"""The torch modules that `neural.py` trains.

koinesim calls a speaker's `forward` for each token, as the docs describe. The plain loop calls
`speak`, which draws a whole message with the same layers and carries its state along.
"""

import torch
from torch import nn


def draw(scores, greedy):
    """Choose along the last axis. Return the choices, their log-probabilities and the entropies."""
    logs = scores.log_softmax(-1)
    odds = logs.exp()
    # The largest of p / Exp(1) is a sample of p, and is quicker than `Categorical`.
    choice = (odds if greedy else odds.detach() / torch.empty_like(odds).exponential_()).argmax(-1)
    return choice, logs.gather(-1, choice[..., None])[..., 0], -(odds * logs).sum(-1)


class FlatSpeaker(nn.Module):
    """The shape of the built-in speaker."""

    def __init__(self, inputs, vocabulary, length, hidden):
        super().__init__()
        self.see, self.say = nn.Linear(inputs, hidden), nn.Linear(hidden, length * vocabulary)
        self.length = length

    def speak(self, topic, greedy):
        scores = self.say(nn.functional.hardtanh(self.see(topic)))
        return draw(scores.unflatten(1, (self.length, -1)), greedy)


class FlatListener(nn.Module):
    """The shape of the built-in listener. Like it, it starts with embeddings of about length 1."""

    def __init__(self, inputs, vocabulary, length, hidden):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, hidden), nn.Embedding(length * vocabulary, hidden)
        nn.init.normal_(self.embed.weight, std=hidden**-0.5)
        self.first_of_position = vocabulary * torch.arange(length)

    def forward(self, scene, message):
        heard = self.embed(message + self.first_of_position).sum(1)
        return (nn.functional.hardtanh(self.see(scene)) * heard[:, None]).sum(-1)


class GruSpeaker(nn.Module):
    """The speaker of docs/reference/neural.md, at 64 units."""

    def __init__(self, inputs, vocabulary, length, hidden=64):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, hidden), nn.Embedding(vocabulary, 8)
        self.gru, self.say = nn.GRUCell(8, hidden), nn.Linear(hidden, vocabulary)
        self.length = length

    def forward(self, topic, said):
        state = self.see(topic).tanh()
        for token in said.T:
            state = self.gru(self.embed(token), state)
        return self.say(state)

    def speak(self, topic, greedy):
        state = self.see(topic).tanh()
        steps = [draw(self.say(state), greedy)]
        while len(steps) < self.length:
            state = self.gru(self.embed(steps[-1][0]), state)
            steps.append(draw(self.say(state), greedy))
        return [torch.stack(part, 1) for part in zip(*steps, strict=True)]


class GruListener(nn.Module):
    """The listener of docs/reference/neural.md, at 64 units."""

    def __init__(self, inputs, vocabulary, length, hidden=64):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, hidden), nn.Embedding(vocabulary, 8)
        self.gru = nn.GRU(8, hidden, batch_first=True)

    def forward(self, scene, message):
        _, state = self.gru(self.embed(message))
        return (self.see(scene) * state[0, :, None]).sum(-1)


class LstmSpeaker(nn.Module):
    """An LSTM that starts from the topic."""

    def __init__(self, inputs, vocabulary, length, hidden=48):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, hidden), nn.Embedding(vocabulary, 16)
        self.lstm, self.say = nn.LSTMCell(16, hidden), nn.Linear(hidden, vocabulary)
        self.length = length

    def start(self, topic):
        cell = self.see(topic)
        return cell.tanh(), cell

    def forward(self, topic, said):
        state = self.start(topic)
        for token in said.T:
            state = self.lstm(self.embed(token), state)
        return self.say(state[0])

    def speak(self, topic, greedy):
        state = self.start(topic)
        steps = [draw(self.say(state[0]), greedy)]
        while len(steps) < self.length:
            state = self.lstm(self.embed(steps[-1][0]), state)
            steps.append(draw(self.say(state[0]), greedy))
        return [torch.stack(part, 1) for part in zip(*steps, strict=True)]


class DeepListener(nn.Module):
    """One two-layer perceptron for each entity, and another for the whole message."""

    def __init__(self, inputs, vocabulary, length, hidden=48):
        super().__init__()
        self.see = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 24))
        self.hear = nn.Sequential(
            nn.Embedding(vocabulary, 8),
            nn.Flatten(),
            nn.Linear(8 * length, hidden),
            nn.ReLU(),
            nn.Linear(hidden, 24),
        )

    def forward(self, scene, message):
        return (self.see(scene) * self.hear(message)[:, None]).sum(-1)
