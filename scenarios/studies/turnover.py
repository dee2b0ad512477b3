"""How fast can agents be replaced before their language stops being passed on?"""

from pathlib import Path

from matplotlib.figure import Figure

from scenarios.studies import Options, main
from sim import Scenario, Turnover


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw success and coherence."""
    games = options.games or 200_000
    scenario = Scenario(games=games, window=games // 20, test_games=0)
    conditions: dict[str, dict[str, object]] = {"no turnover": {}}
    for every in 10_000, 1000, 300, 100:
        turnover = Turnover(at_game=games // 2, every=every)
        conditions[f"one of 10 replaced every {every:,} games"] = {"events": [turnover]}
    results = options.sweep(scenario, out, seeds=5, conditions=conditions)
    return results.plot(metrics=["success", "coherence"], log=False)


if __name__ == "__main__":
    main(study, __file__)
