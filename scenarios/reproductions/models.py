"""Known results of the field's classic models, which check the learners that play them."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from learning import CategoryGame, Competition, NameGame, Signalling, State, UtteranceSelection
from scenarios.reproductions import Estimate, Options, Reproduction, label
from sim import LearnerGroup, Scenario, Who
from sim.analysis import new_chart
from topology import Classic, Full, Lattice, Network, Ring

PEOPLE = {
    "four partners": [0.232, 0.287, 0.361, 0.274, 0.471, 0.268],
    "mixed": [0.987, 0.911, 0.924, 0.943, 0.994],
}
"""In each group of 2015, the commonest name's share of the last two games per player."""
GROUP, GAMES = 24, 300
"""The size of the smallest of those groups, and about how many games they played."""
CLUB, HUBS = 34, "learner_groups.0.who.count"
PRESTIGE, EXPONENT, SHARES = 0.6, 1.31, [0.16, 0.18, 0.2, 0.21, 0.22, 0.23, 0.25, 0.27]
SIDE, ROUNDS, THINNING = 100, [20, 60, 200, 600], -0.45
POOLING = 0.096


def reproduce(out: Path, options: Options) -> Reproduction:
    parts = {
        "name-game": _name_game,
        "utterance-selection": _utterance_selection,
        "competition": _competition,
        "signalling": _signalling,
        "category-game": _category_game,
    }
    text = "A figure marked * is quoted at second hand."
    return Reproduction(out, options).play(parts).publish("The classic models, reproduced", text)


def _name_game(found: Reproduction) -> None:
    """Local against mixed groups, beside the groups of people."""
    games, choices = found.options.games or GAMES, ["sample", "threshold", "commonest"]
    groups = {"four partners": Ring(agents=GROUP, neighbours=4), "mixed": Full(agents=GROUP)}
    results = found.sweep(
        "name-game",
        Scenario(learner=NameGame(), games=games, test_games=0),
        seeds=500,
        conditions={name: {"topology": group} for name, group in groups.items()},
        vary={"learner.choice": choices},
        keep="summary",
    )
    means = results.means("observed.leading_share")
    table = means.rename({"condition": "group", "learner.choice": "choice"})
    table = table.select("group", "choice", "mean", "sd")
    figure, (axes,) = new_chart(table, size=(5.5, 3.2))
    for shift, (group, people) in zip((-0.1, 0.1), PEOPLE.items(), strict=True):
        own = table.filter(group=group)
        places, spread = np.arange(len(choices)) + shift, own["sd"].fill_null(0)
        dots = axes.errorbar(places, own["mean"], spread, fmt="o", label=group)
        axes.plot([len(choices) + shift] * len(people), people, "x", color=dots[0].get_color())
        share = own.filter(choice="commonest")["mean"].item()
        end, holds = ("majority", share > 0.5) if group == "mixed" else ("minority", share < 0.5)
        seen = f"{share:.0%} with commonest; people {min(people):.0%} to {max(people):.0%}"
        claim = f"Name game, {group}: the leading name reaches a {end}, as among people"
        found.claim(claim, seen, holds)
    axes.set_xticks(range(len(choices) + 1), [*choices, "people"])
    axes.set_ylim(0, 1.05)
    label(axes, "", "Share of the leading name")
    text = (
        f"{GROUP} agents after {games:,} games: the mean and standard deviation of the leading "
        "name's share of their memories. For the people of Centola and Baronchelli (2015), in "
        "groups of 24 to 96, it is its share of their last answers."
    )
    found.show("Name game", text, table, figure)


def _along(
    found: Reproduction, name: str, scenario: Scenario, seeds: int, vary: Any, value: pl.Expr
) -> pl.DataFrame:
    """For each value of the one varied setting, `at`, our mean and its standard error."""
    runs = found.sweep(name, scenario, seeds=seeds, vary=vary, keep="summary").table()
    error = (value.cast(pl.Float64).std() / pl.len().sqrt()).fill_null(0)
    return runs.group_by(at=pl.col(*vary)).agg(ours=value.mean(), error=error).sort("at")


