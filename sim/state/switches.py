"""Per-agent values that an event can set, for good or until it releases them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.core.arrays import Integers, checked, extended, lengthened, search


class CellChange(NamedTuple):
    """The values of the marked cells in some rows, which are distinct and in order."""

    rows: Integers
    marked: NDArray[np.bool_]
    values: NDArray[Any]

    def overlap(self, rows: Integers) -> tuple[Integers, Integers]:
        """Return the positions of the shared rows: among its own, and among these."""
        at, found = search(self.rows, rows)
        shared = np.flatnonzero(found)
        return at[shared], shared

    def over(self, earlier: "CellChange") -> "CellChange":
        """Return one change that does what the earlier one and then this one do."""
        same = np.array_equal(self.rows, earlier.rows)
        rows = self.rows if same else np.union1d(self.rows, earlier.rows)
        shape = len(rows), self.marked.shape[1]
        marked, values = np.zeros(shape, np.bool_), np.zeros(shape, self.values.dtype)
        for change in earlier, self:
            at = rows.searchsorted(change.rows)
            marked[at] |= change.marked
            values[at] = np.where(change.marked, change.values, values[at])
        return CellChange(rows, marked, values)


class Switches:
    """A table of values by agent, which events set for good or until they end.

    `values` is the table as it is now, and `any` tells whether a cell is not 0. The latest change
    to a cell holds. When a lasting one ends, what it covered shows again. Lasting events may
    therefore overlap in any way, which putting back old values would not allow.

    Example::

        sim.senses.noise.set(firing.agents, 0.1, holder=firing.holder)
    """

    def __init__(self, base: NDArray[Any]) -> None:
        self._held: dict[str, CellChange] = {}
        self._begin(base)

    def _begin(self, base: NDArray[Any]) -> None:
        """Start from these permanent values."""
        self._base, self.values = base, base.copy()
        self._nonzero = int(np.count_nonzero(base))
        for change in self._held.values():
            self._show(change.rows)

    @property
    def any(self) -> bool:
        return self._nonzero > 0

    def _show(self, rows: Integers) -> None:
        """Work out these rows of `values`: the permanent ones, under each held change in turn."""
        after = self._base.take(rows, axis=0)
        for held in self._held.values():
            at, shared = held.overlap(rows)
            after[shared] = np.where(held.marked[at], held.values[at], after[shared])
        self._nonzero += int(np.count_nonzero(after) - np.count_nonzero(self.values[rows]))
        self.values[rows] = after

    def _change(self, given: NDArray[Any], value: ArrayLike, where: ArrayLike) -> CellChange:
        size, columns = self.values.shape
        rows = np.flatnonzero(given) if given.dtype == np.bool_ else given.reshape(-1)
        if len(rows) and not -size <= rows.min() <= rows.max() < size:
            raise IndexError(f"these switches have the rows 0 to {size - 1:,}")
        marked = np.empty((len(rows), columns), np.bool_)
        values = np.empty((len(rows), columns), self.values.dtype)
        marked[:], values[:] = where, value
        rows = rows.astype(np.int64) % size
        if (rows[1:] > rows[:-1]).all():
            return CellChange(rows, marked, values)
        rows, last = np.unique(rows[::-1], return_index=True)
        return CellChange(rows, marked[::-1][last], values[::-1][last])

    def set(
        self, rows: ArrayLike, value: ArrayLike, where: ArrayLike = True, holder: str | None = None
    ) -> None:
        """Change the cells of these rows that `where` marks, until `holder` releases them."""
        change = self._change(np.asarray(rows), value, where)
        if holder is None:
            before = self._base.take(change.rows, axis=0)
            self._base[change.rows] = np.where(change.marked, change.values, before)
            for held in self._held.values():
                at, shared = held.overlap(change.rows)
                held.marked[at] &= ~change.marked[shared]
        elif len(change.rows):
            earlier = self._held.pop(holder, None)
            change = self._held[holder] = change.over(earlier) if earlier else change
        self._show(change.rows)

    def release(self, holder: str) -> None:
        """End the changes made under this holder's name."""
        if change := self._held.pop(holder, None):
            self._show(change.rows)

    def extend(self, added: NDArray[Any], axis: int) -> None:
        """Append rows or columns, which no earlier change covers."""
        if axis:
            wider = (0, 0), (0, added.shape[1])
            for holder, (rows, marked, values) in self._held.items():
                self._held[holder] = CellChange(rows, np.pad(marked, wider), np.pad(values, wider))
            self._begin(np.concatenate([self._base, added.astype(self._base.dtype)], axis))
        else:
            self.values, self._base = extended(self.values, added), extended(self._base, added)
            self._nonzero += int(np.count_nonzero(added))

    def lengthen(self, size: int) -> None:
        """Append rows of zeros, up to this many rows."""
        if size > len(self.values):
            self.values, self._base = lengthened(self.values, size), lengthened(self._base, size)

    def save(self) -> dict[str, Any]:
        """Return the lasting and the permanent values, for a checkpoint."""
        held = [(holder, change._asdict()) for holder, change in self._held.items()]
        return {"base": self._base, "held": held}

    def restore(self, saved: dict[str, Any], shape: tuple[int | None, ...] | None = None) -> None:
        """Take up what `save` returned, or raise `ValueError` if it does not have this shape.

        By default it has the present columns and any number of rows.
        """
        dtype, columns = self.values.dtype, self.values.shape[1]
        base = checked(saved["base"], "switches", dtype, shape or (None, columns))
        self._held = {}
        for holder, change in saved["held"]:
            rows = change.get("rows", np.arange(len(base)))
            rows = checked(rows, "rows of switches", np.int64, (None,), 0, len(base) - 1)
            if not len(rows) or (np.diff(rows) <= 0).any():
                raise ValueError("the stored rows of switches must be distinct and in order")
            cells = len(rows), base.shape[1]
            marked = checked(change["marked"], "switches", np.bool_, cells)
            values = checked(change["values"], "switches", dtype, cells)
            self._held[holder] = CellChange(rows, marked, values)
        self._begin(base)
