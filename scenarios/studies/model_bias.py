"""Which name does a population of language models end with, and does the graph matter?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Policy
from scenarios.studies import Options, draw_means, main
from sim import Scenario, dataset
from sim.analysis import legend, new_chart, percent_axis

SIZE, KIND = "topology.agents", "topology.kind"


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw the first name's share at the end."""
    scenario = Scenario(
        learner=Policy(path=dataset("name-policy")),
        games=options.games or "100 per agent",
        test_games=0,
    )
    sizes = [9, 16, 25, 36, 49]
    vary = {KIND: ["ring", "lattice", "small-world", "scale-free", "full"], SIZE: sizes}
    results = options.sweep(scenario, out, seeds=600, vary=vary, keep="summary")

    shares = results.means("observed.first_name")
    figure, (axes,) = new_chart(shares)
    draw_means(axes, shares, SIZE, by=KIND, marker="o")
    axes.set(xlabel="agents in the group", ylabel='agents who last said "more"', xticks=sizes)
    percent_axis(axes.yaxis)
    legend(axes)
    return figure


if __name__ == "__main__":
    main(study, __file__)
