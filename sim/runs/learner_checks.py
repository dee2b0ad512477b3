"""The checks that every learner must pass."""

from functools import partial
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from learning import Learner
from sim.analysis import Results
from sim.core.answers import remembering
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.events import Evaluate, Event, Newcomers, Turnover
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
        checks = {
            "it plays": runs.play,
            "runs repeat": runs.repeat,
            "both paths agree": runs.compare_paths,
            "resume is exact": runs.resume,
            "a test changes nothing": runs.evaluate,
            "newcomers work": runs.admit,
        }
        for number, (name, check) in enumerate(checks.items()):
            try:
                check()
            except Exception as error:
                parts = isinstance(error.__cause__, PathsDiffer)
                failures.append(("both paths agree" if parts else name, error))
                if number < 3:  # The later checks rely on these.
                    break
    if failures:
        lines = [f"- {name}: {type(error).__name__}: {error}" for name, error in failures]
        heading = f"{type(learner).__name__} fails these checks:"
        raise AssertionError("\n".join([heading, *lines])) from failures[0][1]


class _Runs:
    """The checks. Each compares further runs with the plain one of `play`."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario, self._folder = scenario, partial(mkdtemp, dir=folder)
        self._stepwise = scenario.model_copy(update={"engine": "messages"})

    def _run(self, scenario: Scenario, *events: Event) -> Results:
        scenario = scenario.model_copy(update={"events": (*scenario.events, *events)})
        return run(scenario, self._folder(), report=False)

    def _compare(self, results: Results, hint: str) -> None:
        plain, found = self._plain, results.games().collect()
        for one, other in zip(plain.to_dicts(), found.to_dicts(), strict=False):
            if name := next((name for name in one if one[name] != other[name]), None):
                raise AssertionError(f"the logs part in game {one['game']:,}, in `{name}`. {hint}")
        if len(plain) != len(found):
            raise AssertionError(f"the runs have {len(plain):,} and {len(found):,} games. {hint}")

    def play(self) -> None:
        self._plain = self._run(self._stepwise).games().collect()
        self._half = len(self._plain) // 2

    def repeat(self) -> None:
        hint = "Take chance only from the turn, and keep all that changes in the state."
        self._compare(self._run(self._stepwise), hint)

    def compare_paths(self) -> None:
        hint = "The learner's player must take the same steps as its methods."
        self._compare(self._run(self._scenario), hint)

    def resume(self) -> None:
        hint = "`save` and `load` must keep the whole state, and `turn.memory` a game's own."
        for scenario in self._scenario, self._stepwise:
            with start(scenario, self._folder(), report=False) as live:
                live.run(self._half)
            self._compare(resume(live.folder, scenario, report=False), hint)

    def evaluate(self) -> None:
        hint = "Change nothing unless `turn.learning` is true."
        before = _saved(sim := self._halfway())
        evaluate(sim, Evaluation("check"), 200)
        _compare_states(before, _saved(sim), hint)
        self._compare(self._run(self._scenario, Evaluate(at_game=self._half, games=200)), hint)

    def admit(self) -> None:
        hint = "`grow` must keep what the agents know, and make room for the newcomers."
        sim, half = self._halfway(), self._half
        before = {k: v for k, v in _saved(sim).items() if v.shape[:1] == (sim.society.size,)}
        sim.society.admit(np.flatnonzero(sim.society.present)[:2])
        sim.catch_up()
        grown = _saved(sim)
        after = {name: grown[name][tuple(map(slice, old.shape))] for name, old in before.items()}
        _compare_states(before, after, hint)
        self._run(self._scenario, Newcomers(at_game=half, count=2), Turnover(at_game=half))

    def _halfway(self) -> Simulation:
        engine = Engine(self._scenario)
        engine.sim.evaluate_as(EvaluationMode(played=True))
        engine.start()
        engine.encounters.play(lambda: engine.sim.game >= self._half, self._half)
        return engine.sim


def _saved(sim: Simulation) -> dict[str, Any]:
    """A copy of the arrays and numbers that a checkpoint would keep of the learner."""
    saved = sim.learner.save(sim.state).items()
    return {name: np.array(part) for name, part in saved if isinstance(part, np.ndarray | Number)}


def _compare_states(before: dict[str, Any], after: dict[str, Any], hint: str) -> None:
    for name, array in before.items():
        if name not in after or array.tobytes() != after[name].tobytes():
            raise AssertionError(f"{name!r} in the state has changed. {hint}")
