"""Per-agent values that an event can set, for good or until it releases them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Switches:
    """A table of values by agent, which events set for good or until they end.

    The latest change to a cell holds. When a lasting one ends, what it covered shows again.
    Lasting events may therefore overlap in any way, which putting back old values would not allow.

    Example::

        sim.senses.noise.set(firing.agents, 0.1, holder=firing.holder)
    """

    def __init__(self, base: NDArray[Any]) -> None:
        self._base = base
        self._held: dict[str, dict[str, NDArray[Any]]] = {}
        self._refresh()

    def set(
        self, rows: ArrayLike, value: ArrayLike, where: ArrayLike = True, holder: str | None = None
    ) -> None:
        """Change the cells of these rows that `where` marks, until `holder` releases them."""
        marked = np.zeros(self._base.shape, bool)
        values = np.zeros_like(self._base)
        marked[np.asarray(rows)] = where
        values[np.asarray(rows)] = value
        if holder is None:
            np.copyto(self._base, values, where=marked)
            for change in self._held.values():
                change["marked"] &= ~marked
        else:
            if earlier := self._held.pop(holder, None):
                np.copyto(values, earlier["values"], where=~marked)
                marked |= earlier["marked"]
            self._held[holder] = {"marked": marked, "values": values}
        self._refresh()

    def release(self, holder: str) -> None:
        """End the changes made under this holder's name."""
        if self._held.pop(holder, None):
            self._refresh()

    def extend(self, added: NDArray[Any], axis: int) -> None:
        """Append rows or columns, which no earlier change covers."""
        self._base = np.concatenate([self._base, added.astype(self._base.dtype)], axis)
        for change in self._held.values():
            for name, array in change.items():
                change[name] = np.concatenate([array, np.zeros(added.shape, array.dtype)], axis)
        self._refresh()

    def _refresh(self) -> None:
        self.values = self._base.copy() if self._held else self._base
        for change in self._held.values():
            np.copyto(self.values, change["values"], where=change["marked"])
        self.any = bool(self.values.any())

    def save(self) -> dict[str, Any]:
        """Return the lasting and the permanent values, for a checkpoint."""
        return {"base": self._base, "held": list(self._held.items())}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        self._base, self._held = saved["base"], dict(saved["held"])
        self._refresh()
