"""`Results`: choosing among a folder's runs, and all that can be asked of them.

Most methods are made of a function that takes runs first, and have its arguments and docstring.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, update_wrapper
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, cast

import polars as pl

from sim.analysis import plots
from sim.analysis.comparing import comparisons, timing
from sim.analysis.comparing.curves import curves, mean_curves
from sim.analysis.comparing.recovery import recovery
from sim.analysis.comparing.sensitivity import sensitivity
from sim.analysis.language import compositionality as composition
from sim.analysis.language import concepts as knowledge
from sim.analysis.language import dialects
from sim.analysis.language import languages as classes
from sim.analysis.language import meanings as topics
from sim.analysis.language import words as speech
from sim.analysis.language.dialects import Metric, Unit
from sim.analysis.pages.animation import FRAMES, Animation, animate
from sim.analysis.pages.page import Section
from sim.analysis.reading.equal_times import table
from sim.analysis.reading.graph_history import graph
from sim.analysis.reading.light import open_runs
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection
from sim.analysis.report import notebook_html, write_report
from sim.errors import InputError

if TYPE_CHECKING:
    from sim.analysis.plots.chart import Chart

Condition = pl.Expr | Mapping[str, object]
P = ParamSpec("P")
R = TypeVar("R")


def of_all(function: Callable[Concatenate[Selection, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that gives the function all the selected runs."""
    return _method(function, lambda runs, call: call(runs))


def of_one(function: Callable[Concatenate[RunFolder, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that needs exactly one run."""
    return _method(function, lambda runs, call: call(runs.only(f"{function.__name__}()")))


def of_each(
    function: Callable[Concatenate[RunFolder, P], pl.DataFrame],
) -> Callable[Concatenate[Any, P], pl.DataFrame]:
    """A method that stacks the function's frame of each finished run."""
    return _method(function, lambda runs, call: runs.gather(call))


def _method(
    function: Callable[..., Any], apply: Callable[[Selection, Any], Any]
) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return apply(self._runs, lambda runs: function(runs, *args, **kwargs))

    own = signature(function)
    shown = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *list(own.parameters.values())[1:]]
    vars(method)["__signature__"] = own.replace(parameters=shown)
    return update_wrapper(method, function)


def late(make: Callable[[], R]) -> R:
    """A method that is made when it is first looked up, since matplotlib is slow to import."""
    made: Callable[[], Any] = cache(make)

    class Late:
        def __get__(self, results: object, owner: type) -> Any:
            return made().__get__(results, owner)

    return cast(R, Late())


class Results:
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

    def plot_dialects(
        self,
        games: Sequence[int] | None = None,
        *,
        metric: Metric = "success",
        threshold: float | None = None,
    ) -> Chart:
        """One run's society coloured by dialect: a map, if its agents have positions.

        Args:
            games: Show the measurements nearest to these games. By default, four across the run.
            metric, threshold: As for `dialects`.

        >>> results.plot_dialects([10_000, 50_000])
        """
        return plots.society.dialect_graph(
            self._runs.only("plot_dialects()"), games, metric, threshold
        )

    def animate(
        self,
        by: str | None = None,
        *,
        about: Mapping[str, object] | None = None,
        frames: int | Sequence[int] = FRAMES,
    ) -> Animation:
        """One run's society over time, with its edges, travellers, events and curves.

        It plays in Jupyter, and its `save` writes a GIF, an MP4 or a page.

        Args:
            by: Colour agents by "dialect", by the "word" that they use, or by a recorded measure of
                each agent. By default, dialects if the event `Intelligibility` measured them more
                than once.
            about: Follow the words for the topics with these labels. By default, those for the
                meaning that is spoken of most at the end.
            frames: About how many moments are shown: one at each event, and the rest where things
                change. Or a list of the games to show.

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
        measured = dialects.moments(self._runs.only("plot_intelligibility()"))
        return plots.languages.matrix(dialects.clustered(measured, metric), by, game, metric)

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

    table = of_all(table)
    graph = of_one(graph)
    games = of_all(Selection.games)
    agents = of_each(RunFolder.agents)
    events = of_each(RunFolder.events)
    unsensed = of_each(RunFolder.unsensed)

    curves = of_all(curves)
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
    plot_phases = late(lambda: of_all(plots.comparison.plot_phases))
    plot_convergence = late(lambda: of_all(plots.comparison.plot_convergence))
    plot_competition = late(lambda: of_one(plots.words.plot_competition))
    plot_concepts = late(lambda: of_one(plots.words.plot_concepts))
    plot_drift = late(lambda: of_one(plots.words.plot_drift))
    plot_cutouts = late(lambda: of_one(plots.words.plot_cutouts))
    plot_languages = late(lambda: of_one(plots.languages.plot_languages))
    plot_divergence = late(lambda: of_one(plots.languages.plot_divergence))
    plot_class_success = late(lambda: of_all(plots.languages.plot_class_success))
    plot_compositionality = late(lambda: of_all(plots.languages.plot_compositionality))
