"""Should agents seek out those who understand them, or those who do not?"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.studies import Options, draw_shares, main
from sim import AdaptTies, Intelligibility, Scenario
from sim.analysis import legend, new_chart
from topology import Full


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw success with partners beside that with anyone."""
    games = options.games or 300_000
    scenario = Scenario(
        topology=Full(agents=100), games=games, window=games // 30, test_games=0, keep_log=False
    )
    anyone = Intelligibility(every=games // 10, games_per_pair=1)
    conditions: dict[str, dict[str, object]] = {
        "random partners": {"events": [anyone]},
        "seek success": {"events": [anyone, AdaptTies(every=100, preference=15)]},
        "seek failure": {"events": [anyone, AdaptTies(every=100, preference=-35)]},
    }
    results = options.sweep(scenario, out, seeds=3, conditions=conditions)

    frames = {
        "with chosen partners": results.mean_curves().filter(metric="success"),
        "between any two agents": results.means("success", frame=results.evaluations(), by="game"),
    }
    named = (frame.with_columns(pairs=pl.lit(name)) for name, frame in frames.items())
    figure, panels = new_chart(pl.concat(named, how="diagonal"), 1, 2, (8, 3.2), sharey=True)
    for axes, (name, frame) in zip(panels, frames.items(), strict=True):
        draw_shares(axes, frame, f"success {name}")
    legend(figure)
    return figure


if __name__ == "__main__":
    main(study, __file__)
