"""Agents who learn with other settings than the rest."""

from typing import Any

from pydantic import Field

from sim.settings.base import Settings
from sim.settings.who import Who


class LearnerGroup(Settings):
    """Agents whose learner has other settings. Who replaces a member becomes a member.

    For example:

        LearnerGroup(who=Who(fraction=0.2), settings={"adopt": False})
    """

    who: Who = Who()
    """The members, chosen at the start. Where groups overlap, the later one holds."""
    settings: dict[str, Any] = Field(min_length=1)
    """The learner's settings in which they differ."""
