"""A run that is advanced, inspected and changed by hand, as in a notebook."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from sim.analysis import Results
from sim.analysis.language import concepts
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.core.dependencies import dependencies
from sim.errors import InputError
from sim.events import Event
from sim.folder import read_json, remove_page
from sim.metrics.log import spellings, utterances
from sim.runs.ending import write_tables
from sim.runs.session import PLAY_PER_SAVE
from sim.runs.signals import Interrupted
from sim.runs.starting import opened, results_of
from sim.scenario import Scenario
from sim.settings.description import as_html, describe

if TYPE_CHECKING:
    import networkx as nx

SAVING_SECONDS = 1.0
"""How far the saves after `fire` may run ahead of their share of the time."""


def start(scenario: Scenario, out: Path | str | None = None, *, report: bool = True) -> "LiveRun":
    """Begin a run, and return it before its first game, to be played step by step.

    Stepping changes no result. Events that you fire become part of the folder's scenario, so the
    folder can be resumed, forked and played again like any other.

    Args:
        scenario: What to play. Its length is where `finish` ends.
        out: The folder, which must be new or empty. By default, a fresh one under `runs/`.
        report: Whether `report.html` follows the steps.

    Example:
        live = start(Scenario(games=20_000), "runs/by-hand")
        live.run(games=10_000).fire(SensorFailure(sensors=5))
        results = live.finish()
    """
    return LiveRun(scenario, out, report)


class LiveRun:
    """What `start` returns. It holds its folder until `finish` or `close`."""

    def __init__(self, scenario: Scenario, out: Path | str | None, report: bool = True) -> None:
        self._held = ExitStack()
        self._session = self._held.enter_context(opened(scenario, out))
        self.folder, self._engine = self._session.folder, self._session.engine
        self._sim, self._saves_paid = self._engine.sim, 0.0
        self._closed: str | None = None
        """Why it can no longer be played."""
        self.ended: str | None = None
        """Why the run can go no further, as in the summary, or None while it can."""
        if report:
            self._session.show_page()
        self._wait()

    @property
    def game(self) -> int:
        """How many games have started, which is the number of the next."""
        return self._sim.game

    @property
    def now(self) -> float:
        """The time."""
        return self._sim.now

    @property
    def scenario(self) -> Scenario:
        """The scenario, with the events that were fired by hand."""
        return self._engine.scenario

    def _wait(self) -> None:
        """Tell any page where the run now stands."""
        self._session.report()
        self._session.on_phase("waiting")

    def _require_open(self) -> None:
        if self._closed:
            raise InputError(f"{self._closed} Go on with resume({str(self.folder)!r}).")

    def _advance(self, sound: Scenario, pause: Callable[[], bool], games: float = inf) -> None:
        """Play on. A run that stops halfway through a step is closed, with the `sound` scenario."""
        try:
            with self._session.working():
                self.ended = self._session.advance(pause, games)
        except BaseException as error:
            saved = isinstance(error, Interrupted) and not error.at_once
            if saved and not self._engine.encounters.halfway:
                self._wait()
                raise
            self._closed = f"This run was stopped halfway by {type(error).__name__}: {error}\n"
            error.add_note(f"Its last saved state stands: resume({str(self.folder)!r}).")
            with self._held:
                if not saved:
                    self._session.record(sound)
                raise
        self._wait()

    def run(self, games: int | str) -> Self:
        """Play on until `games` have started, counted from the start, or the run ends.

        For example, `live.run(games=5000)` or `live.run("100 per agent")`.
        """
        self._require_open()
        if (last := self._sim.count(games)) < self.game:
            raise InputError(f"games: {self.game:,} have been played. Count from the start.")
        self._advance(self.scenario, lambda: self._session.pause() or self.game >= last, last)
        return self

    def step(self, games: int = 1) -> pl.DataFrame:
        """Start the next game, or several, and return those of them that have ended."""
        before = self.game
        self.run(before + games)
        return self.recent_games(min(self.game - before, self._sim.plan.window))

    def fire(self, event: Event) -> Self:
        """Make an event happen just before the next game, or at the moment that it names.

        For example, `live.fire(CutEdges(across=True, for_games=5000))`.
        """
        self._require_open()
        if not isinstance(event, Event):
            raise InputError(f"fire takes an event, such as CutEdges(count=5), not {event!r}.")
        if self.ended in ("stop", "length"):
            raise InputError("The run is at its end. Finish it, and fork it with a greater length.")
        describe(event)  # Refuses what cannot be stored.
        if event.has_zero_dose:
            return self
        at_once = event.at_time is None and event.at_game in (None, "fork")
        if at_once:
            event = event.model_copy(update={"at_game": self.game})
            event.who.select(self._sim.society, np.random.default_rng(0), may_miss=True)
        before, code = self.scenario, dependencies(event)
        entry = self._engine.add_event(event)
        # What the run began with stays: its code may have changed its own variables since.
        known = self._session.code
        known["modules"] = code["modules"] | known["modules"]
        known["values"] = code["values"] | known["values"]
        # No checkpoint comes before the event, since it may yet fail.
        self._advance(before, lambda: bool(entry.fired or entry.armed or not at_once))
        # Each event that a person fires is saved. In a loop, saving keeps to its share of the time.
        if self._saves_paid < (began := time.monotonic()) + SAVING_SECONDS:
            self._session.save()
            cost = time.monotonic() - began
            self._saves_paid = max(self._saves_paid, began) + (1 + PLAY_PER_SAVE) * cost
        return self

    def finish(self, report: bool = True) -> Results:
        """Play the rest of the scenario and its test, and return the results."""
        self._require_open()
        self._closed = "This run is closed."
        with self._held:
            self._session.record(self.scenario)
            self._session.play()
            self.ended = read_json(self.folder / "summary.json")["ended"]
            results = results_of(self.folder, report)
        if not report:
            remove_page(self.folder)
        return results

    def close(self) -> None:
        """Save the run where it is, and release its folder. `resume` goes on from there."""
        if not self._closed:
            self._closed = "This run is closed."
            with self._held:
                self._session.save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Looking at it

    def scores(self) -> dict[str, float | None]:
        """Success, coherence and the lost share over the last `window` games; gauges; measures."""
        sim = self._sim
        rates = {name: self._session.recent(name) for name in ("success", "coherence", "lost")}
        gauges = dict(zip(sim.learner.gauges, map(int, sim.read_gauges()), strict=True))
        return rates | gauges | sim.observe()

    def recent_games(self, count: int | None = None) -> pl.DataFrame:
        """Those of the last `count` games that have ended, with labels and the words' forms."""
        sim, games = self._sim, self._sim.recent_games(count)
        labels = sim.society.agents()["label"]
        words = utterances(games)["word"].drop_nulls().unique()
        forms = sim.learner.forms(sim.state, words.to_numpy())
        return games.with_columns(
            *(labels.gather(games[side]).alias(side) for side in ("speaker", "listener")),
            *spellings(games.columns, words, forms),
        )

    def lexicons(self) -> pl.DataFrame:
        """The words that each agent knows now."""
        return self._as_if_finished(concepts.lexicons)

    def concepts(self) -> pl.DataFrame:
        """What each agent's words mean now, sensor by sensor, in the data's own units."""
        return self._as_if_finished(concepts.concepts)

    def events(self) -> pl.DataFrame:
        """The events that have fired so far."""
        return self._as_if_finished(RunFolder.events)

    def evaluations(self) -> pl.DataFrame:
        """The scores of the evaluations so far, such as one by `live.fire(Evaluate())`."""
        return self._sim.event_log.table("evaluations").drop("table")

    def _as_if_finished(self, read: Callable[[RunFolder], pl.DataFrame]) -> pl.DataFrame:
        with TemporaryDirectory() as folder:
            write_tables(Path(folder), self._sim, np.empty(0, np.int32))
            try:
                return read(RunFolder(Path(folder)))
            except Absent as error:
                raise Absent(str(error).replace(folder, "This run")) from None

    def graph(self) -> "nx.Graph[Any]":
        """The present agents, under their labels, and the edges between them now."""
        import networkx as nx

        society = self._sim.society
        graph: nx.Graph[Any] = nx.DiGraph() if society.directed else nx.Graph()
        agents, ties = society.agents(), society.ties_now()
        present = agents.filter(society.present).drop("agent").rows(named=True)
        graph.add_nodes_from((agent.pop("label"), agent) for agent in present)
        ends = (agents["label"].gather(side) for side in (ties.source, ties.target))
        graph.add_weighted_edges_from(zip(*ends, ties.weight.tolist(), strict=True))
        return graph

    def _facts(self) -> dict[str, str]:
        plan = self._sim.plan
        facts = {
            "games": f"{self.game:,}" + (f" of {plan.games:,}" if plan.games < inf else ""),
            "time": f"{self.now:,.2f}",
            "agents": f"{int(self._sim.society.present.sum()):,}",
        }
        for name, value in self.scores().items():
            if value is not None and (value or name != "lost"):
                facts[name] = f"{value:.1%}" if isinstance(value, float) else f"{value:,}"
        return facts | ({"ended": self.ended} if self.ended else {})

    def __repr__(self) -> str:
        facts = ", ".join(f"{name} {value}" for name, value in self._facts().items())
        return f"<LiveRun {self.folder}: {facts}>"

    def _repr_html_(self) -> str:
        facts = {name: [value] for name, value in self._facts().items()}
        return as_html(f"Live run in {self.folder}", facts)
