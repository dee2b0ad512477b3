"""Recorded contacts: games happen when and between whom the contacts did."""

from typing import ClassVar

import numpy as np
import polars as pl

from sim.core.arrays import Floats
from topology.basics.edges import Edges
from topology.basics.encounters import Recording
from topology.basics.limits import MAX_CONTACTS, refuse_above
from topology.kinds.cleaning import edge_values, number_agents, require, used_columns
from topology.kinds.topology import Topology
from topology.society.society import Society

LATEST = 1e15
"""Beyond this, a float no longer tells one whole time from the next for long."""


class Contacts(Topology):
    """A contact sequence given in a script. Contacts at the same time keep their order.

    Example::

        table = pl.DataFrame({"time": [0, 20], "source": ["Ann", "Bo"], "target": ["Bo", "Cy"]})
        Contacts(contacts=table, loop=False)
    """

    kind: ClassVar[str] = "contact-table"

    contacts: pl.DataFrame
    """The columns `time`, `source` and `target`, one row for each game.

    With `latency` or `loss`, each pair gets the mean of its rows.
    """
    nodes: pl.DataFrame | None = None
    """The column `label`, and optionally `community` and numeric attributes."""
    directed: bool = False
    """Whether the source always speaks. Otherwise a coin decides."""
    loop: bool = True
    """Whether the sequence starts again when it ends. Otherwise the run ends with it."""
    from_zero: bool = False
    """Whether to count time from the first contact, as suits Unix timestamps."""

    def used_frames(self) -> dict[str, pl.DataFrame]:
        """The frames as a run's folder stores them: without the columns that are not read."""
        return used_columns("contacts", self.contacts, "time", self.nodes)

    def build(self, random: np.random.Generator) -> Society:
        require(self.contacts, "contacts", "time", "source", "target")
        refuse_above(len(self.contacts), MAX_CONTACTS, "contacts", "use a shorter period")
        if self.nodes is not None and "role" in self.nodes.columns:
            raise ValueError("contacts take no roles: drop that column, and set directed = true")
        plan, source, target = number_agents(self.contacts, self.nodes)
        time = self._times()
        if loops := int((source == target).sum()):
            plan.notices.append(f"Contacts of an agent with itself left out: {loops:,}.")
        if (np.diff(time) < 0).any():
            plan.notices.append("The contacts were not in order of time, and have been sorted.")
        order = np.argsort(time, kind="stable")
        order = order[source[order] != target[order]]
        if not len(order):
            raise ValueError("there is no contact between two different agents")
        time, source, target = time[order], source[order], target[order]
        if self.from_zero:
            time -= time[0]
        if time[0] < 0:
            raise ValueError(f"the first contact is at time {time[0]:g}: set from_zero = true")
        recording = Recording(time, source, target, self.loop)
        plan.edges, equal = Edges.of(source, target, None, self.directed), np.ones(len(order))
        plan.edge_values = edge_values(self.contacts, order, source, target, equal, plan.edges)
        repeat = f", repeated every {recording.period:.15g}" if self.loop else ""
        span = f"from time {time[0]:.15g} to {time[-1]:.15g}"
        plan.notices.insert(0, f"Contacts: {len(time):,}, {span}{repeat}.")
        return plan.society(recording=recording)

    def _times(self) -> Floats:
        column = self.contacts["time"]
        if column.dtype in (pl.Datetime, pl.Date):
            column = column.dt.epoch("ms") / 1000
        time: Floats = column.cast(pl.Float64, strict=False).to_numpy()
        if (unfit := ~(np.abs(time) <= LATEST)).any():
            raise ValueError(
                f"a contact's time must be a number up to {LATEST:g}, not "
                f"{column[int(unfit.argmax())]!r}: give it in seconds"
            )
        return time
