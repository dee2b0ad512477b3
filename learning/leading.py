"""Leading a learner through games that others played, to find the chance of each answer.

The same functions run in Python and compiled, and differ only in how they take a step.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.sequence import LISTENER, SPEAKER
from learning.turn import (
    ALIGNS,
    HIDDEN,
    NO_WORD,
    OWN_WORD,
    POINTS,
    REPLIES,
    SAYS,
    Outcome,
    Setup,
    Turn,
)
from sim.core.compiling import compiled
from sim.core.draws import UNIT, uniform

CELLS, HALVINGS, PROBES = 32, 20, 8
"""To find a chance exactly: the parts of [0, 1), the steps towards an edge, and the checks."""
DRAWS = 1000
"""The stratified draws that estimate a chance where that fails."""
GOLDEN = (5**0.5 - 1) / 2
UNJUDGED = -1
SUCCESS, UNKNOWN_WORD = int(Outcome.SUCCESS), int(Outcome.UNKNOWN_WORD)


class Script(NamedTuple):
    """Recorded games in order. All but `outcome` and `next_word` have the shape (games, sides)."""

    agents: NDArray[np.int64]
    words: NDArray[np.int64]
    """In the learner's own numbers, or `NO_WORD`."""
    learns: NDArray[np.bool_]
    outcome: NDArray[np.int64]
    """Per game. Where it is `UNJUDGED`, the listener's `interpret` decides."""
    next_word: NDArray[np.int64]
    """The vocabulary's own counter of words."""


class Ask(NamedTuple):
    """One agent's side of a recorded game."""

    game: int
    agent: int
    partner: int
    side: int
    phase: int
    word: int
    reply: int
    outcome: int


@compiled
def key_of(draw: float) -> int:
    """Return the key of a step's further random numbers, which so change with its draw."""
    return int(draw / UNIT)


