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
        """Start from these permanent values. They are `values` itself until a change is held."""
        self._base = np.ascontiguousarray(base)
        self.values = self._base.copy() if self._held else self._base
        self._nonzero = np.count_nonzero(self.values)
        self.any = bool(self._nonzero)
        for change in self._held.values():
            self._cover(change)

    def _write(self, rows: Integers, before: NDArray[Any], after: NDArray[Any]) -> None:
        self.values[rows] = after
        self._nonzero += np.count_nonzero(after) - np.count_nonzero(before)
        self.any = bool(self._nonzero)

    def _cover(self, change: CellChange) -> None:
        before = self.values.take(change.rows, axis=0)
        self._write(change.rows, before, np.where(change.marked, change.values, before))

    def _change(self, given: NDArray[Any], value: ArrayLike, where: ArrayLike) -> CellChange:
        size, columns = self.values.shape
        rows = np.flatnonzero(given) if given.dtype == np.bool_ else given.reshape(-1)
        if len(rows) and not -size <= rows.min() <= rows.max() < size:
            raise IndexError(f"these switches have the rows 0 to {size - 1:,}")
        rows = np.where(rows < 0, rows + size, rows).astype(np.int64)
        marked = np.empty((len(rows), columns), np.bool_)
        values = np.empty((len(rows), columns), self.values.dtype)
        marked[:], values[:] = where, value
        if (rows[1:] > rows[:-1]).all():
            return CellChange(rows, marked, values)
        rows, last = np.unique(rows[::-1], return_index=True)
        return CellChange(rows, marked[::-1][last], values[::-1][last])

    def set(
        self, rows: ArrayLike, value: ArrayLike, where: ArrayLike = True, holder: str | None = None
    ) -> None:
        """Change the cells of these rows that `where` marks, until `holder` releases them."""
        change = self._change(np.asarray(rows), value, where)
        if not len(change.rows):
            return
        if holder is not None:
            if self.values is self._base:
                self._base = self.values.copy()
            earlier = self._held.pop(holder, None)
            change = self._held[holder] = change if earlier is None else change.over(earlier)
        elif self.values is not self._base:
            before = self._base.take(change.rows, axis=0)
            self._base[change.rows] = np.where(change.marked, change.values, before)
            for held in self._held.values():
                at, shared = held.overlap(change.rows)
                held.marked[at] &= ~change.marked[shared]
        self._cover(change)

    def release(self, holder: str) -> None:
        """End the changes made under this holder's name."""
        if (change := self._held.pop(holder, None)) is None:
            return
        after = self._base.take(change.rows, axis=0)
        for held in self._held.values():
            at, shared = held.overlap(change.rows)
            after[shared] = np.where(held.marked[at], held.values[at], after[shared])
        self._write(change.rows, self.values.take(change.rows, axis=0), after)

    def extend(self, added: NDArray[Any], axis: int) -> None:
        """Append rows or columns, which no earlier change covers."""
        if axis:
            wider = (0, 0), (0, added.shape[1])
            for holder, (rows, marked, values) in self._held.items():
                self._held[holder] = CellChange(rows, np.pad(marked, wider), np.pad(values, wider))
            self._begin(np.concatenate([self._base, added.astype(self._base.dtype)], axis))
            return
        size, alone = len(self.values), self.values is self._base
        self.values = extended(self.values, added)
        self._base = self.values if alone else extended(self._base, added)
        if added.size and (nonzero := np.count_nonzero(self.values[size:])):
            self._nonzero, self.any = self._nonzero + nonzero, True

    def lengthen(self, size: int) -> None:
        """Append rows of zeros, up to this many rows."""
        alone = self.values is self._base
        self.values = lengthened(self.values, size)
        self._base = self.values if alone else lengthened(self._base, size)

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
