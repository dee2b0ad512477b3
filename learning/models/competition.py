"""Two languages that compete for speakers."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from learning.conventions.convention import Convention, preset_words
from learning.learner import State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn


class Competition(Convention):
    """Agents shift between the languages A and B, by their prestige and their share of neighbours.

    It is the model of Abrams and Strogatz (2003), and with `bilinguals` that of Castelló, Eguíluz
    and San Miguel (2006). The speaker of each game may shift. A newcomer takes the first language
    that it hears. `preset` and `Commit(word=)` take "A" and "B".

        Scenario(learner=Competition(prestige=0.6, share=0.3), topology=Full(agents=1000))
    """

    kind: ClassVar[str] = "competition"
    compiled: ClassVar[bool] = True
    main_measures: ClassVar[tuple[str, ...]] = ("only_a", "only_b", "bilingual")

    prestige: float = Field(0.5, ge=0, le=1)
    """The prestige of A. That of B is 1 minus this."""
    exponent: float = Field(1.31, gt=0, le=100)
    """The power of a language's share that attracts speakers. Above 1, it favours the majority."""
    bilinguals: bool = False
    """Whether an agent speaks both languages on its way from one to the other."""
    share: float = Field(0.5, ge=0, le=1)
    """The share of agents who start with A, unless there is a `preset`. The others have B."""

    def start(self, setup: Setup) -> State:
        state = super().start(setup)
        state |= {"a": state["vocabulary"].word("A"), "b": state["vocabulary"].word("B")}
        shares = [
            None if group.preset else {"A": group.share, "B": 1 - group.share}
            for group in self.variants(setup)
        ]
        for agents, form in preset_words(shares, setup):
            self.teach(state, agents, form)
        return state

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        if form not in ("A", "B"):
            raise ValueError(f'the languages of Competition are "A" and "B", not {form!r}')
        super().teach(state, agents, form)

    def speak(self, state: State, turn: Turn) -> int:
        words = state["vocabulary"].words(turn.agent)
        return int(words[int(turn.draw * len(words))]) if len(words) > 0 else NO_WORD

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        vocabulary = state["vocabulary"]
        known = len(vocabulary.words(turn.agent))
        if known == 0 and (word == state["a"] or word == state["b"]):
            vocabulary.add(turn, word)
        elif turn.speaking:
            # One draw for both languages, so that a bilingual's two moves exclude each other.
            language = state["a"] if turn.draw < self.prestige else state["b"]
            is_new = not vocabulary.holds(turn.agent, language)
            if (is_new or known == 2) and self.is_attracted(state, turn, language, is_new):
                vocabulary.add(turn, language, 2 if is_new and self.bilinguals else 1)

    def counts(self, state: State, agent: int, language: int, alone: bool) -> bool:
        """Whether an agent speaks a language: `alone`, or perhaps with the other."""
        words = state["vocabulary"].words(agent)
        if len(words) == 1:
            return bool(words[0] == language)
        return len(words) == 2 and not alone

    def is_attracted(self, state: State, turn: Turn, language: int, alone: bool) -> bool:
        """Return True with the chance d ** exponent, if a share d of the neighbours `counts`.

        It asks a few neighbours at random, so the cost does not grow with their number. Each whole
        power takes one who counts. For the fraction f that is left, it asks until one counts, and
        gives up after the n-th who does not with the chance f / n: the series of d ** f.
        """
        neighbours, powers, misses = turn.neighbours, self.exponent, 0
        while powers > 0 and len(neighbours) > 0:
            asked = neighbours[int(turn.random() * len(neighbours))]
            if self.counts(state, asked, language, alone):
                powers -= 1
                continue
            misses += 1
            if turn.random() * misses < powers:
                return False
            if misses == len(neighbours):  # If d is 0, giving up by chance can take very long.
                speakers = 0
                for other in neighbours:
                    speakers += int(self.counts(state, other, language, alone))
                if speakers == 0:
                    return False
        return powers <= 0

    def observe(self, state: State) -> dict[str, Any]:
        a, b = (state["vocabulary"].holders(state[language]) for language in "ab")
        return {"only_a": a & ~b, "only_b": b & ~a, "bilingual": a & b}
