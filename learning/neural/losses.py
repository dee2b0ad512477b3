"""What the loss of a user's module is given, and the default loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from learning.neural.actions import END
from learning.neural.calls import asking
from learning.neural.settings import SHARPNESS, NeuralSettings

TINY = 1e-30


class Played(NamedTuple):
    """One agent's batch of games on one side. A loss maps it to a tensor of one number."""

    settings: NeuralSettings
    """Those of the agent's group."""
    speaking: bool
    pace: float
    """The share of the reward that the batch missed, to the power `slowing`."""
    log_policy: Tensor
    """Shape (games, choices, options). A listener makes one choice, and a speaker one a token."""
    log_probability: Tensor
    """Of the whole action, under `log_policy`. Like the rest, it has a row for each game."""
    action: Tensor
    """Shape (games, choices): the tokens said, or the position pointed to."""
    chosen: Tensor
    """The same shape: False for the padding after an end token."""
    probability: Tensor
    """Of the action when it was taken: the adviser's, for advice."""
    reward: Tensor
    advantage: Tensor
    """The reward, less the mean of the agent's own recent rewards."""
    topic: Tensor
    """For a listener, the topic's position in the scene."""
    place: Tensor
    """For a speaker, its place plus 1, or 0 if it does not know it."""
    own: Tensor
    """False for advice."""


def loss_of(games: Played) -> Tensor:
    """Call the user's loss or the default, and raise `ValueError` unless it gives a number."""
    side, own = "speaker" if games.speaking else "listener", games.settings.loss
    rule = f"learner.loss must map games to a tensor of one finite number, but for a {side} it"
    # The tensors are views of all agents' games, and a user's loss may write to its own.
    copies = (each.clone() if isinstance(each, Tensor) else each for each in games)
    loss = asking(rule, own, Played._make(copies)) if own else default_loss(games)
    if not (isinstance(loss, Tensor) and loss.numel() == 1 and np.isfinite(loss.item())):
        raise ValueError(f"{rule} returned {loss!r:.60}")
    if not loss.requires_grad and games.log_policy.requires_grad and loss:
        raise ValueError(
            f"{rule} has no gradient. Compute it from `log_policy` or `log_probability`, "
            "or return a tensor of 0 to skip the step"
        )
    return loss


def default_loss(games: Played) -> Tensor:
    """PPO's clipped loss with its bonuses, or a listener's cross-entropy with the topic."""
    settings, advantage = games.settings, games.advantage
    if not games.speaking and settings.listener_loss == "cross-entropy":
        return torch.nn.functional.cross_entropy(games.log_policy[:, 0] / SHARPNESS, games.topic)
    ratio = games.log_probability.exp() / games.probability
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    gain = torch.minimum(ratio * advantage, clipped * advantage).mean()
    policy = games.log_policy.exp() * games.chosen[..., None]
    surprise = -settings.entropy_bonus * games.log_policy
    if games.speaking and settings.variety_bonus:
        surprise = surprise - settings.variety_bonus * _log_mean_policy(games, policy.detach())
    return -gain - (policy * surprise).sum() * (games.pace / games.chosen.numel())


def _log_mean_policy(games: Played, policy: Tensor) -> Tensor:
    """For each token, the log of the mean policy of the games with that place and tokens before.

    So a token earns the variety bonus only by what it adds to those before it. The end token is
    left out and gets the others' mean, so that variety favours no length.
    """
    said, (_, length, options) = games.action.cpu().numpy(), policy.shape
    context = np.empty_like(said)
    context[:, 0] = games.place.cpu().numpy()
    for position in range(1, length):
        context[:, position] = context[:, position - 1] * options + said[:, position - 1]
    distinct, group = np.unique(context * length + np.arange(length), return_inverse=True)
    index = torch.as_tensor(group.ravel(), device=policy.device)
    mean = policy.new_zeros(len(distinct), options).index_add_(0, index, policy.flatten(0, 1))
    ends = int(games.settings.end_token)
    mean[:, :ends] = 0
    mean /= mean.sum(1, keepdim=True) + TINY
    logs = (mean + TINY).log()
    if ends:
        logs[:, END] = (mean * logs).sum(1)
    return logs.index_select(0, index).view_as(policy)
