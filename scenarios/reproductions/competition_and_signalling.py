"""Known results of language competition and of the signalling game."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from learning import Competition, Signalling, State
from scenarios.reproductions import Claim, Options, Part
from sim import Scenario
from sim.analysis import Section, legend, new_chart, percent_axis
from topology import Full, Lattice, Network

PRESTIGE, EXPONENT, SHARES = 0.6, 1.31, [0.16, 0.18, 0.2, 0.21, 0.22, 0.23, 0.25, 0.27]
SIDE, ROUNDS, THINNING = 100, [20, 60, 200, 600], -0.45
PLAYS, POOLING = 1_000_000, 0.096


class OnLattice(Competition):
    """Also measures the share of a square torus's edges whose ends differ."""

    def observe(self, state: State) -> dict[str, Any]:
        measures = super().observe(state)
        grid = (measures["only_a"] + 2 * measures["only_b"]).reshape(SIDE, SIDE)
        differ = [grid != np.roll(grid, 1, axis) for axis in (0, 1)]
        return measures | {"interfaces": np.mean(differ)}


def competition(out: Path, options: Options) -> Part:
    """The share from which the prestigious language wins, and how fast domains grow."""
    learner = Competition(prestige=PRESTIGE, exponent=EXPONENT)
    mixed = Scenario(
        learner=learner, topology=Full(agents=2000), games=options.games or 10**7, test_games=0
    )
    shares = {"learner.share": SHARES}
    runs = options.sweep(mixed, out / "mixed", seeds=40, vary=shares, keep="summary").table()
    wins = runs.group_by("learner.share").agg(won=pl.mean("observed.only_a")).sort("learner.share")
    threshold = 1 / (1 + (PRESTIGE / (1 - PRESTIGE)) ** (1 / (EXPONENT - 1)))
    # The mean of the thresholds that single runs act out, which is the area above the curve.
    found = SHARES[0] + float(np.trapezoid(1 - wins["won"].to_numpy(), SHARES))

    bilingual = OnLattice(bilinguals=True, exponent=1, stop_at_consensus=False)
    lattice = Scenario(learner=bilingual, topology=Lattice(agents=SIDE**2), test_games=0)
    lengths = {"games": [(options.games or ROUNDS[-1] * SIDE**2) * n // ROUNDS[-1] for n in ROUNDS]}
    runs = options.sweep(lattice, out / "lattice", seeds=8, vary=lengths, keep="summary").table()
    thinning = runs.group_by("games").agg(share=pl.mean("observed.interfaces")).sort("games")
    rounds, density = thinning["games"].to_numpy() / SIDE**2, thinning["share"].to_numpy()
    slope = float(np.polyfit(np.log(rounds), np.log(density), 1)[0])

    figure, (left, right) = new_chart(wins, columns=2, size=(8.4, 3.4))
    left.plot(wins["learner.share"], wins["won"], "o-")
    left.axvline(threshold, color="grey", linestyle=":", label="mean-field threshold")
    left.set(xlabel="share that starts with A", ylabel="runs that A wins")
    percent_axis(left.xaxis)
    percent_axis(left.yaxis)
    right.loglog(rounds, density, "o-", label="with bilinguals")
    reference = density[0] * (rounds / rounds[0]) ** THINNING
    right.loglog(rounds, reference, ":", color="grey", label=f"slope {THINNING}*")
    right.set(xlabel="games per agent", ylabel="share of edges whose ends differ")
    right.minorticks_off()
    right.set_xticks(rounds, [f"{count:g}" for count in rounds])
    right.set_yticks([0.1, 0.2, 0.3])
    percent_axis(right.yaxis)
    legend(left)
    legend(right)
    claims: list[Claim] = [
        (
            f"Fully mixed, the prestigious language wins above a share of {threshold:.3f} ± 0.01",
            f"{found:.3f}",
            math.isclose(found, threshold, abs_tol=0.01),
        ),
        (
            f"With bilinguals, interfaces on a lattice thin with the exponent {THINNING}* ± 0.05",
            f"{slope:.3f}",
            math.isclose(slope, THINNING, abs_tol=0.05),
        ),
    ]
    text = f"Left: 2,000 agents, prestige {PRESTIGE}. Right: {SIDE} by {SIDE}, equal prestige."
    return claims, [Section("Language competition", text, figures=[figure])]


def signalling(out: Path, options: Options) -> Part:
    """How often one sender and one receiver find a perfect code."""
    edge = pl.DataFrame({"source": ["sender"], "target": ["receiver"]})
    pair = Network(edges=edge, directed=True)
    success = {}
    for states, seeds in (2, 50), (3, 200):
        learner, games = Signalling(states=states), options.games or PLAYS
        scenario = Scenario(learner=learner, topology=pair, games=games, test_games=0)
        runs = options.sweep(scenario, out / str(states), seeds=seeds, keep="summary").table()
        success[states] = np.sort(runs["observed.expected_success"].to_numpy())
    stuck = stats.binomtest(int((success[3] < 0.8).sum()), len(success[3]))
    low, high = stuck.proportion_ci()

    frames = [pl.DataFrame({"states": n, "success": values}) for n, values in success.items()]
    figure, (axes,) = new_chart(pl.concat(frames))
    for states, values in success.items():
        axes.ecdf(values, label=f"{states} states")
    axes.plot(0.8, POOLING, "o", color="grey", label="Barrett (2006)*")
    axes.set(xlabel="chance of success at the end", ylabel="pairs at or below it")
    percent_axis(axes.xaxis)
    percent_axis(axes.yaxis)
    legend(axes)
    claims: list[Claim] = [
        (
            "With two states, no pair stays under a success of 0.8",
            f"the worst has {success[2][0]:.3f}, and the median {np.median(success[2]):.4f}",
            bool(success[2][0] >= 0.8),
        ),
        (
            f"With three states, {POOLING:.1%}* of pairs do",
            f"{stuck.statistic:.1%} [{low:.1%}, {high:.1%}]",
            bool(low <= POOLING <= high),
        ),
    ]
    return claims, [Section("Signalling", "One sender and one receiver.", figures=[figure])]
