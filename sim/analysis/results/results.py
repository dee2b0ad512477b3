"""Opening a folder, choosing among its runs, and writing its report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sim.analysis import plots
from sim.analysis.comparing import comparisons, firings, timing
from sim.analysis.comparing.mean_curves import mean_curves
from sim.analysis.comparing.recovery import recovery
from sim.analysis.comparing.sensitivity import sensitivity
from sim.analysis.language import compositionality as composition
from sim.analysis.language import concepts as knowledge
from sim.analysis.language import languages as classes
from sim.analysis.language import meanings as topics
from sim.analysis.language import words as speech
from sim.analysis.pages.page import Section
from sim.analysis.reading.equal_times import table as table_at_equal_times
from sim.analysis.reading.graph_history import graph_at
from sim.analysis.reading.light import open_runs
from sim.analysis.reading.run_folder import Count, RunFolder
from sim.analysis.reading.selection import Selection
from sim.analysis.report import notebook_html, write_report
from sim.analysis.results.figures import FigureMethods
from sim.analysis.results.language import LanguageMethods
from sim.analysis.results.methods import late, of_all, of_each, of_one

if TYPE_CHECKING:
    import networkx as nx

Condition = pl.Expr | Mapping[str, object]


class Results(LanguageMethods, FigureMethods):
    """Frames and figures of a run folder or a sweep folder, read when they are asked for.

    A sweep's frames begin with `condition`, the varied settings and `seed`, and hold its finished
    runs. Numbers of games, such as `window` and `every`, may be given as "100 per agent".

    Args:
        folder: The folder that `run` or `sweep` wrote.

    >>> results = Results("runs/failure")
    >>> results.plot().savefig("failure.png")
    """

    def __init__(self, folder: str | Path | Selection) -> None:
        self._runs = folder if isinstance(folder, Selection) else open_runs(Path(folder))
        self.folder = self._runs.folder
        self.is_sweep = self._runs.names is not None
        self.keys = self._runs.keys

    def __repr__(self) -> str:
        runs = f", {len(self._runs.runs)} runs" if self.is_sweep else ""
        return f"Results({str(self.folder)!r}{runs})"

    def _repr_html_(self) -> str:
        return notebook_html(self._runs)

    def where(self, *conditions: Condition, **values: object) -> Results:
        """The results of the runs whose row of `table()` matches.

        Args:
            conditions: Polars expressions, or dicts of columns and their values.
            values: Columns and their values. A list allows any of its values.

        >>> results.where({"topology.agents": 50}, seed=[1, 2])
        """
        return Results(self._runs.where([*conditions, values]))

    def one(self, *conditions: Condition, **values: object) -> Results:
        """The results of the only run that matches.

        Args:
            conditions, values: As for `where`.

        >>> results.one(condition="control", seed=1).summary
        """
        matches = self._runs.where([*conditions, values])
        matches.only("one()")
        return Results(matches.alone(0))

    def runs(self) -> list[Results]:
        """The results of each finished run.

        >>> [run.summary["games"] for run in results.runs()]
        """
        usable = self._runs.usable()
        return [Results(usable.alone(row)) for row in range(len(usable.runs))]

    @property
    def summary(self) -> dict[str, Any]:
        """One run's `summary.json`: its length, how it ended, and its scores.

        >>> results.summary["test"]["success"]
        """
        return self._runs.only("summary").summary()

    @property
    def scenario(self) -> dict[str, Any]:
        """One run's settings, defaults included.

        >>> results.scenario["topology"]["agents"]
        """
        return dict(self._runs.only("scenario").record["scenario"])

    def table(self, *, equal_times: bool = False) -> pl.DataFrame:
        """One row per run, finished or not: its status, its summary and its graph's statistics.

        Args:
            equal_times: Measure the `train` scores of runs that share a seed and a society over
                one stretch of time, and not over each run's own last games.

        >>> results.table().select("condition", "seed", "test.success")
        """
        return table_at_equal_times(self._runs) if equal_times else self._runs.table()

    def graph(self, game: Count = None) -> nx.Graph[str]:
        """One run's society as a networkx graph, whose nodes are the agents' labels.

        Nodes have their `role` and any `community`, `x` and `y`, and edges their `weight`.

        Args:
            game: After how many games. By default, at the end.

        >>> networkx.average_clustering(results.graph(game=10_000))
        """
        return graph_at(self._runs.only("graph()"), game)

    def observations(self) -> pl.DataFrame:
        """The learner's own measures at each `Record` and at the end, by `game`, `time` and `name`.

        `agent` is a label, or null for a measure of the population.

        >>> results.observations().filter(name="share").select("game", "value")
        """
        return self._runs.gather(lambda run: run.labelled(run.observations(), "agent"))

    def evaluations(self) -> pl.DataFrame:
        """The scores of the test and of each named evaluation.

        >>> results.evaluations().select("name", "game", "success")
        """
        return self._runs.gather(lambda run: run.evaluations().drop("table"))

    def evaluation_games(self, name: str = "test") -> pl.DataFrame:
        """The games of one evaluation, with agents under their labels.

        Args:
            name: The evaluation's name. Of several with this name, the last is taken.

        >>> results.evaluation_games("test").group_by("form").len()
        """
        return self._runs.gather(
            lambda run: run.labelled(run.spelled(run.evaluation_games(name)), "speaker", "listener")
        )

    def notices(self) -> pl.DataFrame:
        """What each finished run has to say, such as that an event never fired: a row for each.

        >>> results.notices()["notice"].value_counts()
        """
        runs = self._runs.usable()
        notices = runs.notices().list.unique(maintain_order=True).to_frame("notice")
        named = notices if runs.names is None else runs.names.hstack(notices)
        return named.explode("notice").drop_nulls("notice")

    def report(self, title: str | None = None, sections: Sequence[Section] = ()) -> Path:
        """Write `report.html`, and for one run `dynamics.png`. Returns the page's path.

        Args:
            title: The page's heading. By default, the folder's name.
            sections: Sections of your own, which come first.

        >>> results.report("Sensor failure", [Section("Dip", table=results.recovery())])
        """
        return write_report(self._runs, title, sections)

    games = of_all(Selection.games)
    agents = of_each(RunFolder.agents)
    events = of_each(RunFolder.events)
    unsensed = of_each(RunFolder.unsensed)

    curves = of_all(firings.curves)
    mean_curves = of_all(mean_curves)
    means = of_all(comparisons.means)
    differences = of_all(comparisons.differences)
    sensitivity = of_all(sensitivity)
    time_to = of_each(timing.time_to)
    recovery = of_all(recovery)

    lexicons = of_each(knowledge.lexicons)
    concepts = of_each(knowledge.concepts)
    words = of_each(speech.words)
    word_shares = of_all(speech.word_shares)
    word_origins = of_all(speech.word_origins)
    uses = of_all(topics.uses)
    meanings = of_each(topics.meanings)
    languages = of_all(classes.languages)
    divergences = of_each(classes.divergences)
    divergence_matrix = of_each(classes.divergence_matrix)
    traveller_closeness = of_each(classes.traveller_closeness)
    class_success = of_each(classes.class_success)
    class_curves = of_each(classes.class_curves)
    compositionality = of_each(composition.compositionality)
    messages = of_each(composition.messages)

    plot = late(lambda: of_all(plots.dynamics.plot))
    plot_means = late(lambda: of_all(plots.comparison.plot_means))
    plot_phases = late(lambda: of_all(plots.phases.plot_phases))
    plot_convergence = late(lambda: of_all(plots.comparison.plot_convergence))
    plot_competition = late(lambda: of_one(plots.words.plot_competition))
    plot_concepts = late(lambda: of_one(plots.words.plot_concepts))
    plot_drift = late(lambda: of_one(plots.words.plot_drift))
    plot_cutouts = late(lambda: of_one(plots.words.plot_cutouts))
    plot_languages = late(lambda: of_one(plots.languages.plot_languages))
    plot_divergence = late(lambda: of_one(plots.languages.plot_divergence))
    plot_class_success = late(lambda: of_all(plots.languages.plot_class_success))
    plot_compositionality = late(lambda: of_all(plots.languages.plot_compositionality))
