"""Agents' positions, choosing them by region, and intelligibility by distance in space."""

import itertools
import math

import networkx as nx
import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import (
    AddTravellers,
    Commit,
    GraphFile,
    InputError,
    Intelligibility,
    LearningOff,
    Newcomers,
    Scenario,
    Turnover,
    Who,
    resume,
    run,
    sweep,
)
from sim.core.space import EARTH
from topology import Communities, GraphFunction, Lattice, Mobile, Network, Ring, Spatial, Travel

CITIES = {
    "London": (-0.1278, 51.5074),
    "Paris": (2.3522, 48.8566),
    "Suva": (178.44, -18.14),
    "Apia": (-171.77, -13.83),
}
ROAD = Travel(positions=[(0, 0), (10, 0)], stay=5, stays="fixed", speed=2)
SHUTTLE = Communities(agents=6, travellers=1, travel=ROAD)


def built(topology):
    return topology.build(np.random.default_rng(0))


def naming(topology, *events, **settings):
    return Scenario(topology=topology, learner=Naming(), events=events, **{"games": 200} | settings)


def cities(attributes=lambda x, y: {"lon": x, "lat": y}):
    graph = nx.cycle_graph(CITIES)
    nx.set_node_attributes(graph, {name: attributes(*at) for name, at in CITIES.items()})
    return graph


def by_label(society):
    return dict(zip(society.agents()["label"], map(tuple, society.positions()), strict=True))


def chosen(topology, **region):
    society = built(topology)
    return set(society.agents()["label"].gather(Who(**region).select(society, None)))


def shuttle_x(time):
    """It stays 5 at 0, takes 5 to reach 10, stays 5, and takes 5 to come back."""
    return np.interp(time % 20, [0, 5, 10, 15, 20], [0, 0, 10, 10, 0])


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        (lambda x, y: {"x": x, "y": y}, "plane"),
        (lambda x, y: {"X": str(x), "Y": f" {y}"}, "plane"),
        (lambda x, y: {"pos": (x, y)}, "plane"),
        (lambda x, y: {"Position": np.array([x, y, 7])}, "plane"),
        (lambda x, y: {"pos": f"{x},{y}!"}, "plane"),
        (lambda x, y: {"Longitude": x, "LATITUDE": y, "x": 1, "y": y}, "sphere"),
        (lambda x, y: {"lng": str(x).replace(".", ","), "lat": y}, "sphere"),
        (
            lambda x, y: {"long": f"{abs(x)}° {'EW'[x < 0]}", "lat": f"{abs(y)}{'NS'[y < 0]}"},
            "sphere",
        ),
    ],
)
def test_the_usual_attributes_are_positions(attributes, kind):
    society = built(Network.of(cities(attributes)))
    assert (by_label(society), society.space.kind) == (CITIES, kind)


@pytest.mark.parametrize("form", ["gml", "gexf", "graphml", "pajek"])
def test_files_give_positions(form, tmp_path):
    attributes = {
        "gml": lambda x, y: {"graphics": {"x": x, "y": y}},
        "gexf": lambda x, y: {"viz": {"position": {"x": x, "y": y, "z": 0.0}}},
        "graphml": lambda x, y: {"Longitude": str(x), "Latitude": str(y)},
        "pajek": lambda x, y: {"x": x, "y": y},
    }
    getattr(nx, f"write_{form}")(cities(attributes[form]), path := tmp_path / f"cities.{form}")
    assert by_label(built(GraphFile(path=path))) == CITIES


def test_what_cannot_be_a_position_is_none():
    assert built(Network.of(cities(lambda x, y: {"pos": "noun", "x": x}))).positions() is None
    assert built(Network.of(cities(lambda x, y: {"x": 0, "y": 0}))).positions() is None
    swapped = built(Network.of(cities(lambda x, y: {"lon": y, "lat": x})))
    assert swapped.positions() is None
    assert "not degrees on the earth ('Apia', 'Suva')" in swapped.notices[0]


def test_a_node_without_coordinates_is_nowhere(play):
    edges = pl.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
    nodes = pl.DataFrame({"label": ["a", "b", "c"], "x": ["0", "n/a", "3"], "y": [0, 1, 4]})
    network = Network(edges=edges, nodes=nodes)
    assert chosen(network, centre=(0, 0), radius=100) == {"a", "c"}
    results = resume(play(naming(network, Intelligibility(at_game=100))).folder, games=300)
    assert results.agents()["x", "y"].rows() == [(0, 0), (None, None), (3, 4)]
    assert dict(results.graph().nodes("x")) == {"a": 0, "b": None, "c": 3}
    found = results.intelligibility_by_distance("space")
    assert found["distance", "pairs"].rows() == [(5, 2), (None, 4)]


