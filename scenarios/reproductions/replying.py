"""The parts of `models` that check the two games in which both players speak at once."""

from pathlib import Path

import numpy as np
import polars as pl

from learning import NameGame, UtteranceSelection
from scenarios.reproductions import Claim, Options, Part
from sim import LearnerGroup, Scenario, Who
from sim.analysis import Section, legend, new_chart, percent_axis
from topology import Classic, Full, Ring

PEOPLE = {
    "four partners": [0.232, 0.287, 0.361, 0.274, 0.471, 0.268],
    "mixed": [0.987, 0.911, 0.924, 0.943, 0.994],
}
"""In each group of 2015, the commonest name's share of the last two games per player."""
GROUP, GAMES = 24, 300
"""The size of the smallest of those groups, and about how many games they played."""
CLUB, HUBS = 34, "learner_groups.0.who.count"


def name_game(out: Path, options: Options) -> Part:
    """Local against mixed groups, beside the groups of people."""
    games, choices = options.games or GAMES, ["sample", "threshold", "commonest"]
    groups = {"four partners": Ring(agents=GROUP, neighbours=4), "mixed": Full(agents=GROUP)}
    results = options.sweep(
        Scenario(learner=NameGame(), games=games, test_games=0),
        out,
        seeds=500,
        conditions={name: {"topology": group} for name, group in groups.items()},
        vary={"learner.choice": choices},
        keep="summary",
    )
    table = results.means("observed.leading_share").select(
        pl.col("condition").alias("group"), pl.col("learner.choice").alias("choice"), "mean", "sd"
    )
    figure, (axes,) = new_chart(table, size=(5.5, 3.2))
    claims: list[Claim] = []
    for shift, (group, people) in zip((-0.1, 0.1), PEOPLE.items(), strict=True):
        own = table.filter(group=group)
        places, spread = np.arange(len(choices)) + shift, own["sd"].fill_null(0)
        dots = axes.errorbar(places, own["mean"], spread, fmt="o", label=group)
        axes.plot([len(choices) + shift] * len(people), people, "x", color=dots[0].get_color())
        share = own.filter(choice="commonest")["mean"].item()
        claim = "a minority" if group == "four partners" else "a majority"
        claims.append(
            (
                f"Name game, {group}: the leading name reaches {claim}, as among people",
                f"{share:.0%} with commonest; people {min(people):.0%} to {max(people):.0%}",
                share < 0.5 if group == "four partners" else share > 0.5,
            )
        )
    axes.set_xticks(range(len(choices) + 1), [*choices, "people"])
    axes.set(ylabel="Share of the leading name", ylim=(0, 1.05))
    percent_axis(axes.yaxis)
    legend(axes)
    text = (
        f"{GROUP} agents after {games:,} games: the mean and standard deviation of the leading "
        "name's share of their memories. For the people of Centola and Baronchelli (2015), in "
        "groups of 24 to 96, it is its share of their last answers."
    )
    return claims, [Section("Name game", text, table, [figure])]


def utterance_selection(out: Path, options: Options) -> Part:
    """The chance of fixation on an uneven graph, and the decay of variation without influence."""
    hubs = LearnerGroup(who=Who(count=1, best_connected=True), settings={"share": 1.0})
    scenario = Scenario(
        learner=UtteranceSelection(share=0, length=1, rate=0.5),
        learner_groups=[hubs],
        topology=Classic(name="karate-club", pairing="edge-first"),
        games=options.games or 40_000,
        test_games=0,
    )
    runs = options.sweep(
        scenario, out / "fixation", seeds=500, vary={HUBS: [3, 10, 17, 27]}, keep="summary"
    ).table()
    fixation = _beside(runs, HUBS, pl.col("observed.x") > 0.5, pl.col(HUBS) / CLUB)

    alone, agents = UtteranceSelection(length=2, rate=0.5, influence=0), 100
    shrinks = alone.rate**2 / (alone.length * (1 + alone.rate) ** 2)
    scenario = Scenario(learner=alone, topology=Full(agents=agents), test_games=0)
    lengths = {"games": [250, 500, 1000, 2000, 3000]}
    runs = options.sweep(scenario, out / "decay", seeds=200, vary=lengths, keep="summary").table()
    # An agent plays in a game with the chance 2 / N.
    exact = 0.25 * pl.lit(1 - 2 / agents * shrinks) ** pl.col("games")
    decay = _beside(runs, "games", pl.col("observed.variation"), exact)

    figure, panels = new_chart(pl.concat([fixation, decay]), columns=2, size=(7.5, 3.2))
    claims: list[Claim] = []
    checks = (
        (
            fixation,
            "the chance of fixation is the initial mean",
            "Hubs that start with the variant",
            "Share of runs that it wins",
        ),
        (
            decay,
            "variation decays at the exact rate",
            "Games, without influence",
            "Mean of x(1 - x)",
        ),
    )
    for axes, (table, claim, xlabel, ylabel) in zip(panels, checks, strict=True):
        axes.plot(table["at"], table["exact"], ":", color="grey", label="exact")
        axes.errorbar(table["at"], table["ours"], 2 * table["error"], fmt="o", label="ours")
        axes.set(xlabel=xlabel, ylabel=ylabel)
        apart = float(((table["ours"] - table["exact"]) / table["error"]).abs().to_numpy().max())
        holds = apart <= 3 if np.isfinite(apart) else None
        claims.append(
            (f"Utterance selection: {claim}", f"at most {apart:.1f} standard errors apart", holds)
        )
    legend(panels[0])
    text = (
        "Baxter, Blythe, Croft and McKane (2006). Left: the 34 members of the karate club, paired "
        "edge first. Right: 100 agents who hear only themselves. Bars are two standard errors."
    )
    return claims, [Section("Utterance selection", text, figures=[figure])]


def _beside(runs: pl.DataFrame, key: str, value: pl.Expr, exact: pl.Expr) -> pl.DataFrame:
    """For each value of a setting, our mean with its standard error, and the exact one."""
    error = (value.cast(pl.Float64).std() / pl.len().sqrt()).fill_null(0)
    means = runs.group_by(key).agg(ours=value.mean(), error=error).sort(key)
    return means.select("ours", "error", at=pl.col(key).cast(pl.Int64), exact=exact)