def _utterance_selection(found: Reproduction) -> None:
    """The chance of fixation on an uneven graph, and the decay of variation without influence."""
    hubs = LearnerGroup(who=Who(count=1, best_connected=True), settings={"share": 1.0})
    scenario = Scenario(
        learner=UtteranceSelection(share=0, length=1, rate=0.5),
        learner_groups=[hubs],
        topology=Classic(name="karate-club", pairing="edge-first"),
        games=found.options.games or 40_000,
        test_games=0,
    )
    counts, won = {HUBS: [3, 10, 17, 27]}, pl.col("observed.x") > 0.5
    fixation = _along(found, "utterance-selection/fixation", scenario, 500, counts, won)
    fixation = fixation.with_columns(exact=pl.col("at") / CLUB)

    alone, agents = UtteranceSelection(length=2, rate=0.5, influence=0), 100
    shrinks = alone.rate**2 / (alone.length * (1 + alone.rate) ** 2)
    scenario = Scenario(learner=alone, topology=Full(agents=agents), test_games=0)
    lengths, variation = {"games": [250, 500, 1000, 2000, 3000]}, pl.col("observed.variation")
    decay = _along(found, "utterance-selection/decay", scenario, 200, lengths, variation)
    # An agent plays in a game with the chance 2 / N.
    decay = decay.with_columns(exact=0.25 * pl.lit(1 - 2 / agents * shrinks) ** pl.col("at"))

    both = pl.concat([fixation, decay], how="vertical_relaxed")
    figure, (left, right) = new_chart(both, columns=2, size=(7.5, 3.2))
    for axes, table, claim in (
        (left, fixation, "the chance of fixation is the initial mean"),
        (right, decay, "variation decays at the exact rate"),
    ):
        axes.plot(table["at"], table["exact"], ":", color="grey", label="exact")
        axes.errorbar(table["at"], table["ours"], 2 * table["error"], fmt="o", label="ours")
        apart = float(((table["ours"] - table["exact"]) / table["error"]).abs().to_numpy().max())
        seen = f"at most {apart:.1f} standard errors apart"
        found.claim(f"Utterance selection: {claim}", seen, apart <= 3 if apart < np.inf else None)
    label(left, "Hubs that start with the variant", "Share of runs that it wins", percent="")
    right.set(xlabel="Games, without influence", ylabel="Mean of x(1 - x)")
    text = (
        "Baxter, Blythe, Croft and McKane (2006). Left: the 34 members of the karate club, paired "
        "edge first. Right: 100 agents who hear only themselves. Bars are two standard errors."
    )
    found.show("Utterance selection", text, None, figure)


class OnLattice(Competition):
    """Also measures the share of a square torus's edges whose ends differ."""

    def observe(self, state: State) -> dict[str, Any]:
        measures = super().observe(state)
        grid = (measures["only_a"] + 2 * measures["only_b"]).reshape(SIDE, SIDE)
        differ = [grid != np.roll(grid, 1, axis) for axis in (0, 1)]
        return measures | {"interfaces": np.mean(differ)}


