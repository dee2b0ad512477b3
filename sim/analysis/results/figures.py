"""The methods of `Results` that draw. Each imports its module late, since matplotlib is slow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from sim.analysis.comparing.intervals import Names, listed
from sim.analysis.comparing.timing import runs_with
from sim.analysis.language import compositionality, languages
from sim.analysis.language.dialects import Metric, Unit, clustered, moments
from sim.analysis.pages.animation import FRAMES, Animation, animate
from sim.analysis.reading.run_folder import Count, RunFolder
from sim.analysis.reading.selection import Selection
from sim.metrics.curves import By

if TYPE_CHECKING:
    from sim.analysis.plots.chart import Chart


class FigureMethods:
    """Matplotlib figures, each with the data that it draws as `frame`."""

    _runs: Selection

    def plot(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        metrics: Names | None = None,
        x: str | None = None,
        align: str | bool = False,
        every: Count = None,
        log: bool | None = None,
    ) -> Chart:
        """The dynamics, with events marked and 95% bands across seeds.

        Args:
            window, by, every: As for `curves`.
            metrics: The columns of `curves()` to draw. By default, those that tell something.
            x: "game" or "time". By default games, unless an event slows some conditions' games.
            align: Count `x` from each run's own firing of this event, as in `mean_curves`.
            log: Whether `x` is logarithmic. By default it is where the runs' lengths differ much.

        >>> results.plot(metrics="success", x="time").savefig("success.pdf")
        """
        from sim.analysis.plots.dynamics import plot_runs

        return plot_runs(self._runs, window, by, listed(metrics or ()), x, every, log, align)

    def plot_means(
        self, metric: str, x: str | None = None, *, frame: pl.DataFrame | None = None
    ) -> Chart:
        """One number of each run as a dot, with each condition's mean and its 95% interval.

        Args:
            metric: The column to draw, or "consensus" for the share of runs that reached it.
            x: The column to draw it against. By default the conditions, or for a design each
                setting in a panel of its own.
            frame: A frame with a row per run, in place of `table()`.

        >>> results.plot_means("test.success", x="channel.loss")
        """
        from sim.analysis.plots.comparison import plot_means

        return plot_means(self._runs, metric, x, frame)

    def plot_phases(
        self,
        metric: str,
        x: str | None = None,
        y: str | None = None,
        *,
        frame: pl.DataFrame | None = None,
    ) -> Chart:
        """A phase diagram: each condition's mean as a colour, over two settings.

        Args:
            metric, frame: As for `plot_means`.
            x, y: The settings along the axes. By default, the first two that are numbers. Other
                settings of a grid get a panel for each value.

        >>> results.plot_phases("consensus", x="learner.beta", y="topology.agents")
        """
        from sim.analysis.plots.phases import plot_phases

        return plot_phases(runs_with(self._runs, metric, frame), self._runs.keys, metric, x, y)

    def plot_convergence(
        self,
        x: str = "agents",
        y: str | None = None,
        *,
        threshold: float | None = None,
        metric: str = "success",
        window: Count = None,
        by: Names | None = None,
        per_agent: bool = False,
    ) -> Chart:
        """Games to converge: to consensus if the learner has one, and else to 90% success.

        Args:
            x: The column of `table()` to draw against.
            y: Another column of `table()` to draw.
            threshold, metric, window: Draw the games to this threshold, as `time_to` finds them.
            by: The columns that get a line each. By default, the other varied settings.
            per_agent: Divide by the number of agents.

        >>> results.plot_convergence(x="agents", by="topology")
        """
        from sim.analysis.plots.comparison import plot_convergence

        lines = None if by is None else listed(by)
        return plot_convergence(self._runs, x, y, threshold, metric, window, lines, per_agent)

    def plot_competition(
        self, words: Names | None = None, *, about: Mapping[str, object] | None = None
    ) -> Chart:
        """One run's rival words over time.

        Args:
            words: The forms to follow. By default, the winners and those that rose and fell.
            about: Count only the games whose topic has these labels.

        >>> results.plot_competition(about={"shape": "sphere"})
        """
        from sim.analysis.plots.words import competition

        return competition(self._runs.only("plot_competition()"), listed(words or ()), about)

    def plot_concepts(self, words: Names | None = None, *, agent: object = None) -> Chart:
        """One agent's concepts, as a card for each word.

        Args:
            words: The forms to show. By default, the six that the agent says most.
            agent: The agent's label. By default, the first who has a concept.

        >>> results.plot_concepts(agent="3").savefig("concepts.png")
        """
        from sim.analysis.plots.words import cards

        return cards(self._runs.only("plot_concepts()"), listed(words or ()), agent)

    def plot_drift(self, word: str | int, *, sensors: Names | None = None) -> Chart:
        """How a word's concept moves in each community, over each `Record(knowledge=True)`.

        Args:
            word: The word's form, or its number.
            sensors: The sensors to show. By default, the four that weigh most.

        >>> results.plot_drift(results.words().sort("uses")["form"][-1])
        """
        from sim.analysis.plots.drift import plot_drift

        return plot_drift(self._runs.only("plot_drift()"), word, listed(sensors or ()))

    def plot_cutouts(
        self, words: Names | None = None, *, agent: object = None, evaluation: str | None = None
    ) -> Chart:
        """The objects that words were used for, cut out of the pictures of a `Clevr` world.

        Args:
            words: The forms to show. By default, the twelve that were said most.
            agent: Count only what the agent with this label said.
            evaluation: Count the games of this evaluation, such as "test", and not of training.

        >>> results.plot_cutouts(evaluation="test").savefig("objects.png")
        """
        from sim.analysis.plots.cutouts import cutouts

        return cutouts(self._runs.only("plot_cutouts()"), listed(words or ()), agent, evaluation)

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

    def plot_languages(self, evaluation: str = "test") -> Chart:
        """One run's languages, as heat maps of classes by words.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.plot_languages().savefig("languages.png")
        """
        from sim.analysis.plots.languages import plot_languages

        return plot_languages(languages.languages(self._runs.only("plot_languages()"), evaluation))

    def plot_divergence(self, evaluation: str = "test") -> Chart:
        """One run's matrix of divergences between languages.

        Args:
            evaluation: The name of the evaluation whose games are counted.

        >>> results.plot_divergence().savefig("divergence.png")
        """
        from sim.analysis.plots.languages import plot_divergence

        run = self._runs.only("plot_divergence()")
        return plot_divergence(languages.divergence_matrix(run, evaluation))

    def plot_class_success(self, name: str | None = None, window: Count = None) -> Chart:
        """Each agent's success with one class of topic, during training.

        Args:
            name: The class. By default, the first.
            window: As for `class_curves`.

        >>> results.plot_class_success("cat")
        """
        from sim.analysis.plots.languages import plot_class_success

        curves = self._runs.gather(lambda run: languages.class_curves(run, window))
        return plot_class_success(curves, name)

    def plot_compositionality(
        self, labels: Names | None = None, *, evaluation: str | None = None, window: Count = None
    ) -> Chart:
        """The three measures of compositionality over time, by speaker or by condition.

        Args:
            labels, evaluation, window: As for `compositionality`. Without the last two, training
                is cut into ten spans.

        >>> results.plot_compositionality().savefig("compositionality.png")
        """
        from sim.analysis.plots.compositionality import plot_compositionality

        def measure(run: RunFolder) -> pl.DataFrame:
            tenth = None if evaluation else max(-(-run.summary()["games"] // 10), 1)
            return compositionality.compositionality(run, labels, evaluation, window or tenth)

        return plot_compositionality(self._runs.gather(measure))
