"""Known results of the field's classic models, which check the learners that play them."""

from pathlib import Path

import polars as pl

from learning import CategoryGame
from scenarios.reproductions import Options, Part, Reproduction, judge
from scenarios.reproductions.competition_and_signalling import competition, signalling
from scenarios.reproductions.replying import name_game, utterance_selection
from sim import Scenario
from sim.analysis import Section, legend, new_chart
from topology import Full


def reproduce(out: Path, options: Options) -> Reproduction:
    parts = {
        "name-game": name_game,
        "utterance-selection": utterance_selection,
        "competition": competition,
        "signalling": signalling,
        "category-game": _category_game,
    }
    text = "A figure marked * is quoted at second hand."
    return judge(out, options, "The classic models, reproduced", text, parts)


def _category_game(out: Path, options: Options) -> Part:
    agents, longest = 50, options.games or 1_000_000
    lengths = sorted({max(longest // part, 1) for part in (1000, 300, 100, 30, 10, 3, 1)})
    scenario = Scenario(learner=CategoryGame(), topology=Full(agents=agents), test_games=2000)
    results = options.sweep(scenario, out, vary={"games": lengths}, keep="summary")
    table = (
        results.table()
        .group_by((pl.col("games") / agents).alias("games per agent"))
        .agg(
            perceptual=pl.mean("observed.perceptual_categories"),
            linguistic=pl.mean("observed.linguistic_categories"),
            coherence=pl.mean("test.coherence"),
        )
        .sort("games per agent")
    )
    figure, (axes,) = new_chart(table, size=(5.5, 3.2))
    axes.axhspan(10, 20, color="0.9", label="published*")
    for kind in "perceptual", "linguistic":
        axes.semilogx(table["games per agent"], table[kind], "o-", label=kind)
    axes.set(xlabel="Games per agent", ylabel="Categories of an agent")
    legend(axes)
    last = table.row(-1, named=True)
    seen = f"{last['linguistic']:.1f}, with a coherence of {last['coherence']:.0%}"
    holds = 10 <= last["linguistic"] <= 20 and last["coherence"] > 0.5
    claim = "Category game: 10 to 20* shared categories", seen, None if options.games else holds
    text = f"{agents} agents name one of two stimuli that are at least 0.01 apart."
    return [claim], [Section("Category game", text, table, [figure])]
