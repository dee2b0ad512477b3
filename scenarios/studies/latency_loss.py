"""What do slow and lossy messages cost a population that is agreeing on a name?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, main
from sim import Channel, Scenario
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
    results = options.sweep(scenario, out, seeds=20, vary=vary)

    figure = results.plot_means("consensus_game", x="channel.latency")
    figure.axes[0].set_xlabel("mean latency (an agent speaks once per unit)")
    return figure


if __name__ == "__main__":
    main(study, __file__)
