"""The graph, the animation, the events and the live page of runs that the engine played."""

import networkx as nx

from learning import Naming
from sim import AdaptTies, Intelligibility, Scenario, Split, run, sweep
from topology import Blocks, Ring


def test_the_graph_and_the_animation_follow_a_split(tmp_path):
    scenario = Scenario(
        topology=Blocks(agents=8, communities=2, p_in=1, p_out=1),
        learner=Naming(stop_at_consensus=False),
        events=[Split(at_game=90, until_game=190)],
        games=300,
        test_games=100,
    )
    results = run(scenario, tmp_path / "r", report=False)
    assert [results.graph(game).size() for game in (0, 100, None)] == [28, 12, 28]
    assert nx.number_connected_components(results.graph(100)) == 2
    moments = results.animate(frames=4).society.moments
    edges = {moment.game: len(moment.edges) for moment in moments}
    assert edges.keys() >= {0, 90, 190, 300}
    assert edges == {game: 12 if 90 <= game < 190 else 28 for game in edges}


def test_a_page_is_live_during_a_run_and_changes_no_result(tmp_path):
    scenario = Scenario(
        topology=Ring(agents=120),
        learner=Naming(),
        events=[AdaptTies(every=100), Intelligibility(every=200, agents=120, games_per_pair=1)],
        games=500,
        test_games=100,
    )
    page, seen = tmp_path / "watched" / "report.html", []
    watched = run(scenario, page.parent, progress=lambda _: seen.append(page.read_text()))
    assert "<progress" in seen[0]
    assert "<progress" not in page.read_text()
    assert "Any two agents" in page.read_text()
    assert "From the learner" not in page.read_text()
    assert "graph_changes" not in page.read_text()
    plain = run(scenario, tmp_path / "plain", report=False)
    assert watched.games().collect().equals(plain.games().collect())
    assert watched.summary == plain.summary
    assert (
        watched.events().filter(kind="intelligibility")["agents"].list.len().to_list() == [120] * 2
    )


def test_a_constant_x_does_not_merge_the_conditions_into_one_line(tmp_path):
    scenario = Scenario(learner=Naming(), games=2000, test_games=0)
    vary = {"channel.loss": [0, 0.25]}
    results = sweep(scenario, tmp_path, seeds=1, vary=vary, jobs=1, report=False)
    (key,) = results.plot_convergence().legends
    assert len(key.get_texts()) == 2
    assert results.means("games", by="seed").height == 2
