"""Rules that hold once a metric has stayed within bounds: for triggers, and to end a run."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import InputError, suggest
from sim.settings.base import Settings
from sim.settings.counts import Games
from sim.settings.who import EVERYONE, Who

METRICS = ("success", "coherence", "inventory", "lost")


class When(Settings):
    """The moment at which a metric, measured over each of the scenario's windows, has held.

    An event takes it as `when`, and a process waits for it with `sim.when`. For example:

        When(metric="success", above=0.9, window=1000)
    """

    metric: str = "success"
    """`success`, `coherence`, `inventory`, `lost`, or one of the learner's gauges or measures."""
    above: float | None = None
    """The metric must be at least this."""
    below: float | None = None
    """The metric must be at most this."""
    window: Games = 10_000
    """For how many games on end."""
    who: Who = Field(EVERYONE, exclude_if=lambda who: who == EVERYONE)
    """Watch only the games that these agents play. A number of them is drawn when it begins."""

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Checkpoints know a rule by its text, which names `who` only if that narrows it."""
        return [pair for pair in super().__repr_args__() if pair != ("who", EVERYONE)]

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if self.above is None and self.below is None:
            raise InputError("give a threshold: `above`, `below` or both.")
        if self.metric in ("success", "coherence", "lost") and not all(
            0 <= limit <= 1 for limit in (self.above or 0, self.below or 0)
        ):
            raise InputError(f"{self.metric} is a fraction: give a threshold from 0 to 1.")
        if self.above is not None and self.below is not None and self.above > self.below:
            raise InputError("the rule can never hold: `above` must not exceed `below`.")
        return self

    def require_metric(
        self, of_all: Sequence[str], setting: str, of_each: Sequence[str] = ()
    ) -> None:
        """Refuse a metric that is none of the learner's, for the population or for each agent."""
        if self.metric not in (known := [*METRICS, *of_all, *of_each]):
            hint = suggest(self.metric, known)
            raise InputError(f"{setting}.metric: there is no {self.metric!r}. {hint}")
        if self.metric in of_all and self.who != EVERYONE:
            raise InputError(f"{setting}: {self.metric} is of the whole population: drop `who`.")

    def holds(self, value: float | None) -> bool:
        """Whether one measurement is within the bounds."""
        if value is None:
            return False
        return (self.above is None or value >= self.above) and (
            self.below is None or value <= self.below
        )


class Stop(When):
    """End the run when a metric, measured over each of the scenario's windows, has held.

    For example:

        Stop(metric="success", above=0.95, window=10_000)
    """
