"""Loaded by a fork server, so that its children need not import libraries or load compiled code.

It must not use polars, whose threads do not survive a fork.
"""

import threading

import numpy as np

from learning import Grounded, Setup, Turn
from learning.jit import loop
from learning.jit.player import PLAY
from sim import complete
from sim.runs import manifest, session


def warm_up():
    manifest.installed()
    one, yes = np.ones(1, np.float32), np.ones(1, bool)
    none, random = np.zeros(1, np.int32), np.random.default_rng(0)
    setup = Setup(1, yes, yes, none, 1, ("a",), none, one, one, 2, random)
    learner = Grounded()
    state = learner.start(setup)
    percepts = np.array([[0], [1]], np.float32)
    turn = Turn(0, 0, True, True, -1, percepts, yes, 0, 0.5)
    learner.interpret(state, turn, learner.speak(state, turn))
    learner.load(setup, learner.save(state))
    learner.player(setup)._entry(state, loop.play, PLAY)


def play_until_killed(scenario, folder, most_games):
    """However late the kill comes on a busy machine, the run still has games to play."""

    def wait(progress):
        if progress.games >= most_games:
            threading.Event().wait(timeout=120)

    session.PROGRESS_SECONDS = 0
    complete(scenario, folder, progress=wait)


warm_up()
