"""What the voter model and best response share: presets, the memory of words, and consensus."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.learner import Learner
from learning.presets import Preset, lexicons, preset_words, spell
from learning.turn import NO_WORD, Setup, Turn
from sim.core.arrays import extended
from sim.core.stored import stored

State = dict[str, Any]
NEVER = -1


class Convention(Learner):
    """Agents name one object, and each remembers the last words that it heard.

    In the state, `heard` has them by agent, the latest first, and `spans` says how many each agent
    keeps. `counts` has how often each word is remembered. `silent` counts the present agents that
    remember none. `games` counts up to the last with learning, and `consensus` is such a count.
    """

    compiled: ClassVar[bool] = True
    default_world: ClassVar[str | None] = None
    gauges: ClassVar[tuple[str, ...]] = ("distinct_words",)

    preset: Preset = None
    """The starting words: one for all, a list with one per community, or a share for each word."""
    stop_at_consensus: bool = True
    """Whether the run ends once all agents know only one word and no event is to come."""

    @property
    def span(self) -> int:
        """How many words an agent remembers."""
        return 1

    def shared_settings(self) -> set[str]:
        return {"stop_at_consensus"}

    def start(self, setup: Setup) -> State:
        groups = self.variants(setup)
        width = max(group.span for group in groups)
        state = {
            "heard": np.full((setup.agents, width), NO_WORD, np.int32),
            **{"next_word": 0, "silent": setup.agents, "games": 0, "consensus": NEVER},
            **{"given_forms": [], "given_words": []},
        }
        state = self.load(setup, state)
        for agents, form in preset_words([group.preset for group in groups], setup):
            self.teach(state, agents, form)
        return state

    def invent(self, state: State, turn: Turn) -> None:
        """Give an agent that remembers nothing a new word."""
        state["next_word"] += 1
        self.note(state, turn, state["next_word"] - 1)

    def note(self, state: State, turn: Turn, word: int) -> None:
        """Remember a word, and forget the oldest if the memory is full."""
        heard, counts = state["heard"][turn.agent], state["counts"]
        last = state["spans"][turn.agent] - 1
        oldest = heard[last]
        state["silent"] -= int(heard[0] == NO_WORD)
        for place in range(last, 0, -1):
            heard[place] = heard[place - 1]
        heard[0] = word
        state["distinct"] += int(counts[word] == 0)
        counts[word] += 1
        if oldest != NO_WORD:
            counts[oldest] -= 1
            state["distinct"] -= int(counts[oldest] == 0)
        state["games"] = max(state["games"], int(turn.game) + 1)
        self.note_consensus(state)

    def note_consensus(self, state: State) -> None:
        """Record when the present consensus began, if there is one."""
        if state["distinct"] != 1 or state["silent"] > 0:
            state["consensus"] = NEVER
        elif state["consensus"] == NEVER:
            state["consensus"] = state["games"]

    def read_gauges(self, state: State) -> tuple[int, ...]:
        return (state["distinct"],)

    def settled(self, state: State) -> bool:
        return self.stop_at_consensus and state["consensus"] != NEVER

    def save(self, state: State) -> State:
        derived = ("spans", "group_spans", "counts", "distinct")
        return {name: value for name, value in state.items() if name not in derived}

    def load(self, setup: Setup, arrays: State) -> State:
        spans = np.array([group.span for group in self.variants(setup)], np.int32)
        forms, words = list(arrays["given_forms"]), list(map(int, arrays["given_words"]))
        # An agent invents at most once.
        room = setup.agents + len(forms)
        limits = {"next_word": room, "silent": setup.agents, "games": np.inf, "consensus": np.inf}
        state: State = {
            name: int(stored(arrays, name, "i", (), NEVER * (name == "consensus"), most))
            for name, most in limits.items()
        }
        known = state["next_word"]
        if len(forms) != len(words) or not all(0 <= word < known for word in words):
            raise ValueError("the given words in the learner's saved state are out of range")
        heard = stored(arrays, "heard", "i", (None, int(spans.max())), NO_WORD, known - 1)
        if len(heard) > setup.agents:
            raise ValueError("the learner's saved state has more agents than the run")
        counts = np.bincount(heard[heard != NO_WORD], minlength=room)
        state |= {
            "heard": heard.astype(np.int32, order="C"),
            "spans": spans[setup.group[: len(heard)]],
            "group_spans": spans,
            "counts": counts,
            "distinct": int(np.count_nonzero(counts)),
            "given_forms": forms,
            "given_words": words,
        }
        return self.grow(state, setup)

    def grow(self, state: State, setup: Setup) -> State:
        old, width = state["heard"].shape
        if newcomers := setup.agents - old:
            group = setup.group[old:] if len(setup.groups) > 1 else np.zeros(newcomers, np.intp)
            state["heard"] = extended(state["heard"], np.full((newcomers, width), NO_WORD))
            state["spans"] = extended(state["spans"], state["group_spans"][group])
            state["counts"] = extended(state["counts"], np.zeros(newcomers, np.int64))
            state["silent"] += newcomers
        self.note_consensus(state)
        return state

    def forget(self, state: State, agents: NDArray[np.int32]) -> None:
        self._erase(state, agents)
        self.note_consensus(state)

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        if form not in state["given_forms"]:
            state["given_forms"].append(form)
            state["given_words"].append(state["next_word"])
            state["next_word"] += 1
            state["counts"] = extended(state["counts"], np.zeros(1, np.int64))
        word = state["given_words"][state["given_forms"].index(form)]
        if not len(agents):
            return
        if state["counts"][word] == 0:
            # Teaching everybody a new word ends one consensus and starts another.
            state["consensus"] = NEVER
        self._erase(state, agents)
        filled = np.arange(state["heard"].shape[1]) < state["spans"][agents, None]
        state["heard"][agents] = np.where(filled, word, NO_WORD)
        state["distinct"] += int(state["counts"][word] == 0)
        state["counts"][word] += filled.sum()
        self.note_consensus(state)

    def forms(self, state: State, words: NDArray[np.int32]) -> list[str]:
        return spell(dict(zip(state["given_forms"], state["given_words"], strict=True)), words)

    def summary(self, state: State) -> dict[str, Any]:
        return {"consensus_game": None if state["consensus"] == NEVER else state["consensus"]}

    def tables(self, state: State, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        heard = state["heard"][agents]
        rows, places = np.nonzero(heard != NO_WORD)
        return lexicons(agents[rows], heard[rows, places])

    def _erase(self, state: State, agents: NDArray[np.int32]) -> None:
        """Take these agents' words out of the tallies. They no longer count as silent."""
        counts = state["counts"]
        for heard in state["heard"][agents].tolist():
            state["silent"] -= heard[0] == NO_WORD
            for word in set(heard) - {NO_WORD}:
                counts[word] -= heard.count(word)
                state["distinct"] -= int(counts[word] == 0)
        state["heard"][agents] = NO_WORD
