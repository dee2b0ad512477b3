"""Mobile agents, against a plain search of all pairs and against the model's two limits."""

import math

import networkx as nx
import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare
from small_runs import assert_same_run, log

import sim
from learning import AgentLists, Learner, Naming
from sim import Channel, InputError, Scenario, Who
from sim.games import sampler
from topology import Full, GraphFunction, Mobile
from topology.society import changes

NAMING = Naming(stop_at_consensus=False)
CHANGES = [
    sim.Split(parts=2, at_game=100, for_games=150),
    sim.Turnover(every=70, who=Who(count=3)),
    sim.RemoveAgents(at_game=200, who=Who(count=4)),
    sim.Newcomers(at_game=220, count=5),
    sim.CutEdges(at_game=400, fraction=0.5),
    sim.AdaptTies(at_game=500, every=50),
]


def build(**settings):
    return Mobile(**settings).build(np.random.default_rng(1))


def games(society, count):
    return society.upcoming(np.random.default_rng(2).random((count, 3)))


def within(positions, agent, reach, periodic=True):
    apart = abs(positions - positions[agent])
    apart = np.minimum(apart, 1 - apart) if periodic else apart
    return set(np.flatnonzero(np.hypot(*apart.T) <= reach).tolist()) - {agent}


def moving(**settings):
    usual = {"topology": Mobile(agents=60, reach=0.15, speed=0.05), "learner": NAMING}
    return Scenario(**usual | {"games": 800, "test_games": 200} | settings)


@pytest.mark.parametrize("periodic", [True, False])
def test_agents_keep_their_speed_and_stay_in_the_square(periodic):
    society = build(agents=500, speed=0.3, periodic=periodic)
    at, step = society.positions(0), society.positions(1e-6) - society.positions(0)
    np.testing.assert_allclose(np.hypot(*step.T), 0.3e-6, rtol=1e-6)
    step *= 1e4
    for _ in range(1000):
        at = at + step
        if periodic:
            at %= 1
        else:
            step = np.where((at < 0) | (at > 1), -step, step)
            at = np.where(at > 1, 2 - at, abs(at))
    np.testing.assert_allclose(society.positions(10), at, atol=1e-6)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize(
    ("reach", "speed"), [(0.06, 0), (0.06, 0.01), (0.03, 3), (0.3, 0.1), (0.45, 1), (0.1, 1e4)]
)
def test_partners_and_bystanders_are_those_in_reach(reach, speed, periodic):
    society = build(agents=300, reach=reach, speed=speed, periodic=periodic)
    met = games(society, 1500)
    rows, heard = society.bystanders(met.speaker, met.listener, None, None, 0, met.time)
    for game, (time, speaker, listener, _) in enumerate(zip(*met, strict=True)):
        near = within(society.positions(time), speaker, reach, periodic)
        assert sorted([listener, *heard[rows == game]]) == sorted(near)


@pytest.mark.parametrize("pairing", ["speaker-first", "listener-first"])
def test_without_speed_it_is_a_random_geometric_graph(pairing):
    society = build(agents=80, reach=0.1, speed=0, periodic=False, pairing=pairing, rates={0: 3})
    graph = nx.random_geometric_graph(80, 0.1, pos=dict(enumerate(society.positions())))
    rates = {agent: 3 if agent == 0 else 1 for agent in graph if graph.degree[agent]}
    assert len(rates) < 80
    met = games(society, count := 200_000)
    first, second = (met.speaker, met.listener)[:: 1 if pairing == "speaker-first" else -1]
    seen = np.zeros((80, 80))
    np.add.at(seen, (first, second), 1)
    arcs, total = list(graph.to_directed().edges), sum(rates.values())
    expected = [count * rates[one] / total / graph.degree[one] for one, _ in arcs]
    assert chisquare([seen[arc] for arc in arcs], expected).pvalue > 0.001
    assert count / met.time[-1] == pytest.approx(total, rel=0.01)


def test_with_a_reach_of_0_71_all_pairs_are_as_likely():
    met = games(build(agents=12, reach=0.71, speed=0.1), 100_000)
    pairs, counts = np.unique(met.speaker * 12 + met.listener, return_counts=True)
    assert len(pairs) == 12 * 11
    assert chisquare(counts).pvalue > 0.001
    assert 100_000 / met.time[-1] == pytest.approx(12, rel=0.01)


