"""The tasks on which koinesim and the plain torch loop race, and the clock that times both.

with_koinesim(TASKS["gru"], seed=100, changes={"learner.rollout": 256})
with_plain_loop(TASKS["gru"], seed=100)
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import math
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import neural_networks as networks
import torch
from neural_baseline import Data, Tuning, train

from learning import Neural
from sim import Attributes, Classes, Evaluate, Scenario, dataset, run
from sim.games.evaluation import Evaluation, evaluate
from sim.worlds.world import World
from topology import Communities

PAIR = Communities(communities=1, speakers=1, listeners=1, travellers=0)
CHECK_GAMES = 2000
CHECK_STEP, CHECK_GROWTH = 1024, 1.05
"""A check is due at each multiple of the step that is at least 5% beyond the last check."""


@dataclass(frozen=True)
class Task:
    """One pair has to reach `target` on held-out scenes, with its most probable actions."""

    title: str
    world: World
    learner: Neural
    target: float
    limit: int
    """The games after which a seed has failed."""
    tuning: Tuning
    """The plain loop's best settings, from `neural.py grid`."""


OBJECTS = Attributes(attributes=4, values=5, candidates=5)
TASKS = {
    "images": Task(
        "CIFAR-10 features, one token, to 80%",
        Classes(path=dataset("cifar10")),
        Neural(),
        0.8,
        200_000,
        Tuning(0.01, 0.1),
    ),
    "objects": Task(
        "Four attributes of five values, 4 tokens of 10, to 95%",
        OBJECTS,
        Neural(length=4, vocabulary=10),
        0.95,
        400_000,
        Tuning(0.03, 0.1),
    ),
    "gru": Task(
        "The same with GRUs of 64 units",
        OBJECTS,
        Neural(length=4, vocabulary=10, speaker=networks.GruSpeaker, listener=networks.GruListener),
        0.95,
        400_000,
        Tuning(0.02, 0.3),
    ),
    # koinesim's defaults are never tuned on this one, so it shows whether they carry over.
    "lstm": Task(
        "12 generated classes, 4 candidates, an LSTM and a perceptron, 3 tokens of 6, to 80%",
        Classes(classes=12, features=64, candidates=4),
        Neural(
            length=3, vocabulary=6, speaker=networks.LstmSpeaker, listener=networks.DeepListener
        ),
        0.8,
        200_000,
        Tuning(0.01, 0.1),
    ),
}


class Finished(BaseException):
    """Ends the training from within. It is no `Exception`, since nothing has gone wrong."""


class Clock:
    """The CPU-seconds and games from the first game to the target. Both are infinite if missed."""

    def __init__(self, task):
        self.seconds = self.games = math.inf
        self.success = 0.0
        self._task, self._start, self._checked = task, 0.0, 0

    def __repr__(self):
        return f"{self.seconds:.3f} CPU-seconds, {self.games:,} games, success {self.success:.3f}"

    @contextmanager
    def paused(self):
        before = time.process_time()
        yield
        self._start += time.process_time() - before

    def played(self, games, held_out):
        """Start at game 0. Later, if a check is due, ask `held_out` for the success."""
        now = time.process_time()
        if not games:
            self._start = now
        elif games % CHECK_STEP == 0 and games >= CHECK_GROWTH * self._checked:
            seconds, self._checked = now - self._start, games
            with self.paused():
                self.success = held_out(CHECK_GAMES)
            if self.success >= self._task.target:
                self.seconds, self.games = seconds, games
                raise Finished
        if games >= self._task.limit:
            raise Finished


class Check(Evaluate):
    """Tells the clock how far the run is."""

    def apply(self, sim, firing):
        about = Evaluation(firing.name, greedy=True)
        _clocks[-1].played(sim.game, lambda games: evaluate(sim, about, games)["success"])


_clocks = []


def with_koinesim(task, seed, changes=None):
    """Time koinesim, with its log. `changes` are to the scenario. Call `warm_up` first."""
    _clocks[:] = [Clock(task)]
    scenario = Scenario(
        world=task.world,
        topology=PAIR,
        learner=task.learner,
        events=[Check(name="start", at_game=0), Check(name="check", every=CHECK_STEP)],
        games=task.limit + CHECK_STEP,
        test_games=0,
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as folder, suppress(Finished):
        run(scenario.changed(changes or {}), Path(folder) / "run", report=False)
    return _clocks[-1]


def with_plain_loop(task, seed):
    """Time the plain loop, with the task's modules or ones of the built-in networks' shape."""
    learner, data, clock = task.learner, Data(task.world, seed), Clock(task)
    torch.manual_seed(seed)
    speaker = learner.speaker or partial(networks.FlatSpeaker, hidden=learner.units)
    listener = learner.listener or partial(networks.FlatListener, hidden=learner.units)
    sizes = data.inputs.shape[1], learner.vocabulary, learner.length
    with suppress(Finished):
        train(data, speaker(*sizes), listener(*sizes), task.tuning, clock)
    return clock


def warm_up(task):
    """Let both sides import and compile what they need."""
    for side in with_koinesim, with_plain_loop:
        side(replace(task, limit=3 * CHECK_STEP), 100)