def test_the_earth_has_great_circles():
    def apart(one, other):
        return EARTH.distances(np.array(one), np.array(other))

    assert apart(CITIES["London"], CITIES["Paris"]) == pytest.approx(343.6, abs=0.1)
    assert apart((179.5, 0), (-179.5, 0)) == pytest.approx(111.195, abs=0.001)
    assert apart((10, 90), (77, -90)) == pytest.approx(math.pi * 6371.0088)


def test_regions_are_circles_and_boxes_that_cross_seams():
    flat, torus = Lattice(agents=20, periodic=False), Lattice(agents=20)
    assert chosen(flat, centre=(0, 0), radius=1) == {"0", "1", "5"}
    assert chosen(torus, centre=(0, 0), radius=1) == {"0", "1", "5", "4", "15"}
    assert chosen(flat, x=(3, 4), y=(1, 2)) == {"8", "9", "13", "14"}
    assert chosen(torus, x=(4, 0), y=(0, 0)) == chosen(torus, x=(-1, 0), y=(0, 0)) == {"0", "4"}
    assert len(chosen(torus, x=(0, 5))) == 20
    assert chosen(flat, y=(0, 0), labels=[1, 6]) == {"1"}
    world = Network.of(cities())
    assert chosen(world, centre=CITIES["Paris"], radius=340) == {"Paris"}
    assert chosen(world, centre=CITIES["Paris"], radius=350) == {"Paris", "London"}
    assert chosen(world, x=(170, -170)) == chosen(world, x=(170, 190)) == {"Suva", "Apia"}


@pytest.mark.parametrize(
    ("topology", "region", "problem"),
    [
        (Ring(), {"x": (0, 1)}, "this topology has none"),
        (Lattice(), {"centre": (0.5, 0.5), "radius": 0.1}, "nobody .* x from 0 to 9"),
        (Spatial(), {"y": (1, 0)}, "lower number first"),
        (SHUTTLE, {"y": (1, 0)}, "lower number first"),
        (Network.of(cities()), {"centre": (-18, 178), "radius": 9}, "longitude, then latitude"),
    ],
)
def test_a_region_that_cannot_be_is_refused_before_the_run(topology, region, problem, tmp_path):
    with pytest.raises(InputError, match=problem):
        run(naming(topology, LearningOff(at_game=100, who=Who(**region))), tmp_path / "run")
    assert not (tmp_path / "run" / "games").exists()


def test_a_circle_needs_its_radius():
    with pytest.raises(ValueError, match="both `centre` and `radius`"):
        Who(centre=(0, 0))


def test_newcomers_have_the_positions_of_their_seats_or_hosts(play):
    corner = Who(centre=(3, 2), radius=0)
    events = Turnover(at_game=10, who=corner), Newcomers(at_game=20, who=corner)
    results = play(naming(Lattice(agents=12), *events))
    expected = [(x, y) for y in range(3) for x in range(4)] + [(3, 2)] * 2
    assert results.agents()["x", "y"].rows() == expected
    assert results.events()["agents"].to_list() == [["11"], ["newcomer-13"]]
    assert results.graph().nodes["newcomer-13"]["x"] == 3


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_travellers_are_on_their_roads(engine, play):
    on_road = Who(centre=(4, 0), radius=0.01)
    scenario = naming(
        SHUTTLE, Turnover(at_time=7, every=20, who=on_road), games=None, duration=26, engine=engine
    )
    results = resume(play(scenario).folder, duration=46)
    assert results.events()["agents"].to_list() == [["traveller-0"], ["newcomer-7"]]
    assert results.agents()["x"].to_list() == [0, 0, 0, 10, 10, 10, 0, 0, 0]
    times = [*results.games().collect()["time"], results.summary["time"]]
    for game in [*range(0, len(times), 40), len(times) - 1]:
        *_, traveller = results.graph(game).nodes.values()
        assert traveller["x"] == pytest.approx(shuttle_x(times[game]))


def test_without_a_log_travellers_have_positions_only_at_the_ends(play):
    results = play(naming(SHUTTLE, keep_log=False, window=20))
    assert [x for _, x in results.graph(100).nodes("x")] == [0, 0, 0, 10, 10, 10, None]
    at_end = results.graph().nodes["traveller-0"]["x"]
    assert at_end == pytest.approx(shuttle_x(results.summary["time"]))


def test_regions_can_be_swept(tmp_path):
    scenario = naming(
        Lattice(agents=49), LearningOff(at_game=5, who={"centre": [0, 0], "radius": 0})
    )
    results = sweep(
        scenario,
        tmp_path / "sweep",
        vary={"events.0.who.radius": [0, 1, 2]},
        seeds=1,
        jobs=1,
        report=False,
    )
    assert results.events()["agents"].list.len().to_list() == [1, 5, 13]


def test_a_drawn_graph_keeps_its_positions_on_resuming(play):
    drawn = GraphFunction(function=nx.random_geometric_graph, parameters={"n": 20, "radius": 0.5})
    results = play(scenario := naming(drawn))
    before = results.agents()["x", "y"]
    assert before["x"].n_unique() == 20
    assert resume(results.folder, scenario=scenario, games=300).agents()["x", "y"].equals(before)


