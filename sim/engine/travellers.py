"""The travellers' processes, which move them from one community to the next."""

from functools import partial
from heapq import heapify, heapreplace
from math import inf

from sim.engine.environment import MOVES, OrderedEnvironment, Process
from sim.state.simulation import Simulation


class TravellerProcesses:
    """One SimPy process for each traveller."""

    def __init__(self, sim: Simulation, env: OrderedEnvironment) -> None:
        self._sim, self._env = sim, env
        self._travelling: set[int] = set()
        self._version = -1
        self._due: list[tuple[float, int]] = []
        """A heap of each traveller's next move, in the order in which SimPy makes them."""

    def next_move(self) -> float:
        """When a traveller next moves. Those who have no process yet get one here."""
        society = self._sim.society
        if self._version != society.structure.travellers_version:
            self._version = society.structure.travellers_version
            self._due = [(society.next_move(agent), agent) for agent in society.travellers.tolist()]
            for _, agent in self._due:
                if agent not in self._travelling:
                    self._travelling.add(agent)
                    self._env.spawn(self._traveller(agent))
            heapify(self._due)
        while self._due:
            listed, agent = self._due[0]
            if (time := society.next_move(agent)) == listed:
                return time
            heapreplace(self._due, (time, agent))
        return inf

    def _traveller(self, agent: int) -> Process:
        sim, society = self._sim, self._sim.society
        while (time := society.next_move(agent)) < inf:
            yield self._env.at(time, MOVES + agent)
            if self._env.closed:
                return
            if society.next_move(agent) == time:
                society.tick(time)
                random = partial(sim.streams.generator, "travel", agent, society.moves_made(agent))
                move, place = society.move(agent, random)
                sim.event_log.note(
                    "moves", game=sim.game, time=time, agent=agent, move=move, place=place
                )
