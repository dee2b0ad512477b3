"""What agents are born with: their sensors, and in groups their own way of learning."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from learning import LEARNERS, Learner
from learning.mixed import KIND, mix
from sim.errors import InputError
from sim.settings.base import Settings, one_of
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


class LearnerGroup(Settings):
    """Agents with other settings or another learner. Who replaces a member becomes a member.

    For example:

        LearnerGroup(who=Who(fraction=0.2), settings={"adopt": False})
        LearnerGroup(who=Who(fraction=0.2), learner=Voter(), name="voters")
    """

    who: Who = Who()
    """The members, chosen at the start. Where groups overlap, the later one holds."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The learner's settings in which they differ."""
    learner: Annotated[Learner | None, one_of(LEARNERS)] = Field(
        None, exclude_if=lambda learner: learner is None
    )
    """Their own learner, of any kind. It takes no setting from the scenario's."""
    name: str | None = Field(None, min_length=1, exclude_if=lambda name: name is None)
    """Their `group` in `agents()`. By default, the group's position from "0"."""

    @model_validator(mode="after")
    def _differs(self) -> Self:
        if not (self.settings or self.learner is not None or self.name):
            raise InputError("give the group `settings`, a `learner` or a `name`.")
        return self


def combined(
    learner: Learner, groups: Sequence[LearnerGroup]
) -> tuple[Learner, list[dict[str, Any]]]:
    """The learner of the whole population, and the settings in which each group differs from it."""
    kinds, whole, settings = {type(learner): learner}, learner, []
    for index, group in enumerate(groups):
        try:
            first, changes = learner, group.settings
            if group.learner is not None:
                own = group.learner.with_settings(changes)
                first = kinds.setdefault(type(own), own)
                changes = {name: value for name, value in own if value != getattr(first, name)}
                whole = mix([*kinds.values()])
            first.variant(changes)
        except ValueError as error:
            raise InputError(f"learner_groups.{index}: {error}") from error
        kind = [*kinds].index(type(first))
        settings.append(changes | {KIND: kind} if kind else changes)
    return whole, settings
