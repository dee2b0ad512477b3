"""Each command, used as the docs describe."""

import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from watching_sweeps import listed, log

SHORT = ["--set", "games=2000", "--set", "test_games=200"]
NAMING = 'games = 300\ntest_games = 0\n[learner]\nkind = "naming"\n[topology]\nagents = 50\n'


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_help_and_list_load_no_simulator():
    script = (
        "import sys; from scenarios.cli import app\n"
        "for arguments in (['--help'], ['sweep', '--help'], ['list']):\n"
        "    app(arguments, standalone_mode=False)\n"
        "assert not {'sim.scenario', 'numpy', 'polars', 'networkx'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line in ("slow-network +Twenty agents", "wine +WINE", "\ngrounded +"):
        assert re.search(line, done.stdout)


def test_run_ends_with_its_scores_its_report_and_its_picture(koinesim):
    done = koinesim("run", *SHORT, "--seed", 5)
    (folder,) = Path("runs").iterdir()
    assert done.status == 0
    assert re.search(f"held-out test +{summary(folder)['test']['success']:.2%}", done.out)
    assert done.out.startswith(summary(folder)["notices"][0])
    assert json.loads((folder / "scenario.json").read_text())["scenario"]["seed"] == 5
    for name in ("report.html", "dynamics.png"):
        assert str(folder / name) in done.out
        assert (folder / name).stat().st_size > 10_000

    explained = koinesim("explain", folder, "--game", 1999)
    word = pl.read_parquet(folder / "words.parquet").filter(word=log(folder)["word"][1999])
    assert word["form"].item() in explained.out

    (folder / "report.html").unlink()
    assert str(folder / "report.html") in koinesim("report", folder).out
    assert (folder / "report.html").exists()


def test_without_out_each_run_gets_a_new_folder_and_they_extend_and_fork(koinesim):
    Path("naming.toml").write_text(NAMING)
    koinesim("run", "naming.toml")
    (short,) = Path("runs").iterdir()
    koinesim("run", "naming.toml", "--set", "games=500")
    (long,) = set(Path("runs").iterdir()) - {short}
    lossy = ["--set", "games=500", "--set", "channel.loss=0.5"]
    assert koinesim("fork", short, "--out", "lossy", *lossy).status == 0
    assert log(Path("lossy")).filter(outcome="lost")["game"].min() >= 300
    assert koinesim("resume", short, "--games", "10 per agent").status == 0
    assert log(short).equals(log(long))


def test_a_run_with_its_own_class_resumes_given_its_script(koinesim):
    Path("mine.py").write_text(
        "from learning import Naming\nfrom sim import Scenario\nfrom topology import Full\n"
        "class Mine(Naming): pass\n"
        "scenario = Scenario(learner=Mine(), topology=Full(agents=50), games=100, test_games=0)\n"
    )
    koinesim("run", "mine.py", "--out", "a", "--seed", 3, "--set", "channel.loss=0.1")
    refused = koinesim("resume", "a", "--games", 200)
    assert (refused.status, "Mine" in refused.err) == (2, True)
    assert koinesim("resume", "a", "mine.py", "--games", 200).status == 0
    assert summary("a")["games"] == 200


@pytest.mark.slow
def test_sweep_crosses_conditions_with_values_and_forks_a_burn_in(koinesim):
    Path("naming.toml").write_text(NAMING)
    common = ["sweep", "naming.toml", "--jobs", 1, "--vary", "topology.agents=40,60"]
    assert koinesim(*common, "--out", "first", "--seeds", 2).status == 0
    arms = ["--condition", "control", "--condition", "[red]slow:channel.latency=1"]
    arms += ["--condition", "[red]slow:channel.loss=0.5"]
    done = koinesim(*common, *arms, "--out", "arms", "--from", "first", "--set", "games=400")
    assert done.status == 0
    assert re.search(r"\[red\]slow +60 +2 ", done.out)
    last = Path("arms", listed(Path("arms"))[-1]["folder"])
    assert len(listed(Path("arms"))) == 8
    assert summary(last)["agents"] == 60
    assert log(last).tail(100).select(pl.col("outcome").eq("lost").any()).item()
    assert log(last)["duration"].max() > 0
    assert Path("arms/report.html").exists()


def test_a_sweep_with_a_failed_run_shows_the_rest_and_exits_with_1(koinesim):
    Path("mine.py").write_text(
        "from learning import Naming\nfrom sim import Scenario\n"
        "class Mine(Naming):\n    share: int = 1\n"
        "    def align(self, *step):\n        1 / self.share\n"
        "scenario = Scenario(learner=Mine(), games=20, test_games=0)\n"
    )
    vary = ["--vary", "learner.share=0,1"]
    done = koinesim("sweep", "mine.py", "--out", "s", "--seeds", 1, "--jobs", 1, *vary)
    assert done.status == 1
    assert re.search(r"(?s)1 of 2 runs failed.*mine.py\", line 6.*ZeroDivisionError", done.err)
    assert re.search(r"\nlearner.share +runs .*\n1 +1 ", done.out)


def test_column_names_are_printed_as_they_are(koinesim):
    rows = "".join(f"{row},{row * 7 % 60},1\n" for row in range(60))
    Path("t.csv").write_text(f"a,b,[/bold]:smile:\x1b[2J\n{rows}")
    world = ["--set", 'world={kind="table", path="t.csv"}']
    done = koinesim("run", *world, "--set", "games=10", "--set", "test_games=0")
    assert r"[/bold]:smile:\x1b[2J" in done.out
    assert "\x1b" not in done.out
