"""Users' modules train as in a plain torch loop, with any optimiser and loss."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from driving import make_setup
from neural_games import make_table, play
from pydantic import ValidationError
from torch import nn

from learning import Neural
from learning.neural.losses import Played, default_loss
from sim.runs.migrations import adam_for_modules


class Speaker(nn.Module):
    def __init__(self, inputs, vocabulary, length):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, vocabulary), nn.Embedding(vocabulary, vocabulary)

    def forward(self, topic, said):
        return self.see(topic) + self.embed(said).sum(1)


class Listener(Speaker):
    def forward(self, scene, message):
        return (self.see(scene) * self.embed(message).sum(1)[:, None]).sum(-1)


class Normalised(torch.optim.Optimizer):
    """Not elementwise, takes no closure, and keeps a count in its group."""

    def __init__(self, parameters):
        super().__init__(parameters, {"steps": 0})

    def step(self):
        (group,) = self.param_groups
        group["steps"] += 1
        norm = torch.cat([each.grad.flatten() for each in group["params"]]).norm()
        for each in group["params"]:
            each.data -= each.grad / norm / group["steps"]


OPTIMISERS = [
    partial(torch.optim.RMSprop, lr=0.02, momentum=0.5, eps=1e-3),
    partial(torch.optim.LBFGS, lr=0.1, max_iter=3),
    Normalised,
]
SETUP = make_setup(3, [0] * 4, largest_scene=4)


def reinforce(games):
    return -((games.reward - games.reward.mean()) * games.log_probability).mean()


def learner_with(**settings):
    return Neural(speaker=Speaker, listener=Listener, length=2, smallest_batch=8, **settings)


def rollout(learner, state, number, games=90):
    table = make_table(np.random.default_rng(number), SETUP, games, first=1000 * number)
    play(learner, state, table)
    learner.update(state, None)
    return table


def plain_loss(module, table, speaking, agent):
    logs, rows = [], np.flatnonzero((table.speaker if speaking else table.listener) == agent)
    for row in rows:
        scene = table.readings[table.scene[row, int(not speaking), : table.size[row]]]
        scene = torch.tensor(np.trunc(np.nan_to_num(scene, posinf=0) * 1024) / 1024)[None]
        said = torch.tensor([divmod(int(table.word[row]), 5)])
        if speaking:
            each = [module(scene[:, table.topic[row]], said[:, :n]) for n in range(2)]
            logs.append(torch.cat(each).log_softmax(1).gather(1, said.T).sum())
        else:
            logs.append(module(scene, said)[0].log_softmax(0)[table.pointing[row]])
    reward = torch.tensor(table.pointing == table.topic)[rows].float()
    module.zero_grad()
    (loss := -((reward - reward.mean()) * torch.stack(logs)).mean()).backward()
    return loss


@pytest.mark.parametrize("speaking", [True, False])
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_an_agent_trains_as_in_a_plain_loop_over_its_own_games(optimiser, speaking):
    learner = learner_with(optimiser=optimiser, loss=reinforce)
    state, module = learner.start(SETUP), (Speaker if speaking else Listener)(4, 5, 2)

    def held():
        stacks = state.sides[speaking].stacks
        return {
            name: torch.tensor(stacks[f"parameters.module.{name}"][1])
            for name in module.state_dict()
        }

    module.load_state_dict(held())
    plain = optimiser(list(module.parameters()))
    for number in range(2):
        loss = partial(plain_loss, module, rollout(learner, state, number), speaking, 1)
        if optimiser is Normalised:
            loss()
            plain.step()
        else:
            plain.step(loss)
        torch.testing.assert_close(held(), dict(module.state_dict()), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("optimiser", [None, torch.optim.Adafactor, *OPTIMISERS])
def test_the_saved_state_is_plain_arrays_and_goes_on_exactly(optimiser):
    learner = learner_with(optimiser=optimiser)
    rollout(learner, state := learner.start(SETUP), 0)
    saved = state.save()
    kept = copy.deepcopy(saved)
    assert all(each.dtype.kind in "biuf" for each in saved.values())
    for each in state, (loaded := learner.load(SETUP, saved)):
        rollout(learner, each, 1)
    np.testing.assert_equal(state.save(), loaded.save())
    np.testing.assert_equal(saved, kept)


def test_an_agent_that_does_not_train_stays_as_it_is_and_a_leaver_leaves_no_state():
    learner = learner_with(optimiser=partial(torch.optim.AdamW, weight_decay=0.5))
    rollout(learner, state := learner.start(SETUP), 0)
    before, table = state.save(), make_table(np.random.default_rng(1), SETUP, 90, first=1000)
    table.learns[1] = False
    play(learner, state, table)
    learner.update(state, None)
    for name, held in state.save().items():
        if ".optimiser." in name and not name.endswith("tree"):
            assert np.array_equal(held, before[name]) == (".optimiser.1." in name)
        elif ".module." in name:
            assert (held == before[name]).reshape(3, -1).all(1).tolist() == [False, True, False]
    learner.forget(state, np.array([2]))
    assert not any(".optimiser.2." in name for name in state.save())


def test_a_given_learning_rate_is_adams_for_every_layer():
    states = []
    for optimiser in None, torch.optim.Adam:
        learner = learner_with(optimiser=optimiser, learning_rate=0.003, slowing=0)
        rollout(learner, state := learner.start(copy.deepcopy(SETUP)), 0)
        states.append(state.sides[True].stacks)
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)


def test_a_loss_may_change_its_games_in_place():
    def centring(games):
        games.reward.sub_(games.reward.mean())
        return -(games.reward * games.log_probability).mean()

    states = []
    for loss in centring, reinforce:
        learner = learner_with(loss=loss, epochs=2)
        rollout(learner, state := learner.start(copy.deepcopy(SETUP)), 0)
        states.append(state.save())
    np.testing.assert_equal(*states)


def test_stored_moments_become_the_state_of_adam():
    learner = learner_with()
    rollout(learner, state := learner.start(SETUP), 0)
    today = state.save()
    stored = {name: held for name, held in today.items() if ".optimiser." not in name}
    for side, _, name in (key.partition(".parameters.module.") for key in today):
        for old, new in {"mean": "exp_avg", "square": "exp_avg_sq"}.items() if name else ():
            each = [today[f"{side}.optimiser.{slot}.state.{name}.{new}"] for slot in range(3)]
            stored[f"{side}.{old}.module.{name}"] = np.stack(each)
    adam_for_modules(stored)
    for each in state, (loaded := learner.load(SETUP, stored)):
        rollout(learner, each, 1)
    np.testing.assert_equal(state.save(), loaded.save())


def test_the_variety_bonus_counts_only_what_a_token_adds_to_those_before():
    def loss(said):
        said = torch.tensor(said)
        log_policy, zeros = (40.0 * nn.functional.one_hot(said, 2)).log_softmax(2), torch.zeros(4)
        rest = zeros + 1, zeros, zeros, zeros.long(), zeros.long(), zeros == 0
        settings = Neural(variety_bonus=1)
        return default_loss(Played(settings, True, 1, log_policy, zeros, said, said >= 0, *rest))

    assert loss([[0, 0], [0, 1], [1, 0], [1, 1]]) == pytest.approx(-np.log(2))
    assert loss([[0, 0], [0, 0], [1, 1], [1, 1]]) == pytest.approx(-np.log(2) / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": lambda games: games.reward}, "learner.loss must map .* returned tensor"),
        ({"loss": lambda a, b: a}, "learner.loss must map .* raised TypeError"),
        ({"loss": lambda games: games.probability.mean()}, "learner.loss .* has no gradient"),
        ({"optimiser": lambda: None}, "learner.optimiser is called with a list"),
        ({"optimiser": tuple}, "learner.optimiser gave a tuple"),
    ],
)
def test_what_cannot_train_is_refused_at_the_start(settings, message):
    with pytest.raises(ValueError, match=message):
        learner_with(**settings).start(SETUP)


def test_the_built_in_networks_refuse_an_optimiser():
    with pytest.raises(ValidationError, match="give a speaker or a listener"):
        Neural(optimiser=torch.optim.SGD)