@pytest.mark.parametrize("periodic", [False, True])
def test_intelligibility_by_distance_is_the_share_of_pairs_on_one_side(periodic, play):
    west, east = Who(x=(0, 2)), Who(x=(3, 5))
    events = [Commit(at_game=0, who=who, word=word) for who, word in [(west, "w"), (east, "e")]]
    lattice = Lattice(agents=24, periodic=periodic)
    results = play(naming(lattice, *events, Intelligibility(at_game=50)))
    rows = []
    for (x, y), (u, v) in itertools.permutations(itertools.product(range(6), range(4)), 2):
        across, up = abs(x - u), abs(y - v)
        if periodic:
            across, up = min(across, 6 - across), min(up, 4 - up)
        rows.append((math.hypot(across, up), (x < 3) == (u < 3)))
    pairs = pl.DataFrame(rows, ["apart", "same"], orient="row")
    bands = pairs.group_by(distance=pl.col("apart").ceil()).agg(pl.all().mean(), pl.len())
    found = results.intelligibility_by_distance("space", width=1)
    found = found["distance", "mean_distance", "success", "pairs"].to_numpy()
    assert found == pytest.approx(bands.sort("distance").to_numpy())


def test_words_that_ignore_space_show_no_effect_of_distance(play):
    events = [
        Commit(at_game=0, who=Who(labels=range(first, 200, 2)), word="ab"[first])
        for first in (0, 1)
    ]
    results = play(naming(Spatial(agents=200), *events, Intelligibility(at_game=50)))
    found = results.intelligibility_by_distance("space").filter(pl.col("pairs") > 100)
    assert found["distance"].to_list()[:4] == [0.2, 0.4, 0.6, 0.8]
    # A pair plays both ways, so half of them are independent.
    assert ((found["success"] - 0.5).abs() < 3 * 0.5 / (found["pairs"] / 2).sqrt()).all()


def test_distance_in_space_needs_positions(play):
    results = play(naming(Ring(agents=10), Intelligibility(at_game=50)))
    assert "x" not in results.agents().columns
    with pytest.raises(InputError, match="has no positions"):
        results.intelligibility_by_distance("space")


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_a_region_of_moving_agents_hits_those_who_happen_to_be_there(engine, play):
    """The traveller is on this stretch of road at times 7 and 27."""
    road = Who(x=(3, 5), count=2)
    pauses = [LearningOff(at_time=time, for_time=3, who=road) for time in (7, 12)]
    swap = Turnover(at_time=2, every=5, who=road)
    scenario = naming(SHUTTLE, swap, *pauses, games=None, duration=12.5, engine=engine)
    events = resume(play(scenario).folder, duration=29).events()
    swaps = events.filter(kind="turnover")
    assert swaps["agents"].list.len().to_list() == [0, 1, 0, 0, 0, 1]
    assert swaps["detail"][0] == "nobody in the region was hit"
    assert events.filter(phase="end")["time"].to_list() == [10]


@pytest.mark.parametrize("region", [{"x": (20, 30)}, {"centre": (5, 4), "radius": 2}])
@pytest.mark.parametrize("topology", [SHUTTLE, Mobile(agents=20, periodic=False)])
def test_a_region_that_nobody_can_reach_is_refused(topology, region, play):
    with pytest.raises(InputError, match="nobody can come into the region"):
        play(naming(topology, LearningOff(at_game=100, who=Who(**region))))


def test_added_travellers_have_the_position_where_they_set_out(play):
    added = AddTravellers(at_game=10, count=2, travel=Travel(itinerary=["1", "0"], stay=1))
    topology = Communities(names=("0", "1"), agents=6, travellers=1, travel=ROAD)
    results = resume(play(naming(topology, added)).folder, games=300)
    assert results.agents()["x", "y"].rows()[6:] == [(0, 0), (10, 0), (0, 0)]


@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("id,x,y\na,0,0\nb,0,1\nc,1,0\nd,1,1", [1, 1]),
        ('id,pos\na,"(0, 0)"\nb,"(0, 1)"\nc,"(1, 0)"\nd,"(2, -3)"', [2, -3]),
        ("id,lat,lon\na,0 N,0 E\nb,1 N,0 E\nc,0 N,1 E\nd,3.5 S,2° W", [-2, -3.5]),
        ("id,x,y\na,0,0\nb,0,1\nc,unknown,0\nd,.5,2", [0.5, 2]),
    ],
)
def test_a_label_file_gives_positions_as_people_write_them(table, last, tmp_path):
    (edges := tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    (nodes := tmp_path / "nodes.csv").write_text(table, encoding="utf-8")
    society = built(GraphFile(path=edges, labels=nodes))
    assert society.positions()[[0, 1, 3]].tolist() == [[0, 0], [0, 1], last]
    assert not society.communities
