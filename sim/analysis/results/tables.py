"""The methods of `Results` that return a folder's tables."""

from typing import TYPE_CHECKING, Any

import polars as pl

from sim.analysis.comparing.firings import curves_from
from sim.analysis.reading.equal_times import table as table_at_equal_times
from sim.analysis.reading.graph_history import graph_at
from sim.analysis.reading.run_folder import Count
from sim.analysis.reading.selection import Selection
from sim.metrics.curves import By

if TYPE_CHECKING:
    import networkx as nx


class TableMethods:
    """The summary, the log, the curves and the other tables of the selected runs."""

    _runs: Selection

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

    def games(self, labels: bool = False) -> pl.LazyFrame:
        """The log, with one row per training game.

        Args:
            labels: Show agents under their labels and not their ids, and add each word's `form`.

        >>> results.games(labels=True).filter(outcome="misunderstood").collect()
        """
        return self._runs.games(labels)

    def graph(self, game: Count = None) -> "nx.Graph[str]":
        """One run's society as a networkx graph, whose nodes are the agents' labels.

        Nodes have their `role` and any `community`, `x` and `y`, and edges their `weight`.

        Args:
            game: After how many games. By default, at the end.

        >>> networkx.average_clustering(results.graph(game=10_000))
        """
        return graph_at(self._runs.only("graph()"), game)

    def agents(self) -> pl.DataFrame:
        """Each agent's id, label, community and role, when it joined and left, and any `x` and `y`.

        Those are its position at the start. A newcomer has that of the agent whose seat it took.

        >>> results.agents().group_by("community").len()
        """
        return self._runs.gather(lambda run: run.agents())

    def events(self) -> pl.DataFrame:
        """Each event that fired: when, what and to whom.

        >>> results.events().select("game", "name", "agents")
        """
        return self._runs.gather(lambda run: run.events())

    def unsensed(self) -> pl.DataFrame:
        """The sensors that each agent cannot read at the end, and whether they failed.

        >>> results.unsensed().filter("failed")
        """
        return self._runs.gather(lambda run: run.unsensed())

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

    def curves(
        self,
        window: Count = None,
        by: By | None = None,
        *,
        every: Count = None,
        inventory_window: int | None = None,
    ) -> pl.DataFrame:
        """Success, coherence, inventory and the learner's gauges and recorded measures over time.

        Args:
            window: How many recent games each rate covers. By default the scenario's `window`.
            by: "agent", "speaker", "listener", "community", "role" or learner "group", for a curve
                of each. "hit" sets those whom the event hit against the rest, and "hit:NAME"
                says which event.
            every: Games between points. By default they spread out as the run goes on.
            inventory_window: How many of an agent's turns as speaker its inventory covers.

        >>> results.curves(window="100 per agent", by="community")
        """
        return curves_from(self._runs, window, by, every, inventory_window)