def leader(step: Callable[..., int], uniform: Callable[..., float], wrap: Any) -> Any:
    """Return `lead`, for `step(rules, ask, learning, draw)`. `wrap` may compile its parts."""

    def exact_chance(rules: Any, ask: Ask, said: int) -> tuple[float, float]:
        """Return the length of the draws that give the answer, and one of them, or else -1.

        The length is NaN if a probe finds an answer between the cells' ends that they do not
        explain, as when the step takes further random numbers.
        """
        total, found, probe = 0.0, -1.0, uniform(0, ask.game, ask.agent, 0) / PROBES
        left, hit = 0.0, step(rules, ask, False, 0.0) == said
        for cell in range(1, CELLS + 1):
            right = min(cell / CELLS, 1 - UNIT)
            next_hit = step(rules, ask, False, right) == said
            low, edge = left, right
            for _ in range(HALVINGS if hit != next_hit else 0):
                middle = (low + edge) / 2
                if (step(rules, ask, False, middle) == said) == hit:
                    low = middle
                else:
                    edge = middle
            total += (edge - left) * hit + (right - edge) * next_hit
            found = left if hit else right if next_hit else found
            while probe < right:
                if (step(rules, ask, False, probe) == said) != (hit if probe < edge else next_hit):
                    return np.nan, found
                probe += 1 / PROBES
            left, hit = right, next_hit
        return min(total + UNIT * hit, 1.0), found

    def sampled_chance(rules: Any, ask: Ask, said: int) -> tuple[float, float]:
        """Return the share of stratified draws that give the answer, and one of them, or -1."""
        hits, found, shift = 0, -1.0, uniform(0, ask.game, ask.agent, 0)
        for stratum in range(DRAWS):
            draw = (stratum + (shift + stratum * GOLDEN) % 1) / DRAWS
            if step(rules, ask, False, draw) == said:
                hits, found = hits + 1, draw
        return hits / DRAWS, found

    def ask_of(script: Script, game: int, side: int, phase: int, outcome: int) -> Ask:
        agent, partner = int(script.agents[game, side]), int(script.agents[game, 1 - side])
        reply = script.words[game, LISTENER] if phase in (POINTS, ALIGNS) else NO_WORD
        return Ask(game, agent, partner, side, phase, script.words[game, SPEAKER], reply, outcome)

    exact, sampled, asked = wrap(exact_chance), wrap(sampled_chance), wrap(ask_of)

    def lead(rules: Any, script: Script, replies: bool, sample: bool, chances: Any) -> bool:
        """Fill in the chance of each answer. Return False if that needs `sample`."""
        for game in range(len(script.outcome)):
            heard, outcome = script.words[game, SPEAKER] != NO_WORD, script.outcome[game]
            for side in range(2):
                said = script.words[game, side]
                if said == NO_WORD:
                    continue
                phase = SAYS if side == SPEAKER else REPLIES if replies and heard else OWN_WORD
                ask = asked(script, game, side, phase, outcome)
                chance, draw = sampled(rules, ask, said) if sample else exact(rules, ask, said)
                if np.isnan(chance):
                    return False
                chances[game, side] = chance
                if phase != OWN_WORD and draw >= 0:
                    step(rules, ask, True, draw)
                elif phase != OWN_WORD and step(rules, ask, False, 0.5) == NO_WORD:
                    # An agent without a word invents one, and that is the one that was said.
                    unused, script.next_word[0] = script.next_word[0], said
                    step(rules, ask, True, 0.5)
                    script.next_word[0] = unused
            if script.learns[game, LISTENER]:
                ask = asked(script, game, LISTENER, POINTS, outcome)
                pointing = step(rules, ask, True, uniform(0, game, ask.agent, 1))
                if outcome == UNJUDGED:
                    outcome = SUCCESS if pointing == 0 else UNKNOWN_WORD
            for side in range(2):
                if script.learns[game, side]:
                    judged = UNKNOWN_WORD if outcome == UNJUDGED else outcome
                    ask = asked(script, game, side, ALIGNS, judged)
                    step(rules, ask, True, uniform(0, game, 0, 2 + side))
        return True

    return wrap(lead)


class StepLeader:
    """Leads a learner through its Python steps."""

    def __init__(self, learner: Any, setup: Setup) -> None:
        self._steps, self._setup, self._replies = learner.steps(setup), setup, learner.replies
        self._scene = np.zeros((1, 0), np.float32), np.zeros(0, np.bool_)
        self._turns: dict[int, Turn] = {}

    def lead(self, state: Any, script: Script, sample: bool, chances: NDArray[Any]) -> bool:
        """Fill in the chance of each answer. Return False if that needs `sample`."""
        lead = leader(self._step, uniform, lambda function: function)
        return bool(lead(state, script, self._replies, sample, chances))

    def _step(self, state: Any, ask: Ask, learning: bool, draw: float) -> int:
        game, agent, partner, side, phase, word, reply, outcome = ask
        topic = HIDDEN if phase in (REPLIES, POINTS) else 0
        turn = Turn(game, agent, side == SPEAKER, learning, -1, *self._scene, topic, draw)
        turn.partner, turn.neighbourhoods = partner, self._setup.neighbourhoods
        turn.phase = OWN_WORD if phase == REPLIES else phase
        turn.key = key_of(draw) if phase not in (POINTS, ALIGNS) else 0
        turn.reply = int(reply) if self._replies else NO_WORD
        last, self._turns[side] = self._turns.get(side), turn
        if phase in (POINTS, ALIGNS) and last and last.game == game:
            turn.memory = last.memory
        if phase == ALIGNS:
            self._steps.align(state, turn, int(word), Outcome(outcome))
            return 0
        if phase in (REPLIES, POINTS):
            answer = self._steps.reply if phase == REPLIES else self._steps.interpret
            return int(answer(state, turn, int(word)))
        return int(self._steps.speak(state, turn))
