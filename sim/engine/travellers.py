"""The travellers' moves from one community to the next: as processes, or inside blocks."""

from math import inf

import numpy as np

from sim.engine.environment import MOVES, OrderedEnvironment, Process
from sim.engine.playing import GamePlay
from sim.state.simulation import Simulation
from topology import Encounters


class Travellers:
    """On the message path each traveller is a SimPy process. Blocks make the same moves."""

    def __init__(self, sim: Simulation, env: OrderedEnvironment, games: GamePlay) -> None:
        self._sim, self._env, self._games, self._moves = sim, env, games, sim.society.moves
        self._travelling: set[int] = set()
        self._version = -1

    def next_move(self) -> float:
        """When a traveller next moves. Those who need a process get one here."""
        society = self._sim.society
        if not self._games.blocks and self._version != society.structure.travellers_version:
            self._version = society.structure.travellers_version
            for agent in set(society.travellers.tolist()) - self._travelling:
                self._travelling.add(agent)
                self._env.spawn(self._traveller(agent))
        return self._moves.next()[0]

    def _traveller(self, agent: int) -> Process:
        society = self._sim.society
        while (time := society.next_move(agent)) < inf:
            yield self._env.at(time, MOVES + agent)
            if self._env.closed:
                return
            if society.next_move(agent) == time:
                self._move(agent, time)

    def _move(self, agent: int, time: float) -> None:
        sim = self._sim
        sim.society.tick(time)
        sim.event_log.note_moves(self._moves.make(agent, sim.game, sim.streams.key("travel")))

    def move_between_blocks(self, now: float) -> None:
        """Make the moves that are due, where no process does."""
        while self._games.blocks and (move := self._moves.next())[0] <= now:
            self._move(move[1], move[0])

    def look_ahead(self, met: Encounters, asked: int, until: float) -> Encounters:
        """Lengthen a block that a move has cut short, if it can be. `keep` must follow."""
        sim, blocks = self._sim, self._games.blocks
        if not blocks or len(met.time) >= asked:
            return met
        # A step finds its neighbours by its game's number, which tells no later moment.
        at_once = sim.channels.instant and self._games.table.empty
        if not at_once and getattr(blocks.player, "reads_neighbours", False):
            return met
        draws, key = sim.streams.encounters(sim.game, asked), sim.streams.key("travel")
        return self._moves.look_ahead(met, sim.game, *draws, until, key)

    def keep(self, game: int) -> int:
        """Log the moves ahead that came before this game, undo the rest, and count their times."""
        if not len(moves := self._moves.keep(game)):
            return 0
        self._sim.event_log.note_moves(moves)
        return 1 + int(np.count_nonzero(np.diff(moves["due"])))
