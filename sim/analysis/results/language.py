"""The methods of `Results` that describe words, dialects and languages."""

from typing import Literal

import polars as pl

from sim.analysis.language import (
    dialects,
)
from sim.analysis.language.dialects import Metric, Unit
from sim.analysis.reading.selection import Selection
from sim.errors import InputError


class LanguageMethods:
    """What agents know, what their words are used for, and who understands whom."""

    _runs: Selection

    def intelligibility(self, by: Unit = "agent") -> pl.DataFrame:
        """How well each speaker is understood by each listener, at each `Intelligibility` event.

        Args:
            by: "agent", or "community" to pool the pairs of each two communities.

        >>> results.intelligibility(by="community")
        """
        return dialects.over_moments(self._runs, lambda at: dialects.intelligibility(at, by))

    def intelligibility_by_distance(
        self, by: Literal["graph", "space"] = "graph", *, width: float | None = None
    ) -> pl.DataFrame:
        """Intelligibility by how far apart two agents were, in the graph or in space.

        Args:
            by: "graph" counts the fewest edges, and gives null where no path joins the two.
                "space" goes by their positions, and gives null where one has none.
            width: In space, a row pools the pairs up to its `distance` and less than this much
                nearer. By default, a round width that gives up to about 10 rows.

        >>> results.intelligibility_by_distance().select("game", "distance", "success")
        """
        if by == "space":
            band = dialects.band_width(self._runs.usable().runs) if width is None else width
            return dialects.over_moments(self._runs, lambda at: dialects.by_space(at, band))
        if by != "graph":
            raise InputError(f"by is {by!r}: choose 'graph' or 'space'.")
        if width is not None:
            raise InputError("`width` is a distance in space: give by='space' too.")
        return dialects.over_moments(self._runs, dialects.by_distance)

    def dialects(self, metric: Metric = "success", threshold: float | None = None) -> pl.DataFrame:
        """Each sampled agent's dialect, at each `Intelligibility` event.

        A population is divided only where its games support that beyond noise.

        Args:
            metric: "success" groups those who understand each other, and "coherence" those who
                say the same words.
            threshold: Groups that reach this rate between them are one dialect. By default it is
                halfway from chance to 1. If you give one, each dialect must also reach it.

        >>> results.dialects().group_by("game", "dialect").len()
        """
        return dialects.gathered(
            self._runs, lambda made: dialects.dialects(dialects.clustered(made, metric, threshold))
        )

    def dialect_agreement(
        self, metric: Metric = "success", threshold: float | None = None
    ) -> pl.DataFrame:
        """The number of dialects, and how well they match the graph's communities.

        Args:
            metric, threshold: As for `dialects`.

        >>> results.dialect_agreement().select("game", "dialects", "adjusted_rand")
        """
        return dialects.gathered(
            self._runs,
            lambda made: dialects.agreement(dialects.clustered(made, metric, threshold), metric),
        )
