"""The name game, played from a table of what to say after each history."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from learning.conventions import Convention
from learning.learner import State
from learning.models.policy_table import PolicyTable, read_policy
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn
from sim.core.arrays import extended
from sim.core.checksums import checksum
from sim.core.file_layout import Layout


def require_name(form: str, names: Sequence[str]) -> None:
    if form not in names:
        raise ValueError(f"the table has no name {form!r}. Choose from: {', '.join(names)}.")


class TableLearner(Convention):
    """The base of learners that name at once, each by the table's row for its last games.

    A subclass writes `table`. An agent's words in the vocabulary are its history: what it said and
    what it heard, game by game. A game with a name that the table lacks is not remembered.
    """

    compiled: ClassVar[bool] = True

    @abstractmethod
    def table(self, setup: Setup) -> PolicyTable:
        """Return the table, or raise `ValueError`. Every seed asks for it, so keep it at hand."""

    def blank(self, setup: Setup) -> State:
        state, (names, memory, probabilities) = super().blank(setup), self.table(setup)
        ends = probabilities.cumsum(axis=1)
        # The rows of the histories that hold only one name, as `speak` numbers them.
        each, rows, final = np.arange(len(names)), np.zeros(len(names), np.int64), memory > 0
        for _ in range(memory):
            rows = (rows * len(names) + each) * len(names) + each + 1
            final &= bool((probabilities[rows, each] == 1).all())
        return state | {
            "names": np.array([state["vocabulary"].word(name) for name in names], np.int32),
            "ends": ends / ends[:, -1:],
            "keep": 2 * memory,
            "consensus_is_final": final,
            "last": np.full(setup.agents, NO_WORD, np.int32),
            "taught": np.zeros(setup.agents, np.bool_),
        }

    def start(self, setup: Setup) -> State:
        state = super().start(setup)
        state["taught"][:] = False  # A preset is only a history, which the table may depart from.
        return state

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        require_name(form, state["vocabulary"].forms(state["names"]))
        state["vocabulary"].teach(agents, form, times=max(state["keep"], 2))
        state["last"][agents], state["taught"][agents] = state["vocabulary"].word(form), True

    def grow(self, state: State, setup: Setup) -> State:
        added = setup.agents - len(state["last"])
        state["last"] = extended(state["last"], np.full(added, NO_WORD, np.int32))
        state["taught"] = extended(state["taught"], np.zeros(added, np.bool_))
        state["vocabulary"].grow(setup.agents)
        return state

    def shared_settings(self) -> set[str]:
        return set(type(self).model_fields) - {"preset"}

    def fixed_settings(self) -> set[str]:
        return set(type(self).model_fields) - {"stop_at_consensus"}

    def speak(self, state: State, turn: Turn) -> int:
        if state["taught"][turn.agent]:
            return int(state["last"][turn.agent])
        names, history, row = state["names"], state["vocabulary"].words(turn.agent), 0
        for place in range(min(len(history), state["keep"])):
            # Adding 1 for each game puts a history after all shorter ones.
            row = row * len(names) + self.column(state, history[place]) + place % 2
        chosen, draw = 0, turn.draw
        while draw >= state["ends"][row, chosen]:
            chosen += 1
        return int(names[chosen])

    def column(self, state: State, word: int) -> int:
        """Return a word's place among the table's names, or -1."""
        found = -1
        for place, name in enumerate(state["names"]):
            found = place if name == word else found
        return found

    def reply(self, state: State, turn: Turn, word: int) -> int:
        return self.speak(state, turn)

    def interpret(self, state: State, turn: Turn, word: int) -> int:
        return 0 if turn.reply == word else UNKNOWN

    def align(self, state: State, turn: Turn, word: int, outcome: Outcome) -> None:
        said = word if turn.speaking else turn.reply
        heard = turn.reply if turn.speaking else word
        state["last"][turn.agent], state["taught"][turn.agent] = said, False
        if self.column(state, said) >= 0 and self.column(state, heard) >= 0:
            state["vocabulary"].add(turn, said, keep=max(state["keep"], 2))
            state["vocabulary"].add(turn, heard, keep=max(state["keep"], 2))

    def settled(self, state: State) -> bool:
        return self.stop_at_consensus and state["consensus_is_final"] and state["vocabulary"].agreed

    def observe(self, state: State) -> dict[str, Any]:
        """`first_name` is whether the name that an agent said last is the table's first."""
        last = state["last"]
        return {"first_name": np.where(last == NO_WORD, np.nan, last == state["names"][0])}


class Policy(Layout, TableLearner):
    """Both players name one object at once, with the probabilities that a file gives.

    The file has a row for every history up to some length. Its columns `said` and `heard` hold an
    agent's last games, the oldest first and parted by spaces. Each other column is a name.

        Scenario(learner=Policy(path="model.csv"), games="100 per agent")
    """

    kind: ClassVar[str] = "policy"

    path: Path
    """The table: delimited text, a workbook or Parquet."""

    def table(self, setup: Setup) -> PolicyTable:
        if not self.path.is_file():
            raise ValueError(f"there is no file {self.path}. Check `path`.")
        given = {name: getattr(self, name) for name in Layout.model_fields}
        layout = Layout(**given | {"header": True})
        return read_policy(setup.read_table, self.path, layout, checksum(self.path))

    def check_form(self, setup: Setup, form: str) -> None:
        require_name(form, self.table(setup).names)
