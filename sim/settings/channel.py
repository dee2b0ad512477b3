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

    @property
    def perfect(self) -> bool:
        return self.latency == 0 and self.loss == 0

    def delays(self, draws: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn pairs of uniform numbers, on the last axis, into delays. Lost is infinite."""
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
        return np.where(fate < self.loss, np.inf, self.latency * factor)
