"""The games under way: which path plays them, and what events and checkpoints do to them."""

from math import inf
from typing import Any

import numpy as np

from learning.sequence import LAST_STEP, OVERHEAR
from sim.engine.agents import AgentProcesses
from sim.engine.blocks import BlockPath, Stretches
from sim.engine.environment import OrderedEnvironment
from sim.games.log import LogBuffer
from sim.games.ordering import draw_bystanders, time_games
from sim.games.sampler import GameSampler
from sim.games.step_player import StepObserver
from sim.games.table import GameTable
from sim.games.trial import Trial
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation
from topology import Encounters

MESSAGE_BLOCK = 512
"""Games prepared at once on the message path. Their turns are Python objects."""


class GamePlay:
    """Starts games and brings them to their ends, in blocks wherever the learner allows it."""

    def __init__(
        self, sim: Simulation, env: OrderedEnvironment, log: LogBuffer, spare: "GamePlay | None"
    ) -> None:
        """The learner's state must exist by now. `spare` is that of the engine's spare."""
        self.sim, self.env, self.log = sim, env, log
        # A learner's own player may hold what it drew or learned in the run before.
        reusable = sim.learner.compiled and not overrides(sim.learner, "player")
        self._tuned = sim.groups.version
        retuned = spare and (spare._tuned or self._tuned)
        if spare and (retuned or not (reusable and spare.blocks and spare.table.empty)):
            spare = None
        catalogue = sim.stage.catalogue
        gauges = len(sim.learner.gauges)
        table = spare.table if spare else GameTable(catalogue, gauges, sim.neighbourhoods)
        self.table: GameTable = table
        self.table.catalogue, self.table.neighbourhoods = catalogue, sim.neighbourhoods
        sim.neighbourhoods.times = lambda: (log.columns.time, log.first)
        self.table.set_agents(sim.learns, sim.speaks)
        self.messages = AgentProcesses(sim, env, self.table, log)
        self.blocks: BlockPath | None = spare.blocks if spare else None
        """None if games are played by messages."""
        if self.blocks:
            self.blocks.serve(sim, log, self.messages.post_advice)
            self.blocks.player.grow(sim.setup())
        elif player := sim.plan.blocks and sim.learner.player(sim.setup()):
            self.blocks = BlockPath(sim, self.table, log, player, self.messages.post_advice)
        self._trial: Trial = spare._trial if spare else Trial(sim)
        self._observer: StepObserver | None = None
        self._agents, self._ties = sim.society.size, sim.society.ties_version
        self._rows_per_game = float(sim.society.size if sim.plan.bystanders else 1)
        self.paths: list[str] = []
        """The paths that have played games: `blocks`, `messages` or both."""
        self.reseed()

    def reseed(self) -> None:
        """Draw from the simulation's streams as they are now."""
        sim = self.sim
        self.sampler = GameSampler(sim.stage, sim.senses, sim.streams, "train")
        self.table.games.key[0] = sim.streams.key("steps")

    @property
    def _holder(self) -> BlockPath | AgentProcesses:
        """The path that open games are on."""
        return self.blocks or self.messages

    @property
    def block_size(self) -> int:
        size = self.sampler.block_size
        if not self.blocks:
            size = min(size, MESSAGE_BLOCK)
        return size if self._rows_per_game == 1 else max(int(4 * size / self._rows_per_game), 1)

    @property
    def ended_games(self) -> int:
        """All games before this one have ended, for their bystanders too."""
        self.messages.update_log()
        table, game = self.table, self.sim.game
        return game if table.empty else min(table.games.game.item(table.oldest), game)

    def last_arrival(self, before: int) -> float:
        """When the last message of the open games before this one arrives."""
        games, rows = self.table.games, self.table.open_rows()
        rows = rows[games.game[rows] < before]
        last = np.minimum(games.lost_after[rows], LAST_STEP) * (games.step[rows] != OVERHEAR)
        return float(self.table.arrival[rows, last].max(initial=-inf))

    def prepare(self, met: Encounters, timed: bool = True) -> int:
        """Give these games rows in the table, and return the first."""
        sim, table, first = self.sim, self.table, self.sim.game
        self.messages.update_log()
        bystanders = draw_bystanders(sim, first, met)
        row = self.sampler.start(table, self.log, first, met, bystanders)
        if bystanders:
            self._rows_per_game = 4 + (table.used - row) / len(met.time)
        if timed:
            time_games(sim, table, row, met, bystanders)
        self._trial.play(sim, table, row)
        return row

    @property
    def can_be_divided(self) -> bool:
        """Whether a block can be played in `Stretches`: games take no time, and need no trial."""
        return self.table.empty and self.sim.channels.perfect and self._trial.is_over

    def play_blocks(self, met: Encounters, watch: int, stretches: Stretches | None) -> None:
        """Start these games. With `watch` 0 or 1, only while the learner's `settled` is that."""
        assert self.blocks
        if self.table.empty and self.sim.channels.perfect:
            self.prepare(met, timed=False)
            count = self.blocks.play_instantly(len(met.time), watch, stretches)
        else:
            count = self.blocks.play(self.prepare(met), len(met.time), met.time.item(-1), watch)
        self.sim.game += count

    def deliver(self, until: float) -> None:
        """Run the block path's steps that are due up to this time, before the clock moves on."""
        if self.blocks:
            self.blocks.deliver(until)

    def close(self) -> None:
        """Let the open games end."""
        self.deliver(inf)
        self.env.close()
        self.messages.update_log()

    def observe(self, observer: StepObserver) -> None:
        """Play by messages from now on, and show every step to this observer."""
        self._observer = observer
        self._renew_players()

    def _renew_players(self) -> None:
        """Hand the open games to players that have the learner's present settings."""
        sim, saved = self.sim, self._set_aside()
        self.messages.made = None
        if self._observer:
            self.blocks = None
            self.messages.player.observe(self._observer)
        elif self.blocks:
            self.blocks.player = sim.learner.player(sim.setup()) or self.blocks.player
        self._take_up(saved)

    def review(self) -> None:
        """After a change: follow the agents and the worlds, and end games whose edge is gone."""
        sim, table, society = self.sim, self.table, self.sim.society
        self.messages.update_log()
        sim.catch_up()
        if sim.learns is not table.games.learns:
            table.set_agents(sim.learns, sim.speaks)
        if sim.groups.version != self._tuned:
            self._tuned = sim.groups.version
            self._renew_players()
        reshaped = sim.stage.catalogue is not table.catalogue
        if reshaped or society.size != self._agents:
            self._agents = society.size
            for player in self.messages.made, self.blocks and self.blocks.player:
                if player:
                    player.grow(sim.setup())
        if reshaped:
            self._take_up(self._set_aside())
        if society.ties_version != self._ties:
            self._ties = society.ties_version
            if not table.empty:
                self._lose_unlinked()

    def _lose_unlinked(self) -> None:
        table, log, rows = self.table, self.log, self.table.open_rows()
        games = table.games
        lost = rows[~self.sim.society.linked(games.speaker[rows], games.listener[rows])]
        if len(lost):
            table.arrival[lost, np.minimum(games.step[lost] - 1, LAST_STEP)] = self.sim.now
            self._holder.lose(lost)
            log.note_results(table, lost)
            table.note_ended()

    def _set_aside(self) -> dict[str, Any]:
        self.messages.update_log()
        saved = self.table.save(self._holder.player)
        self._holder.let_go()
        return saved

    def _take_up(self, saved: dict[str, Any]) -> None:
        sim, player = self.sim, self._holder.player
        self.table.restore(saved, sim.stage.catalogue, len(sim.society.communities), player)
        self._holder.take_up()

    def save(self) -> dict[str, Any]:
        self.messages.update_log()
        games = self.table.save(self._holder.player)
        advice = [entry for entry in self.env.messages() if isinstance(entry[1], tuple)]
        return {"games": games, "advice": advice, "paths": self.paths}

    def restore(self, saved: dict[str, Any]) -> None:
        open_games = saved["games"]["game"]
        if ((open_games < 0) | (open_games >= self.sim.game)).any():
            raise ValueError("an open game has not been started")
        self._take_up(saved["games"])
        for time, advice in saved["advice"]:
            self.messages.post(time, advice)
        self.paths = saved["paths"]
