"""The block path: the steps of many games in one call, in the order in which messages arrive."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import Outcome, Player, Turn
from learning.sequence import ADVISING_STEPS, LAST_STEP, OVERHEAR, SEQUENCE, SPEAKER
from sim.core.arrays import Floats, Ids
from sim.games.log import LogBuffer
from sim.games.ordering import Order, Queue, advice_arrivals, order_steps
from sim.games.step_player import open_games
from sim.games.table import NOT_OVERHEARD, GameTable
from sim.state.simulation import Simulation

PostAdvice = Callable[[Turn, int, Ids, Floats], None]
Stretches = Iterator[tuple[int, int]]
"""Where each part of a block starts and ends. Taking the next may change the learner's state."""


class BlockPath:
    """Hands a learner's player the steps that are due. SimPy's clock then catches up."""

    def __init__(
        self, sim: Simulation, table: GameTable, log: LogBuffer, player: Player, post: PostAdvice
    ) -> None:
        self._table, self.player, self._advising = table, player, sim.learner.advises
        self.can_be_driven = hasattr(player, "takes_driver") and not self._advising
        self.driver: Callable[..., int] | None = None
        """What a compiled player is to run in place of its loop."""
        self.reached = -inf
        """When the last step was due, in the last block that stopped early."""
        self.take_up()
        self.serve(sim, log, post)

    def serve(self, sim: Simulation, log: LogBuffer, post: PostAdvice) -> None:
        """Play for this run. `post` sends advice that arrives after the steps in hand."""
        self._sim, self._log, self._post = sim, log, post

    def take_up(self, before: int | None = None) -> None:
        """Queue the next message of each open game in the table, or in its rows before this."""
        table, capacity = self._table, len(self._table.arrival)
        rows = table.open_rows()
        if before is not None:
            rows = rows[rows < before]
        # A sorted array is a heap.
        rows = rows[table.due(rows).argsort(kind="stable")]
        spare = 0, capacity + 1 - len(rows)
        time, step = np.pad(table.due(rows), spare), np.pad(table.games.step[rows], spare)
        self._queue = Queue(time, np.pad(rows, spare), step, np.array([len(rows)], np.int64))
        self._order = Order(np.empty(4 * capacity, np.int32), np.empty(4 * capacity, np.int8))
        whole = np.full(capacity, LAST_STEP, np.int8)
        self._in_turn = Order(np.arange(capacity, dtype=np.int32), whole)
        self._layout = table.layout

    def play_instantly(self, count: int, watch: int, stretches: Stretches | None) -> int:
        """Play the table's games, which are all new and take no time. Return how many were."""
        table, log, first = self._table, self._log, self._sim.game
        if table.layout != self._layout:
            self.take_up(before=0)
        games, used = table.games, table.used
        rows, through = self._in_turn.rows[:used], self._in_turn.through[:used]
        if used > count:
            through = np.where(games.source[:used] == NOT_OVERHEARD, through, np.int8(OVERHEAR))
        ran = 0
        for start, end in stretches or [(0, used)]:
            ran += self._run(rows[start:end], through[start:end], watch, inf)
        if used > count:
            table.arrival[:ran] = 0
            log.note_results(table, rows[:ran])
        else:
            log.note_instant_results(first, games, ran)
        played = count if ran == used else int(games.game[ran]) - first
        table.drop_from(ran)
        table.oldest = ran
        return played

    def play(self, row: int, count: int, until: float, watch: int) -> int:
        """Start the games from this row on, and deliver all that arrives up to `until`.

        Return how many games started: `count`, unless the learner's `settled` left `watch`.
        """
        table, log = self._table, self._log
        if table.layout != self._layout:
            self.take_up(before=row)
        elif row == 0:
            self._queue.size[0] = 0
        games, (rows, through) = table.games, self._order
        entries = order_steps(
            games, table.arrival, self._queue, self._order, row, table.used, until
        )
        ran = self._run(rows[:entries], through[:entries], watch, until)
        log.note_results(table, rows[:ran])
        if ran < entries:
            count = int(games.game[rows[ran]]) - self._sim.game
            steps = games.step[rows[:ran]]
            taken = np.where(steps > OVERHEAR, 0, steps - 1)
            self.reached = table.arrival[rows[:ran], taken].max(initial=-inf)
            table.drop_from(int(rows[ran]))
            self.take_up()
        table.note_ended()
        return count

    def deliver(self, until: float) -> None:
        """Run the steps of open games whose messages arrive up to this time."""
        if not self._table.empty and self._queue.time[0] <= until:
            self.play(self._table.used, 0, until, -1)

    def _run(self, rows: Ids, through: NDArray[np.int8], watch: int, until: float) -> int:
        games = self._table.games
        if self.driver:
            compiled: Any = self.player
            return int(compiled.play(self._sim.state, games, rows, through, watch, self.driver))
        if not self._advising:
            return self.player.play(self._sim.state, games, rows, through, watch)
        touched = np.unique(rows)
        before = games.step[touched]
        ran = self.player.play(self._sim.state, games, rows, through, watch)
        won, after = games.pointing[touched] == games.topic[touched], games.step[touched]
        for step in ADVISING_STEPS:
            self._advise(touched[won & (before <= step) & (after > step)], step, until)
        return ran

    def _advise(self, rows: Ids, step: int, until: float) -> None:
        """Pass on the successes of one side. What arrives by `until` is heard at once."""
        sim, games, side = self._sim, self._table.games, SEQUENCE[step].side
        rows, fellows, times = advice_arrivals(sim, self._table, rows, step)
        if (late := times > until).any():
            for game in open_games(self._table, np.unique(rows[late])):
                turn, own = game.turns[side], late & (rows == game.row)
                turn.topic, turn.memory = game.topic, self.player.memory(games, game.row, side)
                self._post(turn, game.word, fellows[own], times[own])
        hears = sim.learns[fellows] & ~late
        self.player.hear(sim.state, games, side == SPEAKER, rows[hears], fellows[hears])

    def lose(self, rows: Ids) -> None:
        """End these open games as lost."""
        games = self._table.games
        games.outcome[rows], games.coherent[rows] = +Outcome.LOST, -1
        if games.gauges.shape[1]:
            games.gauges[rows] = self._sim.read_gauges()

    def let_go(self) -> None:
        """Forget the open games, which `take_up` or the other path will continue."""
        self._queue.size[0] = 0
