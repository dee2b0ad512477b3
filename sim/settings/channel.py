"""How long messages take, and how many never arrive."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sim.settings.base import Settings

Distribution = Literal["fixed", "exponential", "uniform", "lognormal"]
MAX_LATENCY = 1e9


class Channel(Settings):
    """What carries every message. Each message is delayed and lost independently.

    An edge with a `latency` or `loss` attribute of its own has that instead.

    For example:

        Channel(latency=0.5, distribution="exponential", loss=0.05)
    """

    latency: float = Field(0.0, ge=0, le=MAX_LATENCY)
    """The mean delay of a message. An agent speaks about once in a unit of time."""
    loss: float = Field(0.0, ge=0, le=1)
    """The probability that a message is lost."""
    distribution: Distribution = "fixed"
    """How delays vary about their mean. Uniform delays lie between 0 and twice the mean."""
    sigma: float = Field(1.0, gt=0, le=5)
    """For lognormal delays: the standard deviation of their logarithm."""
    latency_across: float | None = Field(None, ge=0, le=MAX_LATENCY)
    """The mean delay between agents of different communities, where it is not `latency`."""
    loss_across: float | None = Field(None, ge=0, le=1)
    """The probability of loss between them, where it is not `loss`."""

    @property
    def differs_across(self) -> bool:
        return self.latency_across is not None or self.loss_across is not None

    @property
    def perfect(self) -> bool:
        return not (self.latency or self.loss or self.latency_across or self.loss_across)

    def delays(
        self,
        draws: NDArray[np.float64],
        latency: NDArray[np.float64] | None = None,
        loss: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]:
        """Turn pairs of uniform numbers, on the last axis, into delays. Lost is infinite.

        `latency` and `loss` replace the channel's own, for messages that have others.
        """
        fate, draw = draws[..., 0], draws[..., 1]
        match self.distribution:
            case "fixed":
                factor = np.ones_like(draw)
            case "exponential":
                factor = -np.log1p(-draw)
            case "uniform":
                factor = 2 * draw
            case "lognormal":
                from scipy.special import ndtri

                factor = np.exp(self.sigma * ndtri(draw) - self.sigma**2 / 2)
        delays: NDArray[np.float64] = factor * (self.latency if latency is None else latency)
        delays[fate < (self.loss if loss is None else loss)] = np.inf
        return delays
