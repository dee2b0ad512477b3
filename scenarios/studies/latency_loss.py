"""What do slow and lossy messages cost a population that is agreeing on a name?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.reproductions import Options
from scenarios.studies import draw_means, main
from sim import Channel, Scenario
from sim.analysis import count_axis, legend, new_chart
from topology import Full


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw the games to consensus."""
    scenario = Scenario(
        topology=Full(agents=50),
        learner=Naming(),
        channel=Channel(distribution="exponential"),
        games=options.games or 100_000,
        test_games=0,
    )
    vary = {"channel.loss": [0, 0.1, 0.3], "channel.latency": [0, 0.5, 1, 2, 4]}
    frame = options.sweep(scenario, out, seeds=20, vary=vary).means("consensus_game")

    figure, (axes,) = new_chart(frame)
    draw_means(axes, frame, "channel.latency", by="channel.loss", marker="o")
    axes.set(xlabel="mean latency (an agent speaks once per unit)", ylabel="games to consensus")
    axes.set_ylim(bottom=0)
    count_axis(axes.yaxis)
    legend(axes, title="share of messages lost", title_fontsize=8)
    return figure


if __name__ == "__main__":
    main(study, __file__)