def test_two_agents_talk_for_the_share_of_time_that_their_reach_covers():
    met = games(build(agents=2, reach=0.1, speed=5), 20_000)
    assert 20_000 / met.time[-1] == pytest.approx(2 * math.pi * 0.1**2, rel=0.03)


@pytest.mark.slow
def test_consensus_takes_as_long_as_in_its_two_limits(tmp_path):
    def times(topology, name):
        scenario = Scenario(topology=topology, learner=Naming(), games=10**6, test_games=0)
        runs = sim.sweep(scenario, tmp_path / name, seeds=200, keep="summary", jobs=1, report=False)
        return np.log(runs.table()["consensus_game"].to_numpy())

    def geometric(seed):
        return nx.random_geometric_graph(40, 0.45, seed=seed)

    limits = {
        "full": (Mobile(agents=40, reach=0.71), Full(agents=40)),
        "still": (
            Mobile(agents=40, reach=0.45, speed=0, periodic=False),
            GraphFunction(function=geometric),
        ),
    }
    for name, (ours, other) in limits.items():
        one, two = times(ours, f"mobile-{name}"), times(other, name)
        assert abs(one.mean() - two.mean()) < 3 * math.sqrt((one.var() + two.var()) / 200)


def test_the_graph_at_a_game_has_the_pairs_in_reach(play):
    result = play(moving(events=CHANGES))
    played = result.games(labels=True).collect()
    assert result.summary["graph"] == {}
    assert not (result.folder / "graph.parquet").exists()
    for game in range(1, 800, 13):
        graph = result.graph(game)
        assert graph.has_edge(played["speaker"][game], played["listener"][game])
        labels, positions = list(graph), np.array([(n["x"], n["y"]) for n in graph.nodes.values()])
        for row, label in enumerate(labels):
            near = {labels[other] for other in within(positions, row, 0.15)}
            kept_apart = 100 <= game < 250 or game >= 400
            assert set(graph[label]) <= near if kept_apart else set(graph[label]) == near
    assert len(nx.node_connected_component(result.graph(150), "0")) <= 30


def test_a_newcomer_starts_where_its_host_is(play):
    result = play(moving(events=[sim.Newcomers(at_time=5, count=1, who=Who(labels=["7"]))]))
    nodes = result.graph(result.agents()["joined_game"][60]).nodes
    host, newcomer = ((n["x"], n["y"]) for n in nodes.values() if n["agent"] in (7, 60))
    assert math.dist(host, newcomer) < 0.01


def test_the_test_pairs_those_who_are_in_reach_at_the_end(play):
    result = play(moving())
    tested = pl.read_parquet(result.folder / "evaluations" / "test.parquet")
    edges = result.graph().edges
    assert len(tested) == 200
    assert all(
        (str(one), str(other)) in edges for one, other in tested["speaker", "listener"].rows()
    )


TIES = [
    sim.AddEdges(at_game=50, for_games=400, count=40),
    sim.Newcomers(at_game=120, count=2, neighbours=3),
    sim.Turnover(every=90, who=Who(count=5)),
]


@pytest.mark.parametrize("more", [[], [sim.CutEdges(at_game=200, for_games=99, fraction=0.3)]])
def test_an_added_edge_holds_at_any_distance_while_it_lasts(more, play):
    result = play(moving(events=TIES + more))
    played, far = result.games(labels=True).collect(), []
    for game in range(0, 800, 7):
        graph = result.graph(game)
        assert graph.has_edge(played["speaker"][game], played["listener"][game])
    for game in 49, 50, 120, 449, 450:
        graph = result.graph(game)
        at = {label: np.array([n["x"], n["y"]]) for label, n in graph.nodes.items()}
        far.append(sum(not within(np.array([at[a], at[b]]), 0, 0.15) for a, b in graph.edges))
    assert far[0] == 0
    assert all(30 < count <= 46 for count in far[1:4])
    assert 0 < far[4] <= 6


