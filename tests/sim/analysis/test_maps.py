"""Drawings of societies whose agents have positions."""

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb

from learning import Naming
from sim import Commit, Intelligibility, Scenario, Turnover, Who, run
from sim.analysis.plots.colourings import of_values, regions
from sim.analysis.plots.layout import Map
from sim.analysis.plots.snapshots import UNKNOWN, paint
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report.run import run_sections
from sim.core.space import EARTH, PLANE, Space
from topology import Communities, Lattice, Mobile, Travel


def played(folder, topology, games=2000, **settings):
    learner = Naming(stop_at_consensus=False)
    scenario = Scenario(topology=topology, learner=learner, games=games, test_games=0, **settings)
    return run(scenario, folder / "r", report=False)


def mapped(positions, space=PLANE):
    positions = np.array(positions, float)
    agents = pl.DataFrame({"role": ["both"] * len(positions), "community": "one"})
    agents = agents.with_columns(joined_game=0, left_game=None)
    atlas = Map(agents, [positions], space)
    return atlas, atlas.places(positions)


def test_a_lattice_is_an_upright_grid_without_edges_across_its_seam(tmp_path):
    results = played(tmp_path, Lattice(agents=35), events=[Intelligibility(at_game=1000)])
    assert results.plot_dialects().frame["x", "y"].equals(results.agents()["x", "y"])
    society = results.animate(frames=2).society
    moment, cell = society.moments[-1], society.cell
    steps = (moment.places - moment.places[0]) / cell
    assert steps == pytest.approx(np.array([(at % 7, at // 7) for at in range(35)]))
    assert len(moment.edges) == 5 * 6 + 4 * 7
    assert np.hypot(*np.diff(moment.places[moment.edges], axis=1).T) == pytest.approx(cell)


def test_a_large_lattice_has_a_pixel_for_each_agent_and_dots_for_a_sample(tmp_path):
    events = [Intelligibility(at_game=9000, agents=20, games_per_pair=1)]
    results = played(tmp_path, Lattice(agents=30 * 40), games=10_000, events=events)
    animation = results.animate("word", frames=2)
    last, palette = animation.frame.filter(game=10_000), animation.society.palette
    pixels = np.array(paint(animation.society, animation.society.moments[-1])[0].convert("RGB"))
    assert pixels.shape == (30, 40, 3)
    for form, word in results.words()["form", "word"].rows():
        if form in palette.legend:
            x, y = last.filter(word=word)["x", "y"].to_numpy().astype(int).T
            same = np.isclose(pixels / 255, to_rgb(palette.legend[form])).all(axis=2)
            assert set(zip(*same.nonzero(), strict=True)) == set(zip(29 - y, x, strict=True))
    assert len(set(palette.legend) & set(results.words()["form"])) >= 7
    assert animation.__html__().count("<title>agent") == 0
    assert results.animate("dialect").__html__().count("<title>agent") == 20


def test_villages_stand_at_their_positions_with_travellers_on_the_road(tmp_path):
    travel = Travel(positions=((0, 0), (4, 3)), stay=1)
    topology = Communities(names=("a", "b"), agents=(9, 4), travellers=1, travel=travel)
    results = played(tmp_path, topology, games=500)
    animation = results.animate(frames=20)
    one, other = (disc.centre for disc in animation.society.discs)
    assert (other - one) / np.linalg.norm(other - one) == pytest.approx([0.8, 0.6])
    on_road = 0
    for moment in animation.society.moments:
        node = next(at for _, at in results.graph(moment.game).nodes(True) if at["agent"] == 13)
        assert moment.positions[13] == pytest.approx([node["x"], node["y"]])
        assert len(np.unique(moment.places, axis=0)) == 14
        if 1.5 < node["x"] < 2.5:
            on_road += 1
            assert moment.places[13] == pytest.approx(one + (other - one) * node["x"] / 4)
    assert on_road


def test_degrees_are_drawn_to_scale_across_the_date_line():
    atlas, (west, east, north, south) = mapped([(179, 60), (-179, 60), (180, 61), (180, 59)], EARTH)
    assert east - west == pytest.approx([0.5 * (north - south)[1], 0])
    assert north[1] > south[1]
    assert "longitude from 179 to 181" in atlas.note


@pytest.mark.parametrize("positions", [[(3, 3)], [(3, 3)] * 5, [(0, 0), (0, 0), (1e-9, 0), (9, 1)]])
def test_agents_who_share_a_position_are_all_in_the_picture(positions):
    places = mapped(positions)[1]
    assert len(np.unique(places, axis=0)) == len(positions)
    assert ((places >= 0) & (places <= 1)).all()


def test_a_scale_runs_from_the_least_value_to_the_greatest():
    palette = of_values([np.array([0, 1, 2, UNKNOWN])], np.array([0.5, 1.5, 2.5]))
    inks = np.take(palette.colours, palette.of(np.array([0, 1, 2, UNKNOWN])))
    assert inks.tolist() == [palette.legend[name] for name in ("0.5", "1.5", "2.5", "no value")]
    assert list(palette.legend) == ["2.5", "2", "1.5", "1", "0.5", "no value"]


@pytest.mark.parametrize("topology", [Lattice(agents=16), Communities(agents=8, travel=Travel())])
def test_a_newcomer_is_drawn_in_the_place_that_it_took(tmp_path, topology):
    events = [Turnover(every=20, who=Who(role="both", count=1))]
    still, changing = (
        played(tmp_path / name, topology, 400, events=own).animate(frames=3).society
        for name, own in (("still", []), ("changing", events))
    )
    places = []
    for society in (still, changing):
        last = society.moments[-1]
        stay = last.present[society.agents["role"].to_numpy()[last.present] == "both"]
        places.append(sorted(last.places[stay].tolist()))
    assert changing.agents.height > still.agents.height
    assert places[0] == places[1]
    assert still.cell == changing.cell


def test_mobile_agents_are_drawn_where_they_were(tmp_path):
    results = played(tmp_path, Mobile(agents=30, reach=0.3, speed=0.01), games=600)
    frames = results.animate(frames=3).frame.partition_by("game")
    for frame in frames:
        nodes = results.graph(frame["game"][0]).nodes
        true = [(nodes[agent]["x"], nodes[agent]["y"]) for agent in frame["agent"]]
        assert frame["x", "y"].rows() == true
    assert (frames[0]["x"] != frames[1]["x"]).all()


@pytest.mark.parametrize("mixed", [False, True])
def test_a_sample_colours_the_whole_map_only_if_its_dialects_are_regions(tmp_path, mixed):
    halves = [Who(x=(0, 19)), Who(x=(20, 39))]
    halves = [Who(labels=range(first, 1200, 2)) for first in (0, 1)] if mixed else halves
    events = [Commit(at_game=0, who=who, word=word) for who, word in zip(halves, "ab", strict=True)]
    events.append(Intelligibility(at_game=10, agents=100, games_per_pair=1))
    results = played(tmp_path, Lattice(agents=1200, periodic=False), games=20, events=events)
    assert results.plot_dialects().frame["dialect"].count() == 100
    shown = results.animate("dialect").society.moments[-1].shown.reshape(30, 40)
    if mixed:
        assert (shown != UNKNOWN).sum() == 100
    else:
        west, east = np.unique(shown[:, :15]), np.unique(shown[:, 25:])
        assert len(west) == len(east) == 1
        assert UNKNOWN != west[0] != east[0] != UNKNOWN


@pytest.mark.parametrize("space", [PLANE, EARTH, Space("torus", (360, 180))])
def test_the_nearest_point_is_that_of_the_least_distance(space):
    points, among = np.random.default_rng(0).uniform((-180, -90), (180, 90), (2, 50, 2))
    apart = space.distances(points[:, None], among)
    assert (space.nearest(points, among) == apart.argmin(axis=1)).all()


def test_the_report_of_a_large_society_has_its_map(tmp_path):
    played(tmp_path, Lattice(agents=2500))
    sections = {section.title: section for section in run_sections(RunFolder(tmp_path / "r"))}
    assert len(sections["The society over time"].figures[0].society.moments[-1].present) == 2500


def test_a_sample_from_one_corner_does_not_colour_the_rest_of_the_map():
    positions = np.array([(x, 0) for x in range(20)], float)
    groups = np.full(20, UNKNOWN)
    groups[[0, 2, 4]] = 0
    groups[[7, 9]] = 1
    assert regions(groups, positions, PLANE).tolist() == [0] * 6 + [1] * 7 + [UNKNOWN] * 7


def test_a_village_takes_a_colour_only_if_its_sample_agrees():
    positions = np.repeat([(0.0, 0), (1, 0), (2, 0)], 6, axis=0)
    groups = np.array([0] * 5 + [UNKNOWN] + [1] * 5 + [UNKNOWN] + [2] * 4 + [1, UNKNOWN])
    assert regions(groups, positions, PLANE)[5::6].tolist() == [0, 1, UNKNOWN]
