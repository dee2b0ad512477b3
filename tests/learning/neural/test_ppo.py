"""Training, against each agent training alone with torch's autograd, distributions and AdamW."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from driving import make_setup
from neural_games import make_table, play

from learning import Neural
from learning.neural.layers import Layers
from sim import InputError, Scenario


@pytest.mark.parametrize("name", ["annealing", "head_spread"])
def test_a_deleted_setting_is_refused_with_its_upgrade_step(name):
    scenario, step = Scenario(learner=Neural()), f"`{name}` is no longer a setting. .* leave it out"
    with pytest.raises(ValueError, match=step):
        Neural(**{name: 1})
    with pytest.raises(InputError, match=step):
        scenario.changed({f"learner.{name}": 1})
    with pytest.raises(ValueError, match=step):
        scenario.learner.variant({name: 1})


def activate(settings, sums):
    return sums.relu() if settings.activation == "relu" else sums.clamp(-1, 1)


def tokens_of(settings, words):
    shape = (settings.vocabulary,) * settings.length
    return torch.tensor(np.stack(np.unravel_index(words.tolist(), shape), 1))


def plain_speaker(settings, own, rows):
    hidden, place = rows["percepts"][:, 0] @ own["weight"].T + own["bias"], rows["cue"]
    if settings.community == "added":
        hidden, place = hidden + own["place"][place], torch.zeros_like(place)
    output = torch.einsum("goh,gh->go", own["head"][place], activate(settings, hidden))
    output = output + own["head_bias"][place]
    return output[:, :-1].unflatten(1, (settings.length, -1)), output[:, -1]


def plain_listener(settings, own, rows):
    hidden = activate(settings, rows["percepts"] @ own["weight"].T + own["bias"])
    heads = tokens_of(settings, rows["cue"]) + settings.vocabulary * torch.arange(settings.length)
    output = torch.einsum("gtoh,gkh->gko", own["head"][heads], hidden)
    output = output + own["head_bias"][heads].sum(1)[:, None]
    real = torch.arange(hidden.shape[1]) < rows["size"][:, None]
    return output[..., 0].where(real, -1e9)[:, None], (output[..., 1] * real).sum(1) / real.sum(1)


def plain_loss(settings, speaking, own, rows, pace):
    scores, value = (plain_speaker if speaking else plain_listener)(settings, own, rows)
    if not speaking and settings.listener_loss == "cross-entropy":
        return torch.nn.functional.cross_entropy(scores[:, 0] / 8, rows["topic"])
    policy, action = torch.distributions.Categorical(logits=scores), rows["action"]
    chosen = torch.ones(action.shape)
    if speaking and settings.end_token:
        chosen[:, 1:] = (action[:, :-1] > 0).cumprod(1)
    ratio = (policy.log_prob(action) * chosen).sum(1).exp() / rows["probability"]
    gain = torch.min(ratio * rows["advantage"], ratio.clamp(0.8, 1.2) * rows["advantage"]).mean()
    gain = gain + pace * settings.entropy_bonus * (policy.entropy() * chosen).mean()
    for place in rows["cue"].unique() if speaking and settings.variety_bonus else ():
        here = chosen * (rows["cue"] == place)[:, None]
        uses = (policy.probs * here[..., None]).sum(0)[:, int(settings.end_token) :]
        variety = torch.distributions.Categorical(probs=uses).entropy()
        weight = uses.sum(1).detach() / len(here)
        gain = gain + pace * settings.variety_bonus * (weight * variety).mean()
    return 0.2 * ((value - rows["reward"])[rows["own"]] ** 2).mean() - gain


def plain_update(settings, speaking, own, optimiser, rows):
    network = plain_speaker if speaking else plain_listener
    advantages = {}
    for step in range(settings.epochs * settings.minibatches):
        turn = slice(step % settings.minibatches, None, settings.minibatches)
        part = {name: column[turn] for name, column in rows.items()}
        if step < settings.minibatches:
            advantages[step] = part["reward"] - network(settings, own, part)[1].detach()
        part["advantage"] = advantages[step % settings.minibatches]
        failed = (1 - part["reward"][part["own"]]).clamp(max=1).sum().item()
        pace = ((failed + 1) / (part["own"].sum().item() + 1)) ** settings.slowing
        for group in optimiser.param_groups:
            group["lr"] = group["full"] * pace
        optimiser.zero_grad()
        plain_loss(settings, speaking, own, part, pace).backward()
        torch.nn.utils.clip_grad_norm_(own.values(), settings.largest_gradient or 1e9)
        optimiser.step()


def rows_of(settings, games, speaking):
    side, count = int(not speaking), len(games.game)
    scene = games.scene[np.arange(count), 0, games.topic, None] if speaking else games.scene[:, 1]
    percepts = np.nan_to_num(games.readings[scene], posinf=0)
    won = games.pointing == games.topic
    action = tokens_of(settings, games.word).numpy() if speaking else games.pointing[:, None]
    return {
        "percepts": np.trunc(percepts * 1024) / 1024,
        "size": games.size,
        "cue": (games.place + 1 if speaking else games.word).astype(int),
        "action": action.astype(int),
        "topic": games.topic.astype(int),
        "probability": games.notes[:, side, 1].astype("f4"),
        "won": won,
        "reward": (won - speaking * settings.token_cost * (action > 0).sum(1)).astype("f4"),
    }


PPO = {"listener_loss": "ppo", "epochs": 2}
OPTIONS = [
    {},
    PPO | {"community": "added", "minibatches": 2, "largest_gradient": 0.2, "activation": "relu"},
    PPO | {"variety_bonus": 0.6, "slowing": 0, "listener_learning_rate": 0.02},
    PPO | {"length": 3, "end_token": True, "token_cost": 0.05, "variety_bonus": 1},
    # In so few games a clipped unit may shift all scores alike, and Adam magnifies its rounding.
    {"length": 2, "entropy_bonus": 0.01, "minibatches": 2, "activation": "relu"},
]


@pytest.mark.parametrize("speaking", [True, False])
@pytest.mark.parametrize("options", OPTIONS)
def test_stacked_training_equals_each_agent_training_alone(speaking, options):
    learner = Neural(smallest_batch=2, hidden=11, knows_place="everyone", **options)
    groups = {"group": np.int32([0, 1, 0]), "groups": ({}, {"learning_rate": 0.03, "epochs": 3})}
    setup = replace(make_setup(3, [0] * 25, largest_scene=3, community=[0, 0, 1]), **groups)
    state, random = learner.start(setup), np.random.default_rng(1)
    side, alone = state.sides[speaking], []
    for agent, group in enumerate(setup.group):
        settings = learner.variant(setup.groups[group])
        stacks = ((name, side.stacks[f"parameters.{name}"]) for name in Layers._fields)
        own = {name: torch.tensor(p[agent], requires_grad=True) for name, p in stacks if p.size}
        usual = 0.12 if speaking or settings.listener_loss == "ppo" else 0.32
        rate = (not speaking and settings.listener_learning_rate) or [usual, 0.03][group]
        first = {"params": [own["weight"]], "weight_decay": 0.5, "full": rate / 5}
        biases = [p for name, p in own.items() if name not in ("weight", "head")]
        rest = {"params": biases, "full": rate / 5}, {"params": [own["head"]], "full": rate}
        optimiser = torch.optim.AdamW([first, *rest], betas=(0.4, 0.95), weight_decay=0)
        alone.append((settings, speaking, own, optimiser))

    # Agent 2 sits out the first round, so its step count differs from then on.
    for first, pupils in (0, [0, 1]), (90, [0, 1, 2]):
        games = make_table(random, setup, 90, first, learns=np.isin(range(3), pupils))
        columns = rows_of(learner, play(learner, state, games), speaking)
        actor = games.speaker if speaking else games.listener
        advised = np.flatnonzero(columns["won"] & (actor != 0))
        learner.player(setup).hear(state, games, speaking, advised, np.zeros(len(advised), "i4"))
        learner.update(state, random)
        for agent in pupils:
            mine = (actor == agent) | (columns["won"] & (agent == 0))
            rows = {
                k: torch.tensor(v[mine]) for k, v in (columns | {"own": actor == agent}).items()
            }
            plain_update(*alone[agent], rows)

    for agent, (_, _, own, optimiser) in enumerate(alone):
        for name, expected in own.items():
            # What shifts all scores has no gradient, and Adam magnifies its rounding error.
            square = optimiser.state[expected]["exp_avg_sq"].numpy()
            kept = (square == 0) | (square > 1e-15)
            found, expected = side.stacks[f"parameters.{name}"][agent], expected.detach().numpy()
            if name == "head_bias" and not speaking:
                found, expected, kept = found[:, 1], expected[:, 1], kept[:, 1]
            found, expected = found[kept], expected[kept]
            np.testing.assert_allclose(found, expected, atol=2e-4, err_msg=name)