def test_tied_agents_are_drawn_as_often_as_those_in_reach():
    society = build(agents=200, reach=0.08, speed=0, rates={0: 1000})
    near = within(society.positions(), 0, 0.08)
    tied = np.array([min(near), max(set(range(200)) - near)], np.int32)
    society.set_ties(changes.new_ties(society, tied * 0, tied, 1.0))
    met = games(society, 20_000)
    partners, counts = np.unique(met.listener[met.speaker == 0], return_counts=True)
    assert society.mixed
    assert set(partners) == near | set(tied) == set(society.neighbours(0))
    assert chisquare(counts).pvalue > 0.001


def test_advice_goes_to_those_in_reach():
    society, agents = build(agents=200, speed=1), np.arange(200, dtype=np.int32)
    rows, told = society.advisees(agents, np.full(200, -1), True, agents / 7)
    for agent in agents:
        assert set(told[rows == agent]) == within(society.positions(agent / 7), agent, 0.1)


def test_intelligibility_counts_the_steps_between_those_in_reach(play):
    result = play(moving(events=[sim.Intelligibility(at_game=400, agents=60, games_per_pair=1)]))
    table = result.intelligibility_by_distance()
    assert table.filter(distance=1)["games"].item() == 2 * result.graph(400).number_of_edges()


@pytest.mark.parametrize("event", [sim.Rewire(at_game=5), sim.RewireFailing(every=5)])
def test_there_is_no_edge_to_rewire(event, play):
    with pytest.raises(InputError, match="whoever is within reach"):
        play(moving(events=[event]))


CASES = {
    "ties": {"events": TIES, "bystanders": 1},
    "changes": {"events": CHANGES},
    "slow channel": {"channel": Channel(latency=0.3, loss=0.1), "bystanders": 2, "events": CHANGES},
    "sparse and fast": {"topology": Mobile(agents=60, reach=0.03, speed=2), "bystanders": "all"},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_engines_blocks_and_resumes_change_nothing(case, play, interrupt, monkeypatch):
    usual = play(scenario := moving(**CASES[case]))
    assert_same_run(usual, play(moving(engine="messages", **CASES[case])), but=["engine"])
    assert_same_run(usual, sim.resume(interrupt(scenario, [150, 230, 620]), report=False))
    monkeypatch.setattr(sampler, "MAX_BLOCK_GAMES", 37)
    assert_same_run(usual, play(scenario))


def test_a_measurement_between_games_changes_no_game(play):
    sparse = Mobile(agents=20, reach=0.05, speed=0.3)
    measured = play(moving(topology=sparse, events=[sim.Evaluate(at_time=1, every=3.3, games=20)]))
    assert log(measured).equals(log(play(moving(topology=sparse))))


class Looking(Learner):
    """Each speaker notes the game, and its neighbours as each way of reading them gives them."""

    default_world = None

    def start(self, setup):
        return {"seen": AgentLists(setup.agents)}

    def speak(self, state, turn):
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        if turn.learning and turn.speaking:
            seen, neighbours = state["seen"][0], turn.neighbours
            seen.append(turn.game)
            seen.append(len(neighbours))
            for other in neighbours:
                seen.append(other)
            for other in range(-1, 100):
                if other in neighbours:
                    seen.append(other)


class CompiledLooking(Looking):
    compiled = True


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Looking(), CompiledLooking()], ids=["python", "compiled"])
@pytest.mark.parametrize("latency", [0, 0.2])
def test_a_turn_has_the_neighbours_of_its_games_start(learner, latency, tmp_path):
    events = [] if latency else [*CHANGES[:5], TIES[0]]
    scenario = moving(learner=learner, events=events, channel=Channel(latency=latency))
    with sim.start(scenario, tmp_path / "run") as live:
        live.step(700)
        seen = list(live._sim.state["seen"][0])
        result = live.finish()
    speakers, checked = result.games(labels=True).collect()["speaker"], 0
    while seen:
        (game, count), seen = seen[:2], seen[2:]
        if game % 11 == 1:
            graph, checked = result.graph(game), checked + 1
            expected = sorted(graph.nodes[other]["agent"] for other in graph[speakers[game]])
            assert sorted(seen[:count]) == seen[count : 2 * count] == expected
        seen = seen[2 * count :]
    assert checked > 50


def test_agents_who_never_meet_are_refused():
    with pytest.raises(InputError, match="no two agents come within reach"):
        sim.run(moving(topology=Mobile(agents=3, reach=1e-4, speed=0)), report=False)
