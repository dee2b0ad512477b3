"""The studies and the naming reproduction, shrunk."""

import importlib
import pkgutil
import runpy
import sys

import polars as pl
import pytest

import scenarios.studies
from scenarios.reproductions import Options, naming

STUDIES = [module.name for module in pkgutil.iter_modules(scenarios.studies.__path__)]
SHRUNK = Options(seeds=1, games=1200, jobs=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(STUDIES) - {"hubs"}))
def test_a_shrunk_study_ends_in_a_figure(tmp_path, request, name):
    if name == "model_bias":
        request.getfixturevalue("data")
    figure = importlib.import_module(f"scenarios.studies.{name}").study(tmp_path / name, SHRUNK)
    if name == "group_size":  # A phase diagram, with a cell for each condition.
        assert figure.axes[0].collections[0].get_array().count() == 200
    elif name == "regions":  # Nine maps, above the curves.
        assert all(len(axes.collections[0].get_offsets()) for axes in figure.axes[:9])
        assert all(len(axes.lines) == 3 for axes in figure.axes[9:])
    else:
        assert all(len(axes.lines) >= 2 for axes in figure.axes)
    assert len(figure.frame) > 3


def test_a_study_runs_as_a_module(tmp_path, monkeypatch):
    options = ["--seeds", "2", "--games", "15000", "--jobs", "1"]
    monkeypatch.setattr(sys, "argv", ["hubs", str(tmp_path), *options])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("scenarios.studies.hubs", run_name="__main__")
    assert (tmp_path / "hubs.png").read_bytes().startswith(b"\x89PNG")
    end = pl.read_csv(tmp_path / "hubs.csv").filter(game=15_000, metric="success")
    success = dict(end.select("condition", "mean").rows())
    assert success["15% hubs"] > success["nobody leaves"] + 0.2  # fragments agree among themselves


def verdicts(reproduction):
    return reproduction.tables["Claims"]["verdict"].to_list()


@pytest.mark.slow
def test_the_known_means_hold_on_a_few_seeds(tmp_path):
    found = naming.reproduce(tmp_path, Options(seeds=12, only=("means",), jobs=1))
    assert verdicts(found) == ["holds", "holds"]
    assert len(found.tables["Consensus and memory"]) == 8


@pytest.mark.slow
def test_the_tipping_point_and_the_critical_ratio_hold_on_one_seed(tmp_path):
    found = naming.reproduce(tmp_path, Options(seeds=1, only=("tipping", "communities"), jobs=1))
    assert verdicts(found) == ["holds"] * 4


@pytest.mark.slow
def test_runs_that_are_too_short_prove_nothing(tmp_path):
    found = naming.reproduce(tmp_path, SHRUNK)
    assert set(verdicts(found)[:9]) == {"undecided"}
    assert found.report.exists()


@pytest.mark.parametrize(
    ("shares", "point"), [([0, 0.2, 0.8], 0.095), ([0, 0, 0.4], None), ([0.6, 1, 1], None)]
)
def test_the_tipping_point_is_interpolated(shares, point):
    found = naming._crossing(pl.Series([0.08, 0.09, 0.1]), pl.Series(shares, strict=False))
    assert found == pytest.approx(point)
