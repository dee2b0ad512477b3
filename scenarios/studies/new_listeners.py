"""Does a speaker's language grow more compositional if its listener keeps being replaced?

After Li and Bowling (2019), scaled down: 32 objects, and messages of two tokens out of eight.
"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from learning import Neural
from scenarios.studies import Options, draw_means, main
from sim import Attributes, Evaluate, Scenario, Turnover, Who
from sim.analysis import count_axis, legend, new_chart, percent_axis
from topology import Communities


def study(out: Path, options: Options) -> Figure:
    games = options.games or 300_000
    # The evaluation comes first, so each listener is measured just before it leaves.
    measure = Evaluate(every=games // 15, games=1000, split="train", greedy=True)
    replace = Turnover(every=games // 15, who=Who(role="listener"))
    scenario = Scenario(
        world=Attributes(values=(8, 4), candidates=5, test_share=0),
        topology=Communities(communities=1, speakers=1, listeners=1, travellers=0),
        learner=Neural(length=2, vocabulary=8),
        events=[measure],
        games=games,
        test_games=0,
        keep_log=False,
    )
    conditions: dict[str, dict[str, object]] = {
        "one listener": {},
        "a new listener after each point": {"events": [measure, replace]},
    }
    results = options.sweep(scenario, out, seeds=10, conditions=conditions)

    topsim = results.means("topsim", frame=results.compositionality(), by="game")
    success = results.means("success", frame=results.evaluations(), by="game")
    frames = {"success": success, "topographic similarity": topsim}
    figure, panels = new_chart(pl.concat(frames.values(), how="diagonal"), 1, 2, (8, 3.2))
    for axes, (title, frame) in zip(panels, frames.items(), strict=True):
        draw_means(axes, frame, "game", by="condition", marker=".")
        axes.set(xlabel="games played", ylabel=title)
        count_axis(axes.xaxis)
    percent_axis(panels[0].yaxis)
    legend(figure)
    return figure


if __name__ == "__main__":
    main(study, __file__)
