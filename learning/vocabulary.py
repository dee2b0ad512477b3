"""The words of a run: their numbers, their forms, who holds them, and whether all agree."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.lists import AgentLists
from learning.steps import LAST_WORD
from learning.turn import Setup, Turn
from sim.core.arrays import stored

TOTAL, DISTINCT, SILENT, GAMES, CONSENSUS = range(5)
"""The places in a vocabulary's tally. `SILENT` counts the present agents that hold no word.
`GAMES` counts up to the last game with learning, and `CONSENSUS` is such a count, or `NEVER`."""
NEVER = -1
ALL = 2**31

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvwxz" for vowel in "aeiou"]
SHORTEST, LONGEST = 3, 5
"""In syllables. The longest are enough for every int32."""
# Shares no factor with the number of syllables, so that multiplying by it permutes the words of
# each length. Words coined one after another then look nothing alike.
STRIDE = 2_654_435_761


class Vocabulary:
    """The words of a run. A learner puts it into its state, and need not save it or grow it.

    It gives out word numbers and knows their forms. A learner may also keep each agent's words in
    it, and then gets counts of them and the game of consensus. Compiled steps can use `coin`,
    `words`, `holds`, `add`, `note_game`, `total`, `distinct` and `agreed`.

        def start(self, setup):
            return {"vocabulary": Vocabulary.of(setup)}

        def speak(self, state, turn):
            vocabulary = state["vocabulary"]
            if len(vocabulary.words(turn.agent)) == 0 and turn.learning:
                vocabulary.add(turn, vocabulary.coin())
            ...
    """

    def __init__(self, agents: int) -> None:
        self.next_word = np.zeros(1, np.int64)
        """One number: that of the next new word."""
        self._given: dict[str, int] = {}
        """The words whose forms the user chose."""
        self._held = AgentLists(agents, np.int32)
        self._counts = AgentLists(1, np.int32)
        """One list, with how often each word is held. It ends at the last word that ever was."""
        self._tally = array("q", [0, 0, agents, 0, NEVER])  # Python reads this faster than NumPy.
        self._taught: NDArray[np.bool_] | None = None

    @staticmethod
    def of(setup: Setup) -> "Vocabulary":
        """Return the run's vocabulary. A setup that belongs to no run gives a new one."""
        return setup.vocabulary or Vocabulary(setup.agents)

    # For steps. `learning.jit` compiles these.

    def coin(self) -> int:
        """Return the number of a new word."""
        self.next_word[0] += 1
        return int(self.next_word[0] - 1)

    def words(self, agent: int) -> Sequence[int]:
        """Return the words that an agent holds, the oldest first. Ask again after an `add`."""
        heads, items, _ = self._held.arrays
        start, length, _ = heads.item(agent)
        return tuple(items[start : start + length].tolist())

    def holds(self, agent: int, word: int) -> bool:
        """Whether an agent holds a word."""
        return word in self.words(agent)

    def add(self, turn: Turn, word: int, keep: int = ALL) -> None:
        """Add a word to those of the turn's agent, who then keeps only the latest `keep` of them.

        A word that it holds already is then held twice.
        """
        if not 0 <= word < self.next_word[0]:
            raise ValueError("an agent can only learn a word that was invented or taught")
        if keep < 1:
            raise ValueError("an agent must keep at least the word that it adds")
        self.note_game(turn)
        held = self.words(turn.agent)
        if keep == len(held) == 1 and held[0] == word:
            return
        own, all_counts = self._held[turn.agent], self._counts[0]
        while word >= len(all_counts):
            all_counts.append(0)
        counts, tally, dropped = all_counts._view(), self._tally, max(len(held) + 1 - keep, 0)
        distinct = int(counts[word] == 0)
        counts[word] += 1
        for place in range(dropped):
            counts[held[place]] -= 1
            distinct -= int(counts[held[place]] == 0)
        tally[DISTINCT] += distinct
        tally[TOTAL] += 1 - dropped
        tally[SILENT] -= int(len(held) == 0)
        if dropped:
            kept = own._view()
            for place in range(keep - 1):
                kept[place] = held[place + dropped]
            kept[keep - 1] = word
            if dropped > 1:
                own._shorten(keep)
        else:
            own.append(word)
        self._note_consensus()

    def note_game(self, turn: Turn) -> None:
        """Note that an agent aligned, as `add` does. It dates a consensus that an event brings."""
        if turn.game >= self._tally[GAMES]:
            self._tally[GAMES] = turn.game + 1

    @property
    def total(self) -> int:
        """The number of words held, summed over the agents."""
        return self._tally[TOTAL]

    @property
    def distinct(self) -> int:
        """The number of different words that somebody holds."""
        return self._tally[DISTINCT]

    @property
    def agreed(self) -> bool:
        """Whether all present agents hold one and the same word, and no other."""
        return self._tally[CONSENSUS] != NEVER

    def _note_consensus(self) -> None:
        tally = self._tally
        if tally[DISTINCT] != 1 or tally[SILENT] > 0:
            tally[CONSENSUS] = NEVER
        elif tally[CONSENSUS] == NEVER:
            tally[CONSENSUS] = tally[GAMES]

    # For `start`, events and results

    @property
    def consensus_game(self) -> int | None:
        """The number of games after which the agents have `agreed` ever since, or None."""
        return self._tally[CONSENSUS] if self.agreed else None

    def counts(self) -> NDArray[np.int32]:
        """Return how often each word is held, by its number. Later words are held by nobody."""
        return self._counts[0].array()

    def word(self, form: str) -> int:
        """Return the number of the word with a form of your choice, which is coined if new."""
        if form not in self._given:
            self._given[form] = self.coin()
        return self._given[form]

    def forms(self, words: NDArray[np.int32]) -> list[str]:
        """Spell these words: as they were given, or else with made-up syllables."""
        forms, chosen = pronounce(words), {word: form for form, word in self._given.items()}
        for place in np.flatnonzero(np.isin(words, list(chosen))):
            forms[place] = chosen[words.item(place)]
        return forms

    def teach(self, agents: NDArray[np.int32], form: str, times: Any = 1) -> None:
        """Make this the only word of these agents. Each holds it `times`, a number or an array."""
        if self._taught is not None:
            own = self._taught[agents]
            agents, times = np.asarray(agents)[own], np.broadcast_to(times, own.shape)[own]
        self._replace(agents, np.full(len(agents), self.word(form)), times)

    def coin_for_silent(self) -> None:
        """At the start, give each agent that holds no word a new one of its own."""
        silent = np.flatnonzero(self._held.contents()[0] == 0)
        silent = silent if self._taught is None else silent[self._taught[silent]]
        self.next_word += len(silent)
        self._replace(silent, np.arange(-len(silent), 0) + self.next_word, 1)

    def holders(self, word: int) -> NDArray[np.bool_]:
        """Return for each agent whether it holds a word."""
        lengths, words = self._held.contents()
        owners = np.repeat(np.arange(len(lengths)), lengths)
        return np.bincount(owners[words == word], minlength=len(lengths)) > 0

    def lexicons(self, agents: NDArray[np.int32]) -> pl.DataFrame:
        """Return the table of which of these agents holds which word."""
        lengths, words = self._held.contents(agents)
        table = pl.DataFrame({"agent": np.repeat(agents, lengths).astype(np.int32), "word": words})
        return table.unique().sort("agent", "word")

    def _replace(self, agents: NDArray[Any], words: NDArray[Any], times: Any) -> None:
        """Leave each agent with only its own one of `words`."""
        if not len(agents):
            return
        before, lengths = self.counts(), np.full(len(agents), times)
        if not before[words[words < len(before)]].any():
            # Teaching everybody a new word ends one consensus and starts another.
            self._tally[CONSENSUS] = NEVER
        (old_lengths, old), new = self._held.contents(agents), np.repeat(words, lengths)
        self._held.replace(agents, lengths, new)
        self._tally[SILENT] -= int(np.count_nonzero(old_lengths == 0))
        counts = np.bincount(new, minlength=self.next_word[0])
        counts[: len(before)] += before - np.bincount(old, minlength=len(before))
        self._set_counts(counts)
        self._note_consensus()

    def _set_counts(self, counts: NDArray[Any]) -> None:
        self._counts.replace(np.array([0]), np.array([len(counts)]), counts)
        self._tally[TOTAL], self._tally[DISTINCT] = int(counts.sum()), int(np.count_nonzero(counts))

    # For `Learner`, which does this for any state that has a vocabulary

    @contextmanager
    def only_for(self, members: NDArray[np.bool_]) -> Iterator[None]:
        """Let the `start` of one kind of learner give words to its own members, and no others."""
        self._taught = members
        yield
        self._taught = None

    def grow(self, agents: int) -> None:
        """Take in newcomers, who hold no word, until there are this many agents."""
        self._tally[SILENT] += agents - len(self._held)
        self._held.grow(agents)
        self._note_consensus()

    def forget(self, agents: NDArray[np.int32]) -> None:
        """Count these agents no more, since they have left for good."""
        counts, tally = self._counts[0]._view().data, self._tally
        for agent in agents.tolist():
            words = self.words(agent)
            for word in words:
                counts[word] -= 1
                tally[DISTINCT] -= counts[word] == 0
            tally[TOTAL] -= len(words)
            tally[SILENT] -= not words
            self._held.arrays.heads["length"][agent] = 0
        self._note_consensus()

    @property
    def given_forms(self) -> int:
        """The number of words whose forms the user chose."""
        return len(self._given)

    def unheld(self, agents: int) -> "Vocabulary":
        """Return a vocabulary that shares this one's numbers and forms, and has no word held."""
        other = Vocabulary(agents)
        other.next_word, other._given = self.next_word, self._given
        return other

    def save(self) -> dict[str, Any]:
        """Return the vocabulary as named arrays."""
        lengths, words = self._held.contents()
        silent, games, consensus = map(np.array, self._tally[SILENT:])
        return {
            **{"lengths": lengths, "words": words, "next_word": np.array(self.next_word[0])},
            **{"silent": silent, "games": games, "consensus": consensus},
            "given_forms": np.array(list(self._given), np.str_),
            "given_words": np.array(list(self._given.values()), np.int32),
        }

    def restore(self, saved: dict[str, Any], agents: int) -> None:
        """Take up what `save` returned, for as many agents or more. Raises `ValueError`."""
        last = int(stored(saved, "next_word", "i", (), 0, LAST_WORD)) - 1
        forms = stored(saved, "given_forms", "U", (None,)).tolist()
        given = stored(saved, "given_words", "i", (len(forms),), 0, last).tolist()
        words = stored(saved, "words", "i", (None,), 0, last).astype(np.int32)
        held = AgentLists.of(stored(saved, "lengths", "i", (None,)), words)
        if len(held) > agents:
            raise ValueError("the learner's saved state has more agents than the run")
        silent = stored(saved, "silent", "i", (), 0, len(held))
        games = stored(saved, "games", "i", (), 0)
        consensus = stored(saved, "consensus", "i", (), NEVER, int(games))
        self.next_word[0], self._given = last + 1, dict(zip(forms, given, strict=True))
        # In place, since compiled code may have been shown these lists.
        vars(self._held).update(vars(held))
        self._set_counts(np.bincount(words))
        self._tally[SILENT:] = array("q", map(int, (silent, games, consensus)))
        self.grow(agents)


def pronounce(words: NDArray[np.int32]) -> list[str]:
    """Give each word number a form of its own, such as "zapose"."""
    base, lengths = len(SYLLABLES), np.arange(SHORTEST, LONGEST + 1)
    firsts = np.cumsum(base**lengths) - base**lengths
    longer = np.searchsorted(firsts, words, side="right") - 1
    codes = (words - firsts[longer] + 1) * STRIDE % base ** lengths[longer]
    places = np.arange(LONGEST)
    syllables = np.array(SYLLABLES)[codes[:, None] // base**places % base]
    syllables[places >= lengths[longer, None]] = ""
    forms: list[str] = syllables.view(f"U{2 * LONGEST}").ravel().tolist()
    return forms
