"""How does the time to agree on a name grow with the population, on different graphs?"""

from pathlib import Path

from matplotlib.figure import Figure

from learning import Naming
from scenarios.studies import Options, main
from sim import Scenario


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw the games to consensus against size."""
    scenario = Scenario(
        learner=Naming(), games=options.games or 30_000_000, test_games=0, keep_log=False
    )
    kinds = ["ring", "lattice", "small-world", "scale-free", "full"]
    vary = {"topology.kind": kinds, "topology.agents": [16, 36, 64, 144]}
    results = options.sweep(scenario, out, seeds=15, vary=vary)
    return results.plot_convergence("agents", by="topology.kind")


if __name__ == "__main__":
    main(study, __file__)
