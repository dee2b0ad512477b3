"""The checks that every learner must pass."""

from copy import deepcopy
from itertools import count
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from learning import Learner
from sim.core.answers import remembering
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.events import Evaluate, Newcomers, Turnover
from sim.games.evaluation import Evaluation, evaluate
from sim.games.trial import PathsDiffer, forget_trials
from sim.runs.live import start
from sim.runs.starting import resume, run
from sim.scenario import Scenario
from sim.settings.channel import Channel
from sim.state.plan import EvaluationMode
from sim.state.simulation import Simulation
from topology import Full

USUAL: dict[str, Any] = {
    "topology": Full(agents=13),
    "channel": Channel(latency=0.05, loss=0.02),
    "bystanders": 1,
    "games": 600,
    "test_games": 0,
}


@remembering()
def check_learner(learner: Learner, **settings: Any) -> None:
    """Play short runs with a learner, and raise `AssertionError` naming each check that it fails.

    The checks are that runs repeat, both paths agree, resume is exact, a test changes nothing, and
    newcomers work. The runs have 13 agents and 600 games, with latency, loss and a bystander.

    Args:
        learner: An instance, with the settings to check.
        **settings: Settings of the `Scenario` in place of those, such as a `world` that it needs.

    Example:
        check_learner(MyLearner(), games=5000)
    """
    if not isinstance(learner, Learner):
        raise InputError(f"check_learner takes a learner, such as Naming(), not {learner!r}.")
    scenario, failures = Scenario(learner=learner, **USUAL | settings), []
    forget_trials(type(learner))
    with TemporaryDirectory() as folder:
        runs = _Runs(scenario, Path(folder))
        needed = {
            "it plays": runs.play,
            "runs repeat": runs.repeat,
            "both paths agree": runs.compare_paths,
        }
        further = {
            "resume is exact": runs.resume,
            "a test changes nothing": runs.evaluate,
            "newcomers work": runs.admit,
        }
        for name, check in (needed | further).items():
            try:
                check()
            except Exception as error:
                parts = isinstance(error.__cause__, PathsDiffer)
                failures.append(("both paths agree" if parts else name, error))
                if name in needed:
                    break
    if failures:
        lines = [f"- {name}: {type(error).__name__}: {error}" for name, error in failures]
        heading = f"{type(learner).__name__} fails these checks:"
        raise AssertionError("\n".join([heading, *lines])) from failures[0][1]


class Difference(Exception):
    """Two runs or two states that should be equal are not."""


class _Runs:
    """The checks. Each compares further runs with the plain one of `play`."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._folders = (folder / str(number) for number in count())

    def _with(self, *events: Any, **changes: Any) -> Scenario:
        changes["events"] = (*self._scenario.events, *events)
        return self._scenario.model_copy(update=changes)

    def _log(self, scenario: Scenario) -> pl.DataFrame:
        return run(scenario, next(self._folders), report=False).games().collect()

    def play(self) -> None:
        self._plain = self._log(self._with(engine="messages"))
        self._half = len(self._plain) // 2

    def repeat(self) -> None:
        hint = "Take chance only from the turn, and keep all that changes in the state."
        _compare_logs(self._plain, self._log(self._with(engine="messages")), hint)

    def compare_paths(self) -> None:
        hint = "The learner's player must take the same steps as its methods."
        _compare_logs(self._plain, self._log(self._scenario), hint)

    def resume(self) -> None:
        hint = "`save` and `load` must keep the whole state, and `turn.memory` a game's own."
        for scenario in self._scenario, self._with(engine="messages"):
            with start(scenario, next(self._folders), report=False) as live:
                live.run(self._half)
            resumed = resume(live.folder, scenario, report=False)
            _compare_logs(self._plain, resumed.games().collect(), hint)

    def evaluate(self) -> None:
        hint = "Change nothing unless `turn.learning` is true."
        engine = self._halfway()
        before = _saved(engine.sim)
        evaluate(engine.sim, Evaluation("check"), 200)
        _compare_states(before, _saved(engine.sim), hint)
        tested = self._log(self._with(Evaluate(at_game=self._half, games=200)))
        _compare_logs(self._plain, tested, hint)

    def admit(self) -> None:
        hint = "`grow` must keep what the agents know, and make room for the newcomers."
        sim = self._halfway().sim
        agents, before = sim.society.size, _saved(sim)
        sim.society.admit(np.flatnonzero(sim.society.present)[:2])
        sim.catch_up()
        after = _saved(sim)
        names = [name for name in before if np.shape(before[name])[:1] == (agents,)]
        _compare_states(
            {name: before[name] for name in names},
            {name: after[name][tuple(map(slice, np.shape(before[name])))] for name in names},
            hint,
        )
        self._log(self._with(Newcomers(at_game=self._half, count=2), Turnover(at_game=self._half)))

    def _halfway(self) -> Engine:
        engine = Engine(self._scenario)
        engine.sim.evaluate_as(EvaluationMode(played=True))
        engine.start()
        engine.encounters.play(lambda: engine.sim.game >= self._half, self._half)
        return engine


def _saved(sim: Simulation) -> dict[str, Any]:
    """A copy of the arrays and numbers that a checkpoint would keep of the learner."""
    saved = sim.learner.save(sim.state).items()
    return {name: deepcopy(part) for name, part in saved if isinstance(part, np.ndarray | Number)}


def _compare_states(before: dict[str, Any], after: dict[str, Any], hint: str) -> None:
    for name, value in before.items():
        if np.asarray(value).tobytes() != np.asarray(after.get(name)).tobytes():
            raise Difference(f"{name!r} in the state has changed. {hint}")


def _compare_logs(expected: pl.DataFrame, found: pl.DataFrame, hint: str) -> None:
    for one, other in zip(
        expected.iter_rows(named=True), found.iter_rows(named=True), strict=False
    ):
        if names := [name for name in one if one[name] != other[name]]:
            raise Difference(f"the logs part in game {one['game']:,}, in `{names[0]}`. {hint}")
    if len(expected) != len(found):
        raise Difference(f"one run has {len(expected):,} games, the other {len(found):,}. {hint}")
