"""A researcher's own network beside generated ones, at sizes that they can see."""

import re
from pathlib import Path

import networkx as nx
import pytest

from learning import Naming
from sim import Scenario, sweep
from sim.analysis import Results

SWEEP = ["sweep", "own.toml", "--out", "s", "--seeds", 1, "--jobs", 1]


@pytest.fixture
def own(koinesim):
    nx.write_edgelist(nx.path_graph(12), "own.txt", data=False)
    Path("own.toml").write_text(
        'games = 50\ntest_games = 0\n[learner]\nkind = "naming"\n'
        '[topology]\nkind = "file"\npath = "own.txt"\n'
    )
    return koinesim


def test_a_setting_goes_to_those_varied_kinds_that_have_it(own):
    settings = ["--set", "topology.agents=12", "--set", "topology.neighbours=4"]
    done = own(*SWEEP, "--vary", "topology.kind=file,full,ring", *settings)
    assert done.status == 0, done.err
    table = Results("s").table()
    assert table["agents"].to_list() == [12, 12, 12]
    assert table["graph.edges"].to_list() == [11, 66, 24]
    assert "differ in size" not in done.err


def test_default_sizes_that_differ_are_pointed_out_and_shown(own):
    done = own(*SWEEP, "--vary", "topology.kind=file,full,ring")
    assert re.search(r"differ in size.*\(full 10, ring 100\).*topology.agents", done.err)
    assert re.search(
        r"topology.kind +agents +runs.*\nfile +12 .*\nfull +10 .*\nring +100 ", done.out
    )
    first_table = Path("s/report.html").read_text().partition("</table>")[0]
    assert re.search(r">\s*agents\s*<", first_table)


def test_networkx_graphs_can_be_varied_and_are_known_again(tmp_path):
    scenario = Scenario(learner=Naming(), games=50, test_games=0)
    for _ in range(2):
        seen = []
        vary = {"topology": [nx.petersen_graph(), nx.cycle_graph(10), nx.path_graph(10)]}
        table = sweep(
            scenario, tmp_path / "s", seeds=1, vary=vary, jobs=1, report=False, progress=seen.append
        ).table()
    assert table["graph.edges"].to_list() == [15, 10, 9]
    assert table["topology"][0].startswith("Petersen Graph")
    assert seen[0].skipped == 3


def test_a_varied_kind_names_the_control(own):
    own(*SWEEP, "--vary", "topology.kind=file,ring", "--set", "topology.agents=12")
    gaps = Results("s").differences("graph.edges", control="file")
    assert gaps.select("topology.kind", "mean").rows() == [("ring", 1)]
