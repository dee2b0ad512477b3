"""The loss and the optimiser, against values worked out by hand and against torch's own."""

from math import log

import numpy as np
import pytest
import torch
from driving import make_block, make_rows, make_setup, play_blocks

from learning import Neural
from learning.neural import ppo


def test_the_loss_equals_a_value_worked_out_by_hand():
    policy = torch.tensor([[[0.6, 0.4], [0.5, 0.5], [0.2, 0.8], [0.1, 0.9], [0.3, 0.7]]])
    batch = ppo.Batch(
        action=torch.tensor([[0, 1, 0, 0, 1]]),
        probability=torch.tensor([[0.4, 0.25, 0.4, 0.5, 0.1]]),
        reward=torch.tensor([[1.0, 0, 0, 1, 1]]),
        own=torch.tensor([[1.0, 1, 1, 0, 0]]),  # The fourth row is advice,
        real=torch.tensor([[1.0, 1, 1, 1, 0]]),  # and the fifth is padding.
    )
    value = torch.tensor([[0.5, 0.25, 0.5, 0.0, -9]])
    advantage = batch.reward - value
    settings = Neural(clip=0.2, entropy_bonus=0.1, value_weight=0.5)

    # Ratios 1.5, 2, 0.5 and 0.2. Clipping applies only where it lowers the objective.
    surrogate = (1.2 * 0.5 + 2 * -0.25 + 0.8 * -0.5 + 0.2 * 1) / 4
    entropy = (0.673012 + 0.693147 + 0.500402 + 0.325083) / 4
    error = (0.25 + 0.0625 + 0.25) / 3
    found = ppo.loss(settings, policy.log(), value, advantage, batch, torch.ones(1))
    assert found.item() == pytest.approx(0.5 * error - surrogate - 0.1 * entropy, abs=1e-6)
    assert found.item() == pytest.approx(0.063959, abs=1e-6)


def test_variety_is_the_entropy_of_the_tokens_within_each_place():
    scores = torch.tensor([[[30.0, 0], [0, 30], [30, 0], [0, 30]]])
    cue, real = torch.tensor([[1, 1, 2, 2]]), torch.tensor([[1.0, 1, 1, 0]])
    assert ppo.variety(scores, cue, real).item() == pytest.approx(2 / 3 * log(2))


def test_annealing_halves_the_pace_and_never_stops_learning():
    steps = torch.tensor([0, 100, 200, 10**9])
    assert ppo.annealed(Neural(annealing=100), steps).tolist() == pytest.approx([1, 0.5, 0.2, 0.1])
    assert ppo.annealed(Neural(annealing=0), steps).tolist() == [1, 1, 1, 1]


def plain_speaker(own, percepts, place, settings):
    hidden = percepts[:, 0] @ own["weight"].T + own["bias"].T
    if settings.community == "added":
        hidden, place = hidden + own["place"][place], torch.zeros_like(place)
    output = torch.einsum("goh,gh->go", own["head"][place], hidden.relu()) + own["head_bias"][place]
    return output[:, :-1], output[:, -1]


def plain_listener(own, percepts, token, settings):
    hidden = (percepts @ own["weight"].T + own["bias"].T).relu()
    output = torch.einsum("goh,gkh->gko", own["head"][token], hidden)
    output = output + own["head_bias"][token][:, None]
    return output[..., 0], output[..., 1].mean(1)


def plain_update(settings, network, own, optimiser, percepts, cue, action, old, reward, is_own):
    """One agent's PPO, with torch's distributions, clipping and optimiser."""
    advantage = reward - network(own, percepts, cue, settings)[1].detach()
    for step in range(settings.epochs * settings.minibatches):
        rows = slice(step % settings.minibatches, None, settings.minibatches)
        scores, value = network(own, percepts[rows], cue[rows], settings)
        policy = torch.distributions.Categorical(logits=scores)
        ratio = (policy.log_prob(action[rows]) - old[rows].log()).exp()
        gain = torch.min(ratio * advantage[rows], ratio.clamp(0.8, 1.2) * advantage[rows])
        error = ((value - reward[rows])[is_own[rows]] ** 2).mean()
        optimiser.zero_grad()
        (0.5 * error - gain.mean() - settings.entropy_bonus * policy.entropy().mean()).backward()
        torch.nn.utils.clip_grad_norm_(own.values(), settings.largest_gradient or 1e9)
        optimiser.step()


@pytest.mark.parametrize("speaking", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"community": "added", "minibatches": 2, "largest_gradient": 0.2}]
)
def test_stacked_training_equals_each_agent_training_alone(speaking, options):
    learner = Neural(annealing=0, variety_bonus=0, smallest_batch=2, hidden=6, **options)
    setup = make_setup(3, [0] * 4, largest_scene=3, community=[0, 0, 1])
    state, random = learner.start(setup), np.random.default_rng(1)
    side, rows = state.sides[speaking], make_rows(random, [0] * 4)
    alone = []
    for agent in range(3):
        own = {
            name: p[agent].clone().requires_grad_() for name, p in side.learnt.parameters.items()
        }
        rest = [parameter for name, parameter in own.items() if name != "weight"]
        groups = [{"params": [own["weight"]], "weight_decay": 0.2}, {"params": rest}]
        alone.append((own, torch.optim.AdamW(groups, lr=0.01, weight_decay=0)))

    # Agent 2 sits out the first round, so its step count differs from then on.
    for first, pupils in (0, [0, 1]), (90, [0, 1, 2]):
        block = make_block(random, setup, rows, 90, first)
        block = block._replace(
            speaker_learns=np.isin(block.speaker, pupils),
            listener_learns=np.isin(block.listener, pupils),
        )
        played = play_blocks(learner, state, block)
        actor = block.speaker if speaking else block.listener
        advised = (played.outcome == 0) & (actor != 0)
        learner.hear_block(state, speaking, np.flatnonzero(advised), np.zeros(advised.sum(), "i4"))
        episodes = state.latest[speaking]
        percepts = block.speaker_percepts
        percepts = percepts[np.arange(90), block.topic, None] if speaking else percepts
        columns = (
            np.trunc(percepts * 1024) / 1024,
            (block.place + 1 if speaking else played.word).astype(int),
            episodes.action.astype(int),
            episodes.probability,
            (played.outcome == 0).astype("f4"),
        )
        learner.update(state, random)
        for agent in pupils:
            mine = (actor == agent) | (advised & (agent == 0))
            batch = [torch.tensor(column[mine]) for column in (*columns, actor == agent)]
            plain_update(
                learner, plain_speaker if speaking else plain_listener, *alone[agent], *batch
            )

    for agent, (own, _) in enumerate(alone):
        for name, expected in own.items():
            found = side.learnt.parameters[name][agent]
            if name == "head_bias" and not speaking:
                # A shift of all scores has no gradient, and Adam magnifies its rounding error.
                found, expected = found[:, 1], expected[:, 1]
            torch.testing.assert_close(found, expected.detach(), atol=2e-4, rtol=0)
