"""The methods of `Results` that draw. Each imports its module late, since matplotlib is slow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from sim.analysis.language.dialects import Metric, Unit, clustered, moments
from sim.analysis.pages.animation import FRAMES, Animation, animate
from sim.analysis.reading.selection import Selection

if TYPE_CHECKING:
    from sim.analysis.plots.chart import Chart


class FigureMethods:
    """Matplotlib figures, each with the data that it draws as `frame`."""

    _runs: Selection

    def plot_dialects(
        self,
        games: Sequence[int] | None = None,
        *,
        metric: Metric = "success",
        threshold: float | None = None,
    ) -> Chart:
        """One run's graph, coloured by dialect.

        Args:
            games: Show the measurements nearest to these games. By default, four across the run.
            metric, threshold: As for `dialects`.

        >>> results.plot_dialects([10_000, 50_000])
        """
        from sim.analysis.plots.society import dialect_graph

        return dialect_graph(self._runs.only("plot_dialects()"), games, metric, threshold)

    def animate(
        self,
        by: str | None = None,
        *,
        about: Mapping[str, object] | None = None,
        frames: int = FRAMES,
    ) -> Animation:
        """One run's society over time, with its edges, travellers, events and curves.

        It plays in Jupyter, and its `save` writes a GIF, an MP4 or a page.

        Args:
            by: Colour agents by "dialect", by the "word" that they use, or by a recorded measure of
                each agent. By default, dialects if the event `Intelligibility` measured them more
                than once.
            about: Follow the words for the topics with these labels. By default, those for the
                meaning that is spoken of most at the end.
            frames: How many moments are shown, evenly spaced in games.

        >>> results.animate(by="word").save("society.gif")
        """
        return animate(self._runs.only("animate()"), by, about, frames)

    def plot_intelligibility(
        self, by: Unit = "agent", *, game: int | None = None, metric: Metric = "success"
    ) -> Chart:
        """One run's matrix of speakers by listeners.

        Args:
            by: "agent" or "community".
            game: Show the measurement nearest to this game. By default, the last.
            metric: "success" or "coherence".

        >>> results.plot_intelligibility(by="community")
        """
        from sim.analysis.plots.society import matrix

        return matrix(
            clustered(moments(self._runs.only("plot_intelligibility()")), metric), by, game, metric
        )
