"""Success between any two agents, and the notice of a society that ends in parts."""

import networkx as nx
import pytest

from learning import Naming, Neural
from scenarios.commands.closing import show_run, show_sweep
from sim import AdaptTies, LearningOff, Scenario, Split, run, sweep
from topology import Blocks, Communities, Full

APART = "no path joins"


def played(tmp_path, topology, *events, preset=None, report=False):
    scenario = Scenario(
        learner=Naming(preset=preset, stop_at_consensus=False),
        topology=topology,
        events=[LearningOff(at_game=0), *events],
        games=300,
        test_games=10_000,
    )
    return run(scenario, tmp_path, report=report)


@pytest.mark.parametrize("topology", [Full(agents=6), nx.complete_graph(6)])
def test_in_an_evenly_mixed_society_it_is_the_test(tmp_path, topology, capsys):
    results = played(tmp_path, topology, preset={"a": 0.5, "b": 0.5}, report=True)
    assert results.summary["any_two"] == results.summary["test"]
    assert results.summary["test"]["success"] == pytest.approx(2 / 5, abs=0.02)
    assert results.evaluations()["name"].to_list() == ["test"]
    show_run(results)
    shown = capsys.readouterr().out + (tmp_path / "report.html").read_text()
    assert "between any two" not in shown
    assert APART not in shown


@pytest.mark.parametrize(
    ("topology", "events"),
    [
        (nx.complete_graph(20), []),
        (Blocks(agents=(5, 15), p_in=1, p_out=1), [AdaptTies(every=20, preference=50, rate=1)]),
    ],
)
def test_uneven_weights_do_not_hide_it(tmp_path, topology, events):
    if not events:
        nx.set_node_attributes(topology, {n: int(n >= 5) for n in topology}, "community")
        weights = {(a, b): 1 if (a < 5) == (b < 5) else 0.001 for a, b in topology.edges}
        nx.set_edge_attributes(topology, weights, "weight")
    summary = played(tmp_path, topology, *events, preset=("a", "b")).summary
    assert summary["test"]["success"] > 0.9
    assert summary["any_two"]["success"] == pytest.approx((5 * 4 + 15 * 14) / 380, abs=0.02)
    assert not any(APART in notice for notice in summary["notices"])


def test_a_society_that_ends_in_parts_says_so(tmp_path, capsys):
    scenario = Scenario(learner=Naming(), topology=Blocks(agents=(1, 3, 4), p_in=1, p_out=1))
    conditions = {
        "healed": {"events": [Split(at_game=0, until_game=50)]},
        "split": {"events": [Split(at_game=0)]},
    }
    short = scenario.changed({"games": 200, "test_games": 100})
    results = sweep(short, tmp_path, seeds=1, conditions=conditions, jobs=1, report=False)
    assert results.one(condition="healed").summary["notices"] == []
    show_run(results.one(condition="split"))
    assert "components: 3; isolates among them: 1" in " ".join(capsys.readouterr().out.split())
    show_sweep(results)
    assert "In 1 of 2 runs (split): The run ended with" in capsys.readouterr().out


@pytest.mark.parametrize("travellers", [0, 1])
def test_travellers_join_communities_and_speakers_are_measured_once(tmp_path, travellers):
    topology = Communities(communities=2, travellers=travellers)
    scenario = Scenario(learner=Neural(), topology=topology, games=50, test_games=200)
    results = run(scenario, tmp_path, report=False)
    assert any(APART in notice for notice in results.summary["notices"]) == (not travellers)
    assert set(results.compositionality()["name"]) == {"test"}
