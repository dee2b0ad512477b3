"""How large must a committed minority be to overturn a convention, and does the graph matter?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, main
from sim import Commit, Scenario, Who
from sim.analysis import percent_axis
from topology import Full, ScaleFree

COMMITTED = "events.0.who.fraction"


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw how often the convention was overturned."""
    scenario = Scenario(
        learner=Naming(preset="old"),
        events=[Commit(at_game=0, word="new", who=Who(fraction=0.1))],
        games=options.games or "200 per agent",
        test_games=0,
        keep_log=False,
    )
    graph = ScaleFree(agents=500, neighbours=6)
    conditions: dict[str, dict[str, object]] = {
        "full mixing": {"topology": Full(agents=500)},
        "scale-free": {"topology": graph},
        "scale-free, hubs committed": {"topology": graph, "events.0.who.best_connected": True},
    }
    vary = {COMMITTED: [0.004, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.12]}
    results = options.sweep(scenario, out, seeds=10, vary=vary, conditions=conditions)

    # The committed never yield, so any consensus is on their word.
    figure = results.plot_means("consensus", x=COMMITTED)
    figure.axes[0].set(xlabel="committed agents", ylabel="runs in which everyone adopts their word")
    percent_axis(figure.axes[0].xaxis)
    return figure


if __name__ == "__main__":
    main(study, __file__)
