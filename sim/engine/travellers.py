"""The travellers' processes, which move them from one community to the next."""

from math import inf

from sim.engine.environment import MOVES, OrderedEnvironment, Process
from sim.state.simulation import Simulation


class TravellerProcesses:
    """One SimPy process for each traveller."""

    def __init__(self, sim: Simulation, env: OrderedEnvironment) -> None:
        self._sim, self._env = sim, env
        self._travelling: set[int] = set()

    def next_move(self) -> float:
        """When a traveller next moves. Those who have no process yet get one here."""
        society = self._sim.society
        for agent in society.travellers.tolist():
            if agent not in self._travelling:
                self._travelling.add(agent)
                self._env.spawn(self._traveller(agent))
        return min(map(society.next_move, society.travellers.tolist()), default=inf)

    def _traveller(self, agent: int) -> Process:
        sim, society = self._sim, self._sim.society
        while (time := society.next_move(agent)) < inf:
            yield self._env.at(time, MOVES + agent)
            if self._env.closed:
                return
            if society.next_move(agent) == time:
                society.tick(time)
                random = sim.streams.generator("travel", agent, society.moves_made(agent))
                move, place = society.move(agent, random)
                sim.event_log.note(
                    "moves", game=sim.game, time=time, agent=agent, move=move, place=place
                )
