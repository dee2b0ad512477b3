"""The numbers that a turn draws."""

import numba
import numpy as np
from driving import KEY, make_turn
from scipy import stats

import sim.core.numba_internals  # noqa: F401  (It lets numba call what is marked `compiled`.)
from learning.turn import ALIGNS, OWN_WORD, POINTS, SAYS
from sim.core.draws import GAME_STRIDE, MASK, _mix, compiled_uniform, uniform, uniforms


def test_the_mixer_is_that_of_splitmix64():
    assert [_mix(GAME_STRIDE * n & MASK) for n in (1, 2)] == [
        0xE220A8397B1DCDAF,
        0x6E789E6AA1B965F4,
    ]


def test_arrays_get_the_numbers_of_single_draws():
    counters = np.array([[0, 5, 2**40], [3, -1, 9], [-2, 0, 7]])
    assert uniforms(KEY, *counters).tolist() == [uniform(KEY, *c) for c in counters.T.tolist()]


def test_every_draw_of_a_game_is_uniform_and_independent_but_the_shared_one():
    rows = []
    for game in range(2000):
        speaker, listener = make_turn(agent=0), make_turn(agent=1)
        rows.append([])
        for turn, phases in ((speaker, [SAYS, ALIGNS]), (listener, [POINTS, OWN_WORD, ALIGNS])):
            turn.game, turn.key = game, KEY
            for phase in phases:
                turn.enter(phase)
                rows[-1] += [turn.draw, turn.random(), turn.random()]
        assert speaker.shared_draw == listener.shared_draw
        rows[-1].append(speaker.shared_draw)
    draws = np.array(rows).T
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4 / np.sqrt(2000)
    assert min(stats.kstest(column, "uniform").pvalue for column in draws) > 0.001


def test_compiled_code_draws_the_same_numbers():
    draw = numba.njit(lambda *counters: compiled_uniform(*counters))
    for counters in (KEY, 0, 0, -1), (2**63 - 1, 2**40, 7, -9), (1, 5, -1, 2):
        assert draw(*counters) == uniform(*counters)
