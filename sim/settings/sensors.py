"""Which sensors agents are born with, and how good they are."""

from typing import Self

from pydantic import Field, model_validator

from sim.errors import InputError
from sim.settings.base import Settings
from sim.settings.who import Who

MAX_ERROR = 1000.0


class SensorGroup(Settings):
    """Agents that have exactly these sensors.

    For example:

        SensorGroup(who=Who(community="0"), names=["area", "width"])
    """

    who: Who = Who()
    """The members. Where groups overlap, the later one holds."""
    names: tuple[str, ...] = Field(min_length=1)
    """Their sensors."""


class Sensors(Settings):
    """How agents perceive. Noise and shift are not clipped, and leave categories alone.

    For example:

        Sensors(noise=0.01, count=10, shared=False)
    """

    noise: float = Field(0.0, ge=0, le=MAX_ERROR)
    """The standard deviation of the error in each reading, in units of the sensor's range."""
    shift: float = Field(0.0, ge=0, le=MAX_ERROR)
    """The standard deviation of the fixed offset of each agent's each sensor, in those units."""
    count: int | None = Field(None, ge=1)
    """How many sensors an agent has, drawn at random. By default it has them all."""
    shared: bool = True
    """With `count`: whether all agents have the same subset (HOM), or one each (HET)."""
    groups: tuple[SensorGroup, ...] = ()
    """Agents whose sensors are named instead."""

    @model_validator(mode="after")
    def _subsets_have_a_size(self) -> Self:
        if not self.shared and self.count is None:
            raise InputError("`shared = false` needs `count`, the number of sensors per agent.")
        return self
