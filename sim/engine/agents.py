"""The message path: each agent is a SimPy process that answers what arrives in its mailbox."""

from collections.abc import Callable, Generator
from time import monotonic
from typing import Any

import numpy as np

from learning import Arrays, Outcome, Turn
from learning.open_games import OPEN
from learning.sequence import ADVISING_STEPS, LAST_STEP, LISTENER, OVERHEAR, SEQUENCE
from sim.core.arrays import Floats, Ids
from sim.engine.environment import GAMES, RANKS_PER_GAME, Mailbox, OrderedEnvironment, Process
from sim.games.log import LogBuffer
from sim.games.ordering import advice_arrivals
from sim.games.step_player import BLOCK_SECONDS, OpenGame, StepPlayer
from sim.games.table import GameTable
from sim.state.simulation import Simulation

# A game's own messages are ordered by the step that they set off. These follow them.
SPEAKER_ADVICE, LISTENER_ADVICE, OVERHEARD = range(OVERHEAR, OVERHEAR + 3)
RECIPIENTS = (*(step.side for step in SEQUENCE), LISTENER)
"""By step: the side to which its message goes."""

Advice = tuple[int, int, int, Arrays]
"""The game, whose advice it is, the recipient, and the content."""


class AgentProcesses:
    """The agents' processes, each started at its first message, and the messages in flight."""

    def __init__(
        self, sim: Simulation, env: OrderedEnvironment, table: GameTable, log: LogBuffer
    ) -> None:
        self._sim, self._env, self._table, self._log = sim, env, table, log
        self._wake: dict[int, Any] = {}
        self._advising, self._layout = sim.learner.advises, table.layout
        self.made: StepPlayer | None = None
        """The `player`, once there is one."""

    @property
    def player(self) -> StepPlayer:
        """Made at first use: a compiled learner that stays on the block path needs none."""
        if self.made is None:
            self.made = StepPlayer(self._sim.learner, self._sim.setup(), self._table)
            self._step = self.made.run
        return self.made

    def play(self, row: int, halts: Callable[[], bool | None] | None) -> Process:
        """Start each of the table's games from this row on at its time, until `halts` is true."""
        sim, table, player, env = self._sim, self._table, self.player, self._env
        if table.layout != self._layout:
            old = player.open
            player.open = {n: old[r] for n, r in enumerate(table.moved.tolist()) if r in old}
            for number, game in player.open.items():
                game.row = number
            self._layout = table.layout
        rows = np.arange(row, table.used, dtype=np.int32)
        deadline = monotonic() + BLOCK_SECONDS
        for game in player.take_up(rows[table.games.outcome[rows] == OPEN]):
            if game.step == OVERHEAR:
                self._send(game)
                continue
            late = monotonic() > deadline and game.row > row
            if not (late or env.skip_to(game.arrival[0])):
                yield env.at(game.arrival[0], GAMES + sim.game * RANKS_PER_GAME)
            if late or (halts and halts()):
                del player.open[game.row]
                table.drop_from(game.row)
                return
            sim.game += 1
            self._run(game)

    def _agent(self, mailbox: Mailbox) -> Generator[Mailbox, Any, None]:
        sim = self._sim
        while True:
            message = (yield mailbox).message
            if isinstance(message, tuple):
                _, _, agent, advice = message
                if sim.learns[agent] and sim.society.present[agent]:
                    sim.learner.hear(sim.state, agent, advice)
            elif message.outcome == OPEN:  # It may have been lost with its edge meanwhile.
                self._run(message)

    def _run(self, game: OpenGame) -> None:
        """Take the step that is due, and send the message that it gives."""
        step = last = game.step
        arrival = game.arrival
        # If no message is delayed, nothing but advice can come between the steps that are left.
        if step < LAST_STEP and arrival[LAST_STEP] == arrival[step] and not self._advising:
            last = LAST_STEP
        self._step(self._sim.state, self._table.games, game, last)
        if self._advising and step in ADVISING_STEPS and game.pointing == game.topic:
            row = np.array([game.row], np.int32)
            _, fellows, times = advice_arrivals(self._sim, self._table, row, step)
            self.post_advice(game.turns[SEQUENCE[step].side], game.word, fellows, times)
        if game.outcome == OPEN:
            step += 1
            turn = game.turns[RECIPIENTS[step]]
            wake = self._wake.get(turn.agent) or self._mailbox(turn.agent)
            self._env.at(arrival[step], GAMES + turn.game * RANKS_PER_GAME + step, wake, game)

    def _send(self, game: OpenGame) -> None:
        """Send the message that an open game waits for. `_run` does the same without the call."""
        column, rank = (0, OVERHEARD) if game.step == OVERHEAR else (game.step, game.step)
        turn = game.turns[RECIPIENTS[game.step]]
        order = GAMES + turn.game * RANKS_PER_GAME + rank
        self._env.at(game.arrival[column], order, self._mailbox(turn.agent), game)

    def _mailbox(self, agent: int) -> Any:
        if (wake := self._wake.get(agent)) is None:
            wake = self._wake[agent] = Mailbox(self._env, self._agent).wake
        return wake

    def post_advice(self, turn: Turn, word: int, fellows: Ids, times: Floats) -> None:
        """Send an agent's advice after a success, to arrive at these times."""
        advice = self._sim.learner.advice(self._sim.state, turn, word)
        rank = SPEAKER_ADVICE if turn.speaking else LISTENER_ADVICE
        for fellow, time in zip(fellows.tolist(), times.tolist(), strict=True):
            self.post(time, (turn.game, rank, fellow, advice))

    def post(self, time: float, advice: Advice) -> None:
        """Send one piece of advice."""
        game, rank, agent, _ = advice
        self._env.at(time, GAMES + game * RANKS_PER_GAME + rank, self._mailbox(agent), advice)

    def update_log(self) -> None:
        """Bring the log up to date with the steps that have run."""
        if self.made and self.made.changed:
            self._log.note_results(self._table, self.made.write_back())
            self._table.note_ended()

    def lose(self, rows: Ids) -> None:
        """End these open games as lost."""
        for row in rows.tolist():
            self.player.end(self._sim.state, self.player.open[row], Outcome.LOST, -1)
        self.player.write_back()

    def let_go(self) -> None:
        """Forget the open games, which `take_up` or the other path will continue."""
        for game in self.player.open.values():
            game.outcome = Outcome.LOST
        self.player.open.clear()

    def take_up(self) -> None:
        """Send the next message of each open game in the table."""
        self._layout, player = self._table.layout, self.player
        for row in self._table.open_rows().tolist():
            self._send(player.game_in(row))
