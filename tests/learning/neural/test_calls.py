"""Stacked agents and remembered operations give what plain calls of each agent's module give."""

import copy

import pytest
import torch
from torch import nn

from learning.neural.calls import Calls, Shell

AGENTS, GAMES, LENGTH = 3, 6, 4


class Rereading(nn.Module):
    def __init__(self):
        super().__init__()
        self.see, self.embed = nn.Linear(3, 4), nn.Embedding(5, 4)
        self.cell, self.say = nn.GRUCell(4, 4), nn.Linear(4, 5)
        self.say_again = self.say

    def forward(self, topic, said):
        state = self.see(topic)
        for token in said.T:
            state = self.read(token, state)
        return self.say_again(state)

    def read(self, token, state):
        return self.cell(self.embed(token), state)


class InPlace(Rereading):
    def read(self, token, state):
        state += self.embed(token)
        return state


class Branching(Rereading):
    def read(self, token, state):
        return super().read(token, state) if token.sum() % 2 else -state


class Detaching(Rereading):
    def read(self, token, state):
        with torch.no_grad():
            fixed = self.embed(token)
        return super().read(token, state) + super().read(token, state.detach()) * fixed


class Padded(Rereading):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4, padding_idx=0)


class Hooked(Rereading):
    def read(self, token, state):
        state = super().read(token, state)
        if state.requires_grad:
            state.register_hook(lambda gradient: gradient / 2)
        return state


class ThroughNumpy(Rereading):
    def read(self, token, state):
        scale = torch.ones(4)
        scale.numpy()[0] += 1
        return super().read(token, state) * scale


class Stateful(Rereading):
    def forward(self, topic, said, state=None):
        state = self.see(topic) if state is None else self.read(said[:, -1], state)
        return self.say(state), state


class Layered(Rereading):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, 2, batch_first=True)
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, topic, said):
        read, _ = self.lstm(torch.cat([self.see(topic)[:, None], self.embed(said)], 1))
        return self.say(self.attend(read)[:, -1])


def made(kind, stacked):
    torch.manual_seed(0)
    modules = [kind().eval() for _ in range(AGENTS if stacked else 1)]
    topic, said = torch.randn(AGENTS, GAMES, 3), torch.randint(5, (AGENTS, GAMES, LENGTH))
    stacks, _ = torch.func.stack_module_state(modules)
    these = slice(None) if stacked else 0
    own = {name: stack[these] for name, stack in stacks.items()}
    calls = Calls(Shell(copy.deepcopy(modules[0])), own, topic[these], True)
    scores = torch.stack([calls.scores(said[these][..., :n].clone()) for n in range(LENGTH)], -2)
    return modules, topic, said, stacks, scores.view(-1, GAMES, LENGTH, 5)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(
    "kind",
    [Rereading, InPlace, Branching, Detaching, Padded, ThroughNumpy, Stateful, Layered, Hooked],
)
def test_scores_and_gradients_are_those_of_plain_calls(kind, stacked):
    modules, topic, said, stacks, scores = made(kind, stacked)
    scores.sin().sum().backward()
    forward = Rereading.forward if kind is Stateful else kind.forward
    for agent, module in enumerate(modules):
        each = [forward(module, topic[agent], said[agent, :, :n]) for n in range(LENGTH)]
        torch.testing.assert_close(scores[agent], plain := torch.stack(each, 1))
        plain.sin().sum().backward()
        for name, parameter in module.named_parameters():
            if parameter.grad is not None:
                torch.testing.assert_close(stacks[name].grad[agent], parameter.grad)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("kind", [Rereading, Stateful])
def test_each_token_is_read_once_for_all_agents(kind, stacked):
    steps, waiting = set(), [made(kind, stacked)[-1].grad_fn]
    while waiting:
        steps.add(step := waiting.pop())
        waiting += [before for before, _ in step.next_functions if before and before not in steps]
    assert sum("Tanh" in step.name() for step in steps) == LENGTH - 1
