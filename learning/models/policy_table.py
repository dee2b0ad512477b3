"""The probability of each name after each history of games, and the file that holds them."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
