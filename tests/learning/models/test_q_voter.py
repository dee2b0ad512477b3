"""A published model that is not built in, written with only what the manual describes."""

import numpy as np
import pytest

from learning import UNKNOWN, Learner
from sim import Scenario, check_learner, sweep
from topology import Full


class QVoter(Learner):
    """Castellano, Muñoz and Pastor-Satorras (2009): follow q random neighbours if they agree."""

    compiled = True
    default_world = None

    q: int = 2
    share: float = 0.3

    def start(self, setup):
        return {"opinion": (np.arange(setup.agents) < self.share * setup.agents).astype(np.int64)}

    def speak(self, state, turn):
        return state["opinion"][turn.agent]

    def interpret(self, state, turn, word):
        return 0 if word == state["opinion"][turn.agent] else UNKNOWN

    def align(self, state, turn, word, outcome):
        if turn.speaking:
            return
        for _ in range(self.q - 1):  # The speaker is the first of the panel.
            other = turn.neighbours[int(turn.random() * len(turn.neighbours))]
            if state["opinion"][other] != word:
                return
        state["opinion"][turn.agent] = word

    def observe(self, state):
        return {"opinion": state["opinion"]}


@pytest.mark.slow
def test_the_q_voter_passes_the_common_checks():
    check_learner(QVoter())


@pytest.mark.slow
@pytest.mark.parametrize("q", [1, 2])
def test_a_minority_of_q_voters_wins_as_often_as_its_birth_and_death_chain_says(q, tmp_path):
    # Of 10 agents, k become k - 1 rather than k + 1 with odds of ((10 - k) / k) ** (q - 1).
    weights = np.cumprod([1, *(((10 - k) / k) ** (q - 1) for k in range(1, 10))])
    exact = weights[:3].sum() / weights.sum()
    scenario = Scenario(learner=QVoter(q=q), topology=Full(agents=10), games=2000, test_games=0)
    results = sweep(scenario, tmp_path / "sweep", seeds=600, keep="summary", jobs=1)
    won = results.table()["observed.opinion"]
    assert set(won) == {0, 1}
    assert won.mean() == pytest.approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 600))
