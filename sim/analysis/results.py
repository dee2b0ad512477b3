"""The one way in to a run's or a sweep's results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sim.analysis import concepts, dialects, intervals, languages, meanings, timing, words
from sim.analysis.dialects import Metric, Unit
from sim.analysis.intervals import Control, Names, listed
from sim.analysis.page import Section
from sim.analysis.run_folder import RunFolder
from sim.analysis.selection import Selection
from sim.analysis.timing import Count
from sim.metrics.curves import By

if TYPE_CHECKING:
    from sim.analysis.plots.chart import Chart

Condition = pl.Expr | Mapping[str, object]


class Results:
    """Frames and figures of a run folder or a sweep folder, read when they are asked for.

    A sweep's frames begin with `condition`, the varied settings and `seed`, and hold its finished
    runs. Numbers of games, such as `window` and `every`, may be given as "100 per agent".
    """

    def __init__(self, folder: str | Path | Selection) -> None:
        self._runs = folder if isinstance(folder, Selection) else Selection.open(Path(folder))
        self.folder = self._runs.folder
        self.is_sweep = self._runs.names is not None
        self.keys = self._runs.keys

    def __repr__(self) -> str:
        runs = f", {len(self._runs.runs)} runs" if self.is_sweep else ""
        return f"Results({str(self.folder)!r}{runs})"

    @property
    def summary(self) -> dict[str, Any]:
        """One run's `summary.json`."""
        return self._runs.only("summary").summary()

    @property
    def scenario(self) -> dict[str, Any]:
        """One run's settings."""
        return dict(self._runs.only("scenario").record["scenario"])

    def table(self) -> pl.DataFrame:
        """One row per run, finished or not: its status, its summary and its graph's statistics."""
        return self._runs.table()

    def where(self, *conditions: Condition, **values: object) -> Results:
        """Narrow to the runs whose row of `table()` has these values, or meets these conditions."""
        return Results(self._runs.where([*conditions, values]))

    def one(self, *conditions: Condition, **values: object) -> Results:
        """The results of the only run that `where` leaves."""
        return Results(self._runs.where([*conditions, values]).only("one()").folder)

    def runs(self) -> list[Results]:
        """The results of each finished run."""
        return [Results(Selection(run.folder, [run])) for run in self._runs.usable().runs]

    def games(self, labels: bool = False) -> pl.LazyFrame:
        """The log. With `labels`, agents appear under their labels and words have a `form`."""
        return self._runs.games(labels)

    def agents(self) -> pl.DataFrame:
        """Each agent's id, label, community and role, and when it joined and left."""
        return self._runs.gather(RunFolder.agents)

    def events(self) -> pl.DataFrame:
        """Each event that fired: when, what and to whom."""
        return self._runs.gather(RunFolder.events)

    def unsensed(self) -> pl.DataFrame:
        """The sensors that each agent cannot read at the end, and whether they failed."""
        return self._runs.gather(RunFolder.unsensed)

    def evaluations(self) -> pl.DataFrame:
        """The scores of the test and of each named evaluation."""
        return self._runs.gather(lambda run: run.evaluations().drop("table"))

    def evaluation_games(self, name: str = "test") -> pl.DataFrame:
        """The games of the last evaluation of this name."""
        return self._runs.gather(
            lambda run: run.labelled(run.spelled(run.evaluation_games(name)), "speaker", "listener")
        )

    def curves(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        every: Count = None,
        inventory_window: int | None = None,
    ) -> pl.DataFrame:
        """The metrics over the last `window` games, after each `game` games."""
        return self._runs.gather(lambda run: run.curves(window, by, every, inventory_window))

    def mean_curves(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        x: str = "game",
        every: Count = None,
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Curves averaged across seeds. A run that has `ended` is held at its last value."""
        curves = self.curves(window, by, every=every)
        return intervals.mean_curves(curves, self.keys, [by] if by else [], x, confidence)

    def means(
        self,
        metrics: Names | None = None,
        *,
        frame: pl.DataFrame | None = None,
        by: Names = (),
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Each condition's mean and interval, of columns of `table()` or of another `frame`."""
        return intervals.across_seeds(self._runs, frame, metrics, listed(by), confidence)

    def differences(
        self,
        metrics: Names,
        control: Control = "control",
        *,
        frame: pl.DataFrame | None = None,
        by: Names = (),
        confidence: float = 0.95,
    ) -> pl.DataFrame:
        """Each condition minus the control, paired by seed and by the other varied settings."""
        runs = self._runs.usable().table() if frame is None else frame
        return intervals.differences(
            runs, listed(metrics), control, self.keys, listed(by), confidence
        )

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
        """When each run first reached the threshold and stayed for `hold` games, if ever."""
        return self._runs.gather(
            lambda run: timing.time_to(run, threshold, metric, below, window, every, hold)
        )

    def recovery(
        self,
        control: Control = "control",
        metric: str = "success",
        *,
        event: str | None = None,
        tolerance: float = 0.01,
        window: Count = None,
        every: Count = None,
    ) -> pl.DataFrame:
        """How far each run fell below its control after an event, and when it was back, if ever."""
        return timing.recovery(self._runs, control, metric, event, tolerance, window, every)

    def lexicons(self) -> pl.DataFrame:
        """The words that each agent knows at the end."""
        return self._runs.gather(concepts.lexicons)

    def concepts(self) -> pl.DataFrame:
        """What each agent's words mean at the end, sensor by sensor, in the data's own units."""
        return self._runs.gather(concepts.concepts)

    def words(self) -> pl.DataFrame:
        """Each word's life: who coined it and when, how far it spread, and when it died."""
        return self._runs.gather(words.lives)

    def word_shares(self, about: Mapping[str, object] | None = None) -> pl.DataFrame:
        """Each word's share of speech over time, or of speech `about` topics with these labels."""
        return self._runs.gather(lambda run: words.shares(run, about))

    def word_origins(self, window: Count = None, *, every: Count = None) -> pl.DataFrame:
        """Whose words each community says: in the last `window` games, or each `every` games."""
        return self._runs.gather(lambda run: words.origins(run, window, every))

    def uses(
        self, labels: Names, *, agent: object = None, evaluation: str | None = None
    ) -> pl.DataFrame:
        """How each word's topics divide over these labels, in training or in an evaluation."""
        return self._runs.gather(lambda run: meanings.uses(run, listed(labels), agent, evaluation))

    def meanings(self, *, agent: object = None, evaluation: str | None = None) -> pl.DataFrame:
        """The labels that best describe each word's topics, as in "73% small spheres"."""
        return self._runs.gather(lambda run: meanings.meanings(run, agent, evaluation))

    def intelligibility(self, by: Unit = "agent") -> pl.DataFrame:
        """How well each speaker is understood by each listener, whether or not they ever met."""
        return self._runs.gather(
            lambda run: dialects.over_moments(run, lambda at: dialects.intelligibility(at, by))
        )

    def intelligibility_by_distance(self) -> pl.DataFrame:
        """Intelligibility by the fewest edges between two agents; null where no path joins them."""
        return self._runs.gather(lambda run: dialects.over_moments(run, dialects.by_distance))

    def dialects(self, metric: Metric = "success", threshold: float | None = None) -> pl.DataFrame:
        """Each sampled agent's dialect. The default threshold is halfway from chance to 1."""
        return self._runs.gather(lambda run: dialects.dialects(run, metric, threshold))

    def dialect_agreement(
        self, metric: Metric = "success", threshold: float | None = None
    ) -> pl.DataFrame:
        """The number of dialects, and how well they match the graph's communities."""
        return self._runs.gather(lambda run: dialects.agreement(run, metric, threshold))

    def languages(self, evaluation: str = "test") -> pl.DataFrame:
        """How often each speaker says each word of each class."""
        return self._runs.gather(lambda run: languages.languages(run, evaluation))

    def divergences(self, evaluation: str = "test") -> pl.DataFrame:
        """The divergences within and between communities, of locals and of travellers."""
        return self._runs.gather(lambda run: languages.divergence_metrics(run, evaluation))

    def divergence_matrix(self, evaluation: str = "test") -> pl.DataFrame:
        """The divergence between every two languages."""
        return self._runs.gather(lambda run: languages.divergence_matrix(run, evaluation))

    def traveller_closeness(self, evaluation: str = "test") -> pl.DataFrame:
        """How far a traveller's speech in each community is from each community's language."""
        return self._runs.gather(lambda run: languages.traveller_closeness(run, evaluation))

    def class_success(self, evaluation: str = "test") -> pl.DataFrame:
        """Each agent's success with each class of topic."""
        return self._runs.gather(lambda run: languages.class_success(run, evaluation))

    def class_curves(self, window: Count = None) -> pl.DataFrame:
        """Each agent's success with each class of topic, during training."""
        return self._runs.gather(lambda run: languages.class_curves(run, window))

    # Figures. Their modules import matplotlib, which takes a second.

    def plot(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        metrics: Names | None = None,
        x: str = "game",
        every: Count = None,
        log: bool | None = None,
    ) -> Chart:
        """The dynamics, with events marked and 95% bands across seeds."""
        from sim.analysis.plots.dynamics import dynamics

        curves = self.mean_curves(window, by, x=x, every=every)
        lines = [*self.keys, *([by] if by else [])]
        events = timing.typical_events(self._runs)
        return dynamics(curves, events, lines, listed(metrics or ()), x, log)

    def plot_means(
        self, metric: str, x: str | None = None, *, frame: pl.DataFrame | None = None
    ) -> Chart:
        """A column of `table()` or of `frame`, for each condition or against the column `x`."""
        from sim.analysis.plots.comparison import against

        return against(
            self._runs.usable().table() if frame is None else frame, self.keys, x, metric
        )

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
        """Games to converge, against any column of `table()`, with a line for each of `by`.

        That is games to consensus if the learner has one, and else to a `threshold` of 0.9.
        """
        from sim.analysis.plots.comparison import against

        runs, y, label = timing.convergence(self._runs, y, threshold, metric, window, per_agent)
        lines = None if by is None else listed(by)
        return against(runs, self.keys, x, y, lines, label, convergence=True)

    def plot_competition(
        self, words: Names | None = None, *, about: Mapping[str, object] | None = None
    ) -> Chart:
        """One run's rival words over time: these forms, or else the winners and the fallen."""
        from sim.analysis.plots.words import competition

        run = self._runs.only("plot_competition()")
        shares = Results(run.folder).word_shares(about)
        return competition(shares, run.perturbations(), listed(words or ()))

    def plot_concepts(self, words: Names | None = None, *, agent: object = None) -> Chart:
        """Cards of one agent's concepts: these forms, or else the six that it says most."""
        from sim.analysis.plots.words import cards

        return cards(self._runs.only("plot_concepts()"), listed(words or ()), agent)

    def plot_dialects(
        self,
        games: Sequence[int] | None = None,
        *,
        metric: Metric = "success",
        threshold: float | None = None,
    ) -> Chart:
        """One run's graph coloured by dialect, at the measurements nearest to these games."""
        from sim.analysis.plots.society import dialect_graph

        return dialect_graph(self._runs.only("plot_dialects()"), games, metric, threshold)

    def plot_intelligibility(
        self, by: Unit = "agent", *, game: int | None = None, metric: Metric = "success"
    ) -> Chart:
        """One run's matrix of speakers by listeners: the last, or the nearest to `game`."""
        from sim.analysis.plots.society import matrix

        return matrix(self._runs.only("plot_intelligibility()"), by, game, metric)

    def plot_languages(self, evaluation: str = "test") -> Chart:
        """One run's languages, as heat maps of classes by words."""
        from sim.analysis.plots.languages import plot_languages

        return plot_languages(languages.languages(self._runs.only("plot_languages()"), evaluation))

    def plot_divergence(self, evaluation: str = "test") -> Chart:
        """One run's matrix of divergences between languages."""
        from sim.analysis.plots.languages import plot_divergence

        run = self._runs.only("plot_divergence()")
        return plot_divergence(languages.divergence_matrix(run, evaluation))

    def plot_class_success(self, name: str | None = None, window: Count = None) -> Chart:
        """Each agent's success with one class, during training."""
        from sim.analysis.plots.languages import plot_class_success

        return plot_class_success(self.class_curves(window), name)

    def report(self, title: str | None = None, sections: Sequence[Section] = ()) -> Path:
        """Write `report.html`, with these sections first, and for one run `dynamics.png`."""
        from sim.analysis.report import write_report

        return write_report(self, title, sections)
