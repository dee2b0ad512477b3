"""Two neural communities develop apart and then meet. Does the larger one's language prevail?

After Graesser et al. (2019), scaled down to twelve agents and five classes.
"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from learning import Neural
from scenarios.studies import Options, draw_shares, main
from sim import Evaluate, Scenario, Split
from sim.analysis import legend, new_chart
from topology import Blocks

SIZES = (6, 6), (8, 4), (10, 2)
RUN = ["condition", "seed"]


def study(out: Path, options: Options) -> Figure:
    games = options.games or 300_000
    contact = games // 20 * 10
    scenario = Scenario(
        topology=Blocks(agents=SIZES[0], p_in=1, p_out=1),
        learner=Neural(),
        events=[
            Split(at_game=0, until_game=contact),
            Evaluate(at_game=contact, every=games // 20, games=3000, greedy=True),
        ],
        games=games,
        test_games=0,
        keep_log=False,
    )
    conditions = {f"{a} and {b} agents": {"topology.agents": (a, b)} for a, b in SIZES}
    results = options.sweep(scenario, out, seeds=10, conditions=conditions)

    homes = results.agents().select(*RUN, speaker="label", home="community")
    said = results.messages().join(homes, on=[*RUN, "speaker"], maintain_order="left")
    before = (
        said.filter(game=contact)
        .group_by(*RUN, "class")
        .agg(pl.col("word").filter(home=home).mode().min().alias(home) for home in "01")
    )
    # Only the classes for which the two had different tokens tell whose language is spoken.
    telling = before.filter(pl.col("0") != pl.col("1"))
    shares = (
        said.join(telling, on=[*RUN, "class"], maintain_order="left")
        .group_by(*RUN, "game", maintain_order=True)
        .agg(
            first=(pl.col("word") == pl.col("0")).mean(),
            second=(pl.col("word") == pl.col("1")).mean(),
        )
    )
    frame = results.means(["first", "second"], frame=shares, by="game")
    figure, panels = new_chart(frame, columns=2, size=(8, 3.2), sharey=True)
    for axes, whose in zip(panels, ("first", "second"), strict=True):
        draw_shares(axes, frame.filter(metric=whose), f"use of the {whose} community's tokens")
        axes.set_ylim(0, 1)
    legend(figure)
    return figure


if __name__ == "__main__":
    main(study, __file__)
