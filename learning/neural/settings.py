"""The shape of the networks and how they are trained."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from learning.turn import Setup
from sim.core.arrays import Mask
from sim.core.settings import FrozenSettings

Beta = Annotated[float, Field(ge=0, lt=1)]
MAX_WORDS = 2**31
SHARPNESS = 8
"""A listener's scores are this many times those that its cross-entropy is taken of.

That loss teaches it the odds of each entity, and pointing at those odds would lose many games.
"""
BUILT_IN_RATES = {"speaker": 0.12, "ppo": 0.12, "cross-entropy": 0.32}
OWN_MODULE_RATES = {"speaker": 0.03, "ppo": 0.06, "cross-entropy": 0.12}
BUILT_IN_BETAS, OWN_MODULE_BETAS = (0.4, 0.95), (0.65, 0.95)
LONG_ROLLOUT = 1024


class NeuralSettings(FrozenSettings):
    """The fields of `Neural`, apart from its steps so that the other modules can name them."""

    deleted_settings: ClassVar[Mapping[str, str]] = {
        "annealing": "Steps now shrink with success alone: leave it out, and `slowing=0` too.",
        "head_spread": "A head's first weights now always have its default, 1: leave it out.",
    }

    vocabulary: int = Field(5, ge=2, le=10_000)
    """The number of tokens that a speaker chooses from."""
    length: int = Field(1, ge=1, le=31)
    """The tokens in a message, or the most if `end_token` is set."""
    end_token: bool = False
    """Whether token 0 ends a message, so that messages vary in length."""
    token_cost: float = Field(0.0, ge=0, le=1)
    """What each token before the end token takes off the speaker's reward."""
    advising: bool = False
    """Whether both players of a successful game pass it on to their fellows."""
    greedy: bool = False
    """Whether an agent that is not learning, as in every test, takes its most probable action."""
    knows_place: Literal["travellers", "everyone"] = "travellers"
    """Which speakers are told in which community a game is played."""
    community: Literal["heads", "added"] = "heads"
    """How they use the place: an output head for each, or a vector added to the hidden layer."""
    hidden: int | None = Field(None, ge=1, le=4096)
    """Hidden units in each built-in network. By default 32."""
    activation: Literal["hardtanh", "relu"] = "hardtanh"
    """What those units compute: x clipped to [-1, 1], or max(x, 0)."""
    speaker: Callable[..., Any] | None = None
    """Your own torch module's class, called as `speaker(inputs, vocabulary, length)`."""
    listener: Callable[..., Any] | None = None
    """The same for the listener."""
    optimiser: Callable[..., Any] | None = Field(None, exclude_if=lambda given: given is None)
    """For your own modules: a torch optimiser's class, called with one agent's parameters."""
    loss: Callable[..., Any] | None = Field(None, exclude_if=lambda given: given is None)
    """For your own modules: a function from one agent's `Played` games to the loss."""
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where your own modules compute: `cpu`, `cuda` or `cuda:N`. The built-in ones use the CPU."""
    rollout: int | None = Field(None, ge=1, le=1_000_000)
    """Games of the whole population between updates. By default 256, or 1,024 from 32 agents."""
    smallest_batch: int = Field(64, ge=1, le=100_000)
    """The experiences that a network needs to train at an update. Fewer wait for the next one."""
    epochs: int = Field(1, ge=1, le=100)
    """Passes over a network's batch in one update."""
    minibatches: int = Field(1, ge=1, le=1000)
    """Optimiser steps in each pass."""
    listener_loss: Literal["ppo", "cross-entropy"] = "cross-entropy"
    """Whether a listener learns from success alone, or from the topic that the feedback shows."""
    learning_rate: float | None = Field(None, ge=1e-5, le=1)
    """Adam's step size. By default 0.12, or 0.32 under cross-entropy. Own modules take less."""
    speaker_learning_rate: float | None = Field(None, ge=0, le=1)
    """The step size of speakers' networks, if it is not `learning_rate`."""
    listener_learning_rate: float | None = Field(None, ge=0, le=1)
    """The step size of listeners' networks, if it is not `learning_rate`."""
    slow_share: float | None = Field(None, gt=0, le=1)
    """The share of that step for a built-in first layer and biases. By default 1 / sqrt(inputs)."""
    betas: tuple[Beta, Beta] | None = None
    """Adam's betas. By default (0.4, 0.95), or (0.65, 0.95) for your own module."""
    slowing: float = Field(0.9, ge=0, le=4)
    """Steps and bonuses are multiplied by the share of the reward missed, to this power."""
    weight_decay: float = Field(0.5, ge=0, le=100)
    """Decoupled decay of the built-in first layer's weights, as in AdamW."""
    clip: float = Field(0.2, gt=0, le=10)
    """How far the probability ratio may move from 1 before it stops being rewarded."""
    entropy_bonus: float = Field(0.15, ge=0, le=100)
    """The weight of the policy's entropy, per token, in the loss."""
    variety_bonus: float = Field(0.0, ge=0, le=100)
    """The weight of the entropy of a speaker's mean policy, which rewards using every token."""
    value_weight: float = Field(0.2, ge=0, le=100)
    """The weight of the baseline's squared error in the loss."""
    largest_gradient: float | None = Field(None, gt=0)
    """If given, each network's gradient is scaled down to at most this norm."""

    def rate(self, speaking: bool) -> float:
        """Return the step size of the speakers, or of the listeners."""
        if (given := self.given_rate(speaking)) is not None:
            return given
        rates = BUILT_IN_RATES if self.module(speaking) is None else OWN_MODULE_RATES
        return rates["speaker" if speaking else self.listener_loss]

    def given_rate(self, speaking: bool) -> float | None:
        """Return that step size, unless it is left to the default."""
        given = self.speaker_learning_rate if speaking else self.listener_learning_rate
        return self.learning_rate if given is None else given

    def module(self, speaking: bool) -> Callable[..., Any] | None:
        """Return the user's own speaker or listener, if there is one."""
        return self.speaker if speaking else self.listener

    def place_knowers(self, setup: Setup) -> Mask:
        """Say for each agent whether it is told the place when it speaks."""
        everyone = self.knows_place == "everyone"
        return np.ones(setup.agents, np.bool_) if everyone else setup.travels & setup.speaks

    def places(self, setup: Setup) -> int:
        """Return how many places speakers tell apart: none, until one of them is told."""
        return setup.places if self.place_knowers(setup).any() else 0

    @property
    def units(self) -> int:
        """The number of hidden units."""
        return self.hidden or 32

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.vocabulary**self.length > MAX_WORDS:
            most = max(n for n in range(1, self.length) if self.vocabulary**n <= MAX_WORDS)
            raise ValueError(
                f"there can be {MAX_WORDS:,} messages at most: with vocabulary = "
                f"{self.vocabulary}, keep length to {most} or less"
            )
        if self.token_cost and not self.end_token:
            raise ValueError("token_cost needs messages that can be shorter: set end_token = true")
        if self.minibatches > self.smallest_batch:
            raise ValueError(
                f"minibatches = {self.minibatches} would leave some empty: "
                f"lower it, or raise smallest_batch from {self.smallest_batch}"
            )
        if self.weight_decay * (rate := max(self.rate(True), self.rate(False))) >= 1:
            raise ValueError(
                "weight_decay would erase the weights at each step: "
                f"keep it below 1 / learning_rate = {1 / rate:g}"
            )
        if (self.optimiser or self.loss) and not (self.speaker or self.listener):
            raise ValueError(
                "optimiser and loss train your own torch modules: give a speaker or a listener too"
            )
        for side in "speaker", "listener":
            module = getattr(self, side)
            if hasattr(module, "state_dict") and not isinstance(module, type):
                raise ValueError(
                    f"each agent needs a {side} of its own, so give the class and not one module: "
                    f"{side}={type(module).__name__}, without brackets"
                )
        return self
