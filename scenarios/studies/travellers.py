"""How many travellers does it take for two communities that never meet to share a language?"""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.reproductions import Options
from scenarios.studies import draw_shares, main
from sim import Intelligibility, Scenario, Who
from sim.analysis import legend, new_chart
from topology import Communities, Travel


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw intelligibility within and between communities."""
    games = options.games or 200_000
    scenario = Scenario(
        topology=Communities(agents=16, travel=Travel(stay=200, speed=0.1)),
        events=[Intelligibility(every=games // 10, who=Who(role="both"), games_per_pair=20)],
        games=games,
        test_games=0,
        keep_log=False,
    )
    conditions: dict[str, dict[str, object]] = {
        "no traveller": {"topology.travellers": 0, "topology.travel": None},
        "1 traveller": {"topology.travellers": 1},
        "2 travellers": {"topology.travellers": 2},
        "4 travellers": {"topology.travellers": 4},
    }
    results = options.sweep(scenario, out, seeds=6, conditions=conditions)

    locals_ = results.intelligibility(by="community").group_by(
        "condition",
        "seed",
        "game",
        home=pl.col("speaker") == pl.col("listener"),
        maintain_order=True,
    )
    frame = results.means("success", frame=locals_.agg(pl.mean("success")), by=["home", "game"])
    figure, panels = new_chart(frame, columns=2, size=(8, 3.2), sharey=True)
    for axes, home in zip(panels, (True, False), strict=True):
        where = "within communities" if home else "between them"
        draw_shares(axes, frame.filter(home=home), f"intelligibility {where}")
    legend(figure)
    return figure


if __name__ == "__main__":
    main(study, __file__)
