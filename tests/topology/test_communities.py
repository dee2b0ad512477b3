"""Communities, the reach of advice, and travellers' journeys."""

import networkx as nx
import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import Scenario, run
from topology import Communities, Full, Network, Travel


def build(topology):
    return topology.build(np.random.default_rng(0))


def advised(society, label, place, speaking):
    _, recipients = society.advisees(society.find([label]), np.array([place], np.int32), speaking)
    return society.agents()["label"].gather(recipients).to_list()


def test_advice_reaches_exactly_those_whom_the_paper_names():
    society = build(Communities(travellers=2))
    assert advised(society, "speaker-0-0", 0, True) == ["speaker-0-1", "traveller-0", "traveller-1"]
    assert advised(society, "traveller-0", 1, True) == ["speaker-1-0", "speaker-1-1", "traveller-1"]
    assert advised(society, "listener-1-1", 1, False) == ["listener-1-0"]
    society.remove(society.find(["traveller-1"]))
    society.replace(society.find(["speaker-0-1"]))
    assert advised(society, "speaker-0-0", 0, True) == ["traveller-0", "newcomer-10"]


def test_without_communities_advice_goes_to_neighbours_in_order():
    agents, nowhere = np.array([2, 0, 2], np.int32), np.full(3, -1, np.int32)
    path = build(Network.of(nx.path_graph(4)))
    path.replace(np.array([1], np.int32))
    rows, recipients = path.advisees(agents, nowhere, True)
    assert (rows.tolist(), recipients.tolist()) == ([0, 0, 1, 2, 2], [3, 4, 4, 3, 4])
    rows, recipients = build(Full(agents=3)).advisees(agents, nowhere, False)
    assert (rows.tolist(), recipients.tolist()) == ([0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 0, 1])


def test_a_traveller_among_agents_listens_too_in_the_speakers_community():
    society = build(Communities(agents=(3, 5), names=("hill", "coast")))
    games = society.upcoming(np.random.default_rng(0).random((2000, 3)))
    visited = games.listener == society.find(["traveller-0"])
    assert set(games.place[visited]) == {0, 1}
    assert (games.place[visited] == society.community[games.speaker[visited]]).all()


@pytest.mark.parametrize("topology", [Communities(communities=3), Communities(agents=7)])
def test_the_networkx_graph_with_roles_is_the_same_society(topology):
    def described(society):
        labels = society.agents()["label"]
        games = society.sample(np.random.default_rng(0).random((3000, 3)))
        pairs = zip(labels.gather(games.speaker), labels.gather(games.listener), strict=True)
        return set(society.agents().drop("agent").rows()), set(zip(pairs, games.place, strict=True))

    assert described(build(Network.of(topology.graph()))) == described(build(topology))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"speakers": (1, 2), "listeners": (1, 2, 3)}, "speakers gives 2, listeners gives 3"),
        ({"listeners": (2, 0)}, "nobody listens in community '1'"),
        ({"names": ("a", "a")}, "must differ"),
        ({"travel": Travel(), "communities": 1}, "travel needs"),
        ({"travel": Travel(itinerary=("0", "Rome"))}, "names 'Rome'"),
        ({"travel": Travel(itinerary=(("0",), ("1",)))}, "each of the 1 travellers"),
    ],
)
def test_inconsistent_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Communities(**settings)


def journey(tmp_path, travel, **settings):
    topology = Communities(communities=3, agents=9, travel=travel, **settings)
    learner = Naming(stop_at_consensus=False)
    scenario = Scenario(topology=topology, learner=learner, games=4000, test_games=0)
    result = run(scenario, tmp_path / "run", report=False)
    return result.games().collect(), pl.read_parquet(result.folder / "moves.parquet")


def test_an_itinerary_is_followed_at_the_given_speed(tmp_path):
    positions = ((0, 0), (3, 0), (3, 4))
    travel = Travel(positions=positions, stay=10, stays="fixed", speed=2, itinerary=(0, 2, 1))
    _, moves = journey(tmp_path, travel)
    assert moves.select("time", pl.col("move").cast(pl.String), "place").rows()[:6] == [
        (10, "depart", 0),
        (12.5, "arrive", 2),
        (22.5, "depart", 2),
        (24.5, "arrive", 1),
        (34.5, "depart", 1),
        (36, "arrive", 0),
    ]


@pytest.mark.parametrize("pairing", ["speaker-first", "listener-first"])
def test_a_traveller_plays_only_where_it_is(tmp_path, pairing):
    games, moves = journey(tmp_path, Travel(stay=2), travellers=2, pairing=pairing)
    for traveller, start in (9, 0), (10, 1):
        own = moves.filter(agent=traveller).select("time", "move", at="place")
        played = games.filter((pl.col("speaker") == traveller) | (pl.col("listener") == traveller))
        where = played.join_asof(own, on="time")
        assert set(where["move"].drop_nulls()) == {"arrive"}
        assert (where["place"] == where["at"].fill_null(start)).all()
        assert set(where["place"]) == {0, 1, 2}
        steps = np.diff(own["time"])
        assert steps[::2] == pytest.approx(1)
        assert steps[1::2].mean() == pytest.approx(2, rel=0.3)


def test_a_travellers_moves_are_counted():
    society = build(Communities(travel=Travel(stay=10, stays="fixed", speed=2)))
    (traveller,) = society.travellers.tolist()
    assert (society.moves_made(traveller), society.next_move(traveller)) == (0, 10)
    society.move(traveller, game=0, key=0)
    assert (society.moves_made(traveller), society.next_move(traveller)) == (1, 10.5)
