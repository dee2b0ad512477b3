"""The multilingual reproduction, shrunk."""

import numpy as np
import polars as pl
import pytest

from scenarios.reproductions import Options
from scenarios.reproductions.multilingual import reproduce
from sim import MissingData
from sim.analysis import Results


def test_without_the_features_it_says_how_to_make_them(tmp_path, monkeypatch):
    monkeypatch.setenv("KOINESIM_DATA", str(tmp_path))
    with pytest.raises(MissingData, match="koinesim features"):
        reproduce(tmp_path / "out", Options())


@pytest.mark.slow
def test_verdicts_follow_the_data(tmp_path, monkeypatch):
    """Nobody can learn to talk about noise, and the report must say so."""
    (tmp_path / "cifar10").mkdir()
    np.savez(
        tmp_path / "cifar10" / "features-vgg16-128px-5classes.npz",
        features=np.random.default_rng(0).random((500, 8)),
        labels=np.arange(500) % 5,
    )
    monkeypatch.setenv("KOINESIM_DATA", str(tmp_path))
    options = Options(seeds=2, games=3000, only=("2-2-1", "specialisation"), jobs=1)
    tables = reproduce(tmp_path / "out", options).tables

    verdicts = dict(tables["Claims"].select("claim", "verdict").iter_rows())
    assert verdicts["Agents communicate about unseen images"] == "does not hold"
    assert verdicts["Communities differ in language"] == "does not hold"
    assert verdicts["Advising speeds up learning"] == "undecided"
    assert tables["Figure 2: advising"]["never reached"].to_list() == ["4 of 4"] * 2
    runs = Results(tmp_path / "out" / "2-2-1")
    row = tables["Table 1: divergences"].filter(condition="advising").row(0, named=True)
    mean = runs.table().filter(condition="advising")["divergence.inter_local"].mean()
    assert row["inter-local"].startswith(f"{mean:.2f} [")
    assert row["paper's inter-local"] == "2.65"
    scenes = [
        runs.one(condition=name, seed=1).games().select(pl.col("speaker", "listener", "topic"))
        for name in ("no advising", "grounded")
    ]
    assert scenes[0].collect().equals(scenes[1].collect())
