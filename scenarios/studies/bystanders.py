"""Can overhearing make a large population converge as fast as a small one?"""

from pathlib import Path

from matplotlib.figure import Figure

from scenarios.studies import Options, draw_shares, main
from sim import Scenario
from sim.analysis import legend, new_chart

SIZES = [10, 100, 1000]


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw success for each size and number of bystanders."""
    scenario = Scenario(games=options.games or 20_000, test_games=0, keep_log=False)
    vary = {"topology.agents": SIZES, "bystanders": [0, 9, 99]}
    frame = options.sweep(scenario, out, seeds=3, vary=vary).mean_curves().filter(metric="success")

    figure, panels = new_chart(frame, columns=len(SIZES), size=(8, 3.2), sharey=True)
    for axes, curves in zip(panels, frame.partition_by("topology.agents"), strict=True):
        draw_shares(axes, curves, "communicative success", by="bystanders")
        axes.set_title(f"{curves['topology.agents'][0]:,} agents", fontsize=9)
        axes.label_outer()
    legend(figure, title="bystanders, at most", title_fontsize=8)
    return figure


if __name__ == "__main__":
    main(study, __file__)
