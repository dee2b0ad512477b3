"""Leading a compiled learner through recorded games."""

from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from learning.jit import calls
from learning.jit.addresses import poke
from learning.jit.compiled_turn import MEMORY, NO_MEMORY, RECORDED, Moment, Side
from learning.jit.loop import one_step
from learning.jit.player import Caller
from learning.leading import Ask, Script, key_of, leader
from learning.sequence import SPEAKER
from learning.turn import ALIGNS, HIDDEN, NO_WORD, OWN_WORD, POINTS, REPLIES, SAYS, Setup
from sim.core.compiling import compiled
from sim.core.draws import compiled_uniform


@compiled
def _step(rules: Any, ask: Ask, learning: bool, draw: float) -> Any:
    settings, state, work, scene = rules
    game, agent, partner, side, phase, word, reply, outcome = ask
    answers = phase != POINTS and phase != ALIGNS
    is_first = word == NO_WORD if side == SPEAKER else phase == POINTS and reply == NO_WORD
    if calls.remembers(settings) and (answers or is_first):
        poke(work, MEMORY + side, NO_MEMORY)
        if phase == SAYS:
            poke(work, RECORDED, 0)
    key = key_of(draw) if answers else 0
    own = Side(game, agent, partner, -1, 0, key, side, 1, 0, 0, scene, scene, scene, work, game)
    topic = HIDDEN if phase in (REPLIES, POINTS) else 0
    reply = reply if calls.replies(settings) else NO_WORD
    moment = Moment(OWN_WORD if phase == REPLIES else phase, learning, topic, draw, reply)
    return one_step(settings, state, phase, own, moment, word, outcome)


_lead = leader(_step, compiled_uniform, compiled)


def lead(
    settings: Any, state: Any, work: int, scene: int, script: Script, sample: bool, chances: Any
) -> Any:
    replies = calls.replies(settings) != 0
    return _lead((settings, state, work, scene), script, replies, sample, chances)


class CompiledLeader(Caller):
    """Leads a learner in one call of compiled code."""

    def __init__(self, learner: Any, setup: Setup) -> None:
        super().__init__([learner])
        self._workspace.fit(0)
        self._scene = np.zeros(1, np.int32)
        self._show_links(setup.neighbourhoods)

    def lead(self, state: Any, script: Script, sample: bool, chances: NDArray[Any]) -> bool:
        """Fill in the chance of each answer. Return False if that needs `sample`."""
        arguments = self._workspace.address, self._scene.ctypes.data, script, sample, chances
        return bool(self._call(state, lead, tuple(map(typeof, arguments)), *arguments))
