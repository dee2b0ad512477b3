"""Leading a compiled learner through recorded games."""

from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import NDArray

from learning.jit import calls
from learning.jit.compiled_turn import Moment, Side
from learning.jit.loop import one_step
from learning.jit.player import Caller
from learning.jit.workspace import NO_MEMORY, WORKSPACE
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
        work.places[side] = NO_MEMORY
        if phase == SAYS:
            work.recorded[0] = 0
    key = key_of(draw) if answers else 0
    own = Side(game, agent, partner, -1, 0, key, side, 1, 0, 0, scene, scene, scene, game, work)
    topic = HIDDEN if phase in (REPLIES, POINTS) else 0
    reply = reply if calls.replies(settings) else NO_WORD
    moment = Moment(OWN_WORD if phase == REPLIES else phase, learning, topic, draw, reply)
    return one_step(settings, state, phase, own, moment, word, outcome)


_lead = leader(_step, compiled_uniform, compiled)


def lead(
    settings: Any, state: Any, work: Any, scene: int, script: Script, sample: bool, chances: Any
) -> Any:
    replies = calls.replies(settings) != 0
    return _lead((settings, state, work, scene), script, replies, sample, chances)


class CompiledLeader(Caller):
    """Leads a learner in one call of compiled code."""

    def __init__(self, learner: Any, setup: Setup) -> None:
        super().__init__([learner])
        self._scene = np.zeros(1, np.int32)
        if self.reads_neighbours:
            self._workspace.show_links(setup.neighbourhoods)

    def lead(self, state: Any, script: Script, sample: bool, chances: NDArray[Any]) -> bool:
        """Fill in the chance of each answer. Return False if that needs `sample`."""
        arguments = self._scene.ctypes.data, script, sample, chances
        kinds = WORKSPACE, *map(typeof, arguments)
        return bool(self._call(state, lead, kinds, self._workspace.address, *arguments))
