"""Rules that hold once a metric has stayed within bounds: for triggers, and to end a run."""

from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from sim.errors import InputError, suggest
from sim.settings.base import Settings
from sim.settings.counts import Games

METRICS = ("success", "coherence", "inventory", "lost")


class When(Settings):
    """The moment at which a metric, measured over each of the scenario's windows, has held.

    An event takes it as `when`, and a process waits for it with `sim.when`. For example:

        When(metric="success", above=0.9, window=1000)
    """

    metric: str = "success"
    """`success`, `coherence`, `inventory`, `lost`, or a learner's gauge like `distinct_words`."""
    above: float | None = None
    """The metric must be at least this."""
    below: float | None = None
    """The metric must be at most this."""
    window: Games = 10_000
    """For how many games on end."""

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

    def require_metric(self, gauges: Sequence[str], setting: str) -> None:
        """Refuse a metric that a learner with these gauges does not have."""
        if self.metric not in (known := [*METRICS, *gauges]):
            hint = suggest(self.metric, known)
            raise InputError(f"{setting}.metric: there is no {self.metric!r}. {hint}")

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
