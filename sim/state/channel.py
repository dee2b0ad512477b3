"""The channel between each two agents as it is now, after the events that have changed it."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids
from sim.settings.channel import Channel, Distribution
from sim.state.switches import Switches
from topology import Society

DISTRIBUTIONS = get_args(Distribution)
SETTINGS = ("latency", "loss", "distribution", "sigma")
EVERYONE, ACROSS, FIRST_AGENT = range(3)
# Of the values that apply to a message, the one of highest rank holds. 0 is no value.
# Each change by an event outranks all before it.
RANK_ACROSS, RANK_OF_EDGES = 1, 2


class ChannelState:
    """The channel's settings as switches, so that lasting changes can overlap.

    The first row is for all messages, and the second for those between communities. Once an event
    has named agents, each agent has two such rows.
    """

    def __init__(self, channel: Channel, society: Society) -> None:
        self._society, self._last_rank = society, RANK_OF_EDGES
        self.reset(channel)

    def reset(self, channel: Channel) -> None:
        """Forget all changes, and take this channel."""
        across = [channel.latency_across, channel.loss_across, None, None]
        values = [_numbers(dict(channel)), [value or 0 for value in across]]
        ranks = [[0] * 4, [RANK_ACROSS * (value is not None) for value in across]]
        self._values, self._ranks = Switches(np.array(values, float)), Switches(np.array(ranks))
        self._read()

    @property
    def changed(self) -> bool:
        """Whether an event has ever changed it."""
        return self._last_rank > RANK_OF_EDGES

    def _lengthen(self, rows: int) -> None:
        self._values.lengthen(rows)
        self._ranks.lengthen(rows)

    def _rows(self, agents: Ids | None, across: bool) -> NDArray[Any]:
        if agents is None:
            return np.array([ACROSS if across else EVERYONE])
        self._lengthen(FIRST_AGENT + 2 * self._society.size)
        return FIRST_AGENT + 2 * agents + across

    def set(
        self,
        changes: dict[str, Any],
        holder: str | None = None,
        agents: Ids | None = None,
        across: bool = False,
    ) -> None:
        """Change these settings until `holder` ends, for all or for games of these agents."""
        rows, where = self._rows(agents, across), [name in changes for name in SETTINGS]
        values = np.stack(np.broadcast_arrays(*_numbers(changes)), axis=-1)
        self._last_rank += 1
        self._values.set(rows, values, where, holder)
        self._ranks.set(rows, self._last_rank, where, holder)
        self._read()

    def value(self, name: str, agents: Ids | None, across: bool) -> Floats:
        """The `latency` or `loss` that `set` would replace, from which a gradual change starts."""
        rows, column = self._rows(agents, across), SETTINGS.index(name)
        wider = [rows, rows - across, np.full_like(rows, across), np.zeros_like(rows)][::-1]
        best = self._ranks.values[wider, column].argmax(axis=0)
        values: Floats = self._values.values[np.choose(best, wider), column]
        return values

    def release(self, holder: str) -> None:
        """End the changes that this lasting event made."""
        self._values.release(holder)
        self._ranks.release(holder)
        self._read()

    def _read(self) -> None:
        values = dict(zip(SETTINGS, self._values.values[EVERYONE].tolist(), strict=True))
        values["distribution"] = DISTRIBUTIONS[int(values["distribution"])]
        self.current = Channel(**values)
        """What holds for a message that no agent, edge or border between communities changes."""
        nobody = np.empty(0, np.int32)
        by_edge = [self._society.edge_values(name, nobody, nobody) for name in SETTINGS[:2]]
        self.uniform = not self._ranks.values[ACROSS:].any() and all(v is None for v in by_edge)
        """Whether it is the same between any two agents."""
        self.perfect = self.uniform and self.current.perfect
        """Whether every message arrives, and at once."""
        self.instant = not self._values.values[:, 0].any() and by_edge[0] is None
        """Whether no message is delayed."""

    def delays(self, draws: Floats, senders: Ids, receivers: Ids) -> Floats:
        """Turn draws of shape (pairs, messages, 2) into delays. A lost message's is infinite."""
        if self.uniform:
            return self.current.delays(draws)
        latency, loss = (self._between(column, senders, receivers)[:, None] for column in (0, 1))
        return self.current.delays(draws, latency, loss)

    def _between(self, column: int, senders: Ids, receivers: Ids) -> Floats:
        ranks, values = self._ranks.values[:, column], self._values.values[:, column]
        rank, value = ranks[EVERYONE], values[EVERYONE]
        one, other = self._society.community[senders], self._society.community[receivers]
        crosses = (one != other) & (one >= 0) & (other >= 0)
        offers = [(ranks[ACROSS] * crosses, values[ACROSS])]
        if (own := self._society.edge_values(SETTINGS[column], senders, receivers)) is not None:
            offers.append((RANK_OF_EDGES * ~np.isnan(own), own))
        for agents in (senders, receivers) if len(ranks) > FIRST_AGENT else ():
            rows = FIRST_AGENT + 2 * agents
            for row, applies in (rows, True), (rows + 1, crosses):
                offered = ranks.take(row, mode="clip") * (applies & (row < len(ranks)))
                offers.append((offered, values.take(row, mode="clip")))
        for offered, offer in offers:
            value, rank = np.where(offered > rank, offer, value), np.maximum(offered, rank)
        return np.asarray(value)

    def save(self) -> dict[str, Any]:
        return {"values": self._values.save(), "ranks": self._ranks.save(), "last": self._last_rank}

    def restore(self, saved: dict[str, Any]) -> None:
        self._values.restore(saved["values"])
        self._ranks.restore(saved["ranks"])
        self._last_rank = saved["last"]
        self._lengthen(FIRST_AGENT)  # An older checkpoint has only the first row.
        self._read()


def _numbers(settings: dict[str, Any]) -> list[Any]:
    numbers = [settings.get(name, 0.0) for name in SETTINGS]
    numbers[2] = float(DISTRIBUTIONS.index(settings.get("distribution", DISTRIBUTIONS[0])))
    return numbers
