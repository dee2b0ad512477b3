"""The methods of `Results` that compare runs."""

import polars as pl

from sim.analysis.comparing import comparisons, timing
from sim.analysis.comparing.comparisons import Control
from sim.analysis.comparing.firings import origins
from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.comparing.mean_curves import mean_curves
from sim.analysis.comparing.recovery import recovery
from sim.analysis.comparing.sensitivity import sensitivity
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection
from sim.errors import InputError
from sim.metrics.curves import By


class StatisticsMethods:
    """Means across seeds, differences from a control, and times to converge and to recover."""

    _runs: Selection

    def mean_curves(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        x: str = "game",
        align: str | bool = False,
        every: Count = None,
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Curves averaged across seeds. A run that has `ended` is held at its last value.

        Args:
            window, by, every: As for `curves`.
            x: Whether runs are aligned on "game" or on "time".
            align: Count `x` from each run's first firing of the event of this name or kind, and
                in a control from its pair's. True takes the event that the controls lack. Runs in
                which it never fired are left out.
            confidence: The level of the interval from `low` to `high`.

        >>> results.mean_curves(x="time").filter(metric="success")
        """
        aligned = origins(self._runs, align) if align else None
        return mean_curves(self._runs, window, by, x, every, confidence, aligned=aligned)

    def means(
        self,
        metrics: Names | None = None,
        *,
        frame: pl.DataFrame | None = None,
        by: Names = (),
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Each condition's mean across seeds, with its interval.

        If any run never reached a time such as `consensus_game`, the mean is null, and `at_least`
        and the Kaplan-Meier `median` stand beside it.

        Args:
            metrics: The columns to average. By default, all numbers. "consensus" gives the share
                of runs that reached it.
            frame: A frame with a row per run, in place of `table()`.
            by: The columns that tell one run's rows apart, if it has several.
            confidence: The level of the interval from `low` to `high`.

        >>> results.means(["test.success", "test.coherence"])
        """
        return comparisons.across_seeds(self._runs, frame, metrics, listed(by), confidence)

    def differences(
        self,
        metrics: Names,
        control: Control = "control",
        *,
        frame: pl.DataFrame | None = None,
        by: Names = (),
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Each condition minus the control, paired by seed and by the other varied settings.

        The `train` scores of two runs that start from one society cover the same stretch of time.

        Args:
            metrics: The columns to compare.
            control: A condition's name, a varied text such as "ring", or settings and their
                values, such as `{"channel.loss": 0}`.
            frame, by, confidence: As for `means`.

        >>> results.differences("test.success", control="control")
        """
        return comparisons.differences(
            self._runs, frame, listed(metrics), control, listed(by), confidence
        )

    def sensitivity(
        self, metric: str, *, frame: pl.DataFrame | None = None, confidence: float = 0.95
    ) -> pl.DataFrame:
        """Sobol's indices of each varied setting, from a full grid or from `sample_settings`.

        `first_order` is the share of the variance between the conditions' true means that a
        setting explains alone, and `total` adds its interactions. Both are null if no setting has
        an effect that the seeds can show.

        Args:
            metric: The column to explain, or "consensus" for whether a run reached it.
            frame, confidence: As for `means`.

        >>> results.sensitivity("consensus_game")
        """
        runs = timing.runs_with(self._runs, metric, frame)
        if frame is None and (lacking := self._runs.table().height - runs.height):
            raise InputError(
                f"{lacking:,} of the runs failed or are unfinished, which would bias the indices. "
                "Finish the sweep, or use where() to choose settings and seeds that all finished."
            )
        return sensitivity(runs, self._runs.keys, metric, confidence)

    def time_to(
        self,
        threshold: float,
        metric: str = "success",
        *,
        below: bool = False,
        window: Count = None,
        every: Count = None,
        hold: int | str = 0,
    ) -> pl.DataFrame:
        """When each run first reached a threshold, if ever.

        For a rate, this is when the chance of each game passed it, with no lag and no lucky streak.

        Args:
            threshold: The value to reach. For a rate, a fraction.
            metric: A column of `curves()`.
            below: Look for a fall to the threshold, and not a rise.
            window: Take the first point at which the mean over so many games is past it instead.
            every: As for `curves`.
            hold: How many games the metric must then stay past the threshold.

        >>> results.means("game", frame=results.time_to(0.9))
        """
        return self._runs.gather_curves(
            lambda run: timing.time_to(run, threshold, metric, below, window, every, hold)
        )

    def recovery(
        self,
        control: Control = "control",
        metric: str = "success",
        *,
        by: By | None = None,
        event: str | None = None,
        tolerance: float = 0.01,
        window: Count = None,
        every: Count = None,
        until: Count = None,
    ) -> pl.DataFrame:
        """How far each run strayed from its control after an event, and when it was back, if ever.

        Only a gap that chance cannot explain is a dip. A recovery must last to the end of what is
        compared, and for enough games to tell the tolerance from noise.

        Args:
            control: As for `differences`.
            metric: A column of `curves()`.
            by: As for `curves`, for a row of each group. "hit" gives those whom the event hit and
                the rest, each against the same agents in the control.
            event: The event's name. By default, the first that the control did not have.
            tolerance: The largest gap to the control that counts as recovered.
            window, every: The curves that are compared, as for `curves`.
            until: The last game that is compared. By default, that of the next event which only
                one of the two runs has, or else the last.

        >>> results.recovery(control="control", tolerance=0.02)
        """
        return recovery(self._runs, control, metric, by, event, tolerance, window, every, until)
