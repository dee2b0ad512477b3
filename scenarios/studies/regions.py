"""Agents who talk only to those nearby form dialect regions. What does moving do to them?"""

from pathlib import Path

import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, draw_means, draw_shares, main
from sim import Intelligibility, Scenario
from sim.analysis import count_axis, legend, new_chart, percent_axis
from topology import Mobile

SPEED, SPEEDS = "topology.speed", [0.0, 0.01, 0.1]


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`. Draw a row of maps for each speed, and the curves beneath."""
    games = options.games or 900_000
    scenario = Scenario(
        topology=Mobile(agents=3000, reach=0.035),
        learner=Naming(stop_at_consensus=False),
        events=[Intelligibility(at_game=games, agents=300, games_per_pair=1)],
        games=games,
        window=games // 60,
        test_games=0,
    )
    results = options.sweep(scenario, out, seeds=8, vary={SPEED: SPEEDS})
    line = pl.format("speed {}", SPEED).alias("line")
    curves = results.mean_curves().filter(pl.col("metric").is_in(["success", "distinct_words"]))
    curves = curves.with_columns(line)
    pairs = results.intelligibility_by_distance("space", width=0.05)
    pairs = pairs.filter(pl.col("distance") < 0.6)
    apart = results.means("success", frame=pairs, by="distance").with_columns(line)
    apart.write_csv(out.parent / "by_distance.csv")

    figure, panels = new_chart(curves, 4, 3, size=(7.5, 9.6))
    for row, speed in enumerate(SPEEDS):
        example = results.where({SPEED: speed}).one(seed=1)
        shown = example.animate("word", frames=[games // 9, games // 3, games]).frame
        moments = shown.drop_nulls("word").partition_by("game")
        for axes, now in zip(panels[3 * row :], moments, strict=False):
            axes.scatter(now["x"], now["y"], 9, colormaps["tab20"](now["word"] % 20), linewidths=0)
            axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1), aspect="equal", frame_on=False)
            axes.set_title(f"speed {speed}, game {now['game'][0]:,}", fontsize=9)
    success, words, distance = panels[9:]
    draw_shares(success, curves.filter(metric="success"), "success with partners", by="line")
    draw_means(words, curves.filter(metric="distinct_words"), "game", by="line")
    words.set(
        xlabel="games played", ylabel="words in the population", yscale="log", ylim=(0.8, None)
    )
    count_axis(words.xaxis)
    count_axis(words.yaxis)
    seeds = pairs.group_by(line, "distance", maintain_order=True).agg(
        mean=pl.mean("success"), low=pl.min("success"), high=pl.max("success")
    )
    draw_means(distance, seeds, "distance", by="line")
    distance.set(xlabel="distance apart, at the end", ylabel="success of any two agents")
    percent_axis(distance.yaxis)
    legend(success)
    return figure


if __name__ == "__main__":
    main(study, __file__)
