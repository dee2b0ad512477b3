"""The category game, in which agents cut a continuum into named categories."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.learner import Learner, State
from learning.lists import AgentLists
from learning.turn import GAP, NO_WORD, UNKNOWN, Outcome, Setup, Turn
from learning.vocabulary import Vocabulary


class CategoryGame(Learner):
    """Agents split a line to tell stimuli apart, and play a naming game within each part.

    This is the game of Puglisi, Baronchelli and Loreto (2008). Its world has one numeric sensor.

        Scenario(learner=CategoryGame(), world=Line(distance=0.02), topology=Full(agents=50))
    """

    kind: ClassVar[str] = "category-game"
    compiled: ClassVar[bool] = True
    default_world: ClassVar[str | None] = "line"
    main_measures: ClassVar[tuple[str, ...]] = ("linguistic_categories",)

    def start(self, setup: Setup) -> State:
        """An agent has an entry for each word of each category: the word, and where that begins.

        Entries are in order along the line. The last of a category has the word that is said.
        """
        if setup.categories.tolist() != [0]:
            raise ValueError(
                "The category game needs a world with one numeric sensor, such as Line(). "
                f"This one has: {', '.join(setup.channels)}."
            )
        return {
            "lows": AgentLists(setup.agents, np.float64),
            "words": AgentLists(setup.agents),
            "vocabulary": Vocabulary.of(setup),
        }

    def speak(self, state: State, turn: Turn) -> int:
        """Say the word that last succeeded in the topic's category, or else its own new one."""
        if not senses(turn, turn.topic):
            return NO_WORD
        if turn.learning:
            discriminate(state, turn)
        first, end = category(state, turn, turn.topic)
        return int(state["words"][turn.agent][end - 1]) if end > first else NO_WORD

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        """Point to any of the stimuli whose category has the word."""
        chosen, fitting = UNKNOWN, 0
        for entity in range(len(turn.percepts)):
            if senses(turn, entity):
                first, end = category(state, turn, entity)
                if holds(state["words"][turn.agent], first, end, word):
                    fitting += 1
                    if fitting == 1 or turn.random() * fitting < 1:
                        chosen = entity
        return chosen

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        """After a success the category keeps only the word. After a failure a listener adds it."""
        if not senses(turn, turn.topic):
            return
        if not turn.speaking:
            discriminate(state, turn)
        lows, words = state["lows"][turn.agent], state["words"][turn.agent]
        first, end = category(state, turn, turn.topic)
        if outcome == Outcome.SUCCESS and end > first:
            words[first] = word
            for place in range(end - 1, first, -1):
                lows.pop(place)
                words.pop(place)
        elif not turn.speaking and not holds(words, first, end, word):
            insert(state, turn, first, lows[first] if end > first else -np.inf, word)

    def observe(self, state: State) -> dict[str, Any]:
        """Each agent's categories. Neighbours that are called the same are one linguistic one."""
        agents = np.arange(len(state["words"]), dtype=np.int32)
        table = self.tables(state, agents)["categories"]
        named = table.filter(pl.struct("agent", "word").rle_id().is_first_distinct())
        return {
            "perceptual_categories": np.bincount(table["agent"], minlength=len(agents)).clip(1),
            "linguistic_categories": np.bincount(named["agent"], minlength=len(agents)),
        }

    def tables(self, state: State, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        """`categories`: where each begins and ends, and the word that is said for it."""
        lengths, lows = state["lows"].contents(agents)
        words = state["words"].contents(agents)[1].astype(np.int32)
        entries = pl.DataFrame({"agent": agents.repeat(lengths), "low": lows, "word": words})
        said = entries.unique(["agent", "low"], keep="last", maintain_order=True)
        high = pl.col("low").shift(-1, fill_value=np.inf).over("agent")
        return {"categories": said.select("agent", "low", high.alias("high"), "word")}


def senses(turn: Turn, entity: int) -> bool:
    """Whether the agent has a reading of this stimulus."""
    return bool(turn.readable[0] and turn.percepts[entity, 0] != GAP)


def category(state: State, turn: Turn, entity: int) -> tuple[int, int]:
    """The first entry of the category that holds a stimulus, and the one after its last."""
    lows, stimulus = state["lows"][turn.agent], np.float64(turn.percepts[entity, 0])
    end, beyond = 0, len(lows)
    while end < beyond:
        middle = (end + beyond) // 2
        if lows[middle] <= stimulus:
            end = middle + 1
        else:
            beyond = middle
    first = end
    while first > 0 and lows[first - 1] == lows[end - 1]:
        first -= 1
    return first, end


def holds(words: Any, first: int, end: int, word: int) -> bool:
    """Whether one of these entries has the word."""
    while first < end and words[first] != word:
        first += 1
    return first < end


def discriminate(state: State, turn: Turn) -> None:
    """Split the topic's category halfway to each other stimulus that it holds."""
    lows, words = state["lows"][turn.agent], state["words"][turn.agent]
    topic = np.float64(turn.percepts[turn.topic, 0])
    for entity in range(len(turn.percepts)):
        other = np.float64(turn.percepts[entity, 0])
        if other == topic or not senses(turn, entity):
            continue
        first, end = category(state, turn, turn.topic)
        low = lows[first] if end > first else -np.inf
        if other >= low and (end == len(lows) or other < lows[end]):
            # Both halves inherit the words, and each gets a new one.
            middle, count = (topic + other) / 2, end - first
            insert(state, turn, end, low, state["vocabulary"].coin())
            for number in range(count):
                insert(state, turn, end + 1 + number, middle, words[first + number])
            insert(state, turn, end + 1 + count, middle, state["vocabulary"].coin())


def insert(state: State, turn: Turn, place: int, low: float, word: int) -> None:
    """Give the agent a new entry at this place."""
    lows, words = state["lows"][turn.agent], state["words"][turn.agent]
    lows.append(low)
    words.append(word)
    for later in range(len(lows) - 1, place, -1):
        lows[later], words[later] = lows[later - 1], words[later - 1]
    lows[place], words[place] = low, word
