"""The command works outside the checkout, from a wheel and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import setuptools

ROOT = Path(__file__).parents[3]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*command, cwd):
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    settings["NUMBA_CACHE_DIR"] = str(cwd / "compiled")
    done = subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    """A copy of the project, since building leaves files behind."""
    copy = tmp_path / "source"
    for package in ("learning", "scenarios", "sim", "topology"):
        shutil.copytree(ROOT / package, copy / package, ignore=shutil.ignore_patterns("__py*"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def wheel(source):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent, source, cwd=source.parent)
    return next(source.parent.glob("koinesim-*.whl"))


def git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "test"]):
        call("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


# The default learner is slow to compile, so only one of the two plays it.
@pytest.mark.slow
@pytest.mark.parametrize(("package", "learner"), [(wheel, "grounded"), (git_url, "naming")])
def test_the_installed_command_runs(package, learner, source, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    # A folder named in a .pth file lends its libraries, but not its own .pth files, one of which
    # points at the checkout.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install = ["--python", python, "install", "--ignore-installed", *OFFLINE, package(source)]
    call(*PIP, *install, cwd=tmp_path)
    shutil.rmtree(source)

    found = call(python, "-c", "import scenarios; print(scenarios.__file__)", cwd=tmp_path)
    assert Path(found.stdout).is_relative_to(site)
    short = ["--set", "games=10", "--set", "test_games=10", "--set", f"learner.kind={learner}"]
    done = call(python.with_name("koinesim"), "run", "--out", "out", *short, cwd=tmp_path)
    assert "Compiling" in done.stderr
    assert json.loads((tmp_path / "out/summary.json").read_text())["games"] == 10
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.slow
def test_an_empty_folder_does_not_hide_an_editable_install(source, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(str(Path(setuptools.__file__).parents[1]))
    install = ["--python", python, "install", "--ignore-installed", *OFFLINE, "--editable", source]
    call(*PIP, *install, cwd=tmp_path)
    (tmp_path / "sim").mkdir()
    find = "from importlib.util import find_spec; print(find_spec('sim').origin, end='')"
    assert Path(call(python, "-c", find, cwd=tmp_path).stdout) == source / "sim/__init__.py"
