"""The shape of the networks and how they are trained."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator


class NeuralSettings(BaseModel, frozen=True, defer_build=True):
    """The fields of `Neural`, apart from its steps so that the torch modules can name them."""

    vocabulary: int = Field(5, ge=2, le=10_000)
    """The number of tokens that a speaker chooses from."""
    advising: bool = False
    """Whether both players of a successful game pass it on to their fellows."""
    community: Literal["heads", "added"] = "heads"
    """How a speaker knows the place: an output head each, or a vector added to its hidden layer."""
    hidden: int = Field(16, ge=1, le=4096)
    """Hidden units in each network."""
    rollout: int = Field(1024, ge=1, le=1_000_000)
    """Games, over the whole population, between updates."""
    smallest_batch: int = Field(64, ge=1, le=100_000)
    """The experiences that a network needs to train at an update. Fewer wait for the next one."""
    epochs: int = Field(2, ge=1, le=100)
    """Passes over a network's batch in one update."""
    minibatches: int = Field(1, ge=1, le=1000)
    """Optimiser steps in each pass."""
    learning_rate: float = Field(0.01, ge=1e-5, le=1)
    """Adam's step size at the start."""
    annealing: int = Field(400, ge=0)
    """A network's own steps until its step size and bonuses are halved. 0 keeps them constant."""
    weight_decay: float = Field(0.2, ge=0, le=100)
    """Decoupled decay of the first layer's weights, as in AdamW."""
    clip: float = Field(0.2, gt=0, le=10)
    """How far the probability ratio may move from 1 before it stops being rewarded."""
    entropy_bonus: float = Field(0.01, ge=0, le=100)
    """The weight of the policy's entropy in the loss, at the start."""
    variety_bonus: float = Field(0.6, ge=0, le=100)
    """The weight of the entropy of a speaker's mean policy, which rewards using every token."""
    value_weight: float = Field(0.5, ge=0, le=100)
    """The weight of the baseline's squared error in the loss."""
    largest_gradient: float | None = Field(None, gt=0)
    """If given, each network's gradient is scaled down to at most this norm."""
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where torch computes: `cpu`, `cuda` or `cuda:N`."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.minibatches > self.smallest_batch:
            raise ValueError(
                f"minibatches = {self.minibatches} would leave some empty: "
                f"lower it, or raise smallest_batch from {self.smallest_batch}"
            )
        if self.weight_decay * self.learning_rate >= 1:
            raise ValueError(
                "weight_decay would erase the weights at each step: "
                f"keep it below 1 / learning_rate = {1 / self.learning_rate:g}"
            )
        return self
