"""Sobol's indices of functions whose indices are known, and the plots of designs."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import InputError, Results, Scenario, sample_settings, sweep
from sim.analysis.comparing.sensitivity import sensitivity
from sim.analysis.plots.comparison import plot_means, plot_phases
from sim.analysis.reading.selection import Selection
from topology import Full

KEYS = ["a", "b", "c"]
A, B, C = map(pl.col, KEYS)
ISHIGAMI = A.sin() + 7 * B.sin() ** 2 + 0.1 * C**4 * A.sin()
GRID = pl.DataFrame(list(product([-1, 0, 1], repeat=3)), KEYS, orient="row")


def design(points, method="sobol"):
    return sample_settings(dict.fromkeys(KEYS, (-np.pi, np.pi)), points, method=method)


def of_frame(function, runs, *arguments):
    return function(Selection(Path(), [], runs[[*KEYS, "seed"]]), "y", *arguments, frame=runs)


def played(points, metric, seeds=1, noise=0.0):
    runs = points.join(pl.DataFrame({"seed": range(seeds)}), how="cross")
    return runs.with_columns(
        y=metric + pl.Series(np.random.default_rng(1).normal(0, noise, len(runs)))
    )


@pytest.mark.parametrize(
    ("runs", "first_order", "total"),
    [
        (lambda: played(design(256), ISHIGAMI), [0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]),
        (
            lambda: played(design(512, "latin"), ISHIGAMI, 8, 3),
            [0.3139, 0.4424, 0],
            [0.5576, 0.4424, 0.2437],
        ),
        (lambda: played(design(64), A + 2 * B, 20, 4), [0.2, 0.8, 0], [0.2, 0.8, 0]),
        (lambda: played(GRID, A + A * B, 200, 1), [0.6, 0, 0], [1, 0.4, 0]),
        (lambda: played(design(256), (A + B > 0).cast(int)), [1 / 3, 1 / 3, 0], [2 / 3, 2 / 3, 0]),
    ],
)
def test_known_indices_are_recovered(runs, first_order, total):
    found = of_frame(sensitivity, runs())
    for name, truth in ("first_order", first_order), ("total", total):
        assert found[name].to_list() == pytest.approx(truth, abs=0.06)
        assert (found[f"{name}_low"].to_numpy() <= truth).all()
        assert (found[f"{name}_high"].to_numpy() >= truth).all()


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("grid", [False, True])
def test_without_an_effect_the_indices_are_null(grid, noise):
    runs = played(GRID if grid else design(64), pl.col("seed") * 0.1, 5, noise)
    assert of_frame(sensitivity, runs)["total"].to_list() == [None] * 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda runs: runs[1:], "missing for 1 run"),
        (lambda runs: runs[:20], "too few"),
        (lambda runs: runs.with_columns(b=2 * A), "a and b vary together"),
        (lambda runs: runs.with_columns(y=(1000 * A).sin()), "unexplained"),
        (lambda runs: runs.with_columns(y=pl.when(A > 0).then("y"), y_at_least=9), "never got"),
    ],
)
def test_what_would_mislead_is_refused(change, reason):
    with pytest.raises(InputError, match=reason):
        of_frame(sensitivity, change(played(design(64), A, 2)))


def test_a_phase_diagram_has_each_mean_in_its_cell():
    chart = of_frame(plot_phases, played(GRID, A + 10 * B + 100 * C, 2), "a", "b")
    for axes, c in zip(chart.axes, (-1, 0, 1), strict=False):
        cells = [[a + 10 * b + 100 * c for a in (-1, 0, 1)] for b in (-1, 0, 1)]
        assert axes.collections[0].get_array().tolist() == cells


def test_the_points_of_a_design_are_one_series_and_not_joined():
    (line,) = of_frame(plot_means, played(design(64), A, 4).cast({"y": bool}), "a").axes[0].lines
    assert (len(line.get_xdata()), line.get_linestyle()) == (64, "None")


def test_a_seeds_luck_is_no_effect_even_where_it_follows_a_setting():
    slope = pl.col("seed").replace_strict({0: 2.0, 1: 1.5, 2: -0.2})
    found = of_frame(sensitivity, played(design(64), slope * A + B, 3, 0.1))
    assert found["total"].to_list() == pytest.approx([0, 1, 0], abs=0.01)


@pytest.mark.slow
def test_a_played_sweep(tmp_path):
    """Ten agents need more than 5 games to agree, and far fewer than 5,000."""
    study = sweep(
        Scenario(topology=Full(agents=10), learner=Naming(), games=5, test_games=0),
        tmp_path / "study",
        vary={"games": [3, 4, 5, 5000, 6000], "learner.beta": [0.6, 0.7, 0.8, 0.9, 1.0]},
        seeds=2,
        jobs=1,
        report=False,
    )
    assert study.sensitivity("consensus")["total"].to_list() == pytest.approx([1, 0], abs=0.01)
    cells = study.plot_phases("consensus").axes[0].collections[0].get_array()
    assert cells.tolist() == [[0, 0, 0, 1, 1]] * 5
    assert len({line.get_color() for line in study.plot().axes[0].lines}) == 5
    assert [axes.get_xlabel() for axes in study.plot_means("consensus").axes] == [
        "scenario games",
        "learner beta",
    ]
    with pytest.raises(InputError, match="30 runs never got there"):
        study.sensitivity("consensus_game")
    Path(study.table()["folder"][0] + ".error.txt").write_text("It failed.")
    with pytest.raises(InputError, match="1 of the runs failed"):
        Results(study.folder).sensitivity("consensus")
