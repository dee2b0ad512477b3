"""The speaker's and the listener's network, computed for many agents at once.

Every parameter has the agents as its first axis, and so has every batch: row a of a batch meets
only row a of the parameters.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from learning.neural.inputs import UNIT
from learning.neural.products import weighted_sums
from learning.neural.settings import NeuralSettings

Parameters = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

PARAMETER_GRID = 2.0**20
HIDDEN_GRID = 2.0**14
MAX_NUMBERS = 2**21
"""The most inputs and weights in a cohort. Larger ones leave the cache; smaller cost more calls."""
ABSENT = -1e9
"""The score of padding. It is finite, so that probability times log-probability is 0."""


class Seen(NamedTuple):
    """`Situations` as tensors, agents by rows."""

    inputs: Tensor
    size: Tensor
    cue: Tensor


def shapes(settings: NeuralSettings, speaking: bool, inputs: int, places: int) -> Shapes:
    """The parameters of one agent. The last output of a head is the value baseline."""
    hidden, tokens = settings.hidden, settings.vocabulary
    layer: Shapes = {"weight": (hidden, inputs), "bias": (hidden, 1)}
    if not speaking:
        return layer | {"head": (tokens, 2, hidden), "head_bias": (tokens, 2)}
    # Cue 0 is a game outside every community.
    cues = places + 1
    if settings.community == "heads":
        return layer | {"head": (cues, tokens + 1, hidden), "head_bias": (cues, tokens + 1)}
    head: Shapes = {"head": (1, tokens + 1, hidden), "head_bias": (1, tokens + 1)}
    return layer | head | {"place": (cues, hidden)}


def initial(name: str, shape: tuple[int, ...], random: np.random.Generator) -> Tensor:
    """Draw one agent's parameter. Small heads make the first policy nearly uniform."""
    spread = {"weight": shape[-1] ** -0.5, "head": 0.1 * shape[-1] ** -0.5, "place": 1.0}
    values = spread.get(name, 0.0) * random.standard_normal(shape, np.float32)
    return snapped(torch.from_numpy(values), PARAMETER_GRID)


def forward(
    parameters: Parameters, seen: Seen, speaking: bool, exact: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the score of each action, and the reward expected.

    A speaker reads the topic and scores the tokens, through the head of the place. A listener
    scores each entity against the embedding of the token, which is its head.

    A matrix product adds up in an order that depends on the batch, which changes its last bits.
    When `exact`, the heads' operands are float64 multiples of a power of two: none of their sums
    is ever rounded, so a game's result is the same in any batch.
    """
    agents, rows, entities, _ = seen.inputs.shape
    sums = weighted_sums(parameters["weight"], seen.inputs.flatten(1, 2))
    hidden = parameters["bias"].add(sums, alpha=1 / UNIT)
    head = seen.cue
    if "place" in parameters:
        each = torch.arange(agents, device=seen.cue.device)[:, None]
        hidden, head = hidden + parameters["place"][each, seen.cue].mT, torch.zeros_like(head)
    hidden = snapped(hidden.relu_(), HIDDEN_GRID) if exact else hidden.relu_()

    # One product through all heads is quicker than gathering a head for each row.
    heads, outputs = parameters["head_bias"].shape[1:]
    output = torch.baddbmm(
        parameters["head_bias"].view(agents, -1, 1), parameters["head"].flatten(1, 2), hidden
    ).view(agents, heads, outputs, rows, entities)
    chosen = head[:, None, None, :, None].expand(-1, 1, outputs, -1, entities)
    output = output.gather(1, chosen).squeeze(1)
    if speaking:
        return output[:, :-1, :, 0].mT, output[:, -1, :, 0]
    real = torch.arange(entities, device=output.device) < seen.size[..., None]
    scores, values = output.unbind(1)
    return scores.where(real, ABSENT), (values * real).sum(-1) / seen.size


def snapped(values: Tensor, grid: float) -> Tensor:
    """Round to multiples of 1 / `grid`."""
    return (values * grid).round_().div_(grid)


class Cohort(NamedTuple):
    """Agents with about as many rows each, padded into a rectangle."""

    agents: NDArray[np.int32]
    rows: NDArray[np.int64]
    """Agents by the most rows. Padding repeats the agent's last row."""
    real: NDArray[np.bool_]


def cohorts(agents: NDArray[np.int32], row_size: int, agent_size: int) -> Iterator[Cohort]:
    """Group rows by agent, such that a hub does not make everyone's batch as long as its own."""
    order = np.argsort(agents, kind="stable")
    ids, starts, counts = np.unique(agents[order], return_index=True, return_counts=True)
    waiting = np.argsort(-counts, kind="stable")
    while waiting.size:
        longest = int(counts[waiting[0]])
        members = waiting[: max(1, MAX_NUMBERS // (longest * row_size + agent_size))]
        members = members[2 * counts[members] >= longest]
        waiting = waiting[len(members) :]
        position, count = np.arange(longest), counts[members, None]
        rows = order[starts[members, None] + np.minimum(position, count - 1)]
        yield Cohort(ids[members], rows, position < count)


def tensor(array: NDArray[Any], dtype: torch.dtype, device: str) -> Tensor:
    return torch.from_numpy(array).to(device, dtype)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep results from depending on the number of cores. These networks gain little from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