def _competition(found: Reproduction) -> None:
    """The share from which the prestigious language wins, and how fast domains grow."""
    learner, crowd = Competition(prestige=PRESTIGE, exponent=EXPONENT), Full(agents=2000)
    games = found.options.games
    mixed = Scenario(learner=learner, topology=crowd, games=games or 10**7, test_games=0)
    shares, won = {"learner.share": SHARES}, pl.col("observed.only_a")
    wins = _along(found, "competition/mixed", mixed, 40, shares, won)
    threshold = 1 / (1 + (PRESTIGE / (1 - PRESTIGE)) ** (1 / (EXPONENT - 1)))
    # The mean of the thresholds that single runs act out, which is the area above the curve.
    ours = SHARES[0] + float(np.trapezoid(1 - wins["ours"].to_numpy(), SHARES))
    claim = f"Fully mixed, the prestigious language wins above a share of {threshold:.3f} ± 0.01"
    found.claim(claim, f"{ours:.3f}", abs(ours - threshold) <= 0.01)

    bilingual = OnLattice(bilinguals=True, exponent=1, stop_at_consensus=False)
    lattice = Scenario(learner=bilingual, topology=Lattice(agents=SIDE**2), test_games=0)
    lengths = {"games": [(games or ROUNDS[-1] * SIDE**2) * n // ROUNDS[-1] for n in ROUNDS]}
    thin = _along(found, "competition/lattice", lattice, 8, lengths, pl.col("observed.interfaces"))
    rounds, density = thin["at"].to_numpy() / SIDE**2, thin["ours"].to_numpy()
    slope = float(np.polyfit(np.log(rounds), np.log(density), 1)[0])
    claim = f"With bilinguals, interfaces on a lattice thin with the exponent {THINNING}* ± 0.05"
    found.claim(claim, f"{slope:.3f}", abs(slope - THINNING) <= 0.05)

    figure, (left, right) = new_chart(wins, columns=2, size=(8.4, 3.4))
    left.plot(wins["at"], wins["ours"], "o-")
    left.axvline(threshold, color="grey", linestyle=":", label="mean-field threshold")
    label(left, "share that starts with A", "runs that A wins", percent="xy")
    right.loglog(rounds, density, "o-", label="with bilinguals")
    reference = density[0] * (rounds / rounds[0]) ** THINNING
    right.loglog(rounds, reference, ":", color="grey", label=f"slope {THINNING}*")
    right.minorticks_off()
    right.set_xticks(rounds, [f"{count:g}" for count in rounds])
    right.set_yticks([0.1, 0.2, 0.3])
    label(right, "games per agent", "share of edges whose ends differ")
    text = f"Left: 2,000 agents, prestige {PRESTIGE}. Right: {SIDE} by {SIDE}, equal prestige."
    found.show("Language competition", text, None, figure)


def _signalling(found: Reproduction) -> None:
    """How often one sender and one receiver find a perfect code."""
    pair = Network(edges=pl.DataFrame({"source": "sender", "target": "receiver"}), directed=True)
    success, games = {}, found.options.games or 1_000_000
    for states, seeds in (2, 50), (3, 200):
        learner = Signalling(states=states)
        scenario = Scenario(learner=learner, topology=pair, games=games, test_games=0)
        runs = found.sweep(f"signalling/{states}", scenario, seeds=seeds, keep="summary").table()
        success[states] = np.sort(runs["observed.expected_success"].to_numpy())
    seen = f"the worst has {success[2][0]:.3f}, and the median {np.median(success[2]):.4f}"
    found.claim("With two states, no pair stays under a success of 0.8", seen, success[2][0] >= 0.8)
    test = stats.binomtest(int((success[3] < 0.8).sum()), len(success[3]))
    stuck = Estimate(test.statistic, *test.proportion_ci())
    holds = stuck.low <= POOLING <= stuck.high
    found.claim(f"With three states, {POOLING:.1%}* of pairs do", f"{stuck:.1%}", holds)

    frames = [pl.DataFrame({"states": n, "success": values}) for n, values in success.items()]
    figure, (axes,) = new_chart(pl.concat(frames))
    for states, values in success.items():
        axes.ecdf(values, label=f"{states} states")
    axes.plot(0.8, POOLING, "o", color="grey", label="Barrett (2006)*")
    label(axes, "chance of success at the end", "pairs at or below it", percent="xy")
    found.show("Signalling", "One sender and one receiver.", None, figure)


def _category_game(found: Reproduction) -> None:
    agents, longest = 50, found.options.games or 1_000_000
    lengths = sorted({max(longest // part, 1) for part in (1000, 300, 100, 30, 10, 3, 1)})
    scenario = Scenario(learner=CategoryGame(), topology=Full(agents=agents), test_games=2000)
    runs = found.sweep("category-game", scenario, vary={"games": lengths}, keep="summary").table()
    table = runs.group_by((pl.col("games") / agents).alias("games per agent")).agg(
        perceptual=pl.mean("observed.perceptual_categories"),
        linguistic=pl.mean("observed.linguistic_categories"),
        coherence=pl.mean("test.coherence"),
    )
    table = table.sort("games per agent")
    figure, (axes,) = new_chart(table, size=(5.5, 3.2))
    axes.axhspan(10, 20, color="0.9", label="published*")
    for kind in "perceptual", "linguistic":
        axes.semilogx(table["games per agent"], table[kind], "o-", label=kind)
    label(axes, "Games per agent", "Categories of an agent", percent="")
    last = table.row(-1, named=True)
    seen = f"{last['linguistic']:.1f}, with a coherence of {last['coherence']:.0%}"
    holds = 10 <= last["linguistic"] <= 20 and last["coherence"] > 0.5
    claim = "Category game: 10 to 20* shared categories"
    found.claim(claim, seen, None if found.options.games else holds)
    text = f"{agents} agents name one of two stimuli that are at least 0.01 apart."
    found.show("Category game", text, table, figure)
