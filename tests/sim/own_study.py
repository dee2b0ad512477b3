"""A user's script, with its own learner and graph. The tests copy it and run it."""

import os
import signal
import time
from pathlib import Path

import networkx as nx
import numpy as np
from own_rules import invented

from learning import UNKNOWN, Learner, Outcome
from sim import Scenario


class Voter(Learner):
    """Each agent holds one word, and takes over any other that it hears."""

    default_world = None
    mishap: str = ""

    def start(self, setup):
        return {"word": np.full(setup.agents, -1)}

    def speak(self, state, turn):
        if turn.game == 150 and turn.speaking and turn.learning:
            suffer(self.mishap)
        if state["word"][turn.agent] < 0 and turn.learning:
            state["word"][turn.agent] = invented(turn.game)
        return int(state["word"][turn.agent])

    def interpret(self, state, turn, word):
        return 0 if state["word"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        if outcome != Outcome.SUCCESS:
            state["word"][turn.agent] = word


def suffer(mishap):
    """Orders come as files beside the script, so that they change no setting of the run."""
    here = Path(__file__).parent
    if mishap == "error" and not (here / "mended").exists():
        raise ZeroDivisionError("a slip in [bold]my[/bold] learner")
    if mishap == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if mishap == "chatter":
        print("threads", os.environ["POLARS_MAX_THREADS"], os.environ["OMP_NUM_THREADS"])
    try:
        (here / "pause").rename(here / f"paused-{os.getpid()}-{os.getppid()}")
    except FileNotFoundError:
        return
    while not (here / "proceed").exists():
        time.sleep(0.02)


scenario = Scenario(learner=Voter(), topology=nx.karate_club_graph(), games=400, test_games=0)

if __name__ == "__main__":
    raise SystemExit("loading a scenario must not run this part")
