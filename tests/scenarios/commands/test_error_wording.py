"""An error names an argument in a script, and its option on the command line."""

import ast
import re
from contextvars import copy_context
from pathlib import Path

import pytest

import sim
from learning import Naming
from scenarios.cli import main


@pytest.mark.parametrize(
    ("given", "in_python", "in_shell"),
    [
        (["out"], "`out=`", "`--out`"),
        (["mix_versions", True], "`mix_versions=True`", "`--mix-versions`"),
        (["keep", "all"], '`keep="all"`', "`--keep all`"),
        (["jobs", 1], "`jobs=1`", "`--jobs 1`"),
    ],
)
def test_an_argument_is_spelt_for_its_caller(given, in_python, in_shell):
    shell = copy_context()
    shell.run(sim.on_command_line.set, True)
    assert (sim.argument(*given), shell.run(sim.argument, *given)) == (in_python, in_shell)


def test_the_same_fault_names_the_option_and_then_the_argument(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit):
        main(["run", "shapes", "--out", str(tmp_path)])
    assert "Choose a new or empty `--out`." in capsys.readouterr().err
    with pytest.raises(sim.InputError, match=r"Choose a new or empty `out=`\."):
        sim.run(sim.Scenario(learner=Naming(), games=10), tmp_path)


def test_no_error_of_the_library_spells_out_an_option():
    root, found = Path(sim.__file__).parents[1], []
    for package in "sim", "learning", "topology", "scenarios/reproductions":
        for path in (root / package).rglob("*.py"):
            source = path.read_text("utf-8")
            for node in ast.walk(ast.parse(source)) if "--" in source else ():
                text = ast.unparse(node) if isinstance(node, ast.Raise) else ""
                if re.search(r"(?<![\w-])--[a-z]", text) and "for_caller" not in text:
                    found.append(f"{path.name}:{node.lineno}")
    assert found == []
