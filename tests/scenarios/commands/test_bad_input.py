"""Bad input ends with status 2 and a message that names the cause, before any game."""

import re
import shlex
from pathlib import Path

import pytest

TABLE = "run --set world.kind=table --set world.path="


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run shaeps", "Did you mean 'shapes'"),
        ("run missing.toml", "no scenario file missing.toml"),
        ("run misspelt.toml", "channel.*latncy.*latency"),
        ("run invalid.py", "invalid.py, line 2.*loss"),
        ("run --set gaems=10", "gaems.*games"),
        ("run --set agents=5", "Write topology.agents"),
        ("run --set topology.rewiring=0.1", "'full' has no setting 'rewiring'.*small-world"),
        ("run --set world.path=small.csv", "'shapes' has no setting 'path'.*table"),
        ("run --set topology=ring --set topology.agents=2", "lower neighbours"),
        ("run --set games", "needs a setting, = and a value"),
        ("run --set seed=1 --seed 2", "seed is given twice"),
        ("run --seed -1", "seed"),
        ("run --set channel.loss=1.5", "channel.loss.* 1"),
        ("run --set topology.agents=1", "topology.agents.* 2"),
        ("run --set sensors.noise=nan", "sensors.noise.*finite"),
        ("run --set channel.latency=inf", "channel.latency.*finite"),
        ("run --set learner.kind=grouned", "grounded"),
        (f"{TABLE}missing.csv", "missing.csv"),
        (f"{TABLE}small.csv --set world.test_share=0", "test.*scene"),
        (f"{TABLE}network.gml", "network.gml is not a table.*world.kind"),
        ("run small.csv", "not a scenario.*world.path"),
        ("run --set world.kind=classes --set world.path=.", "folder.*koinesim features"),
        ("sweep shapes --out runs/a --vary topology.kind=full,ring --set topology.x=1", "'x'"),
        ("resume nowhere", "nowhere"),
        ("fork nowhere --out runs/a", "nowhere"),
        ("report nowhere", "nowhere"),
        ("explain nowhere --game 1", "nowhere"),
        ("sweep shapes --out runs/a --vary channel.loss=0,2", "channel.loss=2"),
        ("sweep shapes --out runs/a --vary games=1 --vary games=2", "twice"),
        ("sweep shapes --out runs/a --condition games=2", "start with a name"),
        ("sweep shapes --out runs/a --seeds 0", "1 or more"),
        ("sweep shapes", "--out"),
        ("reproduce grunded --out runs/a", "grounded"),
        ("reproduce grounded --out runs/a --only nothing", "choose from"),
        ("features nowhere", "nowhere"),
    ],
)
def test_it_is_refused(koinesim, arguments, message):
    Path("misspelt.toml").write_text("[channel]\nlatncy = 1\n")
    Path("invalid.py").write_text("from sim import Channel\nChannel(loss=2)\n")
    Path("small.csv").write_text("a,b\n" + "".join(f"{n * n},{n % 5}\n" for n in range(12)))
    Path("network.gml").write_text("graph [\n  node [\n    id 0\n  ]\n]\n")
    done = koinesim(*shlex.split(arguments))
    assert done.status == 2
    assert re.search(message, done.err, re.DOTALL), done.err
    assert not list(Path().glob("runs/*"))


def test_a_used_folder_is_never_overwritten(koinesim):
    tiny = ["--set", "games=10", "--set", "test_games=0", "--set", "learner.kind=naming"]
    Path("plain.toml").write_text("seed = 1")
    assert koinesim("run", "plain.toml", *tiny, "--out", "a").status == 0
    Path("b").mkdir()
    Path("b/notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for command in ("run", "sweep"):
        for out in ("a", "b", "b/notes.txt"):
            done = koinesim(command, "plain.toml", *tiny, "--out", out)
            assert (done.status, out in done.err) == (2, True)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_a_missing_extra_is_installed_from_the_clone(koinesim, monkeypatch):
    monkeypatch.setattr("sim.errors.find_spec", lambda name: None)
    done = koinesim("sweep", "shapes", "--out", "a", "--scheduler", "unused")
    assert (done.status, 'pip install ".[cluster]"' in done.err) == (2, True)
    assert not Path("a").exists()


def test_a_reproduction_writes_through_no_link(koinesim):
    Path("out").mkdir()
    Path("out/results.md").symlink_to(Path("mine.md").absolute())
    done = koinesim("reproduce", "naming", "--out", "out")
    assert (done.status, "is a link" in done.err) == (2, True)
