"""`turn.neighbours` against the society's own list of edges, after each kind of change."""

import networkx as nx
import pytest

from learning import AgentLists, Learner
from sim import (
    CutEdges,
    InputError,
    Newcomers,
    RemoveAgents,
    Rewire,
    Scenario,
    Split,
    Turnover,
    Who,
    run,
    start,
)
from topology import Communities, Full, GraphFunction, SmallWorld, Travel
from topology.basics.travel import location


class Looking(Learner):
    """The speaker notes its neighbours, as each way of reading them gives them."""

    default_world = None

    def start(self, setup):
        return {"seen": AgentLists(setup.agents), "speaker": 0}

    def speak(self, state, turn):
        if turn.learning:
            seen, neighbours = state["seen"][0], turn.neighbours
            state["speaker"] = turn.agent
            seen.clear()
            for other in neighbours:
                seen.append(other)
            for position in range(len(neighbours)):
                seen.append(neighbours[position - len(neighbours) * (position % 2)])
            for other in range(-1, 100):
                if neighbours and other in neighbours:
                    seen.append(other)
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass


class CompiledLooking(Looking):
    compiled = True


def reachable(society, agent):
    source, target, *_ = society.ties()
    others = {*target[source == agent].tolist(), *source[target == agent].tolist()}
    journeys = society.journeys
    away = {
        int(each): location(journeys.each[journeys.numbers[society.seat[each]]])
        for each in society.travellers
    }
    places = {each: away.get(each, society.community[each]) for each in [agent, *others]}
    met = [o for o in others if not away.keys() & {agent, o} or places[o] == places[agent]]
    return sorted(met, key=society.seat.item)


def one_way(seed):
    return nx.gnp_random_graph(12, 0.4, seed, directed=True)


CHANGES = [
    Split(parts=2, at_game=20, for_games=40),
    Turnover(at_game=30, who=Who(count=3)),
    RemoveAgents(at_game=40, who=Who(count=2)),
    Newcomers(at_game=50, count=3),
    CutEdges(at_game=80, fraction=0.2),
    Rewire(at_game=100, fraction=0.5),
]
SOCIETIES = {
    "mixed": (Full(agents=12), CHANGES),
    "graph": (SmallWorld(agents=14, neighbours=4), CHANGES),
    "directed": (GraphFunction(function=one_way), CHANGES[:3]),
    "travel": (
        Communities(communities=3, agents=4, travellers=3, travel=Travel(stay=0.5, speed=4)),
        [],
    ),
}


@pytest.mark.parametrize("learner", [Looking(), CompiledLooking()], ids=["python", "compiled"])
@pytest.mark.parametrize("name", SOCIETIES)
def test_neighbours_follow_every_change(name, learner, tmp_path):
    topology, events = SOCIETIES[name]
    scenario = Scenario(learner=learner, topology=topology, events=events, games=200, test_games=0)
    with start(scenario, tmp_path / "run") as live:
        for _ in range(150):
            live.step(1)
            state = live._sim.state
            expected = reachable(live._sim.society, state["speaker"])
            assert list(state["seen"][0]) == [*expected, *expected, *sorted(expected)]


def test_a_position_past_the_last_neighbour_names_the_line():
    class Beyond(CompiledLooking):
        def speak(self, state, turn):
            return turn.neighbours[len(turn.neighbours)]

    with pytest.raises(InputError, match=r"(?s)len\(turn.neighbours\).*no neighbour at this"):
        run(Scenario(learner=Beyond(), games=10), report=False)
