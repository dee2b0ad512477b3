"""Light sweeps, designs, `replay` and `sensitivity` from the command line."""

from pathlib import Path

import pytest

from sim import InputError, Results, on_command_line

SCENARIO = "games = 3000\ntest_games = 0\n[learner]\nkind = 'naming'\n"
SWEEP = ["sweep", "naming.toml", "--out", "study", "--keep", "summary", "--jobs", 1]


@pytest.fixture(autouse=True)
def scenario_file(koinesim):
    Path("naming.toml").write_text(SCENARIO)


@pytest.mark.slow
def test_a_sampled_design_is_explained_and_one_of_its_rows_replayed(koinesim):
    ranges = ["--sample", "topology.agents=4..20", "--sample", "learner.beta=0.9..1"]
    assert koinesim(*SWEEP, *ranges, "--points", 32, "--seeds", 20).status == 0
    lines = koinesim("sensitivity", "study", "consensus_game").out.splitlines()
    agents = next(line for line in lines if line.startswith("topology.agents"))
    assert float(agents.split()[1]) > 0.8

    row = Results("study").table().row(25, named=True)
    beta = f"learner.beta={row['learner.beta']}"
    done = koinesim("replay", "study", "--seed", row["seed"], "--where", beta, "--out", "run")
    assert done.status == 0
    assert Results("run").summary["consensus_game"] == row["consensus_game"]


def test_a_design_comes_from_a_file_or_from_ranges(koinesim):
    Path("design.tsv").write_text("topology.agents\n4\n6\n4\n")
    assert "not both" in koinesim(*SWEEP, "--design", "design.tsv", "--sample", "games=1..9").err
    assert "give a range" in koinesim(*SWEEP, "--sample", "games=9").err
    assert koinesim(*SWEEP, "--design", "design.tsv", "--seeds", 1).status == 0
    assert Results("study").table()["agents"].to_list() == [4, 6]


def test_the_advice_to_keep_all_is_spelled_as_the_caller_types_it(koinesim):
    silence = "events=[{kind='remove-agents', at_game=5, who={count=4}}]"
    arms = ["--condition", "whole", "--condition", f"halved:{silence}", "--set", "games=15"]
    assert koinesim(*SWEEP, *arms, "--seeds", 1).status == 0
    with pytest.raises(InputError, match='`keep="all"`'):
        Results("study").table(equal_times=True)
    token = on_command_line.set(True)
    with pytest.raises(InputError, match="`--keep all`"):
        Results("study").table(equal_times=True)
    on_command_line.reset(token)
