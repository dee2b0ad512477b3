"""Does the minority that overturns a convention depend on the size of the group?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, main
from sim import Commit, Scenario, Who
from sim.analysis import percent_axis

SIZE, COMMITTED = "topology.agents", "events.0.who.fraction"


def study(out: Path, options: Options) -> Figure:
    """Play 200,000 runs into `out`, and draw how often the convention was overturned."""
    scenario = Scenario(
        learner=Naming(preset="old"),
        events=[Commit(at_game=0, word="new", who=Who(fraction=0.1))],
        games=options.games or "50 per agent",
        test_games=0,
    )
    vary = {
        SIZE: [24, 32, 48, 64, 80, 100, 150, 200, 300, 400],
        COMMITTED: [step / 200 for step in range(10, 30)],
    }
    results = options.sweep(scenario, out, seeds=1000, vary=vary, keep="summary")

    # The committed never yield, so any consensus is on their word.
    figure = results.plot_phases("consensus", x=COMMITTED, y=SIZE)
    axes = figure.axes[0]
    axes.set(
        xlabel="committed agents", ylabel="agents in the group", yticks=[24, 48, 100, 200, 400]
    )
    percent_axis(axes.xaxis)
    return figure


if __name__ == "__main__":
    main(study, __file__)
