"""The name game, played from a table of what to say after each history."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.conventions.convention import Convention
from learning.learner import Arrays, State
from learning.turn import NO_WORD, UNKNOWN, Outcome, Setup, Turn
from sim.core.checksums import checksum
from sim.core.file_layout import Layout

History = tuple[tuple[str, ...], tuple[str, ...]]
"""The names that an agent said and those that it heard, each the oldest first."""
SIDES = ("said", "heard")
ROUNDING = 0.02
"""How far from 1 the probabilities of a row may sum."""


class PolicyTable(NamedTuple):
    """What an agent says after each history of up to `memory` games."""

    names: tuple[str, ...]
    memory: int
    probabilities: NDArray[np.float64]
    """A row for each of `histories(names, memory)`, and a column for each name."""


def histories(names: Sequence[str], memory: int) -> Iterator[History]:
    """Yield every history of up to `memory` games, in the order of a table's rows."""
    for games in range(memory + 1):
        for words in product(names, repeat=2 * games):
            yield words[::2], words[1::2]


@lru_cache(maxsize=64)
def read_policy(read_table: Callable[..., Any], path: Path, layout: Layout, _: str) -> PolicyTable:
    """Read a table from a file, once for each checksum of it. Raises `ValueError`."""
    records = read_table(path, layout, section="learner")
    columns = [name for name in records.cells.columns if name not in records.unnamed]
    names = tuple(name for name in columns if name not in SIDES)
    if len(columns) - len(names) < 2 or len(names) < 2 or any(" " in name for name in names):
        raise ValueError(
            f"{path.name} needs the columns said and heard, and one for each of at least two "
            f"names without spaces. It has: {', '.join(records.cells.columns)}."
        )
    chances = np.column_stack([records.numbers(name).to_numpy() for name in names])
    sums = chances.sum(axis=1, keepdims=True)
    if len(wrong := np.flatnonzero(~((chances >= 0) & (abs(sums - 1) <= ROUNDING)).all(axis=1))):
        raise ValueError(
            f"{records.at(wrong[0])}: give each of {', '.join(names)} a probability from 0 to 1, "
            f"such that they sum to 1. The row has: {', '.join(map(str, chances[wrong[0]]))}."
        )
    rows = _rows(records, names)
    memory, order = max(len(said) for said, _ in rows), []
    for said, heard in histories(names, memory):
        if (said, heard) not in rows:
            raise ValueError(
                f"{path.name} has no row for said = {' '.join(said)!r} and heard = "
                f"{' '.join(heard)!r}. It needs one for every history of 0 to {memory} games."
            )
        order.append(rows[said, heard])
    return PolicyTable(names, memory, (chances / sums)[order])


def _rows(records: Any, names: Sequence[str]) -> dict[History, int]:
    """Return the row of the file that holds each history."""
    rows: dict[History, int] = {}
    sides = (records.as_text(side).fill_null("") for side in SIDES)
    for row, cells in enumerate(zip(*sides, strict=True)):
        said, heard = (tuple(cell.split()) for cell in cells)
        if unknown := [word for word in said + heard if word not in names]:
            raise ValueError(
                f"{records.at(row)}: the name {unknown[0]!r} has no column. Part the names of a "
                f"history by spaces, and choose from: {', '.join(names)}."
            )
        if len(said) != len(heard):
            raise ValueError(f"{records.at(row)}: said and heard must hold equally many names.")
        if (first := rows.setdefault((said, heard), row)) != row:
            raise ValueError(f"{records.at(row)}: this history is also in {records.at(first)}.")
    return rows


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
        }

    def _by_group(self, setup: Setup) -> Arrays:
        groups = len(setup.groups)
        return {"last": np.full(groups, NO_WORD, np.int32), "taught": np.zeros(groups, np.bool_)}

    def start(self, setup: Setup) -> State:
        state = super().start(setup)
        state["taught"][:] = False  # A preset is only a history, which the table may depart from.
        return state

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        require_name(form, state["vocabulary"].forms(state["names"]))
        state["vocabulary"].teach(agents, form, times=max(state["keep"], 2))
        state["last"][agents], state["taught"][agents] = state["vocabulary"].word(form), True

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
